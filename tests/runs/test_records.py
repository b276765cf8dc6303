"""The run record. Every case is read both ways: as a small log, and through DuckDB as a big one."""

import bz2
import gzip
import json
import lzma
import os
import pickle
import random
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from runs.samples import get_records, get_skill_calls, write_claude, write_jsonl

from skillwinnow import InputError, read_runs
from skillwinnow.runs import concat, from_records, parallel, parse_run, read_objects
from skillwinnow.runs.native import loader, scanner
from skillwinnow.runs.sources import files

VALID_RECORD = {"task_id": "17", "timestamp": "2026-10-13T09:00:00Z", "task_success": True}
VALID_RECORD |= {"steps": [{"skill": "a", "status": "success"}, {"skill": "b"}]}


@pytest.fixture(params=["small", "big"])
def size(request, monkeypatch):
    monkeypatch.setattr(loader, "DUCKDB_MIN_BYTES", 10**9 if request.param == "small" else 0)


def assert_tables_equal(left, right):
    for name in left.__dataclass_fields__.keys() - {"records"}:
        np.testing.assert_equal(getattr(left, name), getattr(right, name), name)
    assert get_records(left) == get_records(right)


@pytest.mark.parametrize(
    "spelling",
    [
        *({"task_success": value} for value in ("True", 1, 1.0, "success", " PASS ", "是")),
        *({"task_id": value} for value in (17, 17.0, "17.0", " 17\xa0")),
        *({"timestamp": value} for value in (1791882000, 1791882000000, "1791882000.0")),
        *({"timestamp": value} for value in ("2026-10-13 09:00", "2026-10-13T17:00:00+08:00")),
        *({"timestamp": value} for value in ("13/10/2026 09:00:00", "10/13/2026 9:00 AM")),
        *({"timestamp": value} for value in ("2026/10/13 9:00", "Tue, 13 Oct 2026 09:00:00 GMT")),
        {"steps": ["a", "b"]},
        {"steps": [{"Skill": " a", "Status": "OK"}, {"skill": "b", "status": None}]},
        {"score": "", "model": None, "other": {"steps": 1}, "feedback": "nice"},
    ],
    ids=str,
)
def test_parse_run_normalizes_equivalent_values(spelling):
    assert parse_run(VALID_RECORD | spelling) == parse_run(VALID_RECORD)


@pytest.mark.parametrize(
    ("invalid_fields", "message"),
    [
        ({"task_success": "maybe"}, "task_success 'maybe' is neither"),
        ({"task_success": 0.5}, "use `score`"),
        ({"score": 85}, "score must be between 0 and 1, got 85"),
        ({"timestamp": "01/02/2026"}, "'01/02/2026' is ambiguous"),
        ({"steps": [{"skill": "a", "status": 0}]}, "status 0 is not"),
        ({"steps": [{"skill": "a", "duration_ms": "1,234"}]}, "'1,234' is ambiguous"),
        ({"steps": [{"status": "success"}]}, "a step requires `skill`"),
        ({"steps": "a"}, "steps must be a list"),
    ],
    ids=str,
)
def test_invalid_value_is_reported_with_line_number(
    size, write_log, invalid_fields, message, caplog
):
    path = write_log([VALID_RECORD, VALID_RECORD | invalid_fields, VALID_RECORD])
    path.write_text("\n" + path.read_text())
    runs = read_runs(path)
    assert len(runs) == 2
    assert runs.skipped[0].startswith(f"{path}:3: ") and message in runs.skipped[0]
    assert runs.skipped[0] in caplog.text


@pytest.mark.parametrize("written", ["1,200.5", "1.200,5", "1 200,5 ms"])
def test_parse_run_accepts_thousands_separators(written):
    assert (
        parse_run({"steps": [{"skill": "a", "duration_ms": written}]}).steps[0].duration_ms
        == 1200.5
    )


