"""Plans and stored state follow a moved library, and a copy never changes the original."""

import json
import shutil

import pytest
from msgspec.structs import replace

from skillwinnow import Library, Plan, apply, history, rollback
from skillwinnow.changes import load_verdict, restore, save_verdict
from skillwinnow.core.errors import InputError, RefusedError
from skillwinnow.curation import Decision

LIBRARY = ".claude/skills"


@pytest.fixture
def project(tmp_path, write_skill):
    """A project with three skills, and a plan.json that removes one and down-weights another."""
    for name in ("send-fax", "print-label", "book-room"):
        write_skill(name, root=f"original/{LIBRARY}")
    project = tmp_path / "original"
    (project / ".git").mkdir()
    decisions = [
        Decision(skill="send-fax", action="remove"),
        Decision(skill="book-room", action="downweight", weight=0.2),
    ]
    Plan(library=str(project / LIBRARY), decisions=decisions).save(project / "plan.json")
    return project


def has_skill(project, name="send-fax"):
    return (project / LIBRARY / name).exists()


@pytest.mark.parametrize("copy_path", ["copy", "a/b/copy", "original/.claude/worktrees/copy"])
def test_plan_in_copy_changes_only_copy(project, tmp_path, copy_path):
    shutil.copytree(project, tmp_path / "staging")
    copy = shutil.copytree(tmp_path / "staging", tmp_path / copy_path)
    apply(copy / "plan.json")
    assert has_skill(project)
    assert not has_skill(copy)
    assert history(project / LIBRARY) == []


def test_plan_moved_alone_keeps_its_library(project, tmp_path):
    (tmp_path / "review").mkdir()
    apply((project / "plan.json").rename(tmp_path / "review/plan.json"))
    assert not has_skill(project)


def test_clone_without_library_does_not_change_original(project, tmp_path):
    clone = shutil.copytree(project, tmp_path / "clone", ignore=shutil.ignore_patterns(".claude"))
    with pytest.raises(InputError, match="does not exist"):
        apply(clone / "plan.json")
    assert has_skill(project)


def test_plan_without_location_requires_library_in_copy(project, tmp_path, cli):
    document = json.loads((project / "plan.json").read_text())
    del document["location"]
    (project / "plan.json").write_text(json.dumps(document))
    copy = shutil.copytree(project, tmp_path / "copy")
    assert "--library" in cli("apply", copy / "plan.json", "--yes", status=2).stderr
    cli("apply", copy / "plan.json", "--library", copy / LIBRARY, "--yes")
    assert has_skill(project)
    assert not has_skill(copy)


def test_original_plan_is_refused_from_inside_copy(project, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(project, tmp_path / "copy"))
    with pytest.raises(InputError, match="has the same skills"):
        apply(project / "plan.json")


def test_rollback_follows_repeated_moves_of_project(project, tmp_path, tree, private_home):
    (private_home / ".claude").mkdir()
    before = tree(project)
    assert any("settings" in step.path for step in apply(project / "plan.json").steps)
    moved = project.rename(tmp_path / "moved")
    assert len(history(moved / LIBRARY)) == 1
    moved = moved.rename(tmp_path / "moved-again")
    assert rollback(moved / LIBRARY).left == []
    assert not project.exists()
    moved.rename(project)
    assert tree(project) == before
    assert history(project / LIBRARY)[0].undone


def test_restore_follows_renamed_library(project, tmp_path):
    apply(project / "plan.json")
    renamed = (project / LIBRARY).rename(tmp_path / "renamed")
    restore(renamed, "send-fax")
    assert "send-fax" in Library.open(renamed)


def test_rollback_follows_moved_tool_list(tmp_path, plan):
    tools = tmp_path / "tools.json"
    content = json.dumps([{"name": name, "description": name} for name in ("fax", "mail")])
    tools.write_text(content)
    apply(plan(("fax", "remove"), library=tools))
    moved = tools.rename(tmp_path / "renamed.json")
    rollback(moved)
    assert moved.read_text() == content


def test_rollback_of_missing_library_keeps_snapshot(project, tmp_path):
    apply(project / "plan.json")
    moved = project.rename(tmp_path / "moved")
    with pytest.raises(InputError, match="does not exist"):
        rollback(project / LIBRARY)
    assert not project.exists()
    history(moved / LIBRARY)
    with pytest.raises(InputError, match=f"it moved to {moved}"):
        rollback(project / LIBRARY)
    rollback(moved / LIBRARY)
    assert has_skill(moved)


def test_copy_cannot_roll_back_even_after_original_moves(project, tmp_path):
    apply(project / "plan.json")
    copy = shutil.copytree(project, tmp_path / "copy")
    moved = project.rename(tmp_path / "moved")
    with pytest.raises(RefusedError, match="no apply"):
        rollback(copy / LIBRARY)
    rollback(moved / LIBRARY)
    assert has_skill(moved)
    assert not has_skill(copy)


def test_copy_cannot_roll_back_through_shared_root(project, tmp_path, write_skill):
    personal_root = write_skill("personal", root="personal").parent
    plan = Plan.load(project / "plan.json")
    apply(replace(plan, library=str(personal_root), roots=[str(personal_root), plan.library]))
    copy = shutil.copytree(project, tmp_path / "copy")
    with pytest.raises(RefusedError, match="no apply"):
        rollback([personal_root, copy / LIBRARY])
    rollback([personal_root, project / LIBRARY])
    assert has_skill(project)


def test_new_library_does_not_inherit_state_of_deleted_one(project, tmp_path, write_skill):
    apply(project / "plan.json")
    shutil.rmtree(project)
    write_skill("print-label", root=f"unrelated/{LIBRARY}")
    assert history(tmp_path / "unrelated" / LIBRARY) == []


def test_runs_and_verdicts_follow_move(project, tmp_path, cli, write_log):
    log = write_log([{"run_id": "run-1", "steps": [{"skill": "send-fax", "status": "success"}]}])
    cli("ingest", project / LIBRARY, "--logs", log)
    save_verdict(Plan.load(project / "plan.json"), "fail")
    moved = project.rename(tmp_path / "moved")
    assert load_verdict(Plan.load(moved / "plan.json")).verdict == "fail"
    assert json.loads(cli("profile", moved / LIBRARY, "--json").stdout)["runs"] == 1


def test_plan_object_is_refused_from_inside_copy(project, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(project, tmp_path / "copy"))
    plan = Plan(library=str(project / LIBRARY), decisions=Plan.load("plan.json").decisions)
    with pytest.raises(InputError, match="has the same skills"):
        apply(plan)
    apply(plan, library=project / LIBRARY)
    assert not has_skill(project)


def test_loaded_plan_without_location_is_refused_in_copy(project, tmp_path):
    document = json.loads((project / "plan.json").read_text())
    del document["location"]
    copy = shutil.copytree(project, tmp_path / "copy")
    (copy / "plan.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match="has the same skills"):
        apply(Plan.load(copy / "plan.json"))
