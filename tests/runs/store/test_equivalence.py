"""The store gives the same runs and the same plan as the logs that were ingested."""

import json
import os
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from runs.samples import write_jsonl

from skillwinnow import curate, ingest, read_runs
from skillwinnow.runs.native import loader
from skillwinnow.runs.store.database import read_store

SUCCESS = {"steps": ["pdf-fill"], "task_success": True}
FAILURE = {"steps": ["pdf-fill"], "task_success": False}
SECRET = "Hunter2x"


def generate_record(rng):
    number = rng.randrange(30)
    identity = rng.choice(
        [
            {"query": f"Log in with password: {SECRET}{number}"},
            {"query": f" 部署 {number:040x}"},
            {"query": "pasted text " * 100 + str(number), "task_id": " "},
            {"query": f"Sign form {number}"},
            {"task_id": f"login?token={SECRET}{number}"},
            {"task_id": f"ticket-{number}", "run_id": f"password={SECRET}{rng.randrange(99)}"},
            {},
        ]
    )
    steps = [
        {"skill": name, "error": rng.choice([None, None, f"bad password: {SECRET}"])}
        for name in ("harmful", "helpful")
        if rng.random() < 0.5
    ]
    effect = sum(0.3 if step["skill"] == "helpful" else -0.3 for step in steps)
    task_type = rng.choice(["billing", f"sync api_key={SECRET}"])
    return identity | {
        "steps": steps,
        "task_type": task_type,
        "task_success": rng.random() < 0.5 + effect,
    }


@pytest.mark.parametrize("seed", range(4))
def test_store_and_logs_give_one_plan(library_of, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(loader, "DUCKDB_MIN_BYTES", 0 if seed % 2 else 10**9)
    library, rng, directory = (
        library_of("harmful", "helpful"),
        random.Random(seed),
        tmp_path / "logs",
    )
    for day in range(3):
        records = [{"steps": ["helpful"]}] * rng.randint(1, 5)
        records += [generate_record(rng) for _ in range(rng.choice([0, 400]) if day else 400)]
        records.append({"amends": f"password={SECRET}{day}", "score": 0.25})
        write_jsonl(directory / f"{day}.jsonl", records)
        ingest(library, directory)
    outcomes = write_jsonl(
        tmp_path / "outcomes.jsonl", [{"task_id": f"login?token={SECRET}1", "score": 0.75}]
    )
    store_directory = Path(ingest(library, outcomes=outcomes).store)

    expected = read_runs(directory, library=library, outcomes=outcomes)
    actual = read_runs(library=library)
    for column in ("tasks", "task", "types", "type", "outcome", "start", "skill", "status"):
        np.testing.assert_equal(getattr(actual, column), getattr(expected, column), column)
    decisions = curate(library, expected).decisions
    assert curate(library, actual).decisions == decisions
    assert {decision.action for decision in decisions} != {"keep"}
    assert SECRET not in repr((read_store(library.path), decisions))
    assert not any(SECRET.encode() in path.read_bytes() for path in store_directory.iterdir())


def test_table_requests_that_differ_only_in_a_secret_are_different_tasks(library, write_log):
    rows = [{"run_id": n, "skill": "a", "query": f"token={SECRET}{n % 2}"} for n in range(3)]
    ingest(library, write_log(rows))
    task = read_runs(library=library).task
    assert task[0] == task[2] != task[1]


@pytest.mark.parametrize("fields", [{}, {"timestamp": "2026-10-01"}])
@pytest.mark.parametrize("delete_first", [False, True])
@pytest.mark.parametrize("second", [[SUCCESS] * 5, [SUCCESS] * 20, [SUCCESS] * 25 + [FAILURE]])
def test_new_log_that_starts_like_another_is_added(
    library, write_log, second, delete_first, fields
):
    first = write_log([SUCCESS | fields] * 20, "monday.jsonl")
    ingest(library, first)
    path = write_log([record | fields for record in second], "tuesday.jsonl")
    if delete_first:
        os.utime(path, ns=(0, first.stat().st_mtime_ns + 10**9))
        first.unlink()
    assert ingest(library, path).added == len(second)


def test_one_file_for_each_identical_run(library, tmp_path):
    for index in range(30):
        write_jsonl(tmp_path / "logs" / f"run-{index}.jsonl", [SUCCESS])
    assert ingest(library, tmp_path / "logs").added == 30


def test_rerun_with_one_different_outcome_is_added(library, write_log):
    records = [SUCCESS | {"task_id": index} for index in range(300)]
    ingest(library, write_log(records, "monday.jsonl"))
    records[150] |= FAILURE
    assert ingest(library, write_log(records, "tuesday.jsonl")).added == 300


def test_concurrent_agents_with_few_distinct_records_are_all_added(library, write_log):
    rng = random.Random(0)
    for name in ("a.jsonl", "b.jsonl"):
        records = [
            rng.choice([SUCCESS, FAILURE]) | {"timestamp": 1791882000 + n} for n in range(99)
        ]
        assert ingest(library, write_log(records, name)).added == 99


def test_moved_or_truncated_log_is_not_added_again(library, write_log, tmp_path):
    ingest(library, path := write_log([SUCCESS] * 5))
    moved = path.rename(tmp_path / "archive.jsonl")
    assert ingest(library, moved).added == 0
    rotated = shutil.copy(moved, tmp_path / "archive.jsonl.1")
    moved.write_text("")
    assert ingest(library, moved, rotated).added == 0


def test_copy_of_a_distinctive_log_counts_once_with_a_warning(library, write_log, caplog):
    records = [SUCCESS | {"task_id": index} for index in range(20)]
    ingest(library, original := write_log(records))
    assert ingest(library, write_log(records, "backup.jsonl")).added == 0
    assert "backup.jsonl starts with the same lines" in caplog.text
    with original.open("a") as file:
        file.write(json.dumps(FAILURE) + "\n")
    assert ingest(library, original).added == 1
