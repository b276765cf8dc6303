"""Run-level tokens, cost and duration."""

import numpy as np
import pytest
from runs.samples import write_jsonl

from skillwinnow import read_runs


@pytest.mark.parametrize("repeat_count", [1, 4000], ids=["parser", "duckdb"])
def test_run_totals_are_read_and_invalid_ones_ignored(tmp_path, repeat_count):
    totals = [
        {"tokens": 1200, "cost": 0.25, "duration_ms": 40.5},
        {"tokens": {"input_tokens": 7, "output_tokens": 3}, "cost": "free", "duration_ms": -1},
        {},
    ]
    records = [{"steps": [{"skill": "a"}]} | entry for entry in totals]
    runs = read_runs(write_jsonl(tmp_path / "runs.jsonl", records * repeat_count))
    assert (len(runs), runs.skipped) == (3 * repeat_count, [])
    np.testing.assert_equal(runs.run_tokens[-3:], [1200, 10, np.nan])
    np.testing.assert_equal(runs.run_cost[-3:], [0.25, np.nan, np.nan])
    np.testing.assert_equal(runs.run_duration_ms[-3:], [40.5, np.nan, np.nan])
