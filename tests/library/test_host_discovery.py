import pytest
from host_files import install_claude_plugin, write_file, write_prompt
from runs.trace_samples import write_opencode_database

from skillwinnow import Library
from skillwinnow.library.hosts import (
    discover,
    find_log_directories,
    find_owners,
    get_offered_installations,
)
from skillwinnow.runs import read_runs


@pytest.fixture
def home(private_home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return private_home


def write_skill_files(*directories, file_name="SKILL.md"):
    for directory in directories:
        write_prompt(directory / file_name, f"Use to {directory.name}.")


def get_offered_names(host_name):
    offered = get_offered_installations(Library.open(*discover()))
    return sorted(e.name for entries in offered.values() for e in entries if e.host == host_name)


def test_claude_manifest_paths_extend_skills_directory(home):
    paths = ["./skills/coding/bisect", "./extra", "../outside", "./missing"]
    plugin = install_claude_plugin(home, "kit", manifest={"skills": paths})
    names = [
        "skills/coding/bisect",
        "skills/drafts/rename",
        "skills/lint",
        "extra/mix",
        "../outside",
    ]
    write_skill_files(*(plugin / name for name in names))
    assert get_offered_names("Claude Code") == ["kit:bisect", "kit:lint", "kit:mix"]
    assert {"bisect", "lint", "mix"} <= find_owners(Library.open(*discover())).keys()


def test_marketplace_entry_selects_from_shared_skills_directory(home):
    entry = {"source": "./", "skills": ["./skills/pdf"]}
    plugin = install_claude_plugin(home, "documents", entry=entry)
    write_skill_files(plugin / "skills/pdf", plugin / "skills/art")
    assert get_offered_names("Claude Code") == ["documents:pdf"]


def test_top_level_plugin_skill_uses_declared_names(home):
    plugin = install_claude_plugin(home, "key", manifest={"name": "studio", "skills": "./"})
    write_prompt(plugin / "SKILL.md", "Mix audio.", name="mix")
    assert get_offered_names("Claude Code") == ["studio:mix"]


def test_only_enabled_claude_plugins_load(home):
    for name, enabled in {"on": True, "off": False, "unset": None}.items():
        write_skill_files(
            install_claude_plugin(home, name, enabled=enabled) / f"skills/{name}-task"
        )
    assert get_offered_names("Claude Code") == ["on:on-task"]


@pytest.mark.parametrize(
    ("files", "manifest", "expected"),
    [
        ({"commands/git/sync.md": "Sync."}, {}, {"commands": ["kit:git:sync"]}),
        ({"commands/a.md": "A.", "b.md": "B."}, {"commands": "./b.md"}, {"commands": ["kit:b"]}),
        ({"agents/review.md": "Review."}, {}, {"agents": ["kit:review"]}),
        ({".mcp.json": {"mcpServers": {"db": {"command": "x"}}}}, {}, {"mcp_servers": ["db"]}),
        ({".mcp.json": {"db": {"command": "x"}}}, {}, {"mcp_servers": ["db"]}),
        ({}, {"mcpServers": {"db": {"command": "x"}}}, {"mcp_servers": ["db"]}),
        ({}, {"mcpServers": "./db.mcpb"}, {"mcp_servers": ["db"]}),
        ({"hooks/hooks.json": {"hooks": {"Stop": [{}]}}}, {}, {"hooks": ["Stop"]}),
        ({"h.json": {"hooks": {"Stop": [{}]}}}, {"hooks": ["./h.json"]}, {"hooks": ["Stop"]}),
        ({"hooks/hooks.json": {"description": "Empty.", "hooks": {}}}, {}, {}),
        ({".lsp.json": {}}, {}, {"other_components": ["language servers"]}),
        ({".mcp.json": "{"}, {}, {"other_components": ["an unreadable .mcp.json"]}),
        ({}, {"skills": 3, "commands": [None], "agents": {}}, {}),
    ],
)
def test_plugin_inventory(home, files, manifest, expected):
    directory = install_claude_plugin(home, "kit", manifest=manifest)
    write_skill_files(directory / "skills/lint")
    for name, content in files.items():
        write_file(directory / name, content)
    [plugin] = Library.open(*discover()).host_scan.plugins
    inventory = {
        "commands": [command.name for command in plugin.commands],
        "agents": [agent.name for agent in plugin.agents],
        "mcp_servers": plugin.mcp_servers,
        "hooks": plugin.hooks,
        "other_components": plugin.other_components,
    }
    assert {kind: names for kind, names in inventory.items() if names} == expected
    assert plugin.has_only_skills_and_commands == (expected.keys() <= {"commands"})


def test_codex_loads_newest_enabled_plugin_and_nested_skills(home):
    config = '[plugins."notes@m"]\nenabled = true\n'
    config += '[[skills.config]]\nname = "notes:share"\nenabled = false\n'
    write_file(home / ".codex/config.toml", config)
    cache, root = home / ".codex/plugins/cache/m", home / ".agents/skills"
    write_file(cache / "notes/1.10.0/.codex-plugin/plugin.json", {"skills": "./own/"})
    names = ["1.10.0/own/take", "1.10.0/own/share", "1.10.0/skills/unused", "1.9.0/skills/old"]
    write_skill_files(*(cache / "notes" / name for name in names), cache / "unset/1/skills/other")
    write_skill_files(root / "office", root / "office/slides")
    write_skill_files(root / "fax", file_name="skill.md")
    assert get_offered_names("Codex") == ["notes:take", "office", "slides"]


def test_gemini_follows_home_variable_and_project_settings(home, tmp_path, monkeypatch):
    monkeypatch.setenv("GEMINI_CLI_HOME", str(home / "moved"))
    gemini = home / "moved/.gemini"
    write_skill_files(*(gemini / "skills" / name for name in ("fax", "scan", "print")))
    write_file(gemini / "settings.json", {"skills": {"disabled": ["scan"]}})
    write_file(tmp_path / ".gemini/settings.json", {"skills": {"disabled": ["fax"]}})
    assert get_offered_names("Gemini CLI") == ["print"]


def test_openclaw_follows_state_variable_and_agent_workspaces(home, monkeypatch):
    monkeypatch.setenv("OPENCLAW_STATE_DIR", str(home / "claw"))
    agents = {"entries": {"writer": {"workspace": "~/writer"}, "default": {}}}
    write_file(home / "claw/openclaw.json", {"agents": agents})
    write_skill_files(home / "claw/skills/scan", home / "writer/skills/draft")
    assert get_offered_names("OpenClaw") == ["draft", "scan"]


def test_installer_owns_copy_in_relocated_claude_directory(home, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / ".config/claude"))
    write_skill_files(home / ".config/claude/skills/fax", home / ".config/claude/skills/scan")
    write_file(home / ".agents/.skill-lock.json", {"skills": {"fax": {}}})
    assert list(find_owners(Library.open(*discover()))) == ["fax"]


