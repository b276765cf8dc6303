"""The `rewrite` command."""

from typing import Annotated

from typer import Option

from skillwinnow.cli.log_options import LogOptions
from skillwinnow.cli.options import DEFAULT_PLAN_PATH, JsonOption, PlanArgument
from skillwinnow.cli.output import print_json, print_line


def rewrite_command(
    *,
    plan_path: PlanArgument = DEFAULT_PLAN_PATH,
    output_path: Annotated[
        str | None, Option("--out", metavar="PLAN", help="The new plan. Default: overwrite PLAN.")
    ] = None,
    model: Annotated[str | None, Option(metavar="PROVIDER:NAME", help="A language model.")] = None,
    only: Annotated[
        list[str] | None,
        Option(metavar="KIND", help="merge, generalise, repair or sharpen; repeatable."),
    ] = None,
    merge: Annotated[
        list[tuple[str, str]] | None,
        Option(metavar="SKILL SKILL", help="Also merge these two skills; repeatable."),
    ] = None,
    quote: Annotated[
        bool, Option("--quote", help="Allow edits to use the words of logged requests.")
    ] = False,
    log_options: LogOptions,
    as_json: JsonOption = False,
) -> None:
    """Add rewrites to a plan as diffs: merges, repairs and narrower triggers. Changes no skill."""
    from skillwinnow.changes import open_plan, validate_decisions
    from skillwinnow.cli.output_paths import check_plan_output
    from skillwinnow.curation import Plan, rewrites
    from skillwinnow.estimation.results import format_count

    original_plan = Plan.load(plan_path)
    library = open_plan(original_plan)
    output_path = output_path or plan_path
    check_plan_output(output_path, library, log_options.paths)
    validate_decisions(library, original_plan.decisions)  # before any paid model request
    runs = log_options.load_runs(library)
    plan = rewrites.rewrite(
        library, original_plan, runs, model=model, only=only or [], merge=merge or [], quote=quote
    )
    validate_decisions(library, plan.decisions)
    plan.save(output_path)

    already_edited = {decision.skill for decision in original_plan.decisions if decision.edits}
    added = [d for d in plan.decisions if d.edits and d.skill not in already_edited]
    notes = [note for note in plan.notes if note not in original_plan.notes]
    if as_json:
        diffs = [{"skill": d.skill, "reason": d.reason, "diff": rewrites.diff(d)} for d in added]
        print_json({"plan": output_path, "rewrites": diffs, "notes": notes})
        return
    for decision in added:
        print_line(f"{decision.skill}: {decision.reason}\n{rewrites.diff(decision)}\n")
    for note in notes:
        print_line(note)
    if not (model or library.config.model):
        print_line(
            "With no model, only triggers are sharpened (from wrong picks) and packages merged."
        )
    if not added:
        print_line("Nothing to rewrite.")
        return
    next_step = "verify" if any(d.needs_verification for d in added) else "verify or apply"
    print_line(
        f"Added {format_count(len(added), 'rewrite')} to {output_path}. Next, {next_step} it."
    )
