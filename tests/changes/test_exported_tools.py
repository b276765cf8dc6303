"""An applied plan stays in effect when a program exports its tool list again."""

import json

import pytest

from skillwinnow import Decision, Library, Plan, apply, check, restore, rollback
from skillwinnow.changes import stage
from skillwinnow.curation.plan import Edit

DESCRIPTIONS = {"mail.send": "Send mail.", "mail.send_v2": "Send mail quickly.", "fax": "Fax it."}


@pytest.fixture
def path(tmp_path):
    return export_tools(tmp_path / "tools.json")


def export_tools(path, descriptions=DESCRIPTIONS):
    path.write_text(json.dumps([{"name": n, "description": d} for n, d in descriptions.items()]))
    return path


def apply_decisions(path, *decisions):
    changed = {decision.skill for decision in decisions}
    kept = [
        Decision(skill=s.name, action="keep") for s in Library.open(path) if s.name not in changed
    ]
    apply(Plan(library=str(path), decisions=[*decisions, *kept]))


def edit_description(old, new):
    return Decision(
        skill="mail.send", action="keep", edits=[Edit(file="tools.json", old=old, new=new)]
    )


def get_descriptions(path):
    return {skill.name: skill.description for skill in Library.open(path)}


def test_removal_and_edits_survive_an_export_until_rolled_back(path):
    apply_decisions(
        path, Decision(skill="mail.send_v2", action="remove"), edit_description("mail", "email")
    )
    applied = path.read_text()
    export_tools(path)
    assert get_descriptions(path) == {"fax": "Fax it.", "mail.send": "Send email."}
    path.write_text(applied)
    assert not [f for f in check(path).findings if "matches no skill" in f.message]
    rollback(path)
    assert get_descriptions(path) == DESCRIPTIONS


def test_second_edit_applies_to_the_edited_description(path):
    apply_decisions(path, edit_description("mail", "email"))
    export_tools(path)
    apply_decisions(path, edit_description("email", "one email"))
    assert get_descriptions(export_tools(path))["mail.send"] == "Send one email."


def test_description_changed_at_its_source_overrides_the_edit(path):
    apply_decisions(path, edit_description("mail", "email"))
    export_tools(path, DESCRIPTIONS | {"mail.send": "Post a letter."})
    assert get_descriptions(path)["mail.send"] == "Post a letter."


@pytest.mark.parametrize("is_exported_again", [False, True])
def test_removed_tool_can_be_staged_and_restored(path, tmp_path, is_exported_again):
    apply_decisions(path, Decision(skill="fax", action="remove"))
    if is_exported_again:
        export_tools(path)
    staged = stage(
        Library.open(path), [Decision(skill="fax", action="restore")], tmp_path / "staged"
    )
    assert "fax" in Library.open(staged.path)
    restore(path, "fax")
    assert get_descriptions(path) == DESCRIPTIONS
