"""`watch`: check the curation triggers, then propose, verify and apply a plan."""

import time
from itertools import islice
from pathlib import Path
from typing import Unpack

from filelock import FileLock, Timeout
from msgspec import Struct
from msgspec.structs import replace

from skillwinnow import changes
from skillwinnow.changes.snapshots import Snapshot
from skillwinnow.core.config import TriggerKind
from skillwinnow.core.errors import InputError, RefusedError
from skillwinnow.curation import Decision, Plan
from skillwinnow.curation.pipeline import build_plan
from skillwinnow.estimation.results import format_count, format_name_list
from skillwinnow.estimation.statistics import SECONDS_PER_DAY
from skillwinnow.library import Library
from skillwinnow.monitoring import probation
from skillwinnow.monitoring.eviction import EvictionPlanner
from skillwinnow.monitoring.post_apply_checks import detect_regression, propose_restorations
from skillwinnow.monitoring.revisions import record_trigger_digests
from skillwinnow.monitoring.state import WatchState, get_state_directory
from skillwinnow.monitoring.triggers import (
    RunStream,
    Trigger,
    detect_library_triggers,
    detect_log_triggers,
    parse_timestamp,
)
from skillwinnow.runs import Runs, read_runs
from skillwinnow.trials import Runner, verify
from skillwinnow.trials.failure_attribution import drop_decisions
from skillwinnow.trials.rollouts import RolloutOptions
from skillwinnow.trials.tasks import TaskSource

TARGET_SIZE_FRACTION = 0.85  # of `max_skills`, which leaves room for new skills
MAX_SIZE_LIMIT_COST = 0.01  # the predicted success that may be traded for meeting `max_skills`
MIN_RETRY_ROLLOUTS = 2
PER_SKILL_TRIGGERS = ("restore", "probation")  # new whenever they name a new skill


class WatchResult(Struct, kw_only=True):
    """The result of one call of `watch`.

    Attributes:
        triggers: The triggers that hold, new or already handled.
        plan: The path of the plan for those triggers.
        summary: The plan's summary, if this call created the plan.
        verdict: The verdict of the verification, if one ran.
        rollouts: The number of rollouts that the verification used.
        applied: The snapshot number, if the plan was applied.
        rolled_back: The snapshot number, if an earlier apply was rolled back.
        confirmed: The skills that passed their probation.
        notes: Limitations of the logs, and actions that were skipped.
    """

    triggers: list[Trigger] = []
    plan: Path | None = None
    summary: str = ""
    verdict: str | None = None
    rollouts: int = 0
    applied: int | None = None
    rolled_back: int | None = None
    confirmed: list[str] = []
    notes: list[str] = []


def watch(
    library: Library | Path | str,
    runs: Runs | None = None,
    *,
    runner: Runner | None = None,
    tasks: TaskSource | None = None,
    budget: int | None = None,
    apply: bool = False,
    out: Path | str | None = None,
    **options: Unpack[RolloutOptions],
) -> WatchResult:
    """Check the curation triggers once, and write a plan if one is new.

    Args:
        library: The library, or its path.
        runs: The logged runs, by default the ingested ones.
        runner: Runs the agent to verify the plan. Requires `tasks` and `budget`.
        tasks: The verification tasks.
        budget: The maximum number of rollouts.
        apply: Apply a plan that passed, and roll back an apply that caused a regression.
        out: The plan file, by default in the state directory.
        **options: Passed to `verify`.

    Returns:
        The triggers, and the actions taken.

    Raises:
        InputError: Only some of `runner`, `tasks` and `budget` are given.
        RefusedError: Another `watch` holds the lock on this library.
    """
    if len({runner is None, tasks is None, budget is None}) > 1:
        raise InputError("verification requires all of runner, tasks and budget")
    library = library if isinstance(library, Library) else Library.open(library)
    runs = read_runs(library=library) if runs is None else runs
    state_directory = get_state_directory(library)
    try:
        lock = FileLock(state_directory / "watch.lock").acquire(timeout=0)
    except Timeout:
        raise RefusedError(f"another watch is running on {library.path}") from None
    with lock:
        record_trigger_digests(library)
        cycle = _MonitorCycle(library, runs, Path(out or state_directory / "plan.json").absolute())
        cycle.detect_triggers()
        has_rolled_back = apply and cycle.roll_back_regression()
        if cycle.result.triggers and not has_rolled_back:
            cycle.result.plan = cycle.plan_path
            if cycle.needs_plan(budget or 0, apply):
                plan = cycle.propose_plan(can_verify=runner is not None)
                if runner is not None and tasks is not None and budget is not None:
                    plan = cycle.verify_plan(plan, runner, tasks, budget, options)
                cycle.finalize_plan(plan, apply)
        cycle.state.save(library)
        return cycle.result


