"""The limits of a verification, each a sequential non-inferiority test on paired rollouts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from skillwinnow.core.config import VerificationLimits
from skillwinnow.trials.confidence_sequence import Floats, compute_lower_bound, is_mean_above

GateState = Literal["pass", "fail", "open"]

STEP_CAP_FACTOR = 2


@dataclass(frozen=True)
class ArmResult:
    """The result of one rollout."""

    outcome: float
    step_count: int
    called_skills: frozenset[str]  # Only the skills that the plan affects.


@dataclass(frozen=True)
class RolloutPair:
    """One task and seed, on the current library (`before`) and on the plan's (`after`)."""

    before: ArmResult
    after: ArmResult

    @property
    def change(self) -> float:
        return self.after.outcome - self.before.outcome


class PairedSample:
    """Independent pairs from one population of tasks, in sampling order."""

    def __init__(self) -> None:
        self.pairs: list[RolloutPair] = []  # Those with a result in both arms.
        self.imputed_changes: list[float] = []  # Every draw, with a missing result scored as 0.
        self.missing_before = 0
        self.missing_after = 0

    @property
    def draw_count(self) -> int:
        return len(self.imputed_changes)

    def add_results(self, before: ArmResult | None, after: ArmResult | None) -> None:
        if before and after:
            self.pairs.append(RolloutPair(before, after))
        self.missing_before += before is None
        self.missing_after += after is None
        outcome_before = before.outcome if before else 0.0
        outcome_after = after.outcome if after else 0.0
        self.imputed_changes.append(outcome_after - outcome_before)


@dataclass(frozen=True)
class NonInferiorityTest:
    """Decides whether the mean of `changes` is above or below `-margin`.

    A plan passes only if all of its tests pass. That is an intersection-union test, so passing
    needs no multiplicity correction. Any one test fails a plan, so each gets a Bonferroni share
    of the error rate as `fail_alpha`.
    """

    changes: Floats
    margin: float
    fail_alpha: float
    imputed_changes: Floats | None = None  # A sensitivity analysis, which must also pass.
    can_pass: bool = True

    @property
    def _analyses(self) -> list[Floats]:
        if self.imputed_changes is None:
            return [self.changes]
        return [self.changes, self.imputed_changes]

    @cached_property
    def state(self) -> GateState:
        if is_mean_above(-self.changes, self.margin, self.fail_alpha):
            return "fail"
        if self.can_pass and all(map(self._is_non_inferior, self._analyses)):
            return "pass"
        return "open"

    def _is_non_inferior(self, changes: Floats) -> bool:
        # A rejection on an early prefix does not count while the whole sample contradicts it.
        return is_mean_above(changes, -self.margin) and bool(changes.mean() >= -self.margin)

    def compute_resolved_margin(self) -> float:
        """Return the smallest drop that is ruled out with 95% confidence; 0 if every drop is."""
        resolved = max(0.0, -min(map(compute_lower_bound, self._analyses)))
        # Bisection can stop just short of a margin that the test itself has rejected.
        return min(resolved, self.margin) if self.state == "pass" else resolved


def build_success_test(sample: PairedSample, margin: float, alpha: float) -> NonInferiorityTest:
    """Test the change in the success rate.

    Complete pairs alone would hide a plan that turns successes into timeouts, so a pass also needs
    the same result under non-responder imputation, which scores missing results as failures.

    Args:
        sample: The pairs of one task type, or of all traffic.
        margin: The largest acceptable drop.
        alpha: The error rate for failing.
    """
    changes = np.array([pair.change for pair in sample.pairs])
    has_missing_results = sample.draw_count > len(sample.pairs)
    imputed_changes = np.array(sample.imputed_changes) if has_missing_results else None
    return NonInferiorityTest(changes, margin, alpha, imputed_changes)


def choose_step_cap(pilot_pairs: Sequence[RolloutPair], limits: VerificationLimits) -> int:
    """Choose the steps test's bound, from the configuration or from pairs that it will not use."""
    if limits.step_cap:
        return limits.step_cap
    step_counts = [arm.step_count for pair in pilot_pairs for arm in (pair.before, pair.after)]
    return math.ceil(STEP_CAP_FACTOR * (1 + limits.max_extra_steps) * max([1, *step_counts]))


def build_steps_test(
    pairs: Sequence[RolloutPair], max_extra_steps: float, step_cap: int, alpha: float
) -> NonInferiorityTest:
    """Test the ratio of mean step counts, winsorized at `step_cap`.

    The uncapped sample means must also be within the limit, so the cap cannot hide long runs.

    Args:
        pairs: A sample of all traffic.
        max_extra_steps: The largest acceptable relative increase.
        step_cap: The bound on a step count, which must not depend on `pairs`.
        alpha: The error rate for failing.
    """
    before = np.array([pair.before.step_count for pair in pairs])
    after = np.array([pair.after.step_count for pair in pairs])
    if not before.any() and not after.any():  # The runner reports no steps, so none can increase.
        return NonInferiorityTest(np.ones(len(pairs)), 0.0, alpha)
    ratio = 1 + max_extra_steps
    slack = ratio * np.minimum(before, step_cap) - np.minimum(after, step_cap)
    is_within_limit = bool(after.sum() <= ratio * before.sum())
    return NonInferiorityTest(slack / (ratio * step_cap), 0.0, alpha, can_pass=is_within_limit)
