"""Build a plan from a library and its runs: overlap, evidence, search and decisions."""

from collections import Counter, defaultdict
from datetime import UTC, datetime

from skillwinnow.core.progress import show_progress
from skillwinnow.curation.decisions import DecisionBuilder
from skillwinnow.curation.forecast import Forecast, Prediction
from skillwinnow.curation.listing_forecast import add_host_effects
from skillwinnow.curation.listing_policy import ListingPolicy
from skillwinnow.curation.notes import build_data_notes, build_timeline
from skillwinnow.curation.plan import Candidate, Decision, Plan, Score
from skillwinnow.curation.removal_policy import RemovalPolicy, find_mergeable_pairs
from skillwinnow.curation.search import CandidateSolution, find_front
from skillwinnow.curation.versions import propose_version_changes
from skillwinnow.estimation.evidence import Evidence, build_evidence
from skillwinnow.estimation.parameters import DEFAULT_PARAMETERS, Parameters
from skillwinnow.estimation.results import (
    CostMeasure,
    Estimate,
    Grade,
    create_estimate,
    format_count,
    format_points,
)
from skillwinnow.library import Library, count_listing_tokens
from skillwinnow.library.config_names import check_pins, check_task_types, describe_unmatched_names
from skillwinnow.on_demand.diagnostics import describe_broken_integrations
from skillwinnow.runs import Runs, from_records
from skillwinnow.similarity import OverlapReport, find_overlap

GRADES_BY_STRENGTH: list[Grade] = ["none", "idle", "content", "associated", "matched", "tested"]


def curate(
    library: Library,
    runs: Runs | None = None,
    *,
    preset: str | None = None,
    changed_at: float | None = None,
) -> Plan:
    """Decide which skills to keep, merge, down-weight or remove. Nothing is changed.

    Args:
        library: The skills to curate.
        runs: The logged runs. Without them, only the skills' content is used.
        preset: The name of a threshold preset. Defaults to the library's.
        changed_at: Runs before this time, in seconds since the epoch, get a lower weight.

    Returns:
        A plan with one decision per skill, and the other candidates on the Pareto front.

    Raises:
        InputError: The preset, a threshold, a pin or a configured task type is invalid.
    """
    plan, _ = build_plan(library, runs, preset=preset, changed_at=changed_at)
    return plan


def build_plan(
    library: Library,
    runs: Runs | None = None,
    *,
    preset: str | None = None,
    changed_at: float | None = None,
    parameters: Parameters = DEFAULT_PARAMETERS,
) -> tuple[Plan, RemovalPolicy]:
    """Return the plan of `curate` and its removal policy, which holds the fitted evidence."""
    runs = from_records([]) if runs is None else runs
    check_pins(library)
    thresholds = library.config.get_thresholds(preset)
    check_task_types(thresholds.by_type, runs.types)
    fingerprints = {skill.name: library.fingerprint(skill.name) for skill in library}
    overlaps = find_overlap(library)
    with show_progress("Estimating effects"):
        evidence = build_evidence(
            library,
            runs,
            find_mergeable_pairs(library, overlaps.pairs, thresholds),
            changed_at=changed_at,
            thresholds=thresholds,
            parameters=parameters,
        )
    with show_progress("Searching for better libraries"):
        policy = RemovalPolicy(library, evidence)
        forecast = Forecast(evidence, evidence.model) if evidence.model else None
        builder = DecisionBuilder(
            policy, forecast, overlaps.pairs, propose_version_changes(library, evidence)
        )
        recommended, *others = find_front(forecast, policy.build_search_constraints(overlaps.pairs))
        decided = [(recommended, builder.build_decisions(recommended, maintain=True))]
        if not recommended.change_count and any(decision.changes for decision in decided[0][1]):
            others.insert(0, recommended)  # without maintenance, it changes nothing
        for solution in others:
            decided.append(
                (solution, builder.build_decisions(solution, maintain=solution.change_count > 0))
            )
        decided = ListingPolicy(policy).update_candidates(decided)
        scores = _compute_scores(library, evidence, overlaps)
        candidates = [_build_candidate(*pair, forecast, evidence, scores) for pair in decided]
    decisions = decided[0][1]
    notes = describe_broken_integrations(library)
    notes += describe_unmatched_names(library) + build_data_notes(evidence)
    if overlaps.lexical:
        notes.append("No embedding model was used, so overlap was judged by wording alone.")
    plan = Plan(
        library=str(library.path),
        roots=[str(root) for root in library.roots] if library.roots[1:] else [],
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        summary=candidates[0].summary,
        notes=notes,
        decisions=decisions,
        to_test=_rank_skills_to_test(decisions, scores, library.pinned),
        runs=len(runs),
        task_types=evidence.count_runs_by_context(),
        contexts=evidence.contexts,
        candidates=candidates,
        scores=scores,
        conflicts=evidence.conflicts,
        overlaps=overlaps.pairs,
        timeline=build_timeline(evidence.usage),
        fingerprints=fingerprints,
    )
    return add_host_effects(plan, library, runs), policy


