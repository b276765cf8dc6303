"""Repair a skill with a language model, from the runs in which it failed."""

import ast
import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import islice

import numpy as np
from msgspec.structs import replace

from skillwinnow.core.errors import InputError
from skillwinnow.curation.rewrites.context import MAX_MODEL_REWRITES, RewriteContext
from skillwinnow.curation.rewrites.edits import RewriteRejectedError, compute_edit
from skillwinnow.estimation.statistics import Array
from skillwinnow.estimation.usage import SkillUsage
from skillwinnow.library import SkillSpec, read_skill
from skillwinnow.library.files import read_text
from skillwinnow.runs import Run
from skillwinnow.runs.redaction import redact_text

_MIN_FAILURES = 3
_MIN_FAILURE_RATE = 0.05
_MAX_PROMPT_RUNS = 12
_MAX_PROMPT_STEPS = 20  # per run
_MAX_CAUSE_LENGTH = 200
_MAX_CHANGED_LINE_FRACTION = 0.3
_ALWAYS_ALLOWED_CHANGED_LINES = 3


@dataclass
class Replacement:
    old: str
    new: str


@dataclass
class Repair:
    cause: str
    replacements: list[Replacement]


def find_failing_skills(context: RewriteContext) -> list[tuple[SkillSpec, list[Run]]]:
    """Return the failing or harmful skills, most failed runs first, with a sample of those runs."""
    runs, usage = context.runs, SkillUsage(context.library, context.runs)
    failed_rows = {
        skill.name: rows
        for skill in context.library
        if skill.kind != "tool" and context.is_editable(skill.name)
        if len(rows := _find_failed_rows(context, usage, skill.name)) >= _MIN_FAILURES
    }
    names = sorted(failed_rows, key=lambda name: -len(failed_rows[name]))[:MAX_MODEL_REWRITES]
    if not names:
        return []
    samples = []
    for name in names:
        rows = failed_rows[name]
        feedback_last = np.argsort(runs.has_feedback[rows], kind="stable")
        samples.append(rows[feedback_last][-_MAX_PROMPT_RUNS:])
    records = runs.records(np.concatenate(samples))
    return [
        (context.library[name], list(islice(records, len(rows))))
        for name, rows in zip(names, samples, strict=True)
    ]


def _find_failed_rows(context: RewriteContext, usage: SkillUsage, name: str) -> Array:
    """Return the runs with a failed call of a failing skill, or a harmful skill's failed runs."""
    column = usage.index[name]
    if usage.failures[column] >= max(_MIN_FAILURES, _MIN_FAILURE_RATE * usage.calls[column]):
        return np.unique(usage.get_run_indices(usage.failed[usage.step[usage.failed] == column]))
    if context.get_decision(name).finding == "harmful":
        rows = usage.get_run_indices(np.flatnonzero(usage.step == column))
        return np.unique(rows[usage.runs.outcome[rows] < 0.5])
    return np.empty(0, np.int64)


def repair_skill(context: RewriteContext, skill: SkillSpec, failed_runs: list[Run]) -> None:
    """Request a repair of the skill's main file, and record it if it passes validation."""
    file = skill.path / "main.py" if skill.kind == "package" else skill.file
    try:
        before = read_text(file)
    except InputError as error:
        raise RewriteRejectedError(str(error)) from None
    private_texts = [
        text
        for run in failed_runs
        for text in (run.query, run.feedback and run.feedback.comment)
        if text
    ]

    def accept(response: Repair) -> None:
        after = _apply_replacements(before, response.replacements)
        if not context.allow_quotes:
            context.privacy.check(f"{after} | {response.cause}", private_texts, before)
        _check_change_size(before, after)
        if file == skill.file:
            repaired = _validate_text(skill, after)
        else:
            repaired = _validate_code(skill, before, after)
        context.check_routing_preserved([skill], repaired)
        cause = " ".join(response.cause.split())[:_MAX_CAUSE_LENGTH].rstrip(".")
        reason = (
            f"a model has repaired it from {len(failed_runs)} failed runs (its diagnosis: {cause})"
        )
        # Curation never executes code, so only `verify` can show that a repair works.
        context.record_edit(
            repaired, [compute_edit(file.name, before, after)], reason, needs_verification=True
        )

    task = (
        f"The skill {skill.name} fails in the runs below. Name the likely cause in a sentence, "
        "and fix it with the smallest replacements; each `old` must occur once in the file. Keep "
        "whatever works, and do not quote the requests."
    )
    run_lines = "\n".join(map(_format_run, failed_runs))
    context.request_rewrite(
        f"{task}\n\n<file>\n{before}</file>\n\n<runs>\n{run_lines}\n</runs>", Repair, accept
    )


def _apply_replacements(text: str, replacements: list[Replacement]) -> str:
    for replacement in replacements:
        if not replacement.old or text.count(replacement.old) != 1:
            raise RewriteRejectedError("each `old` must occur exactly once in the file")
        text = text.replace(replacement.old, replacement.new)
    return text


def _format_run(run: Run) -> str:
    steps = ", ".join(f"{step.skill} ({step.status})" for step in run.steps[:_MAX_PROMPT_STEPS])
    comment = run.feedback and run.feedback.comment
    parts = {"task type": run.task_type, "request": run.query, "steps": steps, "feedback": comment}
    return "- " + "; ".join(
        f"{label}: {redact_text(text)}" for label, text in parts.items() if text
    )


def _check_change_size(before: str, after: str) -> None:
    """Reject a repair that changes nothing, shortens the file or replaces too many lines."""
    if before == after:
        raise RewriteRejectedError("it changes nothing")
    old = [line for line in before.splitlines() if line.strip()]
    new = [line for line in after.splitlines() if line.strip()]
    changes = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    changed_count = sum(end - start for tag, start, end, *_ in changes if tag != "equal")
    if len(new) < len(old) or changed_count > max(
        _ALWAYS_ALLOWED_CHANGED_LINES, _MAX_CHANGED_LINE_FRACTION * len(old)
    ):
        raise RewriteRejectedError(f"it would drop or replace {changed_count} of {len(old)} lines")


def _validate_text(skill: SkillSpec, text: str) -> SkillSpec:
    new, findings = read_skill(skill.path, text)
    if findings and not read_skill(skill.path)[1]:
        raise RewriteRejectedError(findings[0].message)
    if new.fields | {"description": ""} != skill.fields | {"description": ""}:
        raise RewriteRejectedError("of the frontmatter, only the description may change")
    return replace(skill, description=new.description, body=new.body)


def _validate_code(skill: SkillSpec, before: str, after: str) -> SkillSpec:
    try:
        defined_names = {getattr(node, "name", None) for node in ast.parse(after).body}
    except (SyntaxError, ValueError) as error:
        raise RewriteRejectedError(f"it is not valid Python: {error}") from None
    for name in re.findall(r"^(?:async def|def|class) (\w+)", before, re.MULTILINE):
        if name not in defined_names:
            raise RewriteRejectedError(f"{name} would no longer be defined")
    return skill
