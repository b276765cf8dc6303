import time

import pytest
from hosts import homes

from skillwinnow import Library, apply, curate, read_runs
from skillwinnow.library.hosts import discover

NAMES = list(homes.generate_descriptions(30))
PLUGIN_SKILLS = {"send-fax": "Send a fax.", "book-room": "Reserve a meeting room."}
PLUGIN_NAMES = [f"office:{name}" for name in (*PLUGIN_SKILLS, "setup")]


@pytest.fixture(autouse=True)
def set_small_budget(monkeypatch):
    monkeypatch.setenv("SLASH_COMMAND_TOOL_CHAR_BUDGET", "2000")


def create_plan():
    library = Library.open(*discover())
    return curate(library, read_runs(library=library))


def get_changes():
    return {decision.skill: decision for decision in create_plan().decisions if decision.changes}


def write_counter(home, name, days_ago):
    counter = {"usageCount": 1, "lastUsedAt": int((time.time() - days_ago * 86_400) * 1000)}
    homes.update_json(home / ".claude.json", {name: counter}, "skillUsage")


def write_on_demand_use(home, directory, project="project"):
    call = "Read", {"file_path": str(directory / "SKILL.md")}
    homes.write_session(home, home / project, [], -0.001, [call])


@pytest.mark.parametrize(
    ("day_count", "runs_per_day", "expected_count"), [(5, 10, 29), (7, 7, 0), (3, 30, 0)]
)
def test_idle_skills_are_unlisted_after_three_days_and_fifty_runs(
    home, day_count, runs_per_day, expected_count
):
    homes.write_history(home, home / "project", NAMES, NAMES[:1], day_count, runs_per_day)
    changes = get_changes()
    assert len(changes) == expected_count and NAMES[0] not in changes
    assert all((d.action, d.evidence) == ("downweight", "idle") for d in changes.values())


def test_listing_within_budget_is_unchanged(home, monkeypatch):
    monkeypatch.delenv("SLASH_COMMAND_TOOL_CHAR_BUDGET")
    homes.write_history(home, home / "project", NAMES, NAMES[:1])
    assert not get_changes()


def test_pins_recent_counters_and_new_skills_stay_listed(home):
    homes.write_history(home, home / "project", NAMES[1:])
    (discover()[0] / "skillwinnow.toml").write_text(f'pins = ["{NAMES[1]}"]')
    write_counter(home, NAMES[2], days_ago=40)
    write_counter(home, NAMES[3], days_ago=400)
    plan = create_plan()
    assert [d.skill for d in plan.decisions if not d.changes] == sorted(NAMES[:3])
    assert any(not candidate.decisions for candidate in plan.candidates)


def test_idle_skill_stays_listed_in_host_without_logs(home):
    (home / ".codex/skills").mkdir(parents=True)
    (home / ".codex/skills" / NAMES[1]).symlink_to(home / ".claude/skills" / NAMES[1])
    homes.write_history(home, home / "project", NAMES, NAMES[:1], day_count=40)
    apply(create_plan())
    assert [path.name for path in (home / ".codex").rglob("*")] == ["skills", NAMES[1]]


def test_use_on_demand_or_in_counters_relists_skill(home):
    homes.write_history(home, home / "project", NAMES)
    apply(create_plan())
    assert not get_changes()
    write_on_demand_use(home, home / ".claude/skills" / NAMES[0])
    write_counter(home, NAMES[1], days_ago=-0.001)
    assert {name: d.weight for name, d in get_changes().items()} == dict.fromkeys(NAMES[:2], 1)
    apply(create_plan())
    assert not get_changes()


@pytest.mark.parametrize(("finding", "is_relisted"), [(None, True), ("harmful", False)])
def test_only_later_use_relists_skill_and_never_a_harmful_one(
    home, set_weights, finding, is_relisted
):
    homes.write_history(home, home / "project", NAMES, NAMES[:1], day_count=1)
    set_weights(NAMES[0], finding=finding)
    assert not get_changes()
    write_on_demand_use(home, home / ".claude/skills" / NAMES[0])
    assert (NAMES[0] in get_changes()) == is_relisted


def test_skill_of_one_project_is_listed_only_there_until_used_elsewhere(home, monkeypatch):
    homes.write_history(home, home / "project", NAMES, NAMES[:2])
    homes.write_history(home, home / "other", NAMES, NAMES[1:2])
    changes = get_changes()
    assert changes[NAMES[0]].projects == [str(home / "project")] and NAMES[1] not in changes
    apply(create_plan())
    local_path = home / "project/.claude/settings.local.json"
    assert f'"{NAMES[0]}": "on"' in local_path.read_text()
    write_on_demand_use(home, home / ".claude/skills" / NAMES[0])
    assert not get_changes()
    write_on_demand_use(home, home / ".claude/skills" / NAMES[0], "other")
    monkeypatch.chdir(home / "other")
    apply(create_plan())
    assert NAMES[0] not in local_path.read_text() + (home / ".claude/settings.json").read_text()


def test_unused_plugin_is_disabled_and_enabled_after_use(home, read_settings):
    directory = homes.install_plugin(home, "office", PLUGIN_SKILLS, ["setup"])
    homes.write_skill(home / ".claude/skills/caller", "Call.", body="See also `book-room`.")
    homes.write_history(home, home / "project", NAMES + PLUGIN_NAMES)
    snapshot = apply(create_plan())
    assert any("1 unused command will stop" in line for line in snapshot.changes)
    assert read_settings()["enabledPlugins"] == {"office@market": False}
    assert not get_changes()
    write_on_demand_use(home, directory / "skills/send-fax")
    assert get_changes().keys() == PLUGIN_SKILLS.keys()
    apply(create_plan())
    assert read_settings()["enabledPlugins"] == {"office@market": True}


@pytest.mark.parametrize(
    "obstacle", ["skill", "command", "counter", "agent", "hook", "mention", "caller", "project"]
)
def test_plugin_stays_enabled_if_anything_else_would_stop(home, obstacle):
    directory = homes.install_plugin(home, "office", PLUGIN_SKILLS, ["setup"])
    used_names = {"skill": ["office:send-fax"], "command": ["office:setup"]}.get(obstacle, [])
    homes.write_history(home, home / "project", NAMES + PLUGIN_NAMES, used_names)
    if obstacle == "counter":
        write_counter(home, "office:setup", days_ago=20)
    elif obstacle == "agent":
        (directory / "agents").mkdir()
        (directory / "agents/clerk.md").write_text("---\ndescription: A clerk.\n---\n")
    elif obstacle == "hook":
        homes.write_json(directory / "hooks/hooks.json", {"hooks": {"Stop": [{"hooks": []}]}})
    elif obstacle == "mention":
        (home / ".claude/CLAUDE.md").write_text("Use the `office:send-fax` skill for faxes.")
    elif obstacle == "caller":
        homes.write_skill(home / ".claude/skills/caller", "Call.", body="Use `office:send-fax`.")
    elif obstacle == "project":
        settings = {"enabledPlugins": {"office@market": True}}
        homes.write_json(home / "project/.claude/settings.json", settings)
    assert get_changes().keys() == set(NAMES)
