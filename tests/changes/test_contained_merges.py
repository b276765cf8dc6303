"""A merge into a survivor that contains the merged skill leaves the survivor unchanged."""

import pytest

from skillwinnow import Library, RefusedError, apply, curate, rollback
from skillwinnow.changes import restore, stage
from skillwinnow.runs import from_records

DESCRIPTION = "Deploy the web application to the cluster."
STALE_BODY = "Build the container image.\n\nPush it to the registry."
CURRENT_BODY = f"{STALE_BODY}\n\nWatch the health checks for five minutes."


@pytest.fixture
def plugin_skill(tmp_path, write_skill):
    directory = write_skill("ops/skills/deploy-app", DESCRIPTION, CURRENT_BODY)
    manifest = tmp_path / "skills/ops/.claude-plugin/plugin.json"
    manifest.parent.mkdir()
    manifest.write_text('{"name": "ops"}')
    return directory


def test_contained_merge_only_archives_aliases_and_redirects(write_skill, plan, tree, tmp_path):
    root = tmp_path / "skills"
    survivor = write_skill("deploy-app", DESCRIPTION, CURRENT_BODY)
    write_skill("deploy-old", DESCRIPTION, STALE_BODY)
    referrer = write_skill("release", "Cut a release.", "Use `deploy-old`: ../deploy-old/SKILL.md")
    survivor_before, root_before = tree(survivor), tree(root)

    apply(plan(("deploy-old", "merge", {"into": "deploy-app"})))
    library = Library.open(root)
    assert tree(survivor) == survivor_before
    assert library.config.aliases == {"deploy-old": "deploy-app"}
    assert "Use `deploy-app`: ../deploy-app/SKILL.md" in (referrer / "SKILL.md").read_text()
    assert stage(library, [], tmp_path / "stage").offers[0].absorbs == ["deploy-old"]

    assert restore(root, "deploy-old").notes == []
    rollback(root)
    rollback(root)
    assert tree(root) == root_before


def test_stale_copy_is_merged_into_plugin_skill(write_skill, plugin_skill, tree, tmp_path):
    stale_copy = write_skill("deploy-mine", DESCRIPTION, STALE_BODY)
    before = tree(plugin_skill)
    runs = from_records([{"steps": [{"skill": "deploy-mine"}], "task_success": True}] * 20)
    apply(curate(Library.open(tmp_path / "skills"), runs))
    assert not stale_copy.exists()
    assert tree(plugin_skill) == before
    assert Library.open(tmp_path / "skills").find("deploy-mine").path == plugin_skill


def test_different_skill_is_not_merged_into_plugin_skill(write_skill, plugin_skill, plan):
    write_skill("deploy-mine", DESCRIPTION, f"{STALE_BODY}\n\nNotify the on-call engineer.")
    with pytest.raises(RefusedError, match="belongs to"):
        apply(plan(("deploy-mine", "merge", {"into": "deploy-app"})))
