"""The `ingest` command."""

from typing import TYPE_CHECKING

from msgspec import structs

from skillwinnow.cli.log_options import LogOptions
from skillwinnow.cli.options import JsonOption, LibraryArgument, open_library
from skillwinnow.cli.output import print_diagnostic, print_json, print_line
from skillwinnow.cli.source_view import print_sources
from skillwinnow.core.errors import InputError

if TYPE_CHECKING:
    from skillwinnow.library import Library
    from skillwinnow.runs.source_summary import SourceSummary

# The summary reads the whole store, which would dominate the time of a larger ingest.
_MAX_SUMMARIZED_RUNS = 20_000


def ingest_command(
    *, library_path: LibraryArgument = None, log_options: LogOptions, as_json: JsonOption = False
) -> None:
    """Store the runs of logs, without duplicates, for later commands.

    Without --logs, it reads the transcripts of the hosts that load the library.
    """
    from skillwinnow.monitoring.revisions import record_trigger_digests
    from skillwinnow.runs import ingest

    library = open_library(library_path)
    result = ingest(library, *log_options.paths, **log_options.build_reader_arguments())
    record_trigger_digests(library)
    is_summarized = result.files and result.runs <= _MAX_SUMMARIZED_RUNS
    sources = _summarize_store(library) if is_summarized else []
    if as_json:
        print_json(structs.asdict(result) | {"sources": sources})
        return
    print_line(
        f"New runs: {result.added:,}. "
        f"Files read: {result.files:,}; unchanged: {result.unchanged:,}."
    )
    print_line(f"Runs kept: {result.runs:,}, in {result.store}")
    if sources:
        print_sources(sources)
    elif result.runs > _MAX_SUMMARIZED_RUNS:
        print_line("Run `profile` to see which fields were read from each source.")


def _summarize_store(library: Library) -> list[SourceSummary]:
    from skillwinnow.runs import read_runs
    from skillwinnow.runs.source_summary import summarize_sources

    try:
        return summarize_sources(read_runs(library=library))
    except InputError as error:  # the runs are stored, and a later command can select a score
        print_diagnostic(str(error))
        return []
