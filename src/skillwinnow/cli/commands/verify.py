"""The `verify` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from skillwinnow.cli.log_options import LogOptions
from skillwinnow.cli.options import JsonOption, PlanArgument, YesOption
from skillwinnow.cli.output import print_json, print_line, print_table
from skillwinnow.cli.rollout_options import VERDICT_EXIT_STATUSES, RolloutOptions

if TYPE_CHECKING:
    from skillwinnow.trials import Verification

_STATE_ORDER = ("fail", "open", "pass")


def verify_command(
    *,
    plan_path: PlanArgument,
    race: Annotated[bool, Option("--race", help="Race the plan's candidates first.")] = False,
    output_path: Annotated[
        str | None,
        Option(
            "--out", metavar="PLAN", help="An amended or winning plan. Default: NAME.next.json."
        ),
    ] = None,
    rollout_options: RolloutOptions,
    log_options: LogOptions,
    assume_yes: YesOption = False,
    as_json: JsonOption = False,
) -> int:
    """Test a plan against the current library, with your own agent.

    Exits with 0 on a pass, 1 on a fail, and 3 if the result is inconclusive within the budget.
    """
    import msgspec

    from skillwinnow import trials
    from skillwinnow.changes import open_plan
    from skillwinnow.curation import Plan

    plan = Plan.load(plan_path)
    library = open_plan(plan)
    output_path = output_path or str(Path(plan_path).with_suffix(".next.json"))
    runs = log_options.load_runs(library) if log_options.paths else None
    rollout_options.check_plan_output(output_path, library, log_options)
    rollout_options.confirm_budget(assume_yes)
    result = trials.verify(
        plan, runs=runs, race=race, executor=log_options.executor, **rollout_options._asdict()
    )
    next_plan = result.amended or (None if result.winner is plan else result.winner)
    if next_plan:
        next_plan.save(output_path, generated=True)

    if as_json:
        document = msgspec.structs.asdict(result)
        del document["amended"], document["winner"]
        print_json(document | {"next_plan": output_path if next_plan else None})
        return VERDICT_EXIT_STATUSES[result.verdict]
    _print_verification(result)
    if result.amended:
        if result.blamed:
            print_line(f"To blame: {', '.join(result.blamed)}.")
        print_line(f"The plan without those changes is in {output_path}; verify it next.")
    elif next_plan:
        print_line(
            f"This verdict is about another candidate, which won the race. It is in {output_path}."
        )
    elif race and result.by_type:
        print_line("The plan won the race.")
    return VERDICT_EXIT_STATUSES[result.verdict]


def _print_verification(result: Verification) -> None:
    verdict = result.verdict.capitalize()
    print_line(f"{verdict} after {result.rollouts:,} rollouts. {result.summary}")
    if rows := [*_build_success_rows(result), *_build_cost_rows(result)]:
        print_line()
        print_table(["", "today", "plan", "points (90%)", "margin", "pairs", "limit"], rows)
        print_line()
    if result.by_type:
        print_line("margin: a drop of more points than this is ruled out, with 95% confidence.")
    for note in result.notes:
        print_line(note)


def _build_success_rows(result: Verification) -> list[tuple[str, ...]]:
    """Return the overall success rate, then one row for each task type, worst first."""
    from skillwinnow.trials.results import format_margin

    by_type = sorted(
        result.by_type.items(), key=lambda item: (_STATE_ORDER.index(item[1].state), item[1].change)
    )
    comparisons = [("success", result.success)]
    comparisons += [(f"  {task_type}", success) for task_type, success in by_type if task_type]
    return [
        (
            label,
            f"{success.before:.1%}",
            f"{success.after:.1%}",
            f"{100 * success.change:+.1f} ({100 * success.low:+.0f} to {100 * success.high:+.0f})",
            format_margin(success.resolved_margin),
            f"{success.pairs:,}",
            success.state,
        )
        for label, success in comparisons
        if success
    ]


def _build_cost_rows(result: Verification) -> list[tuple[str, ...]]:
    costs = {
        "steps a run": result.steps,
        "skills": result.skills,
        "listing tokens": result.tokens,
        "routing, ms": result.routing_ms,
    }
    return [
        (label, f"{cost.before:,g}", f"{cost.after:,g}", "", "", "", "")
        for label, cost in costs.items()
        if cost
    ]
