import json
import tomllib

import pytest
import yaml

from skillwinnow import InputError, Library, RefusedError
from skillwinnow.changes import apply, history, restore, rollback
from skillwinnow.curation import Edit
from skillwinnow.curation.hosts import covers_installations
from skillwinnow.library.hosts import (
    discover,
    estimate_listings,
    find_external_references,
    find_log_directories,
    find_owners,
    get_installations,
    get_offered_installations,
)

SETTINGS = '{\n  // mine\n  "model": "opus",\n  "permissions": {"deny": ["Bash(rm *)"]}\n}\n'
CONFIG = '# mine\nmodel = "o"  # why\n\n[mcp_servers.a]\ncommand = "a"\n'


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if isinstance(text, str) else json.dumps(text))
    return path


@pytest.fixture
def user(tmp_path, monkeypatch, write_skill):
    """A home with Claude Code and Codex: own skills, an installer's, a plugin's, a project's."""
    user = tmp_path / "user"
    monkeypatch.setenv("HOME", str(user))
    for root, names in {
        "user/.claude/skills": ["mine", "mine-too"],
        "user/.agents/skills": ["both", "installed", "codex-only"],
        "user/.claude/plugins/cache/market/kit/1.0.0/skills": ["plugged"],
        "user/.claude/plugins/cache/market/kit/0.9.0/skills": ["outdated"],
        "user/.codex/skills/.system": ["built-in"],
        "project/.claude/skills": ["local"],
    }.items():
        for name in names:
            write_skill(name, root=root)
    for name in ("both", "installed"):
        (user / ".claude/skills" / name).symlink_to(f"../../.agents/skills/{name}")
    install = [{"installPath": str(user / ".claude/plugins/cache/market/kit/1.0.0")}]
    write(user / ".claude/plugins/installed_plugins.json", {"plugins": {"kit@market": install}})
    write(user / ".agents/.skill-lock.json", {"version": 3, "skills": {"installed": {}}})
    write(user / ".claude/settings.json", SETTINGS)
    write(user / ".codex/config.toml", CONFIG)
    for directory in (
        "user/.claude/projects",
        "user/.codex/sessions",
        "project/.git",
        "project/src",
    ):
        (tmp_path / directory).mkdir()
    monkeypatch.chdir(tmp_path / "project/src")
    return user


@pytest.fixture
def everywhere(plan, user):
    """A plan over all the roots that are found."""
    return lambda *rows: plan(*rows, library=discover()[0], roots=list(map(str, discover())))


def claude(user, directory=".claude"):
    return json.loads((user / directory / "settings.json").read_text().replace("// mine", ""))


def test_discover_identifies_same_library_from_any_directory(user, monkeypatch, skills):
    library = Library.open(*discover())
    names = ["both", "built-in", "codex-only", "installed", "local", "mine", "mine-too", "plugged"]
    assert [skill.name for skill in library] == names
    assert sorted(find_owners(library)) == ["built-in", "installed", "plugged"]
    assert find_log_directories(library) == [user / ".claude/projects", user / ".codex/sessions"]
    assert find_log_directories(Library.open(skills)) == []
    seen = get_installations(library)
    assert covers_installations(seen, "both", "mine") and covers_installations(
        seen, "mine", "local"
    )
    assert not covers_installations(seen, "mine", "both") and not covers_installations(
        seen, "local", "mine"
    )
    monkeypatch.chdir(user)
    assert discover()[0] == library.path and "local" not in Library.open(*discover())


def test_discover_fails_without_hosts(cli):
    assert "name a LIBRARY" in cli("history", status=2).stderr


def test_discover_finds_other_hosts_roots_and_owners(private_home, write_skill):
    home = private_home
    for name, root in {
        "gem": ".gemini/skills",
        "extended": ".gemini/extensions/x/skills",
        "cur": ".cursor/skills/deep/down",
        "claw": ".openclaw/workspace/skills",
        "hub": ".openclaw/workspace/skills",
        "extra": "claw-extra",
        "herm": ".hermes/skills/category",
        "bundled": ".hermes/skills/category",
        "external": "hermes-extra",
    }.items():
        write_skill(name, "x" * 200, root=home / root)
    write(
        home / ".openclaw/openclaw.json", "{skills: {load: {extraDirs: ['~/claw-extra']}}, // c\n}"
    )
    write(home / ".openclaw/workspace/.clawhub/lock.json", {"skills": {"hub": {}}})
    write(
        home / ".hermes/config.yaml",
        "skills:\n  external_dirs: [~/hermes-extra]\n  disabled: [herm]",
    )
    write(home / ".hermes/skills/.bundled_manifest", "bundled:abc\n")
    library = Library.open(*discover())
    found = {listing.host: listing for listing in estimate_listings(library)}
    counts = {host: listing.skills for host, listing in found.items()}
    assert counts == {"Gemini CLI": 2, "Cursor": 1, "OpenClaw": 3, "Hermes": 2}
    assert found["Hermes"].characters < 200
    assert sorted(find_owners(library)) == ["bundled", "extended", "hub"]