def _compute_scores(
    library: Library, evidence: Evidence, overlaps: OverlapReport
) -> dict[str, Score]:
    conflict_losses: dict[str, float] = dict.fromkeys(evidence.skills, 0.0)
    for conflict in evidence.conflicts:
        for name in conflict.skills:
            conflict_losses[name] -= conflict.effect.value * conflict.effect.runs
    scores = {}
    for skill, calls in zip(library, evidence.usage.calls.tolist(), strict=False):
        skill_evidence = evidence.skills[skill.name]
        nearest, similarity = next(iter(overlaps.nearest.get(skill.name, ())), (None, 0.0))
        scores[skill.name] = Score(
            calls=calls,
            tokens=count_listing_tokens(skill),
            utility=skill_evidence.utility,
            by_type=skill_evidence.by_type,
            use=skill_evidence.call_rates,
            costs=skill_evidence.costs,
            nearest=nearest,
            redundancy=round(similarity, 3),
            mean_redundancy=round(overlaps.mean.get(skill.name, 0.0), 3),
            conflict=round(conflict_losses[skill.name] / skill_evidence.utility.runs, 4)
            if skill_evidence.utility
            else 0.0,
        )
    return scores


def _build_candidate(
    solution: CandidateSolution,
    decisions: list[Decision],
    forecast: Forecast | None,
    evidence: Evidence,
    scores: dict[str, Score],
) -> Candidate:
    changes = [decision for decision in decisions if decision.changes]
    remaining_names = [d.skill for d in decisions if d.action not in ("merge", "remove")]
    grades = [d.evidence for d in changes if d.evidence in GRADES_BY_STRENGTH[3:]]
    # A prediction is a model's, so it is graded no higher than `matched`.
    grade = min([*grades, "matched"], key=GRADES_BY_STRENGTH.index) if grades else "none"
    gain, by_type = Estimate(0.0, 0.0, 0.0, 0, "none"), {}
    prediction = solution.prediction
    if forecast and prediction and evidence.has_significant_effect and solution.change_count:
        run_counts = forecast.model.observations.context_size
        gain = create_estimate(*forecast.estimate_gain(prediction), run_counts.sum(), grade)
        columns = (
            evidence.usage.runs.types,
            *forecast.estimate_context_gains(prediction),
            run_counts,
        )
        by_type = {
            label: create_estimate(value, standard_error, run_count, grade)
            for label, value, standard_error, run_count in zip(*columns, strict=True)
        }
    tokens = sum(scores[name].tokens for name in remaining_names)
    return Candidate(
        summary=_format_summary(changes, len(decisions), len(remaining_names), gain),
        gain=gain,
        gain_by_type=by_type,
        redundancy=round(solution.redundancy / max(len(decisions), 1), 4),
        conflict=round(prediction.conflict_loss, 4) if prediction else 0.0,
        skills=len(remaining_names),
        tokens=tokens,
        costs=_predict_costs(forecast, prediction, evidence) if forecast and prediction else {},
        decisions=changes,
    )


def _predict_costs(
    forecast: Forecast, prediction: Prediction, evidence: Evidence
) -> dict[CostMeasure, float]:
    call_change = forecast.predict_call_change(prediction).tolist()
    totals: dict[CostMeasure, float] = defaultdict(float)
    for skill, change in zip(evidence.skills.values(), call_change, strict=False):
        for measure, cost in skill.costs.items():
            totals[measure] += change * cost.value
    return {measure: float(f"{total:.3g}") for measure, total in totals.items()}


def _format_summary(changes: list[Decision], before: int, after: int, gain: Estimate) -> str:
    if not changes:
        return f"Change nothing: keep {format_count(before, 'skill')}."
    verbs = {"merge": "merge", "downweight": "down-weight", "remove": "remove", "keep": "adjust"}
    actions = Counter[str](decision.action for decision in changes)
    *parts, last = [
        f"{verb} {actions[action]:,}" for action, verb in verbs.items() if actions[action]
    ]
    action_text = f"{', '.join(parts)} and {last}" if parts else last
    effect = "the logs cannot predict the change in success"
    if gain.runs:
        effect = f"success is predicted to change by {format_points(gain.value)} ({gain.interval})"
    skills = format_count(before, "skill")
    return f"{action_text.capitalize()} of {skills}, leaving {after:,}; {effect}."


def _rank_skills_to_test(
    decisions: list[Decision], scores: dict[str, Score], pinned: set[str]
) -> list[str]:
    """Skills in use that are not shown to help, by the success that they may be losing."""
    stakes = {}
    for decision in decisions:
        utility = scores[decision.skill].utility
        settled = decision.action in ("merge", "remove") or decision.skill in pinned
        if not utility or settled or (utility.grade == "tested" and utility.high < 0):
            continue
        if utility.low < 0:
            stakes[decision.skill] = -utility.low * utility.runs
    return sorted(stakes, key=lambda name: -stakes[name])
