"""The `--json` output of each command on the demo library equals its golden file.

Prose, paths, digests and clock times are masked, so rewording a message changes no golden file.
After an intended change of behaviour, regenerate with `UPDATE_GOLDEN=1 pytest tests/golden`.
"""

import json
import os
import re
import shlex
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from skillwinnow import demo

GOLDEN_DIRECTORY = Path(__file__).parent / "expected"
LOG_START = datetime(2026, 1, 5, tzinfo=UTC)
LOG_INTERVAL = timedelta(minutes=54)
VOLATILE_TEXT = re.compile(r"\s|^/|^[0-9a-f]{16,}$|^\d{4}-\d\d-\d\dT")

LIBRARY = ["shop/skills"]
LOGS = [*LIBRARY, "--logs", "shop/logs.jsonl"]
RUNNER = ["--runner", shlex.join([sys.executable, "shop/runner.py"]), "--tasks", "shop/tasks.jsonl"]

# Scenario name -> (golden file, arguments, exit status), run in order in one directory.
SCENARIOS = {
    "inspect": [
        ("check", ["check", *LIBRARY], 0),
        ("profile", ["profile", *LOGS], 0),
        ("health", ["health", *LOGS], 0),
        ("explain", ["explain", *LOGS[:1], "refund-order", *LOGS[1:]], 0),
        ("route", ["route", *LIBRARY, "Where is my parcel?"], 0),
        ("watch", ["watch", *LOGS, "--once"], 0),
        ("admit", ["admit", *LIBRARY, "shop/candidates/gift-wrap"], 0),
    ],
    "curate": [
        ("ingest", ["ingest", *LOGS], 0),
        ("curate", ["curate", *LIBRARY], 0),
        ("apply", ["apply", "plan.json", "--yes"], 0),
        ("rollback", ["rollback", *LIBRARY, "--yes"], 0),
    ],
    "experiment": [
        ("trial", ["trial", *LOGS, *RUNNER, "--budget", 100, "--seed", 1, "--out", "t.jsonl"], 0),
    ],
}


def mask_volatile_values(value):
    match value:
        case dict():
            return {key: mask_volatile_values(item) for key, item in value.items()}
        case list():
            return [mask_volatile_values(item) for item in value]
        case str() if VOLATILE_TEXT.search(value):
            return "*"
        case float():
            return round(value, 4)
    return value


def flatten_json(value, path=""):
    """Return the leaves of `value` by JSON pointer, which `pytest.approx` can compare."""
    if not value or not isinstance(value, dict | list):
        return {path: value if isinstance(value, float) else json.dumps(value)}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {
        pointer: leaf
        for key, item in items
        for pointer, leaf in flatten_json(item, f"{path}/{key}").items()
    }


@pytest.fixture
def demo_with_fixed_dates(tmp_path, monkeypatch):
    monkeypatch.setenv("SKILLWINNOW_EMBEDDINGS", "none")
    log_path = demo.create(tmp_path / "shop") / "logs.jsonl"
    records = [json.loads(line) for line in log_path.read_text("utf-8").splitlines()]
    for index, record in enumerate(records):
        record["timestamp"] = (LOG_START + index * LOG_INTERVAL).isoformat()
    log_path.write_text("".join(json.dumps(record) + "\n" for record in records))


@pytest.mark.usefixtures("demo_with_fixed_dates")
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_json_output_matches_golden_file(scenario, cli):
    for name, arguments, exit_status in SCENARIOS[scenario]:
        output = json.loads(cli(*arguments, "--json", status=exit_status).stdout)
        actual = mask_volatile_values(output)
        golden_path = GOLDEN_DIRECTORY / f"{name}.json"
        if os.environ.get("UPDATE_GOLDEN"):
            golden_path.write_text(json.dumps(actual, indent=1) + "\n")
        expected = json.loads(golden_path.read_text())
        assert flatten_json(actual) == pytest.approx(flatten_json(expected), abs=1e-3), name
