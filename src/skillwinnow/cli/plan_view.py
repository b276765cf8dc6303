"""Print a plan's decisions, their reasons and the next commands on one screen."""

import shlex
from collections import Counter

from rich.cells import cell_len

from skillwinnow.cli.listing_view import format_listing_forecasts
from skillwinnow.cli.output import print_line, sanitize_text
from skillwinnow.cli.rendering import (
    collapse_whitespace,
    fit_to_width,
    get_line_width,
    truncate_words,
    wrap_text,
)
from skillwinnow.curation.plan import Decision, Plan
from skillwinnow.estimation.results import format_count, format_points
from skillwinnow.report.plan_summary import (
    GRADE_DESCRIPTIONS,
    format_headline,
    get_action_label,
    get_evidence_label,
    rank_notable_decisions,
)

MAX_HEIGHT = 22  # leaves two lines of a 24-line screen for the command and the next prompt
MIN_TABLE_HEIGHT = 6  # a header, a row, the count of the others, a legend and a blank line
MAX_NOTES = 3
MAX_LINES_PER_NOTE = 2
MAX_COLUMN_WIDTH = 30
MIN_REASON_WIDTH = len("success -100.0 points")
_COLUMN_GAP = "  "
_FINDING_LABELS = {
    "costly": "costly, no benefit",
    "crowding": "crowds out others",
    "idle": "never called",
    "project": "used in one project",
    "used": "used on demand",
    "trigger": "trigger too wide",
    "regression": "new version is worse",
}


def print_plan(
    plan: Plan, plan_path: str, report_path: str | None, source_arguments: list[str]
) -> None:
    """Print the summary. `source_arguments` name the library and logs in suggested commands."""
    header = [*wrap_text(format_headline(plan)), ""]
    next_steps = _format_next_steps(plan, plan_path, report_path, source_arguments)
    height = MAX_HEIGHT - len(header) - _measure_height(next_steps)
    # The listing's table covers idle skills, so only other changes reserve room for theirs.
    has_other_changes = any(
        decision.changes and not (decision.action == "downweight" and decision.evidence == "idle")
        for decision in plan.decisions
    )
    table_height = MIN_TABLE_HEIGHT if has_other_changes else 0
    listings = format_listing_forecasts(plan.listings, plan.plugins, height - table_height - 1)
    height -= len(listings)
    displayed_notes = {forecast.summary for forecast in plan.listings}
    displayed_notes |= {plugin.advice for plugin in plan.plugins}
    notes = [note for note in plan.notes if note not in displayed_notes]
    note_lines = _fit_notes(notes, height - table_height if listings else height)
    table = _fit_table(plan, height - len(note_lines) - 1)
    print_line("\n".join([*header, *listings, *table, *note_lines, *next_steps]))


def get_next_command(
    plan: Plan, plan_path: str, report_path: str | None, source_arguments: list[str]
) -> str:
    """Return the last suggested command, which is `apply` if the plan changes anything."""
    suggestions = _suggest_commands(plan, plan_path, report_path, source_arguments)
    return suggestions[-1][0] if suggestions else ""