class _MonitorCycle:
    """The steps of one call of `watch`, which accumulate in `result` and `state`."""

    def __init__(self, library: Library, runs: Runs, plan_path: Path):
        self.plan_path = plan_path
        self.result = WatchResult()
        self._library = library
        self._runs = runs
        self._settings = library.config.watch
        self._stream = RunStream(runs, self._settings.lookback_days, library)
        history = changes.history(library)
        self._history = [snapshot for snapshot in history if not snapshot.undone]
        self._last_apply = _find_last_apply(history)
        self._restorations: list[Decision] = []
        self._completed_probations: list[str] = []
        self.state = self._load_state()

    def _load_state(self) -> WatchState:
        state = WatchState.load(self._library)
        state.min_skill_count = min(state.min_skill_count, len(self._library))
        if self._last_apply:
            state.curated_at = max(state.curated_at, parse_timestamp(self._last_apply.time))
        cutoff = time.time() - self._settings.lookback_days * SECONDS_PER_DAY
        state.regression_times = {
            name: detected_at
            for name, detected_at in state.regression_times.items()
            if detected_at > cutoff
        }
        return state

    def detect_triggers(self) -> None:
        """Store the triggers that hold and are not ignored in `result`."""
        stream, state, settings = self._stream, self.state, self._settings
        triggers = [
            *detect_library_triggers(len(self._library), stream, state, settings),
            *detect_log_triggers(stream, state, settings),
        ]
        if self._last_apply and (
            regression := detect_regression(self._library, self._last_apply, stream, settings)
        ):
            regression.new = not set(regression.skills) <= state.regression_times.keys()
            triggers.append(regression)
        triggers += self._detect_per_skill_triggers()
        self.result.triggers = [
            trigger for trigger in triggers if trigger.kind not in settings.ignore
        ]
        if not stream.has_outcome.any():
            cause = (
                "No run has an outcome" if len(self._runs) else "No runs were read (pass --logs)"
            )
            self.result.notes.append(f"{cause}, so a drop in success cannot be detected.")

    def _detect_per_skill_triggers(self) -> list[Trigger]:
        library, history, settings = self._library, self._history, self._settings
        if "restore" not in settings.ignore:
            self._restorations = [*propose_restorations(library, history, self._stream, settings)]
        triggers = []
        for decision in self._restorations:
            message = f"{decision.skill} is archived. {decision.reason}"
            triggers.append(Trigger(kind="restore", message=message, skills=[decision.skill]))
        if "probation" not in settings.ignore:
            probation.delete_stale_probations(library, history)
            if names := probation.find_completed_probations(library, self._runs, history):
                self._completed_probations = names
                message = f"The probation of {format_count(len(names), 'skill')} is complete."
                triggers.append(Trigger(kind="probation", message=message, skills=names))
        for trigger in triggers:
            trigger.new = not set(trigger.skills) <= set(self.state.proposed_skills)
        return triggers

    def _find_trigger(self, kind: TriggerKind) -> Trigger | None:
        return next((trigger for trigger in self.result.triggers if trigger.kind == kind), None)

    def roll_back_regression(self) -> bool:
        """Roll back the last apply if it caused a regression, and return whether it did."""
        regression = self._find_trigger("regression")
        if not regression or not self._last_apply:
            return False
        snapshot = changes.rollback(self._library, number=self._last_apply.id)
        self.result.rolled_back = snapshot.id
        self.result.notes += snapshot.left
        self.state.regression_times |= dict.fromkeys(regression.skills, time.time())
        self.state.handled_until["success_drop"] = self._stream.end_time
        return True

    def needs_plan(self, budget: int, apply: bool) -> bool:
        """Return whether a trigger is new, this call can do more, or the plan file is missing."""
        state = self.state
        has_new_trigger = any(trigger.new for trigger in self.result.triggers)
        can_do_more = budget > state.budget or (apply and not state.could_apply)
        has_plan = self.plan_path.exists() and str(self.plan_path) == state.plan_path
        return has_new_trigger or can_do_more or not has_plan

    def propose_plan(self, can_verify: bool) -> Plan:
        """Curate the library, and add probation decisions, restores and evictions for size."""
        self.state.budget = 0
        self._record_change_times()
        config = self._library.config
        pins = self._list_temporary_pins()
        library = self._library.replace(config=replace(config, pins=(*config.pins, *pins)))
        plan, policy = build_plan(library, self._runs, changed_at=self.state.changed_at)
        if pins:
            plan.notes.append(
                f"Temporarily pinned after a restore or a regression: {format_name_list(pins)}."
            )
        plan = _select_within_limit(plan, self._settings.max_skills)
        planner = EvictionPlanner(policy, plan)
        evictions = [*planner.propose_after_probation(self._completed_probations, self._history)]
        if evictions:
            action = "remove" if evictions[0].action == "remove" else "down-weight"
            clause = f"{action} {format_count(len(evictions), 'skill')} after probation"
            plan = _extend_plan(plan, evictions, clause)
        restored_names = [decision.skill for decision in self._restorations]
        plan = _extend_plan(plan, self._restorations, f"restore {format_name_list(restored_names)}")
        if self._find_trigger("size"):
            evicted_names = {decision.skill for decision in evictions}
            plan = self._enforce_size_limit(plan, planner, evicted_names, can_verify)
        return plan

    def _record_change_times(self) -> None:
        state = self.state
        for trigger in self.result.triggers:
            if trigger.kind == "regression":
                state.regression_times |= dict.fromkeys(trigger.skills, time.time())
                self.result.notes.append("With --apply, `watch` rolls that apply back.")
            elif trigger.since:
                state.changed_at = max(state.changed_at or 0, parse_timestamp(trigger.since))

    def _list_temporary_pins(self) -> list[str]:
        """Return the skills that were recently restored, or whose change caused a regression."""
        cutoff = time.time() - self._settings.max_age_days * SECONDS_PER_DAY
        restored_names = {
            decision.skill
            for snapshot in self._history
            if parse_timestamp(snapshot.time) > cutoff
            for decision in snapshot.decisions
            if decision.action == "restore"
        }
        names = restored_names | self.state.regression_times.keys()
        return sorted(name for name in names if name in self._library)

    def _enforce_size_limit(
        self, plan: Plan, planner: EvictionPlanner, evicted_names: set[str], can_verify: bool
    ) -> Plan:
        limit = self._settings.max_skills
        excess_count = _count_remaining_skills(plan) - int(TARGET_SIZE_FRACTION * limit)
        if can_verify and excess_count > 0:
            candidates = (
                removal
                for removal in planner.propose_weakest()
                if removal.skill not in evicted_names
            )
            removals = list(islice(candidates, excess_count))
            clause = f"remove the {len(removals):,} weakest to meet the size limit"
            plan = _extend_plan(plan, removals, clause)
        if _count_remaining_skills(plan) > limit:
            hint = "" if can_verify else "; with a runner, `watch` also tests removing the weakest"
            self.result.notes.append(f"The evidence supports no library within the limit{hint}.")
        return plan

    def verify_plan(
        self, plan: Plan, runner: Runner, tasks: TaskSource, budget: int, options: RolloutOptions
    ) -> Plan:
        """Verify `plan`, retrying within `budget` without failed or unexercised decisions."""
        result = self.result
        self.state.budget = budget
        while _has_changes(plan):
            recent_runs = self._stream.select_recent_runs()
            verification = verify(
                plan, runner, tasks, budget - result.rollouts, runs=recent_runs, **options
            )
            result.verdict = verification.verdict
            result.rollouts += verification.rollouts
            result.notes.append(verification.summary)
            if not verification.by_type:  # the runner returned no outcome, so the next call retries
                self.state.budget = 0
            reduced_plan = verification.amended or drop_decisions(
                plan, verification.unexercised, "No task exercised it."
            )
            can_retry = budget - result.rollouts >= MIN_RETRY_ROLLOUTS
            if reduced_plan is plan or not _has_changes(reduced_plan) or not can_retry:
                break
            plan = reduced_plan
            self._completed_probations = [
                name for name in self._completed_probations if name not in verification.unexercised
            ]
        return plan

    def finalize_plan(self, plan: Plan, apply: bool) -> None:
        """Save `plan`, apply it if requested and verified, and mark the triggers as handled."""
        plan.save(self.plan_path, generated=True)
        self.result.summary = plan.summary
        self.state.min_skill_count = len(self._library)
        if apply and _has_changes(plan):
            self._apply_verified_plan(plan)
        demoted_names = {decision.skill for decision in plan.decisions if decision.action != "keep"}
        for name in self._completed_probations:
            if name not in demoted_names:
                probation.end_probation(self._library, name)
                self.result.confirmed.append(name)
        self._mark_triggers_handled(apply)

    def _apply_verified_plan(self, plan: Plan) -> None:
        result = self.result
        if result.verdict == "pass":
            result.applied = changes.apply(plan, library=plan.library).id
            self.state.min_skill_count = _count_remaining_skills(plan)
        else:
            hint = "" if result.verdict else ", which requires a runner, tasks and a budget"
            result.notes.append(f"Not applied: the plan has not passed verification{hint}.")

    def _mark_triggers_handled(self, could_apply: bool) -> None:
        state, triggers = self.state, self.result.triggers
        state.curated_at = time.time()
        state.could_apply = could_apply
        state.plan_path = str(self.plan_path)
        state.proposed_skills = [
            name
            for trigger in triggers
            if trigger.kind in PER_SKILL_TRIGGERS
            for name in trigger.skills
        ]
        new_kinds = [trigger.kind for trigger in triggers if trigger.new]
        state.handled_until |= dict.fromkeys([*new_kinds, "growth"], self._stream.end_time)


