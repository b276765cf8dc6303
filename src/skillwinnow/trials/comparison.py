"""Adaptive sampling of paired rollouts on the current library and a plan's. No I/O."""

import math
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from skillwinnow.core.config import VerificationLimits
from skillwinnow.trials.confidence_sequence import ALPHA
from skillwinnow.trials.coverage import Coverage
from skillwinnow.trials.gates import (
    ArmResult,
    NonInferiorityTest,
    PairedSample,
    build_steps_test,
    build_success_test,
    choose_step_cap,
)
from skillwinnow.trials.tasks import Task, group_by_type
from skillwinnow.trials.usage import LoggedUsage

MIN_PILOT_PAIRS = 12
MAX_DRAWS_WITHOUT_RESULT = 10  # Per task type.
ATTRITION_Z_SCORE = 3
EARLY_ATTRITION_Z_SCORE = 5  # Stricter, because it is checked after every round.


@dataclass(frozen=True)
class PairRequest:
    task: Task
    seed: int
    is_traffic_sample: bool


@dataclass(frozen=True)
class GateTests:
    """All the tests that a plan must pass."""

    success: NonInferiorityTest
    steps: NonInferiorityTest
    by_type: dict[str, NonInferiorityTest]

    def has_state(self, state: str) -> bool:
        tests = [self.success, self.steps, *self.by_type.values()]
        return any(test.state == state for test in tests)


class PairedComparison:
    """Chooses the pairs to run and holds their results.

    The first round is a pilot over every task type, which fixes the step cap. Later rounds have
    two parts. The traffic sample draws task types in proportion to traffic, and is the only input
    of the overall tests. The remaining pairs go to unresolved types; they depend on earlier
    outcomes, so they would bias an overall mean. Within a type, tasks are drawn uniformly with
    replacement, so its pairs are independent and identically distributed whichever part drew them.
    """

    def __init__(
        self,
        changed_skills: Iterable[str],
        tasks: Sequence[Task],
        usage: LoggedUsage,
        limits: VerificationLimits,
        seed: object,
    ):
        self._tasks_by_type = group_by_type(tasks)
        task_counts = {task_type: len(group) for task_type, group in self._tasks_by_type.items()}
        self._traffic = usage.compute_traffic_fractions(task_counts)
        self._rng = random.Random(repr(seed))
        self.limits = limits
        self.coverage = Coverage(usage, changed_skills, task_counts, limits)
        self.untested_traffic = usage.find_untested_traffic(task_counts)
        self.type_samples = {task_type: PairedSample() for task_type in task_counts}
        self.traffic_sample = PairedSample()
        self.called_skills: set[str] = set()
        self.step_cap: int | None = None

    @property
    def lacks_task_types(self) -> bool:
        return sum(self.untested_traffic.values()) > self.limits.max_untested_traffic

    @property
    def lacks_tasks(self) -> bool:
        """Whether the tasks cannot support a pass at any budget."""
        unexercised = self.coverage.get_unexercised_skills(unreachable_only=True)
        return self.lacks_task_types or bool(unexercised)

    def build_tests(self) -> GateTests:
        limits = self.limits
        type_alpha = ALPHA / 2 / len(self.type_samples)
        return GateTests(
            success=build_success_test(self.traffic_sample, limits.max_drop, ALPHA / 4),
            steps=build_steps_test(
                self.traffic_sample.pairs, limits.max_extra_steps, self.step_cap or 1, ALPHA / 4
            ),
            by_type={
                task_type: build_success_test(sample, limits.max_type_drop, type_alpha)
                for task_type, sample in self.type_samples.items()
            },
        )

    def draw_round(self, max_pairs: int) -> list[PairRequest]:
        """Choose at most `max_pairs` pairs; none once more could not change the verdict.

        Rounds grow with the sample, which keeps workers busy and overshoots by about a tenth.
        """
        if self.lacks_tasks:
            return []
        if not any(sample.draw_count for sample in self.type_samples.values()):
            return self._draw_pilot()[:max_pairs]
        if self.step_cap is None:
            pilot_pairs = [pair for sample in self.type_samples.values() for pair in sample.pairs]
            self.step_cap = choose_step_cap(pilot_pairs, self.limits)
        tests = self.build_tests()
        if tests.has_state("fail") or self.detect_differential_attrition(EARLY_ATTRITION_Z_SCORE):
            return []
        active_types = [
            task_type
            for task_type, sample in self.type_samples.items()
            if sample.pairs or sample.draw_count < MAX_DRAWS_WITHOUT_RESULT
        ]
        uncovered_types = self.coverage.get_pending_types()
        requests = [
            self._draw_pair(task_type)
            for task_type in active_types
            if tests.by_type[task_type].state == "open" or task_type in uncovered_types
            for _ in range(_choose_batch_size(tests.by_type[task_type]))
        ]
        if active_types and "open" in (tests.success.state, tests.steps.state):
            weights = [self._traffic[task_type] for task_type in active_types]
            count = max(8, len(self.traffic_sample.pairs) // 10)
            for task_type in self._rng.choices(active_types, weights, k=count):
                requests.append(self._draw_pair(task_type, is_traffic_sample=True))
        self._rng.shuffle(requests)
        return requests[:max_pairs]

    def _draw_pilot(self) -> list[PairRequest]:
        """Cycle through the types, so that a truncated pilot covers as many as it can."""
        cycle_count = max(2, math.ceil(MIN_PILOT_PAIRS / len(self.type_samples)))
        return [self._draw_pair(task_type) for task_type in list(self.type_samples) * cycle_count]

    def _draw_pair(self, task_type: str, is_traffic_sample: bool = False) -> PairRequest:
        task = self._rng.choice(self._tasks_by_type[task_type])
        return PairRequest(task, self._rng.getrandbits(31), is_traffic_sample)

    def add_results(
        self, request: PairRequest, before: ArmResult | None, after: ArmResult | None
    ) -> None:
        self.type_samples[request.task.type].add_results(before, after)
        if request.is_traffic_sample:
            self.traffic_sample.add_results(before, after)
        if before and after:
            self.coverage.record_pair(request.task.type, before.called_skills)
            self.called_skills |= before.called_skills | after.called_skills

    def detect_differential_attrition(
        self, z_score: float = ATTRITION_Z_SCORE
    ) -> tuple[int, int] | None:
        """Return the missing result counts (before, after) if the plan's arm has clearly more."""
        samples = list(self.type_samples.values())
        groups = [(samples, self.limits.max_drop)]
        groups += [([sample], self.limits.max_type_drop) for sample in samples]
        for group, margin in groups:
            before = sum(sample.missing_before for sample in group)
            after = sum(sample.missing_after for sample in group)
            draw_count = sum(sample.draw_count for sample in group)
            noise = z_score * math.sqrt(before + after)
            if after - before > max(margin * draw_count, noise):
                return before, after
        return None


def _choose_batch_size(test: NonInferiorityTest) -> int:
    """Favor a type whose estimate is past its limit: one failure decides the verdict."""
    pair_count = len(test.changes)
    excess_loss = -(test.changes + test.margin).sum()
    if excess_loss > math.sqrt((test.changes**2).sum()):
        return max(6, pair_count // 3)
    if excess_loss > 0:
        return max(4, pair_count // 5)
    return max(2, pair_count // 10)
