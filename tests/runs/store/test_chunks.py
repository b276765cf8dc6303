"""Ingestion does not depend on where a log is split into chunks, and masks in every chunk."""

import json
import random

import pytest
from runs.samples import get_records

from skillwinnow import ingest, read_runs
from skillwinnow.runs import mask_secrets
from skillwinnow.runs.native import loader
from skillwinnow.runs.store import chunks


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_LINES", 40)
    monkeypatch.setattr(chunks, "_BLOCK_BYTES", 2048)


def generate_records(count):
    rng = random.Random(0)
    return [
        {
            "steps": [{"skill": "pdf-fill"}],
            "task_id": f"task-{rng.randrange(3)}",
            "timestamp": f"2026-10-01T09:{index // 7 // 60:02}:{index // 7 % 60:02}Z",
        }
        for index in range(count)
    ]


def test_overlapping_exports_count_once_across_chunks(library, write_log, small_chunks):
    records = generate_records(700)
    assert ingest(library, write_log(records[:490], "first.jsonl")).added == 490
    assert ingest(library, write_log(records[140:], "second.jsonl")).added == 210
    assert len(read_runs(library=library)) == 700


def test_grown_log_adds_only_new_lines_across_chunks(library, write_log, small_chunks):
    records = generate_records(500)
    assert ingest(library, write_log(records[:333])).added == 333
    assert ingest(library, write_log(records)).added == 167
    assert len(read_runs(library=library)) == 500


def test_bulk_redaction_equals_mask_secrets(library, write_log, small_chunks):
    texts = [
        "design a key",
        "password: hunter22",
        "ghp_" + "a1B2" * 9,
        "密码：abc123",
        "İ pin 1234",
    ]
    queries = random.Random(0).choices(texts, k=300)
    ingest(library, write_log([{"steps": [], "query": query} for query in queries]))
    stored = [run.query for run in get_records(read_runs(library=library))]
    assert stored == list(map(mask_secrets, queries))


def test_records_remain_after_log_is_deleted(tmp_path, monkeypatch):
    monkeypatch.setattr(loader, "DUCKDB_MIN_BYTES", 0)
    path = tmp_path / "runs.jsonl"
    path.write_text("\n\n".join(json.dumps({"steps": [], "query": query}) for query in "abc"))
    runs = read_runs(path)
    path.unlink()
    assert [run.query for run in runs.records([2, 0])] == ["c", "a"]


def test_outcomes_file_sets_task_type_of_run_records(write_log):
    log = write_log([{"run_id": run_id, "steps": []} for run_id in "ab"])
    outcomes = write_log([{"run_id": "a", "score": 1, "task_type": "billing"}], "outcomes.jsonl")
    runs = read_runs(log, outcomes=outcomes)
    assert [runs.types[code] for code in runs.type] == ["billing", ""]
