"""Add rewrites to a plan. A rewrite that fails validation is omitted, with a note."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from skillwinnow.core.errors import InputError, RefusedError
from skillwinnow.core.progress import show_progress
from skillwinnow.curation.plan import Plan
from skillwinnow.curation.rewrites.context import MAX_MODEL_REWRITES, RewriteContext
from skillwinnow.curation.rewrites.edits import RewriteRejectedError
from skillwinnow.curation.rewrites.instruction_merge import (
    find_generalizable_pairs,
    generalize_pair,
    merge_instructions,
)
from skillwinnow.curation.rewrites.package_merge import merge_packages
from skillwinnow.curation.rewrites.repair import find_failing_skills, repair_skill
from skillwinnow.curation.rewrites.trigger_refinement import refine_triggers
from skillwinnow.estimation.results import format_count
from skillwinnow.library import Library, SkillSpec
from skillwinnow.models.llm import LanguageModel
from skillwinnow.runs import Runs, from_records

KINDS = ("merge", "generalise", "repair", "sharpen")


def rewrite(
    library: Library,
    plan: Plan,
    runs: Runs | None = None,
    *,
    model: LanguageModel | None = None,
    only: Collection[str] = (),
    merge: Sequence[tuple[str, str]] = (),
    quote: bool = False,
) -> Plan:
    """Add merges, generalisations, repairs and refined triggers to a plan. No skill is modified.

    Args:
        library: The plan's library.
        plan: The plan to extend.
        runs: The logged runs, from which repairs and triggers are derived.
        model: The language model, by default the one in skillwinnow.toml. Without one, no data
            leaves the machine.
        only: Any of "merge", "generalise", "repair" and "sharpen"; all by default.
        merge: Pairs of skill names to merge, in addition to the plan's duplicates.
        quote: Allow edits to contain words from logged requests.

    Returns:
        A copy of the plan with the accepted rewrites, and a note for each rejected one.

    Raises:
        InputError: A kind or a skill is unknown, or a requested rewrite needs a missing model.
        RefusedError: A pair in `merge` cannot be merged.
        ModelError: The provider failed and no rewrite was completed.
    """
    if unknown := set(only) - set(KINDS):
        raise InputError(f"unknown rewrite {min(unknown)}; choose from {', '.join(KINDS)}")
    runs = from_records([]) if runs is None else runs
    context = RewriteContext(library, plan, runs, model or library.config.model, quote)
    if not context.model and {"generalise", "repair"} & set(only):
        raise InputError(
            'that rewrite needs a model: set model = "provider:name" in skillwinnow.toml'
        )
    kinds = only or KINDS
    with show_progress("Rewriting"):
        for pair in merge:
            with context.record_failure_as_note("A pair is not merged"):
                _merge_requested_pair(context, *(library[library.find(name).name] for name in pair))
        if "merge" in kinds:
            _merge_duplicates(context)
        if "generalise" in kinds and context.model:
            _generalize_pairs(context)
        if "repair" in kinds and context.model:
            for skill, failed_runs in find_failing_skills(context):
                with context.record_failure_as_note(f"{skill.name} is not repaired"):
                    repair_skill(context, skill, failed_runs)
        if "sharpen" in kinds:
            refine_triggers(context)
    if context.model_errors and not context.rewritten_names:
        raise context.model_errors[-1]
    return _build_rewritten_plan(context)


def _build_rewritten_plan(context: RewriteContext) -> Plan:
    plan, library = context.plan, context.library
    new_fingerprints = {
        name: library.fingerprint(name)
        for name, decision in context.decisions.items()
        if decision.changes and name in library and name not in plan.fingerprints
    }
    summary = plan.summary
    if context.rewritten_names:
        summary += f" Rewrites add or edit {format_count(len(context.rewritten_names), 'skill')}."
    return replace(
        plan,
        decisions=list(context.decisions.values()),
        summary=summary.strip(),
        notes=list(dict.fromkeys(plan.notes + context.notes)),
        fingerprints=plan.fingerprints | new_fingerprints,
        next_command="",  # it names the original plan's file
    )


def _generalize_pairs(context: RewriteContext) -> None:
    for first, second in find_generalizable_pairs(context)[:MAX_MODEL_REWRITES]:
        names = first.name, second.name
        if all(map(context.is_editable, names)) and not any(map(context.get_merge_sources, names)):
            with context.record_failure_as_note(f"{' and '.join(names)} are not generalised"):
                generalize_pair(context, first, second)


def _merge_requested_pair(context: RewriteContext, first: SkillSpec, second: SkillSpec) -> None:
    """Merge a pair that the user requested; a rejection raises RefusedError instead of a note."""
    try:
        if first is second or first.kind != second.kind or first.kind == "tool":
            raise RewriteRejectedError("a merge needs two SKILL.md skills, or two packages")
        for skill in first, second:
            is_merged_in_plan = context.get_successor(skill.name) in {first.name, second.name} - {
                skill.name
            }
            if not is_merged_in_plan and not context.is_editable(skill.name):
                raise RewriteRejectedError(
                    f"{skill.name} is managed by another tool, or the plan already changes it"
                )
        if context.get_successor(first.name) == second.name:
            first, second = second, first
        others = [
            second,
            *context.get_merge_sources(first.name),
            *context.get_merge_sources(second.name),
        ]
        context.check_replaceable([second])
        _merge_skills(context, first, list({skill.name: skill for skill in others}.values()))
    except RewriteRejectedError as error:
        raise RefusedError(f"{first.name} and {second.name} cannot be merged: {error}") from None


def _merge_duplicates(context: RewriteContext) -> None:
    survivors = [
        decision.into
        for decision in context.decisions.values()
        if decision.action == "merge" and decision.into
    ]
    skills = [
        context.library[name] for name in dict.fromkeys(survivors) if context.is_editable(name)
    ]
    instruction_skills = [
        skill for skill in skills if skill.kind == "instructions" and context.model
    ]
    if len(instruction_skills) > MAX_MODEL_REWRITES:
        context.notes.append(
            f"The model is asked for {MAX_MODEL_REWRITES} merges at a time; rewrite again for more."
        )
    packages = [skill for skill in skills if skill.kind == "package"]
    for skill in packages + instruction_skills[:MAX_MODEL_REWRITES]:
        with context.record_failure_as_note(f"The merge into {skill.name} is not rewritten"):
            _merge_skills(context, skill, context.get_merge_sources(skill.name))


def _merge_skills(context: RewriteContext, survivor: SkillSpec, others: list[SkillSpec]) -> None:
    if survivor.kind == "package":
        merge_packages(context, [survivor, *others])
    else:
        merge_instructions(context, survivor, others)
