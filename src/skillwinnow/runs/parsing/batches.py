"""Parse many run records at once, where they have only the documented keys and types.

The result equals that of `decode_strict_run` for each line. Each check runs over a whole column in
C, so no Python code runs for a single record.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from itertools import chain, compress, repeat
from operator import attrgetter
from typing import Any

import msgspec

from skillwinnow.runs.parsing import timestamps, values
from skillwinnow.runs.parsing.records import StrictRun
from skillwinnow.runs.record import Run


class _RunWithRawOffer(StrictRun):
    # Offers are long and repeat, so each distinct one is decoded once.
    available: msgspec.Raw = None  # type: ignore[assignment]


_decode_lines = msgspec.json.Decoder(_RunWithRawOffer).decode_lines
_decode_names = msgspec.json.Decoder(list[str] | None).decode


def get_column(records: Iterable[object], field: str) -> list[Any]:
    return list(map(attrgetter(field), records))


def set_column(records: Iterable[object], field: str, column: Iterable[object]) -> None:
    deque(map(setattr, records, repeat(field), column), maxlen=0)


def decode_strict_runs(data: bytes, line_count: int) -> list[Run] | None:
    """Return the runs of JSON Lines, or None if any of its `line_count` lines is not strict.

    The `available` field of the result is encoded JSON, so these runs are only fit for storing.
    """
    try:
        runs: list[Run] = _decode_lines(data)  # type: ignore[assignment]
        steps = chain.from_iterable(get_column(runs, "steps"))
        if len(runs) != line_count or not all(map(str.strip, get_column(steps, "skill"))):
            return None
        _normalize_offers(runs)
        _normalize_run_ids(runs)
        selected, texts = _select_present(runs, "timestamp")
        set_column(selected, "timestamp", timestamps.normalize_timestamps(texts))
    except ValueError, RecursionError:
        return None
    return runs


def _select_present(runs: list[Run], field: str) -> tuple[Sequence[Run], list[Any]]:
    """Return the runs whose `field` is not None, and its values."""
    column = get_column(runs, field)
    if all(column):
        return runs, column
    is_present = [value is not None for value in column]
    return list(compress(runs, is_present)), list(compress(column, is_present))


def _normalize_run_ids(runs: list[Run]) -> None:
    selected, run_ids = _select_present(runs, "run_id")
    if not values.are_normalized_ids(run_ids):
        set_column(selected, "run_id", map(values.parse_text, run_ids, repeat("run_id")))


def _normalize_offers(runs: list[Run]) -> None:
    selected, raw_offers = _select_present(runs, "available")
    offers = list(map(bytes, raw_offers))
    normalized = {}
    for offer in set(offers):
        names = _decode_names(offer)
        normalized[offer] = None if names is None else msgspec.Raw(msgspec.json.encode(names))
    set_column(selected, "available", map(normalized.__getitem__, offers))
