"""Build a run table from records, and encode values as category codes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skillwinnow.runs.keys import compute_id_key, compute_request_key
from skillwinnow.runs.parsing.records import parse_run
from skillwinnow.runs.parsing.timestamps import parse_epoch_seconds
from skillwinnow.runs.record import Run
from skillwinnow.runs.table import ABSENT, FAILURE, SUCCESS, TIMEOUT, Provenance, Runs

STATUS_CODES = {"success": SUCCESS, "failure": FAILURE, "timeout": TIMEOUT}
Codes = NDArray[np.int32]


def from_records(records: Iterable[Run | Mapping[str, Any]]) -> Runs:
    """Build a run table from records.

    Args:
        records: `Run` objects, or mappings with the keys of a run record.

    Returns:
        A table with one row for each record, in order.

    Raises:
        ValueError: If a mapping is not a valid run record.
    """
    runs = [record if isinstance(record, Run) else parse_run(record) for record in records]
    steps = [step for run in runs for step in run.steps]
    names, skill_codes, offers, offer_codes = encode_skill_names(
        [step.skill for step in steps],
        [run.available for run in runs] + [run.withheld for run in runs],
    )
    types, type_codes = encode_categories([run.task_type or "" for run in runs])
    models, model_codes = encode_categories([run.model or "" for run in runs])
    versions, version_codes = encode_categories([step.version for step in steps])
    toolsets, toolset_codes = encode_categories(
        [tuple(step.tools) if step.tools else None for step in steps]
    )
    task_keys = [compute_id_key(run.task_id) or compute_request_key(run.query) for run in runs]
    tasks, task_codes = encode_keys(np.array(task_keys, np.uint64))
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
        type=type_codes,
        model=model_codes,
        time=np.array([parse_epoch_seconds(run.timestamp) for run in runs], np.float64),
        outcome=np.array([run.outcome for run in runs], np.float32),
        offer=offer_codes[: len(runs)],
        withheld=offer_codes[len(runs) :],
        has_query=np.array([bool(run.query) for run in runs], bool),
        has_feedback=np.array([run.feedback is not None for run in runs], bool),
        run_key=np.array([compute_id_key(run.run_id) for run in runs], np.uint64),
        provenance=np.full(len(runs), ABSENT, np.int32),
        run_tokens=np.array([run.tokens for run in runs], np.float32),
        run_cost=np.array([run.cost for run in runs], np.float32),
        run_duration_ms=np.array([run.duration_ms for run in runs], np.float32),
        start=np.cumsum([0] + [len(run.steps) for run in runs]),
        skill=skill_codes,
        status=np.array([STATUS_CODES[step.status] for step in steps], np.int8),
        version=version_codes if versions else None,
        duration_ms=drop_empty_column(np.array([step.duration_ms for step in steps], np.float32)),
        tokens=drop_empty_column(np.array([step.tokens for step in steps], np.float32)),
        toolset=toolset_codes if toolsets else None,
        skipped=[],
        records=partial(_select_runs, runs),
    )


def set_provenance(runs: Runs, provenances: Sequence[Provenance]) -> Runs:
    """Return `runs` with one entry of `provenances` for each row."""
    categories, codes = encode_categories(provenances)
    return replace(runs, provenances=categories, provenance=codes)


def encode_categories(column: Sequence[Any]) -> tuple[list[Any], Codes]:
    """Return the sorted distinct values and each entry's code. None becomes ABSENT."""
    categories = sorted(set(column) - {None})
    code_by_value = {value: code for code, value in enumerate(categories)} | {None: ABSENT}
    return categories, np.fromiter(map(code_by_value.__getitem__, column), np.int32, len(column))


def encode_keys(keys: NDArray[np.uint64]) -> tuple[NDArray[np.uint64], Codes]:
    """Return the sorted distinct keys and each entry's code. The key 0 becomes ABSENT."""
    order = np.argsort(keys)  # `np.unique` would take twice the memory
    keys = keys[order]
    is_first = keys != 0
    is_first[1:] &= keys[1:] != keys[:-1]
    codes = np.empty(len(keys), np.int32)
    codes[order] = np.cumsum(is_first, dtype=np.int32) - 1
    del order
    return keys[is_first], codes


def encode_skill_names(
    called_names: Sequence[str], name_lists: Sequence[Sequence[str] | None]
) -> tuple[list[str], Codes, list[Codes], Codes]:
    """Encode the skill names of calls and of offers with shared codes.

    Returns:
        The sorted names; the code of each of `called_names`; the distinct sets in `name_lists`,
        as name codes; and the index of each list's set, or ABSENT for None.
    """
    name_tuples = [None if names is None else tuple(names) for names in name_lists]
    distinct_tuples = [names for names in set(name_tuples) if names is not None]
    names = sorted(set(called_names).union(*distinct_tuples))
    get_code = {name: code for code, name in enumerate(names)}.__getitem__
    packed_sets = {
        entry: pack_codes(sorted(set(map(get_code, entry)))) for entry in distinct_tuples
    }
    offers, offer_codes = encode_categories(
        [None if entry is None else packed_sets[entry] for entry in name_tuples]
    )
    skill_codes = np.fromiter(map(get_code, called_names), np.int32, len(called_names))
    return names, skill_codes, [unpack_codes(offer) for offer in offers], offer_codes


def drop_empty_column(column: NDArray[np.float32]) -> NDArray[np.float32] | None:
    """Return `column`, or None if all of its entries are NaN."""
    return None if np.isnan(column).all() else column


def pack_codes(codes: ArrayLike) -> bytes:
    """Return `codes` as big-endian bytes, which are hashable and sort as the lists do."""
    return np.array(codes, ">i4").tobytes()


def unpack_codes(packed_codes: bytes) -> Codes:
    return np.frombuffer(packed_codes, ">i4").astype(np.int32)


def _select_runs(runs: list[Run], rows: NDArray[np.integer]) -> Iterator[Run]:
    return (runs[row] for row in rows)