@pytest.mark.parametrize(
    ("host_name", "personal", "project", "settings_file", "settings"),
    [
        ("GitHub Copilot", ".copilot", ".github", "settings.json", {"disabledSkills": ["off"]}),
        (
            *("OpenCode", ".config/opencode", ".opencode", "opencode.json"),
            {"permission": {"skill": {"*": "allow", "of*": "deny"}}},
        ),
        (
            *("OpenCode", ".config/opencode", ".opencode", "opencode.jsonc"),
            {"permissions": [{"action": "skill", "resource": "off", "effect": "deny"}]},
        ),
    ],
)
def test_shared_roots_count_once_host_is_installed(
    home, tmp_path, host_name, personal, project, settings_file, settings
):
    write_skill_files(tmp_path / project / "skills/local", home / ".claude/skills/shared")
    assert get_offered_names(host_name) == ["local"]
    write_skill_files(home / personal / "skills/own", home / personal / "skills/off")
    write_file(home / personal / settings_file, settings)
    assert get_offered_names(host_name) == ["local", "own", "shared"]


def test_opencode_database_is_discovered_without_its_neighbors(home):
    write_skill_files(home / ".config/opencode/skills/pdf-fill")
    directory = home / ".local/share/opencode"
    write_opencode_database(directory, "session", None)
    write_file(directory / "auth.json", {})
    assert find_log_directories() == [directory / "opencode.db"]
    assert len(read_runs(library=Library.open(*discover()))) == 1