def test_managed_skills_are_disabled_without_file_changes(user, everywhere, tree):
    owned = [
        user / ".agents",
        user / ".claude/plugins",
        user / ".codex/skills",
        user / ".claude/skills",
    ]
    before, files = tree(user), tree(*owned)
    apply(everywhere(("installed", "remove"), ("plugged", "remove"), ("built-in", "remove")))
    assert tree(*owned) == files
    assert claude(user)["skillOverrides"] == {"installed": "off"}
    assert claude(user)["permissions"] == {"deny": ["Bash(rm *)"]}
    assert "// mine" in (user / ".claude/settings.json").read_text()
    config = (user / ".codex/config.toml").read_text()
    rule = {"path": str(user / ".agents/skills/installed/SKILL.md"), "enabled": False}
    assert config.startswith(CONFIG) and rule in tomllib.loads(config)["skills"]["config"]
    assert "installed" not in Library.open(*discover())
    for name in ("installed", "plugged", "built-in"):
        restore(discover(), name)
    assert len(Library.open(*discover())) == 8 and not any(claude(user)["skillOverrides"])
    assert claude(user)["permissions"]["deny"] == ["Bash(rm *)"]
    assert tomllib.loads((user / ".codex/config.toml").read_text()) == tomllib.loads(CONFIG)
    for _ in history(discover()):
        rollback(discover())
    assert tree(user) == before


@pytest.mark.parametrize(
    "row",
    [
        ("mine", "merge", {"into": "installed"}),
        ("plugged", "keep", {"edits": [Edit("a", "", "b")]}),
    ],
)
def test_apply_does_not_edit_managed_skill(everywhere, row):
    with pytest.raises(RefusedError, match="belongs to"):
        apply(everywhere(row))


@pytest.mark.parametrize(("evidence", "stops"), [({}, True), ({"limited": True}, False)])
def test_downweight_unlists_skill_unless_evidence_is_limited(user, everywhere, evidence, stops):
    sidecar = write(user / ".agents/skills/both/agents/openai.yaml", "interface:  # why\n  a: b")
    done = apply(everywhere(("both", "downweight", {"weight": 0.2} | evidence)))
    assert claude(user)["skillOverrides"] == {
        "both": "user-invocable-only" if stops else "name-only"
    }
    policy = yaml.safe_load(sidecar.read_text()).get("policy")
    assert policy == ({"allow_implicit_invocation": False} if stops else None)
    assert "# why" in sidecar.read_text()
    assert any("No effect in Codex" in note for note in done.notes) != stops
    apply(everywhere(("both", "keep", {"weight": 1})))
    assert claude(user)["skillOverrides"] == {}
    assert "false" not in sidecar.read_text()


def test_explicit_root_uses_switch_and_shares_history(user, plan, cli, tree, tmp_path):
    dotfiles = write(tmp_path / "dotfiles/settings.json", SETTINGS)
    (user / ".claude/settings.json").unlink()
    (user / ".claude/settings.json").symlink_to(dotfiles)
    before = tree(user, dotfiles.parent)
    rows = [("mine", "downweight", {"weight": 0.5}), ("both", "remove")]
    plan(*rows, library=user / ".claude/skills")
    assert "No effect in Codex for both" in cli("apply", "--yes").stderr
    assert '"mine": "user-invocable-only"' in dotfiles.read_text()
    assert (user / ".agents/skills/both/SKILL.md").exists()
    cli("rollback", "--yes")
    assert tree(user, dotfiles.parent) == before


def test_project_skill_uses_personal_project_settings(user, everywhere, tmp_path):
    apply(everywhere(("local", "downweight", {"weight": 0.5})))
    local_settings = json.loads((tmp_path / "project/.claude/settings.local.json").read_text())
    assert local_settings == {"skillOverrides": {"local": "user-invocable-only"}}
    assert not (tmp_path / "project/.claude/settings.json").exists()
    assert "skillOverrides" not in claude(user)
    assert Library.open(tmp_path / "project/.claude/skills").weight("local") == 0.5


