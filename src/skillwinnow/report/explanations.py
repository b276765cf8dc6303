"""Format the results of `explain` as report sections."""

from skillwinnow.curation.plan import Decision, Score
from skillwinnow.estimation.profiles import ExecutionStats, SkillProfile
from skillwinnow.estimation.results import Conflict, format_count, format_name_list, format_points
from skillwinnow.report.explanation_data import ContingencyCell, PairExplanation, SkillExplanation
from skillwinnow.report.plan_summary import GRADE_DESCRIPTIONS, format_action, format_effect
from skillwinnow.report.rerouting import Rerouting, RouteChange
from skillwinnow.report.samples import RunSample
from skillwinnow.report.sections import Section, truncate_text
from skillwinnow.similarity import Overlap

MAX_DESCRIPTION_LENGTH = 1024
MAX_STEPS_LENGTH = 200
MAX_OVERLAPS = 5
MAX_LISTED_COUNTS = 8
MAX_ROUTE_CHANGES = 30
MAX_REQUEST_EXAMPLES = 2
MIN_INDIRECT_EFFECT = 0.005
_OUTCOME_LABELS = {None: "unknown", 0.0: "failed", 1.0: "succeeded"}


def build_explanation_sections(
    explanation: SkillExplanation | PairExplanation | Rerouting,
) -> list[Section]:
    match explanation:
        case SkillExplanation():
            return _build_skill_sections(explanation)
        case PairExplanation():
            return _build_pair_sections(explanation)
        case Rerouting():
            return _build_rerouting_sections(explanation)


def _build_skill_sections(explanation: SkillExplanation) -> list[Section]:
    score = explanation.score
    description = truncate_text(explanation.description, MAX_DESCRIPTION_LENGTH)
    if score:
        description += f" ({format_count(score.tokens, 'token')} in the listing)"
    lines = [description]
    for host, text in explanation.truncated.items():
        lines.append(f"{host} gives the model only: {text or 'its name'}")
    sections = [Section(explanation.skill, lines), _build_decision_section(explanation)]
    if score:
        sections.append(_build_effect_section(score, explanation.profile))
    if explanation.profile:
        sections += _build_profile_sections(explanation.profile)
    else:
        sections.append(Section("Use", ["Pass --logs for its profile."]))

    relations = [_format_conflict(conflict) for conflict in explanation.conflicts]
    relations += [_format_overlap(overlap) for overlap in explanation.overlaps[:MAX_OVERLAPS]]
    if score and score.nearest and not explanation.overlaps:
        relations.append(f"It reads most like {score.nearest} (similarity {score.redundancy:.2f}).")
    return [
        *sections,
        Section("Conflicts and overlap", relations),
        Section("Notes", explanation.notes),
    ]


def _build_decision_section(explanation: SkillExplanation) -> Section:
    lines = []
    edit_rows = []
    if decision := explanation.decision:
        lines.append(_format_decision(decision))
        if grade := decision.evidence:
            lines.append(f"Evidence is '{grade}': {GRADE_DESCRIPTIONS[grade]}.")
        lines += [
            f"A lower weight is blocked: {blocker.describe()}." for blocker in decision.blockers
        ]
        edit_rows = [(edit.file, edit.old, edit.new) for edit in decision.edits]
    if explanation.absorbs:
        lines.append(f"It absorbs {format_name_list(explanation.absorbs)}.")
    return Section("Decision", lines, ("file", "old", "new"), edit_rows)


def _build_effect_section(score: Score, profile: SkillProfile | None) -> Section:
    lines = [f"Overall: {score.utility}."] if score.utility else []
    if profile and profile.indirect_effect >= MIN_INDIRECT_EFFECT:
        lines.append(
            f"Through the skills that it sets up: {format_points(profile.indirect_effect)}."
        )
    lines += [f"It adds {cost.describe(measure)}." for measure, cost in score.costs.items()]
    success_rates = {t.task_type: t.type_success for t in profile.triggers} if profile else {}
    rows = []
    for task_type in sorted(score.use | score.by_type, key=lambda name: -score.use.get(name, 0)):
        estimate = score.by_type.get(task_type)
        rows.append(
            (
                task_type or "no type",
                _format_percent(score.use.get(task_type, 0)),
                _format_percent(success_rates.get(task_type)),
                format_effect(estimate),
                estimate.grade if estimate else "none",
            )
        )
    header = ("task type", "runs with it", "type succeeds", "effect, in points", "evidence")
    return Section("Effect", lines, header, rows)


def _build_profile_sections(profile: SkillProfile) -> list[Section]:
    header = ("version", "calls", "failed", "timed out", "mean ms", "p95 ms", "tokens")
    executions = [("all", profile), *profile.versions.items()] if profile.calls else []
    execution_rows = [_build_execution_row(label, execution) for label, execution in executions]
    relation_rows = [
        (relation.skill, f"{relation.runs:,}", _format_percent(relation.success))
        for relation in profile.relations
    ]
    return [
        Section("Use", _format_usage(profile), header, execution_rows),
        Section("Called with", header=("skill", "runs", "success"), rows=relation_rows),
    ]