def test_success_false_marks_step_failed(size, write_log):
    steps = [{"skill": "a", "success": value} for value in (True, False, None, "partial")]
    assert read_runs(write_log([{"steps": steps}])).status.tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize(
    ("score", "options", "expected"),
    [
        (0.25, {"lower_is_better": True}, 0.75),
        (0.25, {"lower_is_better": True, "threshold": 0.5}, 1),
        (8, {"threshold": 7}, 1),
    ],
)
def test_score_options_apply_to_the_score_field(size, write_log, score, options, expected):
    path = write_log([{"steps": [], "score": score}, VALID_RECORD])
    assert read_runs(path, **options).outcome.tolist() == [expected, 1]


def test_truncated_line_is_skipped_and_many_invalid_lines_raise(size, write_log):
    path = write_log([VALID_RECORD])
    path.write_text(path.read_text() + '{"steps": [{"ski')
    runs = read_runs(path)
    assert (len(runs), runs.skipped) == (1, [f"{path}:2: the last line is truncated"])
    path.write_text((json.dumps(VALID_RECORD) + "\n") * 100 + "oops\n" * 6)
    with pytest.raises(InputError, match=r"6 of 106 records cannot be read:\n.*logs.jsonl:101: "):
        read_runs(path)


def test_runs_are_deduplicated_only_by_run_id(size, write_log):
    begun = {"run_id": "r", "steps": [{"skill": "a", "tools": ["Read"]}]}
    ended = {"run_id": "r", "steps": [*begun["steps"], "b"], "task_success": False}
    runs = read_runs(write_log([begun, VALID_RECORD, ended, VALID_RECORD, begun]))
    assert (len(runs), runs.outcome.tolist()) == (3, [1, 0, 1])
    assert runs.tools == {"a": {"Read": 1}}


def test_amendments_merge_field_by_field(size, write_log):
    records = [{"amends": "r", "score": 0.25}, {"run_id": "r", "steps": [], "task_success": True}]
    records += [
        {"amends": "r", "feedback": entry} for entry in ({"rating": "bad"}, {"comment": "no"})
    ]
    runs = read_runs(write_log([*records, {"amends": "gone", "score": 1}]))
    (run,) = get_records(runs)
    assert (runs.outcome.tolist(), runs.has_feedback.tolist()) == ([0.25], [True])
    assert (run.score, run.feedback.rating, run.feedback.comment) == (0.25, "bad", "no")


def test_near_identical_requests_are_one_task(size, write_log):
    queries = ["Pay bill 7.", "  pay BILL 7!", "Pay bill 8", "支付账单。", "支付 账单", "?", None]
    task = read_runs(write_log([{"query": query, "steps": []} for query in queries])).task
    assert task[0] == task[1] != task[2] != task[3] == task[4] >= 0
    assert task[5] == task[6] == -1


def test_key_style_may_change_within_log(size, write_log):
    runs = read_runs(write_log([{"steps": []}] * 60 + [{"steps": [], "taskId": 1}] * 60))
    assert runs.task.tolist() == [-1] * 60 + [0] * 60


def test_task_types_are_case_insensitive(write_log):
    runs = read_runs(
        write_log({"task_type": t, "steps": []} for t in ("Ｍail", "pay", "mail", "mail"))
    )
    assert (runs.types, runs.type.tolist()) == (["mail", "pay"], [0, 1, 0, 0])


def test_similar_names_do_not_collide(size, write_log):
    names = [
        f"skill-a{a}-tool-b{b}-step-c{c}" for a in range(8) for b in range(8) for c in range(8)
    ]
    runs = read_runs(
        write_log({"run_id": n, "task_type": n, "steps": [{"skill": n}]} for n in names)
    )
    assert runs.names == runs.types == names


@pytest.mark.parametrize("name", ["a[1]*?.jsonl", "it's {x}\\日志.jsonl", "x=1/b.txt", "\udcff.gz"])
def test_special_paths_and_compression_detection(size, tmp_path, name):
    write_jsonl(tmp_path / "a1xy.jsonl", [VALID_RECORD] * 5)
    path = write_jsonl(tmp_path / name, [VALID_RECORD])
    path.write_bytes(gzip.compress(path.read_bytes()))
    assert len(read_runs(path)) == 1