def test_disabled_survivor_is_not_a_substitute(user, everywhere):
    write(user / ".claude/settings.json", {"skillOverrides": {"mine": "off"}})
    offered = get_offered_installations(Library.open(*discover()))
    assert not covers_installations(offered, "mine", "mine-too") and covers_installations(
        offered, "mine-too", "mine"
    )
    notes = apply(everywhere(("mine-too", "merge", {"into": "mine"}))).notes
    assert notes[0].startswith("Claude Code loses mine-too")


@pytest.mark.parametrize(
    ("name", "removed_host", "kept_host"),
    [("mine", ".claude", ".codex"), ("~/.codex/skills/mine", ".codex", ".claude")],
)
def test_separate_copy_in_each_host_is_removed_and_restored_alone(
    user, write_skill, everywhere, name, removed_host, kept_host
):
    write_skill("mine", root="user/.codex/skills")
    assert estimate_listings(Library.open(*discover()))[1].skills == 5
    apply(everywhere((name, "remove")))
    assert (user / kept_host / "skills/mine").exists()
    assert not (user / removed_host / "skills/mine").exists()
    restore(discover(), name)
    assert (user / removed_host / "skills/mine").exists()


def test_apply_reports_copy_that_the_same_host_hides(user, write_skill, everywhere):
    write_skill("mine", root="project/.claude/skills")
    notes = apply(everywhere(("mine", "remove"))).notes
    assert any(note.startswith("Claude Code also has a separate mine") for note in notes)


def test_disabled_skill_stays_disabled_after_name_collision(user, write_skill, everywhere):
    write(user / ".claude/plugins/cache/market/kit/1.0.0/.claude-plugin/plugin.json", {})
    write(discover()[0] / "skillwinnow.toml", 'disabled = "codex-only"')
    write_skill("installed", root="project/.claude/skills")
    apply(everywhere(("installed", "remove"), ("plugged", "remove")))
    own = write_skill("plugged", root="user/.claude/skills")
    library = Library.open(*discover())
    assert [skill.path for skill in library if "plugged" in skill.name] == [own]
    assert estimate_listings(library) and "installed" not in library and "codex-only" not in library
    restore(discover(), "installed")
    assert "installed" in Library.open(*discover())


def test_apply_preserves_link_with_nested_skills(skills, write_skill, plan):
    write_skill("inner", root="outside/linked")
    with pytest.raises(RefusedError, match="inside its directory"):
        apply(plan(("linked", "remove")))


def test_removal_archives_links_from_other_roots(user, plan, tree):
    before = tree(user)
    apply(plan(("both", "remove"), library=user / ".agents/skills"))
    assert not (user / ".claude/skills/both").is_symlink()
    restore(user / ".agents/skills", "both")
    assert tree(user) == before


def test_rollback_preserves_later_host_edits(user, everywhere):
    apply(everywhere(("installed", "remove")))
    settings = claude(user) | {"model": "new"}
    settings["skillOverrides"]["theirs"] = "off"
    write(user / ".claude/settings.json", settings)
    config = user / ".codex/config.toml"
    config.write_text(config.read_text() + "\n# later\n[projects.x]\ntrust = true\n")
    assert not rollback(discover()).left
    assert (claude(user)["model"], claude(user)["skillOverrides"]) == ("new", {"theirs": "off"})
    assert tomllib.loads(config.read_text()) == tomllib.loads(CONFIG) | {
        "projects": {"x": {"trust": True}}
    }
    assert "# later" in config.read_text()


def test_invalid_settings_block_only_plans_that_edit_them(user, everywhere, tree):
    write(user / ".claude/settings.json", '{"model": ')
    before = tree(user)
    with pytest.raises(InputError, match=r"settings\.json"):
        apply(everywhere(("mine-too", "remove"), ("mine", "downweight", {"weight": 0.5})))
    assert tree(user) == before
    apply(everywhere(("mine-too", "remove")))


def test_mentions_are_found_in_commands_agents_instructions_and_other_roots(
    user, tmp_path, write_skill
):
    files = [
        write(user / ".claude/commands/git/ship.md", "First run /mine."),
        write(user / ".claude/agents/helper.md", "---\nskills:\n  - mine\n---\n"),
        write(user / ".claude/settings.json", {"hooks": {"Stop": "~/.claude/skills/mine/x.sh"}}),
        write(tmp_path / "project/AGENTS.md", "Use the mine skill."),
        write_skill("caller", body="Then `mine`.", root="user/.codex/skills") / "SKILL.md",
    ]
    write(user / ".claude/CLAUDE.md", "The choice is mine, not yours.")
    assert find_external_references(Library.open(user / ".claude/skills")) == {
        "mine": sorted(files)
    }
