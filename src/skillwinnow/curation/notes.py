"""What a reader of the plan has to know about the data behind it."""

import numpy as np

from skillwinnow.curation.plan import Period
from skillwinnow.estimation.contexts.inference import LABEL_PREFIX
from skillwinnow.estimation.evidence import Evidence
from skillwinnow.estimation.results import (
    format_count,
    format_iso_timestamp,
    format_name_list,
    format_task_type_clause,
)
from skillwinnow.estimation.statistics import SECONDS_PER_DAY
from skillwinnow.estimation.usage import SkillUsage
from skillwinnow.runs.table import ABSENT

TIMELINE_PERIOD_COUNT = 24
_SOURCE_NAMES = {"request": "their requests", "project": "project", "calls": "their calls"}


def build_data_notes(evidence: Evidence) -> list[str]:
    usage = evidence.usage
    notes = _describe_joint_effects(evidence)
    runs = usage.runs
    unknown = int(np.isnan(runs.outcome).sum())
    if not len(runs):
        notes.append(
            "No runs were read, so this plan rests on the skills' text alone; pass --logs."
        )
    elif unknown == len(runs):
        notes.append(
            "No run has an outcome, so no effect can be shown; add task_success or a score."
        )
    else:
        if unknown:
            notes.append(
                f"{format_count(unknown, 'run')} with no outcome counted for use, not for effects."
            )
        if not evidence.has_significant_effect:
            notes.append("No skill's effect stands out from chance in these logs.")
        if evidence.model and evidence.model.observations.task_size.max() < 2:
            notes.append(
                "No task ran twice, so a harmful skill and one that hard tasks need look alike; "
                "a trial tells them apart."
            )
    if contexts := evidence.contexts.values():
        sources = " and ".join(sorted({_SOURCE_NAMES[context.source] for context in contexts}))
        notes.append(
            f"{format_count(sum(context.runs for context in contexts), 'run')} had no task type, "
            f"and were grouped by {sources} into "
            f"{format_count(len(contexts), 'inferred context')}, "
            f"whose labels start with '{LABEL_PREFIX}'."
        )
    if len(runs) and np.all(runs.offer == ABSENT) and not usage.calls[: usage.skills].all():
        notes.append("The logs do not record what was on offer, so no skill is called idle.")
    return notes + usage.notes()


def _describe_joint_effects(evidence: Evidence) -> list[str]:
    """Return a note for each group withheld together, worst first.

    Each starts with its estimate, so that truncation for a terminal cannot remove it.
    """
    skills = evidence.skills
    return [
        f"Success changes by {effect} {format_task_type_clause(task_type)} "
        f"with a group of skills on offer: {format_name_list(names)} were only withheld together."
        for names, task_type, effect in sorted(
            evidence.list_joint_effects(), key=lambda e: e[2].value
        )
        if all(task_type in skills[name].call_rates for name in names if name in skills)
    ]


def build_timeline(usage: SkillUsage) -> list[Period]:
    runs = usage.runs
    dated = np.isfinite(runs.time)
    if not dated.any():
        return []
    day, outcome = (
        np.floor(runs.time[dated] / SECONDS_PER_DAY).astype(np.int32),
        runs.outcome[dated],
    )
    first = int(day.min())
    width = -((first - int(day.max()) - 1) // TIMELINE_PERIOD_COUNT)
    period, known = (day - first) // width, np.isfinite(outcome)
    totals = [np.bincount(period, w) for w in (None, known, np.where(known, outcome, 0))]
    arrival = (
        np.fmin(usage.used.first, usage.offered.first)[: usage.skills] / SECONDS_PER_DAY - first
    )
    return [
        Period(
            start=format_iso_timestamp((first + i * width) * SECONDS_PER_DAY)[:10],
            runs=int(size),
            success=round(float(wins / judged), 4) if judged else None,
            skills=int(np.sum(arrival < (i + 1) * width)),
        )
        for i, (size, judged, wins) in enumerate(zip(*totals, strict=True))
        if size
    ]