def _measure_height(lines: list[str]) -> int:
    return sum(1 + max(cell_len(line) - 1, 0) // get_line_width() for line in lines)


def _fit_notes(notes: list[str], max_height: int) -> list[str]:
    """Return as many notes as fit in `max_height` lines, and the number of the others."""
    for count in range(min(len(notes), MAX_NOTES), 0, -1):
        lines = [x for note in notes[:count] for x in wrap_text(note, "note: ", MAX_LINES_PER_NOTE)]
        if omitted_count := len(notes) - count:
            lines.append(f"      ... and {format_count(omitted_count, 'more note')}, in the plan")
        if len(lines) < max_height:
            return [*lines, ""]
    return [f"The plan has {format_count(len(notes), 'note')}."] if notes else []


def _fit_table(plan: Plan, max_height: int) -> list[str]:
    """Return the longest table of at most `max_height` lines, and a blank line."""
    decisions = rank_notable_decisions(plan)
    for row_count in range(min(len(decisions), max_height), 0, -1):
        lines = _format_table(plan, decisions, row_count)
        if len(lines) <= max_height:
            return [*lines, ""]
    return []


def _format_table(plan: Plan, decisions: list[Decision], row_count: int) -> list[str]:
    """Format the first decisions, including one of each action, and a legend of their grades."""
    first_of_each_action = {get_action_label(d): d.skill for d in reversed(decisions)}.values()
    prioritized = sorted(decisions, key=lambda d: d.skill not in first_of_each_action)
    visible_skills = {decision.skill for decision in prioritized[:row_count]}
    visible = [decision for decision in decisions if decision.skill in visible_skills]

    rows = [["action", "skill", "evidence"]]
    rows += [
        [get_action_label(d), collapse_whitespace(d.skill), get_evidence_label(d)] for d in visible
    ]
    widths = _compute_column_widths(rows)
    reasons = ["why", *(_format_reason(plan, decision, widths[-1]) for decision in visible)]
    lines = [
        _COLUMN_GAP.join(map(fit_to_width, [*row, reason], widths, strict=True)).rstrip()
        for row, reason in zip(rows, reasons, strict=True)
    ]

    if omitted := Counter(get_action_label(d) for d in decisions if d.skill not in visible_skills):
        counts = ", ".join(f"{label} {number:,}" for label, number in omitted.items())
        lines += wrap_text(f"... and {omitted.total():,} more: {counts}", max_lines=1)
    visible_grades = {decision.evidence for decision in visible}
    legend = [
        f"{grade} = {text}" for grade, text in GRADE_DESCRIPTIONS.items() if grade in visible_grades
    ]
    return lines + wrap_text("; ".join(legend))


def _compute_column_widths(rows: list[list[str]]) -> list[int]:
    """Return the widths of the action, skill and evidence columns of `rows`, and of the reason."""
    action_width, skill_width, evidence_width = [
        min(max(map(cell_len, column)), MAX_COLUMN_WIDTH) for column in zip(*rows, strict=True)
    ]
    flexible_width = get_line_width() - action_width - evidence_width - 3 * len(_COLUMN_GAP)
    skill_width = min(skill_width, flexible_width - MIN_REASON_WIDTH)
    return [action_width, skill_width, evidence_width, flexible_width - skill_width]


def _format_reason(plan: Plan, decision: Decision, width: int) -> str:
    score = plan.scores.get(decision.skill)
    if decision.into:
        return collapse_whitespace(f"same as {decision.into}")
    if decision.finding == "conflict":
        partners = (c.skills[1] for c in plan.conflicts if c.skills[0] == decision.skill)
        return collapse_whitespace(f"conflicts with {next(partners, 'another')}")
    if decision.finding == "harmful" and score and score.utility:
        return f"success {format_points(score.utility.value)}"
    if decision.archive_versions and decision.action == "keep":
        return "old versions unused"
    if decision.finding in _FINDING_LABELS:
        return _FINDING_LABELS[decision.finding]
    return truncate_words(collapse_whitespace(decision.finding or decision.reason), width)


def _suggest_commands(
    plan: Plan, plan_path: str, report_path: str | None, source_arguments: list[str]
) -> list[tuple[str, str]]:
    """Return each suggested command line with its purpose."""
    has_changes = any(decision.changes for decision in plan.decisions)
    has_effects = any(score.utility for score in plan.scores.values())
    can_verify = has_changes and has_effects
    suggestions = []
    if not report_path:
        suggestions.append((["report", plan_path], "a page with every reason"))
    if not plan.runs:
        arguments = ["curate", *source_arguments, "--logs", "LOGS"]
        suggestions.append((arguments, "learn which skills help"))
    is_shrinking = any(listing.after.tokens < listing.before.tokens for listing in plan.listings)
    if plan.runs and not has_effects and not is_shrinking:
        suggestions.append((["profile", *source_arguments], "see what is used"))
    if plan.runs and not can_verify and not is_shrinking:
        suggestions.append((["trial", "--help"], "measure effects by experiment"))
    if any(decision.finding == "trigger" and not decision.edits for decision in plan.decisions):
        suggestions.append((["rewrite", plan_path], "draft narrower triggers"))
    if can_verify:
        suggestions.append((["verify", plan_path, "..."], "try it on your agent first"))
    if has_changes:
        suggestions.append((["apply", plan_path], "do it; rollback undoes it"))
    return [
        (sanitize_text(shlex.join(["skillwinnow", *arguments])), purpose)
        for arguments, purpose in suggestions
    ]


def _format_next_steps(
    plan: Plan, plan_path: str, report_path: str | None, source_arguments: list[str]
) -> list[str]:
    location = f"The plan is in {plan_path}"
    if report_path:
        location += f", and every reason in {report_path}"
    lines = wrap_text(f"Read {format_count(plan.runs, 'run')} and changed no skill. {location}.")

    suggestions = _suggest_commands(plan, plan_path, report_path, source_arguments)
    comment_width = max((len(f"  # {purpose}") for _, purpose in suggestions), default=0)
    max_command_width = get_line_width() - comment_width - len("  ")
    widths = [cell_len(command) for command, _ in suggestions]
    column_width = max((width for width in widths if width <= max_command_width), default=0)
    for command, purpose in suggestions:
        if cell_len(command) <= max_command_width:
            lines.append(f"  {fit_to_width(command, column_width)}  # {purpose}")
        else:
            lines.append(f"  {command}")
    return lines
