import json
import shutil
import subprocess
import zipfile
from datetime import date, timedelta

import pytest

from skillwinnow import (
    Decision,
    InputError,
    Library,
    Plan,
    RefusedError,
    apply,
    install,
    rollback,
    run,
    update,
)
from skillwinnow.runtime import run_tests


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Write a package version that returns `value`, by default into the shared source."""
    monkeypatch.setenv("SKILLWINNOW_EMBEDDINGS", "none")
    monkeypatch.chdir(tmp_path)

    def write(name, version, value="1", root="source", cases=(), header="", **fields):
        directory = tmp_path / root / "team" / name / version
        (directory / "tests").mkdir(parents=True, exist_ok=True)
        manifest = {"name": name, "version": version, "description": f"Computes {name}.", **fields}
        (directory / "manifest.yaml").write_text(json.dumps(manifest))
        code = f"{header}\ndef execute(payload, context):\n    return {value}\n"
        (directory / "main.py").write_text(code)
        (directory / "tests" / "cases.json").write_text(json.dumps(list(cases)))
        return directory

    return write


def list_versions(path="project"):
    library = Library.open(path)
    return {skill.name: [old.version for old in library.versions(skill.name)] for skill in library}


def commit_all(directory):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for arguments in (["init", "-q"], ["add", "-A"], [*identity, "commit", "-qm", "Change"]):
        subprocess.run(["git", *arguments], cwd=directory, check=True, capture_output=True)


def test_install_takes_newest_version_in_range_with_dependencies(publish, cli, tmp_path):
    for version in ("1.0.0", "1.2.0", "2.0.0"):
        publish("fetch", version, repr(version))
    publish("summarize", "1.0.0", "context.call('fetch', {})", dependencies=["fetch@^1"])
    publish("unrelated", "1.0.0")

    cli("install", "project", "source", "summarize")

    assert list_versions() == {"fetch": ["1.2.0"], "summarize": ["1.0.0"]}
    assert run("project", "summarize", {}).output == "1.2.0"
    assert (
        json.loads(cli("install", "project", "source", "summarize", "--json").stdout)["changes"]
        == []
    )
    cli("rollback", "project", "--yes")
    assert list((tmp_path / "project").iterdir()) == []


def test_lock_file_reproduces_git_commit_after_source_changes(publish, write_skill, tree, tmp_path):
    publish("fetch", "1.0.0")
    write_skill("review", body="First text.", root="source/docs")
    commit_all(tmp_path / "source")
    install("project", (tmp_path / "source").as_uri())
    write_skill("review", body="Second text.", root="source/docs")
    commit_all(tmp_path / "source")
    (tmp_path / "clone").mkdir()
    shutil.copy("project/skillwinnow-lock.json", "clone")

    install("clone")

    for name in ("fetch", "review"):
        assert Library.open("clone").fingerprint(name) == Library.open("project").fingerprint(name)
    before = tree(tmp_path / "clone")
    update("clone")
    assert Library.open("clone")["review"].body == "Second text."
    rollback("clone")
    assert tree(tmp_path / "clone") == before


def test_reproduction_refuses_directory_source_with_other_content(publish, tmp_path):
    publish("fetch", "1.0.0")
    install("project", "source")
    shutil.rmtree("project/team")
    publish("fetch", "1.0.0", "2")
    with pytest.raises(RefusedError, match="does not match its digest"):
        install("project")


def test_update_stays_in_range_and_archives_old_version(publish):
    publish("fetch", "1.0.0")
    install("project", "source", "fetch@^1")
    publish("fetch", "1.1.0")
    publish("fetch", "2.0.0")
    update("project")
    assert list_versions() == {"fetch": ["1.1.0"]}
    assert update("project").steps == []


def test_update_keeps_version_for_dependent_and_warns_during_migration(publish):
    publish("fetch", "1.0.0")
    install("project", "source")
    publish("local", "1.0.0", root="project", dependencies=["fetch@^1"])
    until = str(date.today() + timedelta(days=9))
    publish("fetch", "1.0.0", deprecated={"until": until, "use": "fetch@2.0.0"})
    publish("fetch", "2.0.0")

    for _ in range(2):
        notes = update("project").notes
        assert any(until in note and "used by local" in note for note in notes)
    assert list_versions()["fetch"] == ["1.0.0", "2.0.0"]


def test_update_refuses_to_break_dependent_range(publish, tree, tmp_path):
    def write_instructions(root, name, fields):
        (tmp_path / root / name).mkdir(parents=True, exist_ok=True)
        text = f"---\nname: {name}\ndescription: Does {name}.\n{fields}\n---\nSteps.\n"
        (tmp_path / root / name / "SKILL.md").write_text(text)

    write_instructions("source", "style", "version: 1.0.0")
    install("project", "source")
    write_instructions("project", "review", "dependencies: [style@^1]")
    write_instructions("source", "style", "version: 2.0.0")
    before = tree(tmp_path / "project")
    with pytest.raises(RefusedError, match=r"review: unmet dependency style@\^1"):
        update("project")
    assert tree(tmp_path / "project") == before


def test_update_refuses_only_newly_failing_dependent_tests(publish):
    publish("fetch", "1.0.0", "1")
    install("project", "source")
    cases = [{"input": {}, "output": 1}, {"input": {}, "output": "always fails"}]
    call = "context.call('fetch', {})"
    publish("local", "1.0.0", call, root="project", cases=cases, dependencies=["fetch@^1"])
    publish("fetch", "1.1.0", "2")
    with pytest.raises(RefusedError, match=r"local: tests/cases\.json: 1: output is 2"):
        update("project")
    assert list_versions()["fetch"] == ["1.0.0"]
    publish("fetch", "1.2.0", "1")
    update("project")
    assert list_versions()["fetch"] == ["1.2.0"]


def test_declined_update_runs_no_code(publish, tmp_path):
    publish("fetch", "1.0.0")
    install("project", "source")
    publish("fetch", "1.1.0", header=f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    with pytest.raises(RefusedError):
        update("project", confirm=lambda _: False)
    assert not (tmp_path / "ran").exists()


def test_local_skills_and_edits_are_never_replaced(publish, write_skill):
    write_skill("review", body="Shared.", root="source")
    write_skill("review", body="Local.", root="other")
    with pytest.raises(RefusedError, match="conflicts with the library's own review"):
        install("other", "source")
    install("project", "source")
    write_skill("review", body="Edited.", root="project")
    assert update("project").steps == []
    write_skill("review", body="Revised.", root="source")
    with pytest.raises(RefusedError, match="local content"):
        update("project")


def test_update_does_not_reinstall_archived_skill(publish):
    publish("fetch", "1.0.0")
    publish("other", "1.0.0")
    install("project", "source")
    apply(Plan(library="project", decisions=[Decision(skill="fetch", action="remove")]))
    publish("fetch", "1.1.0")
    update("project")
    install("project")
    assert list_versions() == {"other": ["1.0.0"]}


def test_invalid_installs_leave_no_directory(publish, tmp_path):
    publish("fetch", "1.0.0")
    publish("orphan", "1.0.0", dependencies=["absent"])
    (publish("leaky", "1.0.0") / "secret").symlink_to(tmp_path / "outside")
    for arguments, error, message in [
        (("source", "fetch@^2"), InputError, "no version fits"),
        (("source", "orphan"), RefusedError, "missing dependency absent"),
        (("source", "leaky"), RefusedError, "symlink to a path outside"),
        (("missing",), InputError, "neither a directory nor a git URL"),
        (((tmp_path / "missing").as_uri(),), InputError, "git failed"),
        ((), InputError, "has no skillwinnow-lock"),
    ]:
        with pytest.raises(error, match=message):
            install("project", *arguments)
        assert not (tmp_path / "project").exists()


def test_lock_file_cannot_write_outside_library(publish, tmp_path):
    publish("fetch", "1.0.0")
    install("project", "source")
    lock_path = tmp_path / "project" / "skillwinnow-lock.json"
    lock_path.write_text(lock_path.read_text().replace('"path": "', '"path": "../'))
    with pytest.raises(InputError, match="must be relative"):
        install("project")


def test_command_line_stacks_libraries(publish, cli):
    publish("fetch", "1.0.0", "'shared'")
    publish("local", "1.0.0", "context.call('fetch', {})", root="project", dependencies=["fetch"])
    process = cli("run", "project:source", "local", "--input", "{}", "--json")
    assert json.loads(process.stdout)["output"] == "shared"


def test_sync_isolates_conflicting_requirements(publish, cli, tmp_path, monkeypatch):
    for version in ("1.0", "2.0"):
        with zipfile.ZipFile(tmp_path / f"sample_lib-{version}-py3-none-any.whl", "w") as wheel:
            info = f"sample_lib-{version}.dist-info"
            wheel.writestr("sample_lib.py", f"VERSION = {version!r}")
            metadata = f"Metadata-Version: 2.1\nName: sample-lib\nVersion: {version}\n"
            wheel.writestr(f"{info}/METADATA", metadata)
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{info}/RECORD", "")
    monkeypatch.setenv("UV_FIND_LINKS", str(tmp_path))
    monkeypatch.setenv("UV_OFFLINE", "1")
    for name, requirement in {"old": "sample-lib<2", "new": "sample-lib>=2"}.items():
        header = "import sample_lib"
        publish(name, "1.0.0", "sample_lib.VERSION", header=header, requirements=[requirement])
    assert "skillwinnow sync" in run("source", "old", {}).error.message

    for is_created in (True, False):
        environments = json.loads(cli("sync", "source", "--json").stdout)["environments"]
        assert [environment["created"] for environment in environments] == [is_created] * 2

    assert [run("source", name, {}).output for name in ("old", "new")] == ["1.0", "2.0"]


def test_check_rejects_requirement_that_is_an_installer_option(publish, cli):
    publish("fetch", "1.0.0", requirements=["--index-url=file:///tmp"])
    assert "requirements:" in cli("check", "source", status=1).stdout
    cli("sync", "source", status=2)


def test_case_files_reach_their_data_without_changing_library(publish, tree, tmp_path):
    cases = [{"input": {"path": "tests/data/rows.txt"}, "output": "a,b"}]
    value = "Path(payload['path']).rename('moved.txt').read_text()"
    directory = publish("read", "1.0.0", value, cases=cases, header="from pathlib import Path")
    (directory / "tests" / "data").mkdir()
    (directory / "tests" / "data" / "rows.txt").write_text("a,b")
    before = tree(tmp_path / "source")
    assert [result.message for result in run_tests(Library.open("source"))] == ["", ""]
    assert tree(tmp_path / "source") == before
