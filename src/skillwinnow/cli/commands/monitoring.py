"""The `watch` and `admit` commands."""

import sys
import time
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from skillwinnow.cli.log_options import LogOptions
from skillwinnow.cli.options import JsonOption, LibraryArgument, open_library
from skillwinnow.cli.output import print_diagnostic, print_json, print_line
from skillwinnow.cli.rollout_options import VERDICT_EXIT_STATUSES, OptionalRolloutOptions
from skillwinnow.core.errors import InputError, SkillwinnowError

if TYPE_CHECKING:
    from skillwinnow.monitoring.cycle import WatchResult

MAX_INTERVAL_SECONDS = 1e9


def watch_command(
    *,
    library_path: LibraryArgument = None,
    once: Annotated[
        bool, Option("--once", help="Run one cycle and exit, for cron and CI.")
    ] = False,
    interval_seconds: Annotated[
        float, Option("--every", metavar="SECONDS", help="The interval between cycles.")
    ] = 3600,
    output_path: Annotated[
        str | None,
        Option("--out", metavar="PLAN", help="The plan file. Default: under SKILLWINNOW_HOME."),
    ] = None,
    apply: Annotated[
        bool, Option("--apply", help="Apply verified plans, and roll back regressions.")
    ] = False,
    rollout_options: OptionalRolloutOptions,
    log_options: LogOptions,
    as_json: JsonOption = False,
) -> int:
    """Curate again when the library grows, success falls, or the tasks change."""
    from skillwinnow.cli.output_paths import check_plan_output
    from skillwinnow.monitoring import watch

    def run_cycle() -> int:
        library = open_library(library_path)
        if output_path:
            input_paths = [*log_options.paths, *filter(None, [rollout_options.tasks])]
            check_plan_output(output_path, library, input_paths)
        result = watch(
            library,
            log_options.load_runs(library),
            apply=apply,
            out=output_path,
            executor=log_options.executor,
            **rollout_options._asdict(),
        )
        if as_json:
            print_json(result)
        else:
            if not once:
                print_line(time.strftime("%Y-%m-%d %H:%M"))
            _print_cycle(result)
        return VERDICT_EXIT_STATUSES.get(result.verdict or "", 0)

    if not 0 < interval_seconds < MAX_INTERVAL_SECONDS:
        raise InputError("--every must be a number of seconds above 0")
    exit_status = run_cycle()
    while not once:
        time.sleep(interval_seconds)
        try:
            run_cycle()
        except (SkillwinnowError, OSError) as error:  # log rotation must not end the loop
            print_diagnostic(str(error), "error")
    return exit_status


def _print_cycle(result: WatchResult) -> None:
    for trigger in result.triggers:
        label = trigger.kind if trigger.new else f"{trigger.kind} (seen before)"
        print_line(f"{label}: {trigger.message}")
    if not result.triggers:
        print_line("Nothing calls for curation.")
    if result.summary:
        print_line(result.summary)
    if result.confirmed:
        print_line(f"Confirmed after probation: {', '.join(result.confirmed)}.")
    for note in result.notes:
        print_line(note)
    if result.rolled_back:
        print_line(f"Rolled back apply {result.rolled_back}.")
    if result.plan:
        print_line(f"The plan is in {result.plan}")
    if result.applied:
        print_line(f"Applied as {result.applied}; `skillwinnow rollback` undoes it.")
    sys.stdout.flush()


def admit_command(
    *,
    library_path: LibraryArgument = None,
    skill_path: Annotated[
        str,
        Argument(
            metavar="SKILL",
            help="The new skill's directory, or - for a SKILL.md on standard input.",
        ),
    ],
    run_tests: Annotated[
        bool, Option("--run-tests", help="Also run its tests, which runs its code.")
    ] = False,
    apply: Annotated[
        bool, Option("--apply", help="Apply the verdict; `rollback` undoes it.")
    ] = False,
    log_options: LogOptions,
    as_json: JsonOption = False,
) -> int:
    """Evaluate a new skill: accept it on probation, merge it into another, or reject it."""
    from skillwinnow.monitoring import admit

    library = open_library(library_path)
    text = sys.stdin.buffer.read().decode("utf-8-sig", "replace") if skill_path == "-" else None
    result = admit(
        library,
        skill_path if text is None else None,
        text=text,
        runs=log_options.load_runs(library),
        run_tests=run_tests,
        apply=apply,
    )
    if as_json:
        print_json(result)
    else:
        labels = {"probation": "accept on probation", "merge": f"merge into {result.into}"}
        print_line(f"{result.skill}: {labels.get(result.verdict, result.verdict)}")
        for line in (*result.reasons, *result.changes):
            print_line(f"  {line}")
    return 1 if result.verdict == "reject" else 0
