"""Detect the consequences of an apply: regressions, and requests for removed skills."""

from collections.abc import Container, Iterator

import numpy as np
from scipy.special import bdtrc

from skillwinnow.changes import list_archived_skills
from skillwinnow.changes.snapshots import Snapshot
from skillwinnow.core.config import WatchSettings
from skillwinnow.curation import Decision
from skillwinnow.estimation.results import format_count
from skillwinnow.estimation.statistics import SECONDS_PER_DAY, Array
from skillwinnow.estimation.usage import SkillUsage
from skillwinnow.library import Library
from skillwinnow.monitoring.change_points import (
    MIN_WINDOW_RUNS,
    estimate_overdispersion,
    get_critical_z,
)
from skillwinnow.monitoring.stratification import compute_group_moments, compute_stratified_drop
from skillwinnow.monitoring.triggers import RunStream, Trigger, parse_timestamp
from skillwinnow.routing import Router

EFFECTIVE_TEST_COUNT = 8  # the multiplicity correction for repeated tests on accumulating runs
MAX_SAMPLED_REQUESTS = 500  # of the newest requests, and again of the older ones
FALSE_RESTORE_RATE = 0.2  # the upper bound per call of `watch`
MAX_REPORTED_CHANGES = 5
APPLY_GRACE_SECONDS = 60  # a file changed this soon after an apply is attributed to it
NON_RESTORABLE_FINDINGS = ("harmful", "conflict", "admission")


def detect_regression(
    library: Library, snapshot: Snapshot, stream: RunStream, settings: WatchSettings
) -> Trigger | None:
    """Test for a drop in success after an apply, stratified by task type and model.

    Args:
        library: The current library.
        snapshot: The record of the apply.
        stream: The production runs.
        settings: The drop margins, the false alarm rate and the comparison period.

    Returns:
        A `regression` trigger that names the most likely causes, or None.
    """
    applied_at = parse_timestamp(snapshot.time)
    is_in_period = np.abs(stream.times - applied_at) <= settings.max_age_days * SECONDS_PER_DAY
    mask = stream.has_outcome & is_in_period
    if not stream.has_timestamps or not (stream.times[mask] >= applied_at).any():
        return None
    usage = SkillUsage(_include_archived(library), stream.runs)
    mask &= ~_mask_runs_calling_new_skills(library, snapshot, usage)[stream.rows]
    count_before = int(np.searchsorted(stream.times[mask], applied_at))
    count_after = int(mask.sum()) - count_before
    if min(count_before, count_after) < MIN_WINDOW_RUNS:
        return None
    overall_drop, type_drops = _estimate_drops(stream, mask, count_before, settings)
    if not overall_drop and not type_drops:
        return None
    if type_drops:
        mask &= np.isin(stream.types, list(type_drops))
    suspects = _rank_suspect_decisions(snapshot, usage, stream.rows[mask])
    clauses = [f"{100 * overall_drop:.0f} points overall"] if overall_drop else []
    for code, drop in type_drops.items():
        if task_type := stream.runs.types[code]:
            clauses.append(f"{100 * drop:.0f} points in '{task_type}'")
    drops = " and ".join(clauses[:MAX_REPORTED_CHANGES])
    message = (
        f"Since apply {snapshot.id}, success fell by {drops} "
        f"({format_count(count_after, 'run')}). The likely cause: {_format_changes(suspects)}."
    )
    skills = [decision.skill for decision in suspects]
    return Trigger(kind="regression", message=message, since=snapshot.time, skills=skills)


