import gzip
import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from runs.samples import (
    Transcript,
    get_records,
    get_skill_calls,
    write_atif,
    write_claude,
    write_codex,
    write_json,
    write_jsonl,
)

from skillwinnow import InputError, Library, ingest, read_runs
from skillwinnow.library.hosts import discover
from skillwinnow.runs import mask_secrets
from skillwinnow.runs.store.database import get_store_directory, read_store

RECORD = {"steps": ["pdf-fill"], "task_success": True}


def test_ingest_skips_known_lines_of_grown_or_rotated_log(library, tmp_path):
    log = write_jsonl(tmp_path / "logs" / "a.jsonl", [RECORD] * 3)
    assert ingest(library, log.parent).added == 3
    assert (ingest(library, log.parent).files, ingest(library, log).unchanged) == (0, 1)
    line = json.dumps(RECORD) + "\n"
    log.write_text(line * 4 + line[:9])
    assert ingest(library, log.parent).added == 1
    log.with_name("a.jsonl.1.gz").write_bytes(gzip.compress(line.encode() * 6))
    write_jsonl(log, [RECORD, {"steps": []}])
    assert ingest(library, log.parent).added == 4
    assert len(read_runs(library=library)) == 6 + 2


@pytest.mark.parametrize("order", [1, -1])
def test_ingest_deduplicates_overlapping_exports(library, write_log, order):
    records = [RECORD | {"timestamp": 1791882000 + n // 2} for n in range(10)][::order]
    ingest(library, write_log(records[:6], "first.jsonl"))
    assert ingest(library, write_log(records[2:], "second.jsonl")).added == 4
    other_arm = [record | {"task_success": False} for record in records]
    assert ingest(library, write_log([{"runs": other_arm}], "third.json")).added == 10
    assert len(read_runs(library=library)) == 20


def build_attempts(numbers, timed=False):
    return [
        RECORD | {"task_id": n, "timestamp": 1791882000 + n if timed else None} for n in numbers
    ]


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize(
    ("numbers", "added"),
    [
        (range(8), 0),
        (range(12, 25), 5),
        ([*range(7), *range(8, 23)], 3),
        ([*range(18), *range(19, 25)], 5),
        ([*range(7), 99, *range(7, 20)], 1),
        ([*range(20), *range(20)], 20),
        (range(50, 70), 20),
    ],
    ids=["older", "trimmed", "one deleted", "near the end", "one inserted", "repeated", "replaced"],
)
def test_ingest_adds_only_new_lines_of_rewritten_log(library, write_log, timed, numbers, added):
    ingest(library, write_log(build_attempts(range(20), timed)))
    assert ingest(library, write_log(build_attempts(numbers, timed))).added == added
    assert len(read_runs(library=library)) == 20 + added


def test_ingest_adds_repaired_line(library, write_log):
    ingest(library, write_log([RECORD, RECORD | {"task_success": "maybe"}, RECORD]))
    assert ingest(library, write_log([RECORD] * 4)).runs == len(read_runs(library=library)) == 4


def test_ingest_adds_repeated_attempts(library, write_log):
    ingest(library, write_log(records := build_attempts(range(20))))
    records[9] = records[9] | {"task_success": False}
    assert ingest(library, write_log(records)).added == 20


def test_ingest_keeps_identical_lines_of_concurrent_agents(library, write_log):
    first = build_attempts(range(40), timed=True)
    second = [r | {"task_success": r["task_id"] in (0, 17)} for r in first]
    assert ingest(library, write_log(first), write_log(second, "second.jsonl")).added == 80


def test_ingest_applies_late_outcomes(library, write_log, tmp_path):
    log = write_log([{"steps": [], "won": "yes"}, {"run_id": "r", "steps": []}])
    ingest(library, log, trial := write_atif(tmp_path, "trial", None))
    write_json(trial / "result.json", {"verifier_result": {"rewards": {"reward": 0.25}}})
    ingest(library, log, trial, columns={"task_success": "won"})
    ingest(library, outcomes=write_log([{"run_id": "r", "score": 0.5}], "outcomes.jsonl"))
    assert sorted(read_runs(library=library).outcome) == [0.25, 0.5, 1]


def test_ingest_is_independent_of_truncation_offset(library, tmp_path):
    for write in (write_claude, write_codex):
        path = write(tmp_path / "logs", write.__name__, None)
        whole = path.read_bytes()
        for end in [*range(50, len(whole), 331), len(whole)]:
            path.write_bytes(whole[:end])
            ingest(library, path)
    expected = get_records(read_runs(path.parent, library=library))
    path.write_text("")
    ingest(library, path.parent)
    assert get_records(read_runs(library=library)) == expected


def test_ingest_updates_grown_or_remapped_table(library, tmp_path):
    path, rows = (
        tmp_path / "steps.csv",
        "run_id,skill,used,status\n1,x,pdf-fill,ok\n1,y,pdf-sign,ok",
    )
    path.write_text(rows[:-6])
    ingest(library, path)
    assert get_skill_calls(read_runs(library=library)) == [["x"]]
    path.write_text(rows)
    ingest(library, path)
    assert get_skill_calls(read_runs(library=library)) == [["x", "y"]]
    ingest(library, path, columns={"skill": "used"})
    assert get_skill_calls(read_runs(library=library)) == [["pdf-fill", "pdf-sign"]]


def test_invalid_log_leaves_store_unchanged(library, write_log):
    with pytest.raises(InputError, match="9 of 10 records"):
        ingest(library, write_log([RECORD]), write_log([RECORD] + [{"steps": 1}] * 9, "bad.jsonl"))
    assert len(read_runs(library=library)) == 0


KILL_SCRIPT = """
import os, signal, sys
from skillwinnow import Library, ingest
from skillwinnow.runs import parallel
from skillwinnow.runs.store import ingestion
parallel.BATCH_BYTES = 1
owner = {"os": os, "ingestion": ingestion}[sys.argv[1]]
setattr(owner, sys.argv[2], lambda *_: os.kill(os.getpid(), signal.SIGKILL))
ingest(Library.open(sys.argv[3]), sys.argv[4])
"""


@pytest.mark.parametrize(
    "point", ["ingestion.save_results", "os.fsync", "ingestion.report_unrecognized_files"]
)
def test_ingest_is_atomic_under_sigkill(library, tmp_path, point):
    log = write_jsonl(tmp_path / "logs" / "a.jsonl", [RECORD] * 2)
    ingest(library, log)
    write_jsonl(log, [RECORD] * 500)
    write_claude(log.parent, "session", None)
    command = [sys.executable, "-c", KILL_SCRIPT, *point.split("."), library.path, log.parent]
    # The pipes close only when every worker has ended too.
    assert subprocess.run(command, capture_output=True, timeout=60).returncode == -signal.SIGKILL
    assert len(read_runs(library=library)) == 2
    assert ingest(library, log.parent).runs == len(read_runs(library=library)) == 501


def test_concurrent_ingests_are_serialized(library, write_log):
    command = [sys.executable, "-m", "skillwinnow", "ingest", library.path, "--json", "--logs"]
    log = write_log([RECORD] * 2000)
    running = [subprocess.Popen([*command, log], stdout=subprocess.PIPE) for _ in range(2)]
    assert sorted(json.loads(process.communicate()[0])["added"] for process in running) == [0, 2000]


def test_store_is_private_and_versioned(library, write_log):
    previous = os.umask(0)
    try:
        directory = Path(ingest(library, write_log([RECORD])).store)
    finally:
        os.umask(previous)
    assert [path.stat().st_mode & 0o077 for path in (directory, *directory.iterdir())] == [0, 0, 0]
    with closing(sqlite3.connect(directory / "store.sqlite")) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="format 2 is from a later skillwinnow"):
        read_runs(library=library)


def test_cli_ingests_host_transcripts_by_default(cli, private_home, write_skill):
    skills = write_skill("pdf-fill", root=private_home / ".claude" / "skills").parent
    session = Transcript("s").user("Fill it in").skill("pdf-fill")
    transcript = write_jsonl(
        private_home / ".claude" / "projects" / "shop" / "s.jsonl", session.records
    )
    transcript.with_name("damaged.jsonl").write_bytes(b"\x1f\x8b...")
    write_codex(private_home / ".codex" / "sessions" / "2026", "thread", None)
    assert json.loads(cli("profile", skills, "--json").stdout)["runs"] == 0
    done = cli("profile", "--json")
    assert json.loads(done.stdout)["runs"] == 2 and "damaged.jsonl" in done.stderr
    transcript.unlink()
    assert json.loads(cli("profile", "--json").stdout)["skills"][0]["calls"] == 2


def test_truncated_requests_remain_distinct_tasks(library, write_log):
    ingest(library, write_log([RECORD | {"query": "word " * 500 + end} for end in "aba"]))
    runs = read_runs(library=library)
    assert runs.task[0] == runs.task[2] != runs.task[1]
    assert {len(run.query) for run in get_records(runs)} <= {999, 1000}
    assert get_skill_calls(runs) == [["pdf-fill"]] * 3


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("use {} please", "sk-proj-" + "aB3d" * 8),
        ("用{}登录", "ghp_" + "a1B2" * 9),
        ("{}", "ghp_" + "x" * 36),
        ("and {}.", "wJalrXUtnFEMI/K7MDENG/" + "bPxRfiCYEXAMPLEKEY"),
        ("id {}", "AKIA" + "IOSFODNN7EXAMPLE"),
        ("{}", "xoxb-" + "1234567890-abcdefghij"),
        ("{}", "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl"),
        ("-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----", "MIIEow"),
        ("postgres://ada:{}@db/shop", "p@ss"),
        ("export AWS_SECRET_ACCESS_KEY={}", "wJalr/K7MDENG"),
        ('{{"api_key": "{}"}}', "two words"),
        ("Authorization: Bearer {}", "opaque"),
        ("curl -u ada:{} and go", "swordfish"),
        ("mysql --password {}", "swordfish"),
        ("My password is {} ok", "swordfish"),
        ("log in with token {}", "hunter22"),
        ("密码：{}，谢谢", "abc123"),
        ("İİİİİ mysql -u root -p{} shop", "swordfish"),
        ("sshpass -p {} ssh ada@shop", "swordfish"),
        ("https://shop.blob.example/a?sv=1&sig={}", "aB3d%2Fxyz"),
        ("AccountName=shop;AccountKey={};", "abcdefg=="),
        ("DB_PASS={}", "swordfish"),
        ("SECRET_KEY_BASE={}", "swordfish"),
        ("<password>{}</password>", "two words"),
        ("The password for the staging box is {}", "swordfish"),
        ('{{\\"password\\": \\"{}\\"}}', "two words"),
        ("**Password:** {}", "swordfish"),
        ("Cookie: theme=dark; session={}", "swordfish"),
        ("bot 110201543:{}", "AAHdqTcvCH1vGWJxf-SeofSAs0K5P_LDsaw"),
    ],
)
def test_secrets_are_masked(text, secret):
    masked = mask_secrets(text.format(secret))
    assert "[masked]" in masked and secret[-4:] not in masked


def test_score_text_is_masked_and_truncated(library, write_log):
    score = {"id": "s", "trace_id": "t", "name": "note", "value": "password=swordfish " * 99}
    ingest(library, write_log([score]))
    (verdict,) = read_store(library.path)[1]
    assert verdict.scores == {"note": {"s": ("password=[masked] " * 3)[:40]}}


def test_mask_secrets_preserves_ordinary_request():
    text = "Reset the password, count tokens in src/task-runner_2.py with sk-learn 重置密码"
    assert mask_secrets(text) == text


def test_read_runs_includes_pending_transcripts_without_writing(cli, private_home, write_skill):
    write_skill("pdf-fill", root=private_home / ".claude" / "skills")
    write_claude(private_home / ".claude" / "projects" / "shop", "session", None)
    library = Library.open(*discover())
    assert len(read_runs(library=library)) == 1
    assert not list(get_store_directory(library.path).iterdir())
    assert ingest(library).added == len(read_runs(library=library)) == 1