def _format_usage(profile: SkillProfile) -> list[str]:
    summary = format_count(profile.calls, "call")
    if profile.first_used and profile.last_used:
        summary += f", from {profile.first_used[:10]} to {profile.last_used[:10]}"
    if profile.offered:
        summary += f"; on offer in {format_count(profile.offered, 'run')}"
    lines = [f"{summary}."]
    if profile.success is not None:
        rate = _format_percent(profile.success)
        lines.append(f"Its runs succeed {rate} of the time, which mostly reflects its tasks.")
    if profile.preceded_by:
        lines.append(f"Called right after: {_format_counts(profile.preceded_by)}.")
    if profile.after_failure:
        lines.append(
            f"Called {format_count(profile.after_failure, 'time')} after another skill failed."
        )
    if profile.tools:
        lines.append(f"Tools that it used: {_format_counts(profile.tools)}.")
    return lines


def _format_counts(counts: dict[str, int]) -> str:
    return format_name_list(
        [f"{name} ({number:,})" for name, number in counts.items()], MAX_LISTED_COUNTS
    )


def _build_execution_row(label: str, execution: ExecutionStats) -> list[str]:
    values = (
        execution.calls,
        execution.failures,
        execution.timeouts,
        execution.mean_ms,
        execution.p95_ms,
        execution.mean_tokens,
    )
    return [label, *("-" if value is None else f"{value:,.0f}" for value in values)]


def _build_pair_sections(explanation: PairExplanation) -> list[Section]:
    first, second = explanation.skills
    table_rows = [
        (task_type or "no type", *map(_format_cell, cells))
        for task_type, cells in explanation.by_type.items()
    ]
    pooling_notes = [
        f"Calls of {name} count for its duplicate {target}."
        for name, target in explanation.pooled.items()
    ]
    return [
        Section(f"{first} and {second}", _summarize_pair(explanation)),
        Section(
            "Success, by which of them a run called",
            lines=pooling_notes if table_rows else (),
            header=("task type", "both", f"only {first}", f"only {second}", "neither"),
            rows=table_rows,
        ),
        Section(
            "The newest runs with both, failures first",
            header=("run", "outcome", "steps"),
            rows=[_build_run_row(run) for run in explanation.together],
        ),
        Section("Notes", explanation.notes),
    ]


def _summarize_pair(explanation: PairExplanation) -> list[str]:
    if explanation.conflict:
        lines = [_format_conflict(explanation.conflict)]
    elif any(both.outcomes for both, *_ in explanation.by_type.values()):
        lines = ["No conflict was found."]
    else:
        lines = ["A conflict could not be checked: no run with an outcome calls both."]
    if explanation.overlap:
        lines.append(_format_overlap(explanation.overlap))
    lines += [f"{d.skill}: {_format_decision(d)}" for d in explanation.decisions]
    if not explanation.together:
        lines.append("No run calls both." if explanation.runs else "Pass --logs to see their runs.")
    return lines


def _format_cell(cell: ContingencyCell) -> str:
    if not cell.outcomes:
        return format_count(cell.runs, "run")
    return f"{_format_percent(cell.success)} of {cell.outcomes:,}"


def _build_run_row(run: RunSample) -> tuple[str, ...]:
    label = f"{run.id} {run.time[:10]}".strip() or run.task_type
    steps = truncate_text(" > ".join(run.steps), MAX_STEPS_LENGTH)
    if run.request:
        steps += f': "{run.request}"'
    return label, _OUTCOME_LABELS.get(run.outcome) or f"{run.outcome:.2f}", steps


def _build_rerouting_sections(rerouting: Rerouting) -> list[Section]:
    if rerouting.logged:
        source = f"the newest {format_count(rerouting.requests, 'logged request')}"
    else:
        descriptions = format_count(rerouting.requests, "description")
        source = f"{descriptions}, used because no logged request was read"
    summary = f"Of {source}, the router would send {rerouting.rerouted:,} elsewhere"
    if merged_count := sum(len(change.requests) for change in rerouting.moves if change.merged):
        summary += f"; {merged_count:,} of those only follow a merge"
    shared_columns = ("goes to", "requests", "such as")
    return [
        Section(
            "What the plan reroutes",
            lines=[rerouting.summary, f"{summary}. Your agent's own choice may differ."],
            header=("went to", *shared_columns),
            rows=[_build_route_change_row(change) for change in rerouting.moves],
            max_rows=MAX_ROUTE_CHANGES,
        ),
        Section(
            "Requests whose run called a skill that it cuts",
            header=("called", *shared_columns),
            rows=[_build_route_change_row(change) for change in rerouting.displaced],
        ),
    ]


def _build_route_change_row(change: RouteChange) -> tuple[str, ...]:
    labels = [f'"{run.request}"' if run.request else run.id or run.time for run in change.requests]
    examples = list(dict.fromkeys(filter(None, labels)))[:MAX_REQUEST_EXAMPLES]
    target = change.after or "no skill"
    if change.merged:
        target += " (merge)"
    return change.before or "no skill", target, f"{len(change.requests):,}", ", ".join(examples)


def _format_decision(decision: Decision) -> str:
    action = format_action(decision)
    return f"{action[0].upper()}{action[1:]}. {decision.reason}".strip()


def _format_conflict(conflict: Conflict) -> str:
    subject = " conflicts with ".join(conflict.skills)
    if task_types := [f"'{task_type}'" for task_type in conflict.task_types if task_type]:
        subject += f" in {format_name_list(task_types)}"
    return (
        f"{subject}: together they change success by {conflict.effect}, beyond their own effects."
    )


def _format_overlap(overlap: Overlap) -> str:
    relation = "are duplicates" if overlap.survivors else "read alike"
    return f"{' and '.join(overlap.skills)} {relation}: {overlap.reason}."


def _format_percent(fraction: float | None) -> str:
    if fraction is None:
        return "-"
    return "<1%" if 0 < fraction < 0.005 else f"{fraction:.0%}"