def _find_last_apply(history: list[Snapshot]) -> Snapshot | None:
    """Return the last apply that is not an admission, or None if it was rolled back.

    The runs after a rolled-back apply must not be attributed to the apply before it.
    """
    for snapshot in reversed(history):
        if any(decision.finding != "admission" for decision in snapshot.decisions):
            return None if snapshot.undone else snapshot
    return None


def _has_changes(plan: Plan) -> bool:
    return any(decision.changes for decision in plan.decisions)


def _select_within_limit(plan: Plan, limit: int) -> Plan:
    """Select the best candidate of at most `limit` skills, if its predicted cost is small."""
    best = plan.candidates[0]
    gains = {
        index: candidate.gain.value
        for index, candidate in enumerate(plan.candidates)
        if candidate.skills <= limit
    }
    if best.skills <= limit or not gains:
        return plan
    index = max(gains, key=gains.__getitem__)
    return plan if gains[index] < best.gain.value - MAX_SIZE_LIMIT_COST else plan.select(index)


def _count_remaining_skills(plan: Plan) -> int:
    return sum(decision.action not in ("remove", "merge") for decision in plan.decisions)


def _extend_plan(plan: Plan, additions: list[Decision], clause: str) -> Plan:
    """Return `plan` with `additions` overriding its decisions, and `clause` in its summary."""
    if not additions:
        return plan
    decisions = {decision.skill: decision for decision in (*plan.decisions, *additions)}
    if _has_changes(plan):
        summary = f"{plan.summary} Also {clause}."
    else:
        summary = f"{clause[0].upper()}{clause[1:]}."
    return replace(plan, decisions=list(decisions.values()), summary=summary)
