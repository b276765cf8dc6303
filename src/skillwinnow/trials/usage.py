"""Logged call rates by skill and task type, which guide task sampling."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from skillwinnow.curation import Plan
from skillwinnow.library import Library
from skillwinnow.runs import Runs


@dataclass(frozen=True)
class LoggedUsage:
    run_counts: dict[str, int]  # by task type
    call_rates: dict[str, dict[str, float]]  # skill -> task type -> fraction of runs
    pooled: dict[str, set[str]] = field(default_factory=dict)  # duplicates counted as one

    @classmethod
    def from_plan(cls, plan: Plan) -> LoggedUsage:
        """Read the call rates that `plan` recorded from its logs."""
        call_rates = {name: score.use for name, score in plan.scores.items() if score.use}
        pooled: dict[str, set[str]] = {}
        for first, second in (overlap.skills for overlap in plan.overlaps if overlap.survivors):
            if call_rates.get(first) == call_rates.get(second):
                group = pooled.get(first, {first}) | pooled.get(second, {second})
                pooled |= dict.fromkeys(group, group)
        return cls(plan.task_types, call_rates, pooled)

    @classmethod
    def from_runs(cls, library: Library, runs: Runs) -> LoggedUsage:
        name_count = max(len(runs.names), 1)
        type_count = len(runs.types)
        run_counts = np.bincount(runs.type, minlength=type_count).tolist()
        rows = np.repeat(np.arange(len(runs)), np.diff(runs.start))
        row, name = np.divmod(np.unique(rows * name_count + runs.skill), name_count)
        cells, counts = np.unique(name * type_count + runs.type[row], return_counts=True)
        call_rates: dict[str, dict[str, float]] = {}
        for cell, count in zip(cells.tolist(), counts.tolist(), strict=True):
            code, type_index = divmod(cell, type_count)
            for skill in library.resolve(runs.names[code]):
                skill_rates = call_rates.setdefault(skill.name, {})
                task_type = runs.types[type_index]
                skill_rates[task_type] = min(
                    1.0, skill_rates.get(task_type, 0) + count / run_counts[type_index]
                )
        return cls(
            {
                task_type: count
                for task_type, count in zip(runs.types, run_counts, strict=True)
                if count
            },
            call_rates,
        )

    def merge_into_untyped(self, labels: Collection[str]) -> LoggedUsage:
        """Return the usage with the task types `labels` counted as untyped runs."""
        if not labels:
            return self
        merged = {"", *labels} & self.run_counts.keys()
        untyped_count = sum(self.run_counts[label] for label in merged)

        def merge_rates(rates: dict[str, float]) -> dict[str, float]:
            call_count = sum(
                rates[label] * self.run_counts[label] for label in merged & rates.keys()
            )
            untyped = {"": call_count / untyped_count} if call_count else {}
            return {label: rate for label, rate in rates.items() if label not in merged} | untyped

        run_counts = {
            label: count for label, count in self.run_counts.items() if label not in merged
        }
        call_rates = {name: merge_rates(rates) for name, rates in self.call_rates.items()}
        return LoggedUsage(run_counts | {"": untyped_count}, call_rates, self.pooled)

    def find_untested_traffic(self, task_types: Collection[str]) -> dict[str, float]:
        """Map each logged task type that is not in `task_types` to its fraction of the logs.

        Untyped tasks or runs could be of any type, so they are never reported as a mismatch.
        """
        if not any(task_types):
            return {}
        run_count = sum(self.run_counts.values())
        return {
            task_type: count / run_count
            for task_type, count in self.run_counts.items()
            if task_type and task_type not in task_types
        }

    def compute_traffic_fractions(self, tasks: dict[str, int]) -> dict[str, float]:
        """Return each type's fraction of the logs, or of `tasks` if the logs lack a type."""
        counts = self.run_counts if tasks.keys() <= self.run_counts.keys() else tasks
        total = sum(counts[task_type] for task_type in tasks)
        return {task_type: counts[task_type] / total for task_type in tasks}
