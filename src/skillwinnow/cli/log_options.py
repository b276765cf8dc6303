"""The options that select and interpret run logs."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

from typer import Option

from skillwinnow.core.errors import InputError

if TYPE_CHECKING:
    from skillwinnow.library import Library
    from skillwinnow.runs import Runs

ColumnOption = Annotated[
    list[str] | None,
    Option(metavar="FIELD=COLUMN", help="The column or attribute with a field; repeatable."),
]
LoaderOption = Annotated[
    list[str] | None,
    Option(
        metavar="TOOL[=ARGUMENT]",
        help="Your tool that loads skills, and its argument with the name; repeatable.",
    ),
]


class LogOptions(NamedTuple):
    """A command parameter of this type adds one option for each field."""

    logs: Annotated[
        list[str] | None,
        Option(
            metavar="PATH",
            help="A log file, directory or glob; repeatable. Default: the ingested runs.",
        ),
    ] = None
    score: Annotated[
        str | None, Option(metavar="NAME", help="The score or column that is a run's outcome.")
    ] = None
    threshold: Annotated[
        float | None, Option(metavar="X", help="The score from which a run counts as a success.")
    ] = None
    lower_is_better: Annotated[
        bool, Option("--lower-is-better", help="Treat low scores as good.")
    ] = False
    outcomes: Annotated[
        str | None, Option(metavar="FILE", help="Outcomes to join by run, session or task.")
    ] = None
    executor: Annotated[Literal["local", "ray"], Option(help="Where the work runs.")] = "local"
    column: ColumnOption = None
    loader: LoaderOption = None

    @property
    def paths(self) -> list[str]:
        return self.logs or []

    def build_reader_arguments(self) -> dict[str, Any]:
        """Return the keyword arguments for `read_runs` and `ingest`."""
        arguments: dict[str, Any] = {
            "score": self.score,
            "threshold": self.threshold,
            "lower_is_better": self.lower_is_better,
            "outcomes": self.outcomes,
            "columns": dict(map(_parse_column_mapping, self.column or [])),
            "loaders": dict(map(_parse_loader, self.loader or [])),
        }
        if self.executor == "ray":
            from skillwinnow.trials.cluster import ray_map

            arguments["map"] = ray_map
        return arguments

    def load_runs(self, library: Library) -> Runs:
        """Read the logs, or without `--logs`, the ingested runs and the hosts' transcripts."""
        from skillwinnow.runs import ingest_host_transcripts, read_runs

        reader_arguments = self.build_reader_arguments()
        if not self.paths:
            ingest_host_transcripts(library)
        return read_runs(*self.paths, library=library, **reader_arguments)


def format_source_arguments(library_path: str | None, log_paths: list[str]) -> list[str]:
    """Return the arguments that pass this library and these logs to another command."""
    arguments = [library_path] if library_path else []
    for path in log_paths:
        arguments += ["--logs", path]
    return arguments


def _parse_loader(text: str) -> tuple[str, str]:
    tool, _, argument = text.partition("=")
    if not tool.strip():
        raise InputError(f"--loader: {text!r} is not TOOL or TOOL=ARGUMENT")
    return tool.strip(), argument.strip()


def _parse_column_mapping(text: str) -> tuple[str, str]:
    field, _, column = text.partition("=")
    if not column:
        raise InputError(f"--column: {text!r} is not FIELD=COLUMN, such as skill=tool_name")
    return field.strip(), column.strip()
