"""The wording and ordering of a plan, shared by the terminal, Markdown and HTML outputs."""

from collections import Counter

from skillwinnow.curation.plan import Candidate, Decision, Plan
from skillwinnow.estimation.results import Estimate, format_count, format_signed_points
from skillwinnow.report.sections import Section

GRADE_DESCRIPTIONS = {
    "tested": "the same tasks ran with it on offer and withheld",
    "matched": "the same tasks ran with and without it",
    "associated": "compared only within a task type, which is no proof",
    "content": "the texts say and do the same",
    "idle": "on offer, and never called",
    "none": "too little data to compare",
}
MAX_CHANGE_ROWS = 80
_ACTION_ORDER = ("remove", "downweight", "add", "restore", "keep", "merge")


def get_action_label(decision: Decision) -> str:
    if decision.action == "downweight":
        return "down-weight"
    if decision.action != "keep" or not decision.changes:
        return decision.action
    if decision.version:
        return "go back"
    return "edit" if decision.edits else "adjust"


def get_evidence_label(decision: Decision) -> str:
    """Return the evidence grade; a decision that a person wrote has none."""
    return decision.evidence or "by hand"


def format_action(decision: Decision) -> str:
    """Return the action with its target, as in "merge into pdf"."""
    label = get_action_label(decision)
    if decision.into:
        return f"{label} into {decision.into}"
    if decision.version:
        return f"{label} to {decision.version}"
    if decision.weight:
        return f"{label} to {decision.weight:g}"
    return label


def format_effect(estimate: Estimate | None) -> str:
    """Format an estimate and its interval in percentage points, as in "+2.0 (-1.0 to +5.0)"."""
    if not estimate or not estimate.runs:
        return "unknown"
    value, low, high = map(format_signed_points, (estimate.value, estimate.low, estimate.high))
    return f"{value} ({low} to {high})"


def rank_notable_decisions(plan: Plan) -> list[Decision]:
    """Return the changes, most harmful skill first, then the skills kept despite a finding."""

    def get_sort_key(decision: Decision) -> tuple[bool, bool, float, int]:
        score = plan.scores.get(decision.skill)
        total_harm = 0.0
        if score and score.utility:
            total_harm = (score.conflict - min(score.utility.value, 0)) * score.utility.runs
        action_rank = _ACTION_ORDER.index(decision.action)
        return not decision.changes, decision.action == "merge", -total_harm, action_rank

    notable = [d for d in plan.decisions if d.changes or d.finding not in (None, "overlap")]
    return sorted(notable, key=get_sort_key)


def get_merge_targets(plan: Plan) -> dict[str, str]:
    """Map each skill that the plan or one of its candidates merges to its merge target."""
    decisions = [decision for candidate in plan.candidates for decision in candidate.decisions]
    return {d.skill: d.into for d in (*decisions, *plan.decisions) if d.into}


def get_matching_candidate(plan: Plan) -> Candidate | None:
    """Return the candidate whose predictions apply, or None if the decisions were edited."""
    for index, candidate in enumerate(plan.candidates):
        if index == plan.selected:
            is_unedited = _get_change_keys(candidate.decisions) == _get_change_keys(plan.decisions)
            return candidate if is_unedited else None
    return None


def _get_change_keys(decisions: list[Decision]) -> set[tuple[object, ...]]:
    return {
        (decision.skill, decision.action, decision.into, decision.weight)
        for decision in decisions
        if (decision.action, decision.into, decision.weight) != ("keep", None, None)
    }


def format_headline(plan: Plan) -> str:
    """Return the plan's summary, or counts of its actions if an edit has outdated the summary."""
    if plan.summary and (get_matching_candidate(plan) or not plan.candidates):
        return plan.summary
    action_counts = Counter(get_action_label(d) for d in plan.decisions if d.changes)
    actions = ", ".join(f"{label} {number:,}" for label, number in action_counts.items())
    summary = actions.capitalize() or "Change nothing"
    return f"{summary}; the plan was edited, so its success is not predicted."


def build_candidate_section(plan: Plan) -> Section:
    matching_candidate = get_matching_candidate(plan)
    rows = [
        (
            f"{index} (this plan)" if candidate is matching_candidate else str(index),
            f"{len(candidate.decisions):,}",
            f"{candidate.skills:,}",
            f"{candidate.tokens:,}",
            format_effect(candidate.gain) if candidate.decisions else "0",
        )
        for index, candidate in enumerate(plan.candidates)
    ]
    header = ("candidate", "changes", "skills left", "tokens", "success, in points")
    return Section("Candidates", header=header, rows=rows)


def build_plan_sections(plan: Plan) -> list[Section]:
    """Build a summary that is short enough for the body of a pull request."""
    decisions = rank_notable_decisions(plan)
    changed_rows = [_build_decision_row(d) for d in decisions if d.changes]
    unchanged_rows = [_build_decision_row(d) for d in decisions if not d.changes]
    edit_rows = [(d.skill, edit.file, edit.old, edit.new) for d in decisions for edit in d.edits]
    header = ("skill", "action", "evidence", "reason")
    return [
        Section("Skill library plan", [format_headline(plan), _format_grade_counts(plan)]),
        Section("Changes", header=header, rows=changed_rows, max_rows=MAX_CHANGE_ROWS),
        Section("Edits", header=("skill", "file", "old", "new"), rows=edit_rows),
        Section("Kept, but worth a look", header=header, rows=unchanged_rows),
        _build_task_type_section(plan),
        _build_conflict_section(plan),
        build_candidate_section(plan),
        Section("Notes", plan.notes),
        _build_grade_legend(decisions),
    ]


def _build_decision_row(decision: Decision) -> tuple[str, ...]:
    return decision.skill, format_action(decision), get_evidence_label(decision), decision.reason


def _format_grade_counts(plan: Plan) -> str:
    grade_counts = Counter(map(get_evidence_label, plan.decisions)).most_common()
    grades = ", ".join(f"{number:,} {grade}" for grade, number in grade_counts)
    return f"Evidence from {format_count(plan.runs, 'run')}: {grades}."


def _build_task_type_section(plan: Plan) -> Section:
    candidate = get_matching_candidate(plan)
    gains = candidate.gain_by_type if candidate else {}
    rows = [
        (task_type or "no type", format_effect(gain), f"{gain.runs:,}")
        for task_type, gain in sorted(gains.items(), key=lambda item: item[1].value)
        if gain.high != gain.low
    ]
    header = ("type", "success, in points", "runs")
    return Section("By task type, worst first", header=header, rows=rows)


def _build_conflict_section(plan: Plan) -> Section:
    rows = [
        (
            " and ".join(conflict.skills),
            format_effect(conflict.effect),
            f"{conflict.effect.runs:,}",
            conflict.effect.grade,
        )
        for conflict in plan.conflicts
    ]
    header = ("pair", "together, in points", "runs", "evidence")
    return Section("Conflicts", header=header, rows=rows)


def _build_grade_legend(decisions: list[Decision]) -> Section:
    used_grades = {decision.evidence for decision in decisions}
    lines = [
        f"{grade}: {text}." for grade, text in GRADE_DESCRIPTIONS.items() if grade in used_grades
    ]
    if lines:
        lines.append("Ranges are 90% intervals.")
    return Section("Evidence grades", lines)
