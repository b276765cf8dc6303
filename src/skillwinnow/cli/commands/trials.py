"""The `trial` and `refine` commands."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

from skillwinnow.cli.log_options import LogOptions, format_source_arguments
from skillwinnow.cli.options import (
    DEFAULT_PLAN_PATH,
    JsonOption,
    LibraryArgument,
    YesOption,
    open_library,
)
from skillwinnow.cli.output import print_json, print_line
from skillwinnow.cli.rollout_options import VERDICT_EXIT_STATUSES, RolloutOptions


def trial_command(
    *,
    library_path: LibraryArgument = None,
    output_path: Annotated[
        str, Option("--out", metavar="FILE", help="The file to append run records to.")
    ],
    rollout_options: RolloutOptions,
    log_options: LogOptions,
    assume_yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Run experiments on the effects that logs leave uncertain, and write the run records."""
    from skillwinnow import trials
    from skillwinnow.cli.output_paths import check_output_paths

    library = open_library(library_path)
    runs = log_options.load_runs(library)
    # The file is only appended to, so a resumed trial may have it inside a log directory.
    check_output_paths([output_path], library, [rollout_options.tasks, *log_options.paths])
    rollout_options.confirm_budget(assume_yes)
    result = trials.trial(
        library,
        runs=runs,
        out=output_path,
        executor=log_options.executor,
        **rollout_options._asdict(),
    )
    if as_json:
        counts = {"rollouts": result.rollouts, "records": len(result.records), "out": output_path}
        print_json(counts | {"tested": result.tested, "to_test": result.plan.to_test})
        return
    print_line(f"{result.rollouts:,} rollouts tested {len(result.tested)} skills: {output_path}")
    print_line(f"With them: {result.plan.summary}")
    # Without --logs the trial used the ingested runs, so its records should be ingested too.
    next_command = "curate" if log_options.paths else "ingest"
    arguments = format_source_arguments(library_path, [*log_options.paths, output_path])
    print_line(f"Next: {shlex.join(['skillwinnow', next_command, *arguments])}")


def refine_command(
    *,
    library_path: LibraryArgument = None,
    output_path: Annotated[
        str, Option("--out", metavar="PLAN", help="The plan file to write.")
    ] = DEFAULT_PLAN_PATH,
    rounds: Annotated[int, Option(metavar="N", help="The maximum number of rounds.")] = 3,
    prune: Annotated[
        list[str] | None,
        Option(metavar="SKILL", help="Also trial this skill's sections; repeatable."),
    ] = None,
    rollout_options: RolloutOptions,
    log_options: LogOptions,
    assume_yes: YesOption = False,
    as_json: JsonOption = False,
) -> int:
    """Propose, trial and verify for several rounds, and write the best verified plan.

    Exits with 3 if the budget is exhausted before any plan passes.
    """
    import msgspec

    from skillwinnow.cli.output_paths import check_output_paths
    from skillwinnow.core.jsonl import JsonlAppender
    from skillwinnow.trials import refinement

    library = open_library(library_path)
    runs = log_options.load_runs(library)
    records_path = Path(output_path).with_suffix(".runs.jsonl")
    # The records are only appended to, so their file may also be one of the logs.
    check_output_paths([str(records_path)], library, [rollout_options.tasks])
    rollout_options.check_plan_output(output_path, library, log_options)
    rollout_options.confirm_budget(assume_yes)
    result = refinement.refine(
        library,
        runs=runs,
        rounds=rounds,
        prune=prune or [],
        executor=log_options.executor,
        **rollout_options._asdict(),
    )
    result.plan.save(output_path, generated=True)
    with JsonlAppender(records_path, mode=0o666) as appender:
        for run in result.records:
            appender.append_line(msgspec.json.encode(run))

    if as_json:
        print_json(msgspec.structs.asdict(result) | {"plan": output_path, "records": records_path})
    else:
        for number, round_result in enumerate(result.rounds, 1):
            print_line(
                f"Round {number}, {round_result.rollouts:,} rollouts: {round_result.summary}"
            )
        print_line(
            f"{result.plan.summary} The plan is in {output_path}, and the trials in {records_path}."
        )
    outcomes = [round_result.outcome for round_result in result.rounds]
    if "inconclusive" in outcomes and "pass" not in outcomes:
        return VERDICT_EXIT_STATUSES["inconclusive"]
    return 0
