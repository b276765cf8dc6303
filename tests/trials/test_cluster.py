import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from skillwinnow import verify

SCRIPT = Path(__file__).with_name("loopback_ray.py")


@pytest.fixture
def cluster(monkeypatch):
    pytest.importorskip("ray")
    for name, value in runpy.run_path(str(SCRIPT))["ENVIRONMENT"].items():
        monkeypatch.setenv(name, value)
    # Ray's own daemons do not start with warnings as errors.
    environment = os.environ | {"PYTHONWARNINGS": ""}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory,  # short, for sockets
        subprocess.Popen([sys.executable, SCRIPT, directory], env=environment, **pipes) as head,
    ):
        address = head.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        monkeypatch.setenv("RAY_ADDRESS", address)
        yield


def test_ray_matches_local_results_after_worker_kill(toy, cluster, write_log):
    plan, directory = toy.removing("spam", "unlock"), toy.library.parent
    plan.save(directory / "plan.json")
    records = toy.records(200)
    shards = [write_log(records[n::2], f"shard-{n}.jsonl") for n in range(2)]
    args = ["verify", "plan.json", "--runner", toy.command("pause"), "--tasks", toy.tasks_file]
    args += ["--budget", "999", "--seed", "1", "--workers", "1", "--executor", "ray", "--json"]
    command = [sys.executable, "-m", "skillwinnow", *args, *(f"--logs={skill}" for skill in shards)]
    with subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE) as verifying:
        try:
            worker = toy.wait_until_paused()["parent"]
            assert worker != verifying.pid
            os.kill(worker, signal.SIGKILL)
            remote = json.loads(verifying.communicate(timeout=60)[0])
        finally:
            verifying.kill()
            toy.unpause()

    local = verify(plan, toy, toy.tasks, 999, runs=toy.logs(200), seed=1)
    assert (remote["verdict"], remote["summary"]) == (local.verdict, local.summary)
    assert {t: skill["change"] for t, skill in remote["by_type"].items()} == {
        t: skill.change for t, skill in local.by_type.items()
    }
    assert remote["rollouts"] == len(toy.paid()) == local.rollouts + 1  # the lost one ran again


def test_ray_connection_error_is_reported_without_traceback(
    cli, tmp_path, monkeypatch, write_skill, write_log
):
    stub = tmp_path / "stubs" / "ray"
    stub.mkdir(parents=True)
    (stub / "exceptions.py").write_text("RayActorError = OSError")
    (stub / "__init__.py").write_text(
        "from unittest.mock import Mock\n"
        "_private = Mock()\n"
        "is_initialized = Mock(return_value=False)\n"
        "init = Mock(side_effect=RuntimeError('version mismatch'))\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(stub.parent))
    write_skill("wrap")
    log = write_log([{"steps": ["wrap"]}])
    process = cli("profile", "skills", "--logs", log, "--executor", "ray", status=2)
    assert "version mismatch" in process.stderr