def test_read_runs_accepts_directories_globs_and_pipes(size, tmp_path, caplog):
    logs = tmp_path / "logs"
    for name in ("a.jsonl", "old/a.jsonl.1", "b.ndjson", "notes.md"):
        write_jsonl(logs / name, [VALID_RECORD])
    write_jsonl(logs / "tasks.jsonl", [{"task_id": 1}])
    (logs / "empty.jsonl").touch()
    (logs / "a.jsonl.gz").write_bytes(gzip.compress((logs / "a.jsonl").read_bytes()))
    (logs / "loop").symlink_to(logs)
    assert len(read_runs(logs, logs / "a.jsonl")) == 3
    assert "tasks.jsonl: unknown log format" in caplog.text
    assert len(read_runs(f"{logs}/old/a*")) == 1
    reading, writing = os.pipe()
    os.write(writing, json.dumps(VALID_RECORD).encode())
    os.close(writing)
    assert get_skill_calls(read_runs(f"/dev/fd/{reading}")) == [["a", "b"]]
    os.close(reading)


def test_rotated_logs_are_found_in_any_compression(size, tmp_path):
    write_jsonl(tmp_path / "a.jsonl", [VALID_RECORD | {"task_id": "today"}])
    for ending, codec in [("gz", gzip), ("1.bz2", bz2), ("2026-10-01_09.xz", lzma)]:
        (tmp_path / f"a.jsonl.{ending}").write_bytes(
            codec.compress(json.dumps(VALID_RECORD).encode())
        )
    assert len(read_runs(tmp_path)) == 4


