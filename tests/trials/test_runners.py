import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from skillwinnow import InputError, trial, verify
from skillwinnow.trials.rollouts import RunnerError


def is_alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("crash", "out of tokens"), ("garble", "not JSON"), ("hang", "no answer within")],
)
def test_runner_error_is_missing_result_not_task_failure(toy, caplog, fault, cause):
    timeout = 3 if fault == "hang" else None
    result = trial(toy.library, toy.command(fault), toy.tasks, 24, seed=3, timeout=timeout)
    is_healthy = [request for request in toy.paid() if request["seed"] % 5]
    assert len(is_healthy) < len(toy.paid()) == result.rollouts == 24
    expected = [(r["task"]["task_id"], toy(r)["task_success"]) for r in is_healthy]
    assert sorted((run.task_id, run.task_success) for run in result.records) == sorted(expected)
    assert cause in caplog.text
    assert not any(is_alive(request["pid"]) for request in toy.paid())


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda: {"error": "no key"}, "no key"),
        (lambda: {"error": "no key", "steps": [], "task_success": False}, "no key"),
        (lambda: sys.exit(1), "SystemExit"),
        (lambda: [1], "not a run record"),
        (lambda: {"steps": []}, "neither task_success nor score"),
        (lambda: {"steps": [], "task_success": True, "task_id": "other"}, "got an answer for"),
    ],
)
def test_trial_stops_after_consecutive_failures(toy, answer, cause):
    actual = verify(toy.removing("spam"), lambda request: answer(), toy.tasks, 1000)
    assert (actual.verdict, actual.rollouts) == ("inconclusive", 8)
    assert cause in actual.summary


def test_extra_record_is_not_used_as_next_response(toy, caplog):
    result = trial(toy.library, toy.command("twice"), toy.tasks, 8, workers=1, seed=1)
    assert len(result.records) == len(toy.paid()) == 4
    assert "more than one record" in caplog.text


def test_trial_accepts_missing_task_id_and_lone_surrogate(toy):
    tasks = [{"id": n, "query": "Send it."} for n in range(9)]

    def runner(request):
        output = {"task_id": request["task"]["id"], "query": "Send \ud83d"}
        return output | {"steps": [], "task_success": True}

    assert {run.query for run in trial(toy.library, runner, tasks, 20).records} == {"Send ?"}


def test_invalid_input_is_rejected_before_rollouts(toy):
    for runner, tasks, budget, options, message in [
        ("no-such-program", toy.tasks, 9, {}, "names no program"),
        ("python 'open", toy.tasks, 9, {}, "cannot split"),
        (toy, [], 9, {}, "no tasks"),
        (toy, [{"task_id": [1]}], 9, {}, "task 1"),
        (toy, toy.tasks, 0, {}, "at least 2"),
        (toy, toy.tasks, 9, {"workers": 0}, "workers"),
        (toy, toy.tasks, 9, {"executor": "moon"}, "executor"),
        ("builtin", toy.tasks, 9, {}, "model"),
    ]:
        with pytest.raises(InputError, match=message):
            verify(toy.removing("spam"), runner, tasks, budget, **options)
    assert not toy.requests


def test_each_rollout_gets_isolated_library(toy):
    before = {file: file.read_bytes() for file in toy.library.rglob("SKILL.md")}
    tasks = [task | {"note": {"中文": [1]}} for task in toy.tasks]

    def vandal(request):
        files = sorted(Path(request["library"]).rglob("SKILL.md"))
        assert [file.parent.name for file in files] == [
            skill["name"] for skill in request["skills"]
        ]
        assert request["task"] in tasks
        for file in files:
            assert file.read_bytes() == before[toy.library / file.parent.name / file.name]
            file.write_text("scribbles")
        return toy(request)

    result = trial(toy.library, vandal, tasks, 64, workers=3, seed=1)
    assert len(result.records) == 64
    assert result.tested
    assert {file: file.read_bytes() for file in toy.library.rglob("SKILL.md")} == before


def test_worker_count_limits_concurrency_without_changing_results(toy):
    running, most, concurrent = [], [], threading.Barrier(3)

    async def watched(request):
        running.append(1)
        most.append(len(running))
        if len(most) <= 3:
            concurrent.wait(30)
        time.sleep(0.001)
        running.pop()
        return toy(request)

    many = verify(toy.removing("spam"), watched, toy.tasks, 100, workers=3, seed=5)
    one = verify(toy.removing("spam"), toy, toy.tasks, 100, workers=1, seed=5)
    assert max(most) == 3
    assert (many.by_type, many.success) == (one.by_type, one.success)


def test_killed_trial_resumes_without_repeating_rollouts(toy, cli):
    out = toy.library.with_name("runs.jsonl")
    args = ["trial", toy.library, "--runner", toy.command("pause"), "--tasks", toy.tasks_file]
    args += ["--budget", "80", "--workers", "1", "--out", out, "--json"]
    with subprocess.Popen([sys.executable, "-m", "skillwinnow", *args]) as first:
        try:
            toy.wait_until_paused()
        finally:
            first.kill()
    toy.unpause()
    preserved = out.read_text().splitlines()
    assert len(preserved) == 29

    assert json.loads(cli(*args).stdout)["rollouts"] == len(toy.paid()) == 80
    lines = out.read_text().splitlines()
    assert len({json.loads(line)["run_id"] for line in lines}) == len(lines) == 79
    assert set(preserved) < set(lines)

    cli(*args)
    assert len(toy.paid()) == 160
    assert not {r["seed"] for r in toy.paid()[:80]} & {r["seed"] for r in toy.paid()[80:]}
    assert out.with_name("runs.1.jsonl").read_text().splitlines() == lines


def test_results_before_outage_are_preserved(toy):
    outage = True

    def flaky(request):
        return {"error": "quota"} if outage and len(toy.requests) >= 50 else toy(request)

    with pytest.raises(RunnerError, match="quota"):
        trial(toy.library, flaky, toy.tasks, 200)
    outage = False
    result = trial(toy.library, flaky, toy.tasks, 200)
    assert (result.rollouts, len(result.records), len(toy.requests)) == (200, 160, 160)


def test_terminal_prompts_for_confirmation(toy, tmp_path):
    pty = pytest.importorskip("pty")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"n\n")
    args = ["trial", toy.library, "--runner", toy.command(), "--tasks", toy.tasks_file]
    command = [sys.executable, "-m", "skillwinnow", *args, "--budget", "1200", "--out", "r.jsonl"]
    result = subprocess.run(command, stdin=terminal, capture_output=True, text=True, cwd=tmp_path)
    os.close(keyboard)
    os.close(terminal)
    assert "Run up to 1,200 rollouts" in result.stderr
    assert (result.returncode, toy.paid()) == (1, [])


def test_builtin_agent_runs_as_runner(toy):
    (toy.library / "skillwinnow.toml").write_text('model = "test"\n')
    tasks = [{"query": "Send the mail.", "expected": "words that the test model never says"}]
    actual = verify(toy.removing("spam"), "builtin", tasks, 4)
    assert (actual.by_type[""].pairs, actual.by_type[""].before) == (2, 0)
