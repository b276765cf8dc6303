import json
import sys

import pytest
import yaml
from hosts import homes

from skillwinnow import Library, Plan, apply, curate, rollback
from skillwinnow.changes import restore
from skillwinnow.curation import Decision
from skillwinnow.library.hosts import discover, get_offered_installations
from skillwinnow.library.hosts.on_demand import SEARCH_SKILL_NAME

USER_SETTINGS = {
    "hooks": {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "echo mine"}]}]},
    "permissions": {"allow": ["Bash(ls)"]},
}


def read_files(directory):
    paths = (p for p in directory.rglob("*") if "skillwinnow" not in p.relative_to(directory).parts)
    return {path: path.is_file() and path.read_bytes() for path in paths}


def is_listed(name):
    return bool(get_offered_installations(Library.open(*discover()))[name])


def test_apply_summarizes_changes_and_rollback_removes_them_exactly(home, set_weights):
    homes.write_json(home / ".claude/settings.json", USER_SETTINGS)
    homes.write_skill(home / ".codex/skills/send-fax", "Send a fax.")
    before = read_files(home)
    snapshot = set_weights(
        *homes.generate_descriptions(30), "send-fax", projects=[str(home / "other")]
    )
    assert len(snapshot.changes) == 7 and "31 skills" in snapshot.changes[0]
    assert not rollback(discover()).left
    assert read_files(home) == before
    assert not list((home / "skillwinnow").glob("on-demand[.-][jc]*"))


def test_relisting_last_skill_removes_only_own_hooks_and_rules(home, set_weights, read_settings):
    homes.write_json(home / ".claude/settings.json", USER_SETTINGS)
    set_weights("audit-bakery")
    second = set_weights("chart-bakery")
    assert not any("hook" in line for line in second.changes)
    assert len(read_settings()["hooks"]["UserPromptSubmit"]) == 2
    set_weights("audit-bakery", "chart-bakery", weight=1)
    assert read_settings() == USER_SETTINGS | {"skillOverrides": {}}


def test_rollback_preserves_later_settings(home, set_weights, read_settings):
    set_weights("audit-bakery", projects=[str(home / "other")])
    local_path = home / "other/.claude/settings.local.json"
    for path in (home / ".claude/settings.json", local_path):
        homes.update_json(path, {"model": "new"})
    assert not rollback(discover()).left
    assert read_settings() == json.loads(local_path.read_text()) == {"model": "new"}


def test_rollback_of_earlier_apply_keeps_hook_for_later_one(home, set_weights, submit_prompt):
    for name in ("send-fax", "book-room"):
        homes.write_skill(home / ".codex/skills" / name, f"Use to {name}.")
    first = set_weights("audit-bakery", "send-fax")
    set_weights("forecast-vineyard", "book-room")
    rollback(discover(), number=first.id)
    search_skill = home / ".codex/skills" / SEARCH_SKILL_NAME
    assert is_listed("audit-bakery") and search_skill.exists()
    assert "forecast-vineyard" in submit_prompt("Predict the vineyard demand for next quarter.")
    rollback(discover())
    assert "skillwinnow" not in (home / ".claude/settings.json").read_text()
    assert not search_skill.exists()


def test_apply_repairs_hook_of_another_interpreter(home, set_weights, read_settings):
    set_weights("audit-bakery")
    expected = read_settings()
    path = home / ".claude/settings.json"
    assert "not offered" not in curate(Library.open(*discover())).notes[0]
    path.write_text(path.read_text().replace(sys.executable, "/missing/python"))
    assert "Claude Code is not offered" in curate(Library.open(*discover())).notes[0]
    assert any("install the UserPromptSubmit" in line for line in set_weights().changes)
    assert read_settings() == expected


@pytest.mark.parametrize("state", ["off", "user-invocable-only"])
def test_skill_that_user_unlisted_is_not_offered_or_relisted(
    home, set_weights, read_settings, state
):
    settings = {"skillOverrides": {"audit-bakery": state}}
    homes.write_json(home / ".claude/settings.json", settings)
    set_weights("audit-bakery")
    assert read_settings() == settings
    set_weights("audit-bakery", weight=1)
    assert read_settings() == settings


