"""Real kills at every step that touches the disk, on one file system and across two."""

import errno
import itertools
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from skillwinnow import SkillwinnowError
from skillwinnow.changes import apply, history, recover, rollback

# Native libraries keep idle thread pools in the test process; the forked children use none.
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")

WRITES = {"os.rename", "os.mkdir", "os.remove", "os.rmdir", "os.symlink", "shutil.copyfile"}


@pytest.fixture(params=["one disk", "two disks"])
def disks(request, monkeypatch, tmp_path):
    if request.param == "two disks":
        if (
            not os.access("/dev/shm", os.W_OK)
            or Path("/dev/shm").stat().st_dev == tmp_path.stat().st_dev
        ):
            pytest.skip("no second file system")
        other = tempfile.mkdtemp(dir="/dev/shm")
        request.addfinalizer(lambda: shutil.rmtree(other))
        monkeypatch.setenv("SKILLWINNOW_HOME", other)
    monkeypatch.setattr(os, "fsync", lambda handle: None)  # a kill does not empty the page cache


def run_with_fault(action, write_index, inject):
    """Run `action` in a child process, calling `inject` before `write_index`, or each write."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    count = itertools.count()

    def hook(event, args):
        writes = event in WRITES or (event == "open" and args[2] & os.O_WRONLY)
        exists = event == "os.mkdir" and Path(args[0]).exists()
        if writes and not exists and write_index in (next(count), None):
            inject(event)

    sys.addaudithook(hook)
    status = 1
    try:
        action()
        status = 0 if next(count) <= write_index else 3
    except SkillwinnowError, OSError, KeyboardInterrupt:
        status = 2
    finally:
        os._exit(status)


def kill(event):
    os.kill(os.getpid(), signal.SIGKILL)


def fill_disk(event):
    raise OSError(errno.ENOSPC, "No space left on device")


def clear_history(skills):
    """Start again with no history, which keeps the loops below linear."""
    shutil.rmtree(Path(os.environ["SKILLWINNOW_HOME"], "snapshots"))


@pytest.mark.parametrize("inject", [kill, fill_disk])
def test_interrupted_apply_is_atomic(disks, skills, mixed, tree, inject):
    before = tree(skills)
    apply(mixed)
    after = tree(skills)
    rollback(skills), clear_history(skills)
    interrupted = 0
    for write_index in itertools.count():
        status = run_with_fault(lambda: apply(mixed), write_index, inject)
        assert status != 1
        interrupted += tree(skills) not in (before, after)
        if status == 2:
            assert tree(skills) == before
        elif status < 0:
            run_with_fault(recover, write_index % 7, kill)  # the recovery may be killed too
        applied = history(skills)
        assert tree(skills) == (after if applied else before), write_index
        if applied:
            rollback(skills), clear_history(skills)
        if status == 0:
            break
    assert write_index > 20 and (interrupted or inject is fill_disk)


def test_interrupted_rollback_is_atomic(disks, skills, mixed, tree):
    before = tree(skills)
    apply(mixed)
    after = tree(skills)
    for write_index in itertools.count():
        status = run_with_fault(lambda: rollback(skills), write_index, kill)
        (snapshot,) = history(skills)
        assert tree(skills) == (before if snapshot.undone else after), write_index
        if status == 0:
            break
        if snapshot.undone:
            clear_history(skills), apply(mixed)
    assert write_index > 20


def interrupt_apply(plan, skills):
    """Kill an apply after only some of its renames."""
    run_with_fault(
        lambda: apply(plan), None, lambda event: (skills / "old-way").exists() or kill(event)
    )
    assert (skills / "pdf-text").exists() and not (skills / "old-way").exists()


def test_read_command_recovers_interrupted_apply(cli, skills, plan, tree):
    before = tree(skills)
    interrupt_apply(plan(("old-way", "remove"), ("pdf-text", "remove")), skills)
    result = cli("hosts", "skills")
    assert "5 skills" in result.stdout and "interrupted apply was undone" in result.stderr
    assert tree(skills) == before


def test_rollback_after_a_kill_undoes_only_the_killed_apply(skills, plan, tree):
    apply(plan(("noisy", "remove")))
    first = tree(skills)
    interrupt_apply(plan(("old-way", "remove"), ("pdf-text", "remove")), skills)
    rollback(skills)
    assert tree(skills) == first


def test_recovery_preserves_changes_made_after_kill(skills, plan, write_skill, private_home):
    interrupt_apply(plan(("old-way", "remove"), ("pdf-text", "remove")), skills)
    file = write_skill("old-way", "A newcomer.") / "SKILL.md"
    recover()
    assert "A newcomer." in file.read_text()
    assert any("Use to old-way" in path.read_text() for path in private_home.rglob("SKILL.md"))


@pytest.mark.parametrize("homes", [["a", "a", "a"], ["a", "b"]])
def test_concurrent_applies_commit_once(skills, mixed, tree, tmp_path, homes, monkeypatch):
    before = tree(skills)
    command = [sys.executable, "-m", "skillwinnow", "apply", "--yes"]
    running = [
        subprocess.Popen(command, env=os.environ | {"SKILLWINNOW_HOME": str(tmp_path / home)})
        for home in homes
    ]
    statuses = [process.wait() for process in running]
    assert sorted(statuses) == [0] + [2] * (len(homes) - 1)
    monkeypatch.setenv("SKILLWINNOW_HOME", str(tmp_path / homes[statuses.index(0)]))
    rollback(skills)
    assert tree(skills) == before


def test_apply_fails_if_snapshot_cannot_be_written(
    skills, mixed, tree, private_home, cli, monkeypatch
):
    before = tree(skills)
    (private_home / "skillwinnow").mkdir()
    (private_home / "skillwinnow" / "snapshots").write_text("in the way")
    cli("apply", "--yes", status=2)
    monkeypatch.setenv("SKILLWINNOW_HOME", str(skills / "noisy"))
    assert "inside the library" in cli("apply", "--yes", status=2).stderr
    assert tree(skills) == before
