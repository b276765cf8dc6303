"""Check that the tasks exercise the changed skills in the task types where the logs use them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from skillwinnow.core.config import VerificationLimits
from skillwinnow.trials.usage import LoggedUsage

# After this many expected calls with none observed, the tasks are taken not to use the skill.
MIN_EXPECTED_CALLS = 10


@dataclass(frozen=True)
class _RequiredCall:
    skill: str
    task_type: str | None  # None accepts a call in any type
    call_rates: dict[str, float]  # the expected rate in each type that has tasks


class Coverage:
    """Tracks the calls that rollouts must show. Usage too low to break a limit is exempt."""

    def __init__(
        self,
        usage: LoggedUsage,
        skills: Iterable[str],
        task_counts: Mapping[str, int],
        limits: VerificationLimits,
    ):
        self._task_counts = task_counts
        self._duplicate_groups = usage.pooled
        self._pair_counts: Counter[str] = Counter()
        self._pending_calls: list[_RequiredCall] = []
        for skill in skills:
            logged_rates = usage.call_rates.get(skill, {})
            max_rate = max(logged_rates.values(), default=0)
            if max_rate <= limits.max_drop:
                continue
            if "" in logged_rates or "" in task_counts:  # the logs or the tasks have no types
                call_rates = dict.fromkeys(task_counts, max_rate / len(task_counts))
                self._pending_calls.append(_RequiredCall(skill, None, call_rates))
                continue
            for task_type, rate in logged_rates.items():
                if rate > limits.max_type_drop or rate == max_rate:
                    min_rate = _compute_rate_lower_bound(rate, usage.run_counts.get(task_type, 1))
                    call_rates = {task_type: min_rate} if task_type in task_counts else {}
                    self._pending_calls.append(_RequiredCall(skill, task_type, call_rates))

    def record_pair(self, task_type: str, called_skills: frozenset[str]) -> None:
        self._pair_counts[task_type] += 1
        self._pending_calls = [
            call
            for call in self._pending_calls
            if call.task_type not in (None, task_type)
            or called_skills.isdisjoint(self._duplicate_groups.get(call.skill) or [call.skill])
        ]

    def get_pending_types(self) -> set[str]:
        """Return the task types in which a required call may still occur."""
        return {task_type for call in self._pending_calls for task_type in call.call_rates}

    def get_unexercised_skills(self, unreachable_only: bool = False) -> dict[str, list[str]]:
        """Map each skill with a missing call to its task types.

        With `unreachable_only`, omit the calls that further pairs may still show.
        """
        unexercised: dict[str, list[str]] = {}
        for call in self._pending_calls:
            if not unreachable_only or self._is_unreachable(call.call_rates):
                task_types = unexercised.setdefault(call.skill, [])
                if call.task_type:
                    task_types.append(call.task_type)
        return unexercised

    def _is_unreachable(self, call_rates: Mapping[str, float]) -> bool:
        pair_counts = self._pair_counts
        expected_calls = sum(pair_counts[name] * rate for name, rate in call_rates.items())
        has_enough_pairs = all(pair_counts[name] >= self._task_counts[name] for name in call_rates)
        return not call_rates or (has_enough_pairs and expected_calls >= MIN_EXPECTED_CALLS)


def _compute_rate_lower_bound(rate: float, run_count: int) -> float:
    """Subtract two standard errors on the square-root scale, down to a quarter of `rate`."""
    return float(max(rate**0.5 - run_count**-0.5, rate**0.5 / 2) ** 2)
