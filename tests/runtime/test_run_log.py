import json
import subprocess
import sys
from collections import Counter

import pytest

from skillwinnow import InputError

WRITER = """
import os, sys
from skillwinnow import Runtime
runtime = Runtime(sys.argv[1])
for n in range(300):
    runtime.call("echo", {"n": n})
run = runtime.start("a long request " * 1000)
for _ in range(int(sys.argv[2])):
    run.call("echo")
if sys.argv[3] == "killed":
    os.kill(os.getpid(), 9)
"""


def test_run_logs_calls_without_secrets(write_package, open_runtime, read_logged_runs, write_skill):
    write_package("login", "return 'ok'", input_schema={"user": "string", "pin": "string"})
    write_skill("notes")
    runtime = open_runtime()
    with runtime.start("log in with password: opensesame", task_type="access") as run:
        for pin in ("top-pin", "top-pin", "other-pin"):
            run.call("login", {"user": "marjorie", "pin": pin, "secret-key-name": 1})
        run.record_step("notes")
    (record,) = read_logged_runs(runtime)
    assert (record.query, record.task_success) == ("log in with password: [masked]", None)
    assert (record.available, record.task_type) == (["login", "notes"], "access")
    first, same, other, loaded = record.steps
    assert (first.skill, first.version, first.output_bytes) == ("login", "1.0.0", 4)
    assert first.duration_ms > 0
    assert first.timestamp >= record.timestamp[:19]
    assert first.arguments == same.arguments != other.arguments
    assert loaded.skill == "notes"
    (file,) = (runtime.state_directory / "logs").iterdir()
    assert not any(s in file.read_text() for s in ("sesame", "marjorie", "top-pin", "secret-key"))
    assert file.stat().st_mode & 0o077 == 0


def test_concurrent_writers_lose_no_runs(write_package, open_runtime, read_logged_runs):
    write_package("echo")
    runtime = open_runtime()
    writer_arguments = [("7", "killed"), ("50", "killed"), ("333", "exits"), ("0", "exits")]
    command = [sys.executable, "-c", WRITER, runtime.library.path]
    for writer in [subprocess.Popen([*command, *arguments]) for arguments in writer_arguments]:
        writer.wait()
    lengths = Counter(len(run.steps) for run in read_logged_runs(runtime))
    assert lengths == {1: 1200, 7: 1, 50: 1, 333: 1, 0: 1}


def test_log_recovers_from_truncated_line(write_package, open_runtime):
    write_package("echo")
    runtime = open_runtime()
    runtime.call("echo")
    (file,) = (runtime.state_directory / "logs").iterdir()
    file.write_bytes(file.read_bytes()[:-20])
    run_id = open_runtime().call("echo").run_id
    assert json.loads(file.read_text().splitlines()[-1])["run_id"] == run_id


def test_log_failure_does_not_fail_call(write_package, open_runtime, caplog):
    write_package("echo")
    runtime = open_runtime()
    (runtime.state_directory / "logs").rmdir()
    assert runtime.call("echo").ok
    assert "was not logged" in caplog.text


def test_feedback_amends_logged_run(write_package, open_runtime, read_logged_runs, cli):
    write_package("echo")
    write_package("better")
    runtime = open_runtime()
    run_id = json.loads(cli("run", "skills", "echo", "--query", "say it", "--json").stdout)[
        "run_id"
    ]
    cli("feedback", "skills", run_id, "--outcome", "failure")
    (file,) = (runtime.state_directory / "logs").iterdir()
    file.rename(file.with_name("2020-01-01-elsewhere.jsonl"))
    runtime.feedback(run_id, should_have_been="Better", comment="token=abc123456")
    (record,) = read_logged_runs(runtime)
    assert (record.query, record.task_success) == ("say it", False)
    assert (record.feedback.should_have_been, record.feedback.comment) == (
        "better",
        "token=[masked]",
    )
    for invalid in ({"should_have_been": "absent"}, {"score": 5}, {"rating": "meh"}, {}):
        with pytest.raises(InputError):
            runtime.feedback(run_id, **invalid)
    with pytest.raises(InputError, match="no run"):
        runtime.feedback(run_id[:-1], success=True)


def test_withholding_is_off_by_default(write_package, open_runtime, read_logged_runs):
    write_package("echo")
    runtime = open_runtime()
    assert runtime.start("hello").available == ["echo"]
    assert read_logged_runs(runtime)[0].withheld is None


def test_withholding_excludes_protected_skills_and_logs_probability(
    write_package, open_runtime, read_logged_runs
):
    for name in ("pinned", "needed", "plain"):
        write_package(name)
    write_package("needy", dependencies=["needed"])
    runtime = open_runtime(
        'pins = ["pinned"]\n[runtime]\nwithhold_share = 0.5\nwithhold_chance = 0.4'
    )
    runs = [runtime.start("hello") for _ in range(2000)]
    withholding_run = next(run for run in runs if "plain" in run.withheld)
    assert withholding_run.call("Plain@1.0.0").error.kind == "withheld"
    assert withholding_run.offer(["plain", "pinned"]) == ["pinned"]
    records = read_logged_runs(runtime)
    counts = Counter(name for record in records for name in record.withheld)
    assert counts.keys() == {"plain", "needy"}
    assert all(300 < count < 500 for count in counts.values())  # over five standard deviations
    assert {record.withhold_probability for record in records} == {0.2}
    assert all(
        len({*r.available, *r.withheld}) == len(r.available + r.withheld) == 4 for r in records
    )
    assert not any(record.steps for record in records)
