"""A slice of DuckDB's scan result, and its conversion to a run table."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skillwinnow.runs.record import Run, Step
from skillwinnow.runs.table import ABSENT, RecordLoader, Runs
from skillwinnow.runs.table_builder import (
    STATUS_CODES,
    Codes,
    drop_empty_column,
    encode_categories,
    encode_keys,
    encode_skill_names,
)

Columns = dict[str, Any]
_BUCKET_BITS = 16


class DecodedColumn(NamedTuple):
    """A column of hashes as categories and codes."""

    values: list[Any]
    codes: Codes


@dataclass
class ScanSlice:
    """Consecutive lines as the numeric columns that `sql.py` defines."""

    line_indices: NDArray[np.int64]
    run_columns: Columns
    step_columns: Columns

    @cached_property
    def step_rows(self) -> NDArray[np.int32]:
        """The row of each step's run."""
        rows = np.arange(len(self.line_indices), dtype=np.int32)
        return np.repeat(rows, self.run_columns["step_count"])

    @cached_property
    def step_offsets(self) -> NDArray[np.int64]:
        """The index of each row's first step, then the number of steps."""
        return np.concatenate([[0], np.cumsum(self.run_columns["step_count"])])

    def drop_rows(self, mask: NDArray[np.bool_]) -> ScanSlice:
        row_mask = ~mask
        step_mask = row_mask[self.step_rows]
        return ScanSlice(
            self.line_indices[row_mask],
            {name: column[row_mask] for name, column in self.run_columns.items()},
            {name: column[step_mask] for name, column in self.step_columns.items()},
        )

    def build_table(self, decoded: dict[str, DecodedColumn], records: RecordLoader) -> Runs:
        """Return the slice's runs, given the decoded form of each column of hashes."""
        contexts: list[Run] = decoded["context"].values
        context_codes = decoded["context"].codes
        steps: list[Step] = decoded["step"].values
        step_codes = decoded["step"].codes
        available, withheld = decoded["available"], decoded["withheld"]
        names, skill_codes, offers, offer_codes = encode_skill_names(
            [step.skill for step in steps], available.values + withheld.values
        )
        types, type_codes = encode_categories([run.task_type or "" for run in contexts])
        models, model_codes = encode_categories([run.model or "" for run in contexts])
        versions, version_codes = encode_categories([step.version for step in steps])
        toolsets, toolset_codes = encode_categories(decoded["tools"].values)
        tasks, task_codes = encode_keys(self.run_columns["task_key"])
        task_success = np.array([run.task_success for run in contexts], np.float32)
        has_feedback = np.array([run.feedback is not None for run in contexts], bool)
        statuses = np.array([STATUS_CODES[step.status] for step in steps], np.int8)
        scores = self.run_columns["score"]
        tokens = drop_empty_column(self.step_columns["tokens"])
        return Runs(
            names=names,
            types=types,
            models=models,
            versions=versions,
            offers=offers,
            toolsets=toolsets,
            provenances=[],
            tasks=tasks,
            task=task_codes,
            type=type_codes[context_codes],
            model=model_codes[context_codes],
            time=self.run_columns["time"],
            outcome=np.where(np.isnan(scores), task_success[context_codes], scores),
            offer=offer_codes[: len(available.values)][available.codes],
            withheld=offer_codes[len(available.values) :][withheld.codes],
            has_query=self.run_columns["has_query"],
            has_feedback=has_feedback[context_codes],
            run_key=self.run_columns["run_key"],
            provenance=np.full(len(task_codes), ABSENT, np.int32),
            run_tokens=self.run_columns["run_tokens"].round(),
            run_cost=self.run_columns["run_cost"],
            run_duration_ms=self.run_columns["run_duration_ms"],
            start=self.step_offsets,
            skill=skill_codes.take(step_codes),
            status=statuses.take(step_codes),
            version=version_codes[step_codes] if versions else None,
            duration_ms=drop_empty_column(self.step_columns["duration_ms"]),
            tokens=None if tokens is None else tokens.round(),
            toolset=toolset_codes[decoded["tools"].codes] if toolsets else None,
            skipped=[],
            records=records,
        )


def group_hashes(hashes: NDArray[np.uint64]) -> tuple[NDArray[np.int64], Codes]:
    """Return the first index of each distinct hash, and each entry's group.

    Hashes are bucketed by their high bits, and only those that collide there are sorted.
    """
    is_broadcast = not hashes.strides[0]
    if not len(hashes) or is_broadcast or (hashes == hashes[0]).all():
        return np.arange(min(len(hashes), 1)), np.zeros(len(hashes), np.int32)
    buckets = (hashes >> np.uint64(64 - _BUCKET_BITS)).view(np.int64)
    first_by_bucket = np.full(1 << _BUCKET_BITS, len(hashes), np.int32)
    np.minimum.at(first_by_bucket, buckets, np.arange(len(hashes), dtype=np.int32))
    is_occupied = first_by_bucket < len(hashes)
    first_indices = first_by_bucket[is_occupied]
    codes = (np.cumsum(is_occupied, dtype=np.int32) - 1).take(buckets)
    collisions = np.flatnonzero(hashes[first_indices].take(codes) != hashes)
    _, first_collisions, collision_codes = np.unique(
        hashes[collisions], return_index=True, return_inverse=True
    )
    codes[collisions] = len(first_indices) + collision_codes
    return np.append(first_indices, collisions[first_collisions]), codes
