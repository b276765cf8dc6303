"""The options of the commands that run the user's agent."""

import sys
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Option

from skillwinnow.cli.log_options import LogOptions
from skillwinnow.cli.output import ask_confirmation
from skillwinnow.core.errors import RefusedError

if TYPE_CHECKING:
    from skillwinnow.library import Library

VERDICT_EXIT_STATUSES = {"pass": 0, "fail": 1, "inconclusive": 3}

# Each of these is required or optional, depending on the command.
RUNNER_OPTION = Option(metavar="COMMAND", help="Your agent's command, or `builtin`.")
TASKS_OPTION = Option(metavar="FILE", help="A file of tasks, one JSON object per line.")
BUDGET_OPTION = Option(metavar="N", help="The maximum number of rollouts.")
WorkersOption = Annotated[int | None, Option(metavar="N", help="Concurrent rollouts. Default: 4.")]
TimeoutOption = Annotated[
    float | None, Option(metavar="SECONDS", help="The timeout of one rollout. Default: 600.")
]
SeedOption = Annotated[int | None, Option(metavar="N", help="Makes the rollouts reproducible.")]


class RolloutOptions(NamedTuple):
    """A command parameter of this type adds one option for each field."""

    runner: Annotated[str, RUNNER_OPTION]
    tasks: Annotated[str, TASKS_OPTION]
    budget: Annotated[int, BUDGET_OPTION]
    workers: WorkersOption = None
    timeout: TimeoutOption = None
    seed: SeedOption = None

    def confirm_budget(self, assume_yes: bool) -> None:
        """Ask before spending the budget, if standard input is a terminal."""
        question = f"Run up to {self.budget:,} rollouts of `{self.runner}`?"
        if not ask_confirmation(question, assume_yes or not sys.stdin.isatty()):
            raise RefusedError("no rollout was run")

    def check_plan_output(self, path: str, library: Library, log_options: LogOptions) -> None:
        """Check, before any rollout runs, that the resulting plan can be written to `path`."""
        from skillwinnow.cli.output_paths import check_plan_output, find_input_logs

        check_plan_output(path, library, [self.tasks, *find_input_logs(log_options, [path])])


class OptionalRolloutOptions(NamedTuple):
    """`RolloutOptions` for a command that also works without a runner."""

    runner: Annotated[str | None, RUNNER_OPTION] = None
    tasks: Annotated[str | None, TASKS_OPTION] = None
    budget: Annotated[int | None, BUDGET_OPTION] = None
    workers: WorkersOption = None
    timeout: TimeoutOption = None
    seed: SeedOption = None
