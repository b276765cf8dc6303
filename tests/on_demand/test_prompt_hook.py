import json
import shutil
import subprocess

import pytest
from hosts import homes

from skillwinnow.on_demand.commands import build_arguments

REQUEST = "Predict the vineyard demand for next quarter."
NAME = "forecast-vineyard"


def test_hook_offers_only_fitting_unlisted_skills(home, set_weights, submit_prompt):
    set_weights(NAME, "audit-bakery")
    context = submit_prompt(REQUEST)
    assert f"- {NAME}: {homes.generate_descriptions(30)[NAME]}" in context
    assert str(home / ".claude/skills" / NAME / "SKILL.md") in context
    assert "audit-bakery" not in context
    for prompt in ["Draw orchard dashboards with trend lines.", "yes", "", f"/{NAME} {REQUEST}"]:
        assert submit_prompt(prompt) == ""


@pytest.mark.parametrize("event", ["not json", "[]", '{"prompt": 3}'])
def test_hook_ignores_invalid_event(set_weights, submit_prompt, event):
    set_weights(NAME)
    assert submit_prompt("", event=event) == ""


def test_hook_imports_no_heavy_module_and_nothing_from_project(home, set_weights):
    set_weights(NAME)
    (home / "project/numpy.py").write_text("raise SystemExit(2)")
    python, *arguments = build_arguments("prompt", home / "skillwinnow", "Claude Code")
    event = json.dumps({"prompt": REQUEST, "cwd": str(home)})
    command = [python, "-X", "importtime", *arguments]
    process = subprocess.run(command, input=event, capture_output=True, text=True, check=True)
    modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert NAME in process.stdout and "numpy" in modules
    assert not modules & {"typer", "scipy", "yaml", "socket", "skillwinnow.library"}


@pytest.mark.parametrize("file_name", ["index.safetensors", "catalog.json"])
def test_damaged_cache_is_rebuilt(home, set_weights, submit_prompt, file_name):
    set_weights(NAME)
    (home / "skillwinnow/on-demand-cache" / file_name).write_text("damaged")
    assert submit_prompt(REQUEST) == ""
    homes.wait_until(lambda: NAME in submit_prompt(REQUEST))


def test_index_follows_edits_deletions_and_switches(home, set_weights, submit_prompt):
    set_weights(NAME, "audit-bakery", "chart-orchard")
    shutil.rmtree(home / ".claude/skills/chart-orchard")
    homes.write_skill(home / ".claude/skills" / NAME, "Send a document by fax to a phone number.")
    homes.update_json(home / ".claude/settings.json", {"audit-bakery": "off"}, "skillOverrides")
    assert "chart-orchard" not in submit_prompt("Draw orchard dashboards with trend lines.")
    homes.wait_until(lambda: NAME in submit_prompt("Send this document by fax."))
    assert submit_prompt("Check the bakery records against the compliance rules.") == ""


def test_project_skill_is_offered_only_in_its_project(home, set_weights, submit_prompt):
    homes.write_skill(home / "project/.claude/skills/send-fax", "Send a document by fax.")
    set_weights("send-fax")
    set_weights(NAME, projects=[str(home / "project")])
    assert "send-fax" in submit_prompt("Send this document by fax.")
    assert submit_prompt("Send this document by fax.", home / "other") == ""
    assert NAME not in submit_prompt(REQUEST)
    assert NAME in submit_prompt(REQUEST, home / "other")


def test_offer_explains_how_to_load_skill_and_those_it_names(home, set_weights, submit_prompt):
    root = home / ".claude/skills"
    homes.write_skill(root / "send-fax", "Send a document by fax.", body=f"Use the `{NAME}` skill.")
    homes.write_skill(root / "book-room", "Reserve a meeting room.", "context: fork\n")
    set_weights("send-fax", "book-room", NAME)
    assert f"{NAME}, read {root / NAME}/SKILL.md" in submit_prompt("Send this document by fax.")
    assert "with the Skill tool" in submit_prompt("Reserve a meeting room for us.")


def test_disabled_plugin_is_offered_from_its_updated_version(home, set_weights, submit_prompt):
    old = homes.install_plugin(home, "office", {"send-fax": "Send a document by fax."})
    set_weights("send-fax", disable_plugin=True)
    assert f"{old}/skills/send-fax" in submit_prompt("Send this document by fax.")
    new = old.rename(old.with_name("2.0.0"))
    homes.write_skill(new / "skills/book-room", "Reserve a room.", body="${CLAUDE_PLUGIN_ROOT}/run")
    registry = home / ".claude/plugins/installed_plugins.json"
    registry.write_text(registry.read_text().replace("1.0.0", "2.0.0"))
    homes.wait_until(lambda: f"is {new}" in submit_prompt("Reserve a room."))


def test_search_rebuilds_missing_cache(home, set_weights):
    homes.write_skills(home / ".gemini/skills", {"send-fax": "Send a document by fax.", "a": "b"})
    set_weights("send-fax", NAME)
    shutil.rmtree(home / "skillwinnow/on-demand-cache")
    search = build_arguments("search", home / "skillwinnow", "Gemini CLI")
    assert "send-fax/SKILL.md" in subprocess.check_output([*search, "send", "fax"], text=True)
    assert "No unlisted skill" in subprocess.check_output([*search, REQUEST], text=True)