def _estimate_drops(
    stream: RunStream, mask: Array, split: int, settings: WatchSettings
) -> tuple[float, dict[int, float]]:
    """Compare the first `split` runs that `mask` selects with the rest.

    Returns:
        The overall drop, or 0 if it is not significant, and the significant drops by task type
        code, largest first. Half of the false alarm rate goes to each of the two.
    """
    times, outcomes, types = stream.times[mask], stream.outcomes[mask], stream.types[mask]
    model_count = len(stream.runs.models)
    strata = types * model_count + stream.models[mask]
    stratum_count = len(stream.runs.types) * model_count
    periods = slice(split), slice(split, None), slice(split, (split + len(times)) // 2)
    period_moments = [
        compute_group_moments(strata[period], outcomes[period], stratum_count).reshape(
            3, -1, model_count
        )
        for period in periods
    ]
    overdispersion = estimate_overdispersion(times, strata, outcomes)

    def compute_significant_drop(type_codes: Array, margin: float, alpha: float) -> float:
        before, after, first_half = [
            moments[:, type_codes].reshape(3, -1) for moments in period_moments
        ]
        if min(before[0].sum(), after[0].sum()) < MIN_WINDOW_RUNS:
            return 0.0
        drop, standard_error = compute_stratified_drop(before, after)
        # A drop that began long after the apply has another cause.
        if compute_stratified_drop(before, first_half)[0] <= drop / 3:
            return 0.0
        threshold = get_critical_z(alpha / EFFECTIVE_TEST_COUNT) * standard_error * overdispersion
        return drop if drop > max(threshold, margin + standard_error) else 0.0

    codes, alpha = np.unique(types), settings.false_alarms / 2
    drops = {
        code: compute_significant_drop(np.array([code]), settings.max_type_drop, alpha / len(codes))
        for code in codes.tolist()
    }
    ranked_codes = sorted(drops, key=lambda code: -drops[code])
    type_drops = {code: drops[code] for code in ranked_codes if drops[code]}
    return compute_significant_drop(codes, settings.max_drop, alpha), type_drops


def _format_changes(decisions: list[Decision]) -> str:
    text = ", ".join(
        f"{'change' if decision.action == 'keep' else decision.action} {decision.skill}"
        for decision in decisions[:MAX_REPORTED_CHANGES]
    )
    omitted_count = len(decisions) - MAX_REPORTED_CHANGES
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text


def _mask_runs_calling_new_skills(library: Library, snapshot: Snapshot, usage: SkillUsage) -> Array:
    """Mask the runs that call a skill added after the apply, which would confound the test."""
    applied_at = parse_timestamp(snapshot.time)
    changed_names = {
        name for decision in snapshot.decisions for name in (decision.skill, decision.into)
    }
    new_columns = [
        usage.index[skill.name]
        for skill in library
        if skill.name not in changed_names
        and usage.used.first[usage.index[skill.name]] > applied_at
        and skill.file.stat().st_ctime > applied_at + APPLY_GRACE_SECONDS
    ]
    mask = np.zeros(len(usage.runs), bool)
    mask[usage.get_run_indices(np.flatnonzero(np.isin(usage.step, new_columns)))] = True
    return mask


def _rank_suspect_decisions(snapshot: Snapshot, usage: SkillUsage, rows: Array) -> list[Decision]:
    """Rank the decisions on skills called in `rows` by the skill's association with success.

    If `rows` call none of those skills, return all of the snapshot's decisions.
    """
    outcomes = usage.runs.outcome[rows]
    run_residuals = np.full(len(usage.runs), np.nan)
    run_residuals[rows] = outcomes - outcomes.mean()
    step_residuals = np.repeat(run_residuals, np.diff(usage.runs.start))
    step_mask = np.isfinite(step_residuals)
    columns = usage.step[step_mask]
    residual_sums = np.bincount(columns, step_residuals[step_mask])
    scores = {usage.names[column]: residual_sums[column] for column in np.unique(columns)}
    suspects = [decision for decision in snapshot.decisions if decision.skill in scores]
    return sorted(suspects, key=lambda decision: -scores[decision.skill]) or snapshot.decisions


def propose_restorations(
    library: Library, history: list[Snapshot], stream: RunStream, settings: WatchSettings
) -> Iterator[Decision]:
    """Yield a restore for each archived skill that best matches many unserved requests.

    A request is unserved if its run did not succeed or called no skill. The rate of such requests
    must have increased since the removal, which already accounted for the earlier rate.
    """
    removal_times = _find_restorable_removals(library, history)
    indices = _sample_unserved_requests(stream)
    if not removal_times or not len(indices):
        return
    times = stream.times[indices] if stream.has_timestamps else np.full(len(indices), np.inf)
    if times[-1] < min(removal_times.values()):
        return
    queries = [run.query or "" for run in stream.runs.records(stream.rows[indices])]
    routes = Router(_include_archived(library, removal_times)).route_many(queries, top=1)
    best_matches = np.array([route.skills[0].name if route.fits else "" for route in routes])
    requested_names = sorted(removal_times.keys() & set(best_matches.tolist()))
    for name in requested_names:
        is_before = times < removal_times[name]
        before, after = best_matches[is_before] == name, best_matches[~is_before] == name
        match_count = int(after.sum())
        # The Bonferroni correction: in a large archive, some rate increases by chance.
        alpha = FALSE_RESTORE_RATE / len(requested_names)
        if match_count >= settings.restore_requests and _has_rate_increased(before, after, alpha):
            reason = (
                f"It is the best match for {format_count(match_count, 'request')} since its "
                "removal that called no skill or did not succeed."
            )
            yield Decision(skill=name, action="restore", evidence="content", reason=reason)


def _find_restorable_removals(library: Library, history: list[Snapshot]) -> dict[str, float]:
    """Return the removal time of each archived skill that `watch` may restore."""
    last_decisions = {
        decision.skill: (decision, snapshot.time)
        for snapshot in history
        for decision in snapshot.decisions
    }
    return {
        name: parse_timestamp(timestamp)
        for name, (decision, timestamp) in last_decisions.items()
        if decision.action == "remove"
        and decision.finding not in NON_RESTORABLE_FINDINGS
        and name not in library
    }


def _sample_unserved_requests(stream: RunStream) -> Array:
    """Return stream indices: the newest unserved requests, and a systematic sample of the rest."""
    succeeded = stream.outcomes >= 0.5
    has_no_call = np.diff(stream.runs.start)[stream.rows] == 0
    indices = np.flatnonzero((~succeeded | has_no_call) & stream.runs.has_query[stream.rows])
    older, newest = indices[:-MAX_SAMPLED_REQUESTS], indices[-MAX_SAMPLED_REQUESTS:]
    stride = len(older) // MAX_SAMPLED_REQUESTS + 1
    return np.append(older[::stride], newest)


def _has_rate_increased(before: Array, after: Array, alpha: float) -> bool:
    """Test whether true values are substantially and significantly more frequent in `after`."""
    if not len(before):
        return True
    count_before, count_after = before.sum(), after.sum()
    expected_count = len(after) * (count_before + 0.5) / (len(before) + 20)  # a smoothed rate
    if count_after < 1.5 * expected_count + 3 * np.sqrt(expected_count):
        return False
    null_fraction = len(after) / (len(before) + len(after))
    return bool(bdtrc(count_after - 1, count_before + count_after, null_fraction) < alpha)


def _include_archived(library: Library, names: Container[str] | None = None) -> Library:
    """Return `library` plus its archived skills, or only those of them in `names`."""
    archived_skills = [
        skill
        for skill in list_archived_skills(library)
        if (names is None or skill.name in names) and skill.name not in library
    ]
    return library.replace(skills=[*library, *archived_skills])