@pytest.mark.parametrize(
    "text",
    [
        json.dumps([VALID_RECORD, VALID_RECORD]),
        json.dumps([VALID_RECORD, VALID_RECORD], indent=2)[:-2] + ",\n]",
        json.dumps({"runs": [VALID_RECORD, VALID_RECORD]}, indent=2),
        json.dumps(VALID_RECORD, indent=2) * 2,
        (json.dumps(VALID_RECORD) + "\r") * 2,
        f"\ufeff{json.dumps(VALID_RECORD)}\r\n\r\n"
        f"\ufeff{json.dumps(VALID_RECORD | {'score': float('nan')})}",
        "Runs\n\nTask ID;Timestamp;Task Success;Steps\n"
        + "17;2026-10-13 09:00;TRUE;a, b\n;;;\n" * 2,
    ],
)
def test_layouts_give_equal_tables(size, tmp_path, text):
    path = tmp_path / ("log.csv" if text.startswith("Runs") else "log")
    path.write_text(text)
    assert_tables_equal(read_runs(path), from_records([VALID_RECORD, VALID_RECORD]))
    assert len(read_objects(path)) == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps(VALID_RECORD).encode("utf-16"), "save it as UTF-8"),
        (gzip.compress(json.dumps(VALID_RECORD).encode() * 9)[:-30], "corrupt or truncated"),
        (b'{"steps": [], "x": ' + b"[" * 100_000 + b"\n", "nested too deeply"),
        (b'[\n{"steps": []},\n{"steps": oops}]', "log:3: invalid JSON"),
        (b'{"steps": ["' + b"x" * 300_000 + b'"]}\n', "exceeds the limit"),
        (b'{"name": "x"}\n', "unknown log format: the first record has the keys name"),
        (b"PAR1 and no more", "invalid Parquet"),
    ],
    ids=range(7),
)
def test_invalid_file_error_names_cause(size, tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(files, "MAX_LINE_BYTES", 200_000)
    (tmp_path / "log").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_runs(tmp_path / "log")


VALUES = {
    "run_id": ["r1", "r2", 3, "3", " r1", "", 3.0, [1]],
    "task_id": ["t", 17, 17.0, "17", "", True, "任务\u3000", {}, "masked-f123456789abcdef"],
    "task_type": ["x", " x", "y", 1, "", []],
    "model": ["m", "n"],
    "task_success": [True, False, "True", 0, "n/a", "maybe"],
    "score": [0, 0.5, "0.25", "50%", "", 2, -1, float("nan"), True],
    "timestamp": ["2026-10-01T09:00:00.5+02:00", "2026-02-30", "2026-10-01", 1791882000.25, 5, ""],
    "query": [
        "Hi there!",
        "hi, THERE",
        " ",
        "你好。",
        [{"role": "user", "content": "hi"}],
        7,
        "[x]",
    ],
    "available": [[], ["b", "a", "a"], ["a", "b"], "a, c", [{"name": "d"}], 5],
    "withheld": [[], ["c"]],
    "feedback": [{"rating": "Bad"}, {"comment": ""}, {}, "x", {"rating": 5}],
}
STEP_VALUES = {
    "status": ["success", "ERROR", "timed-out", True, 1, ""],
    "error": ["boom", "", {}, {"code": 1}, False],
    "failed": [True, 0, "no"],
    "success": [True, False, "partial"],
    "version": ["1.0", 1.1, 2, ""],
    "tokens": [10, "1,200", "1.200", 1.125, 2.5, -1, {"input": 1, "output": 2}],
    "duration_ms": [1.5, "2", "slow", 1e99],
    "tools": [[], ["Read", "Read"], "Bash", {}],
}
JUNK = [
    "",
    "  \r",
    "{",
    "null",
    '{"steps": [],}',
    "\0",
    '{"steps": ["\\ud800"]}',
    '{"steps": []}{}',
]
JUNK += ['{"amends": "r1", "score": 1}', '{"steps": [null]}', '\ufeff{"steps": []}', "\x0b"]


def _generate_line(rng):
    def some(table):
        return {key: rng.choice(table[key]) for key in table if rng.random() < 0.2}

    skills = rng.choices(["a", "b", "技能", " a", 7], k=rng.randint(0, 3))
    steps = [s if rng.random() < 0.05 else {"skill": s} | some(STEP_VALUES) for s in skills]
    return rng.choice(JUNK) if rng.random() < 0.1 else json.dumps(some(VALUES) | {"steps": steps})


@settings(max_examples=12, suppress_health_check=list(HealthCheck))
@given(seed=st.integers(0, 10**6))
def test_duckdb_and_the_parser_agree(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(
        "skillwinnow.runs.sources.source.LogSource.check_skipped", lambda source: source.skipped
    )
    monkeypatch.setattr(scanner, "SLICE_ROWS", 100)
    first = VALID_RECORD | ({"steps": ["a"]} if seed % 3 == 1 else {})
    paths = [tmp_path / name for name in "abc"]
    for path, count in zip(paths, (150, 0, 100), strict=True):
        path.write_text(
            "\n".join(
                [json.dumps(first)] * bool(count) + [_generate_line(rng) for _ in range(count)]
            )
        )
    expected, amendments = loader.read_native_logs(paths, loader.LogSettings())
    actual, later = scanner.scan_logs(paths)
    assert_tables_equal(actual, expected)
    assert later == amendments


def test_codes_are_independent_of_order_and_concatenation(write_log):
    rng = random.Random(1)
    records = [
        {"task_id": n % 7, "task_type": f"t{n % 3}", "available": rng.sample("abcde", 2)}
        | {"steps": [{"skill": rng.choice("abc"), "tokens": n if n > 30 else None}] * (n % 3)}
        for n in range(40)
    ]
    whole, backwards = from_records(records), from_records(records[::-1])
    assert_tables_equal(backwards.take(np.arange(40)[::-1]), whole)
    parts = [from_records(records[:9]), from_records([]), from_records(records[9:])]
    assert_tables_equal(pickle.loads(pickle.dumps(concat(*parts))), whole)
    assert get_skill_calls(whole.take(whole.type == 1)) == get_skill_calls(whole)[1::3]


def test_parallel_read_matches_serial_read(tmp_path, monkeypatch):
    for n in range(3):
        write_jsonl(
            tmp_path / f"{n}.jsonl",
            [VALID_RECORD, {"run_id": "r", "steps": ["c"] * n}, {"amends": "r", "score": n / 4}],
        )
    write_claude(tmp_path, "session", None)
    monkeypatch.setattr(parallel, "BATCH_BYTES", 1)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert_tables_equal(read_runs(tmp_path, map=pool.map), read_runs(tmp_path))