def test_name_stays_listed_if_model_is_told_to_call_it(home, set_weights, read_settings):
    (home / ".claude/CLAUDE.md").write_text("Always run the `audit-bakery` skill first.")
    homes.write_skill(home / ".claude/skills/caller", "Call.", body="Use the `chart-bakery` skill.")
    set_weights("audit-bakery", "chart-bakery", "price-bakery")
    assert read_settings()["skillOverrides"] == {
        "audit-bakery": "name-only",
        "chart-bakery": "name-only",
        "price-bakery": "user-invocable-only",
    }


def test_name_stays_listed_if_hooks_are_disabled(home, set_weights, read_settings):
    homes.write_json(home / ".claude/settings.json", {"disableAllHooks": True})
    set_weights("audit-bakery")
    assert read_settings()["skillOverrides"] == {"audit-bakery": "name-only"}


def test_plugin_is_disabled_only_if_all_its_skills_ask(home, set_weights, read_settings):
    homes.install_plugin(home, "office", {"send-fax": "Send a fax.", "book-room": "Book a room."})
    assert "No effect in Claude Code" in set_weights("send-fax", disable_plugin=True).notes[0]
    assert read_settings() == {"enabledPlugins": {"office@market": True}}
    set_weights("send-fax", "book-room", disable_plugin=True)
    assert read_settings()["enabledPlugins"] == {"office@market": False}
    assert not is_listed("send-fax")
    set_weights("send-fax", weight=1)
    assert read_settings()["enabledPlugins"] == {"office@market": True}


def test_restore_removes_deny_rules_of_earlier_release(home, read_settings):
    homes.install_plugin(home, "office", {"send-fax": "Send a fax."})
    roots = list(map(str, discover()))
    apply(
        Plan(library=roots[0], roots=roots, decisions=[Decision(skill="send-fax", action="remove")])
    )
    assert "permissions" not in read_settings()
    rules = ["Bash(rm *)", "Skill(office:send-fax)", "Skill(office:send-fax *)"]
    homes.update_json(home / ".claude/settings.json", {"deny": rules}, "permissions")
    restore(discover(), "send-fax")
    assert read_settings()["permissions"] == {"deny": ["Bash(rm *)"]}


@pytest.mark.parametrize(
    ("settings_file", "text"),
    [
        (".gemini/settings.json", '{\n  // mine\n  "theme": "a"\n}\n'),
        (".openclaw/openclaw.json", '{"skills": {"entries": {"other": {"enabled": false}}}}'),
        (".copilot/settings.json", "{}"),
        (".config/opencode/opencode.json", '{"permission": {"skill": "allow"}}'),
        (".config/opencode/opencode.json", '{"permissions": []}'),
        (".hermes/config.yaml", "# mine\nmodel: a\n"),
        (".hermes/config.yaml", "skills:\n  disabled:\n  - other\n  x: 1\nmodel: a  # mine\n"),
    ],
)
def test_other_host_lists_search_skill_in_place_of_unlisted_ones(
    home, set_weights, settings_file, text
):
    path = home / settings_file
    homes.write_skill(path.parent / "skills/send-fax", "Send a fax.")
    path.write_text(text)
    before = read_files(home)
    set_weights("send-fax")
    assert not is_listed("send-fax") and is_listed(SEARCH_SKILL_NAME)
    assert SEARCH_SKILL_NAME in Library.open(*discover()).pinned
    assert ("mine" in path.read_text()) == ("mine" in text)
    rollback(discover())
    assert read_files(home) == before


def test_rollback_reverts_only_own_yaml_entries(home, set_weights):
    homes.write_skill(home / ".hermes/skills/send-fax", "Send a fax.")
    path = home / ".hermes/config.yaml"
    path.write_text("model: a\n")
    set_weights("send-fax")
    path.write_text(path.read_text() + "later: 1\n")
    assert not rollback(discover()).left
    assert yaml.safe_load(path.read_text()) == {"model": "a", "later": 1}


def test_json5_settings_are_left_unchanged(home, set_weights):
    homes.write_skill(home / ".openclaw/skills/send-fax", "Send a fax.")
    (home / ".openclaw/openclaw.json").write_text("{skills: {}}")
    assert "JSON5" in set_weights("send-fax").notes[0]
    assert is_listed("send-fax") and SEARCH_SKILL_NAME not in Library.open(*discover())
