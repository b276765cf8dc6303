"""Compare the predicted and recorded listings with those that the real hosts send."""

import pytest
from host_files import install_claude_plugin, write_file, write_prompt
from hosts.harness import CODEX_CONFIG
from hosts.homes import generate_descriptions, update_json, write_skills

from skillwinnow import Library
from skillwinnow.library.hosts import discover
from skillwinnow.library.hosts.listing import build_listing_models

MAX_RELATIVE_ERROR = 0.05


def build_model():
    [model] = build_listing_models(Library.open(*discover()))
    return model


def check_listing(predicted_entries, actual_text):
    """Check the prediction's size, and that the transcript then gives the exact text."""
    predicted_size = sum(entry.character_count for entry in predicted_entries)
    assert predicted_size == pytest.approx(len(actual_text), rel=MAX_RELATIVE_ERROR)
    recorded_text = "\n".join(entry.text for entry in build_model().recorded_entries)
    assert recorded_text.partition("\n\n")[0] == actual_text  # without Claude Code's notice


@pytest.mark.parametrize(
    ("skill_count", "settings"),
    [(20, {}), (350, {}), (120, {"model": "claude-opus-4-6"})],
    ids=["within budget", "descriptions cut", "descriptions dropped"],
)
def test_claude_code_listing(home, skill_count, settings):
    root = home.path / ".claude"
    write_skills(root / "skills", generate_descriptions(skill_count))
    write_prompt(root / "skills/fax/SKILL.md", "发送传真。" * 30, name="send", when_to_use="Often.")
    write_prompt(root / "skills/style/SKILL.md", "Format Python.", paths="*.py")
    write_file(root / "commands/git/sync.md", "# Sync the branch\nSteps.")
    plugin = install_claude_plugin(home.path, "kit", manifest={"skills": ["./extra/mix"]})
    for name in ("skills/lint/SKILL.md", "skills/a/draft/SKILL.md", "extra/mix/SKILL.md"):
        write_prompt(plugin / name, "Use it for the plugin's task.")
    write_prompt(plugin / "commands/ship.md", "Ship the release.")
    update_json(root / "settings.json", settings)
    predicted_entries = build_model().current_entries

    check_listing(predicted_entries, home.run_claude("Hello.").get_listing_text())
    predicted, actual = (
        {entry.name: entry for entry in entries if entry.origin != "bundled"}
        for entries in (predicted_entries, build_model().recorded_entries)
    )
    assert {entry.prefix for entry in predicted.values()} == {e.prefix for e in actual.values()}
    mismatches = [
        name for name in actual if actual[name].is_truncated != predicted[name].is_truncated
    ]
    assert len(mismatches) <= MAX_RELATIVE_ERROR * len(actual)


@pytest.mark.parametrize(
    "config",
    ["", "[skills]\nmax_context_tokens = 1000\n", "[features]\nomit_skill_descriptions = false\n"],
    ids=["names", "skills omitted", "descriptions cut"],
)
def test_codex_listing(home, config):
    config += '[plugins."notes@local"]\nenabled = true\n'
    write_file(home.path / ".codex/config.toml", CODEX_CONFIG + config)
    write_skills(home.path / ".agents/skills", generate_descriptions(150))
    plugin = home.path / ".codex/plugins/cache/local/notes/1.0.0"
    write_file(plugin / ".codex-plugin/plugin.json", {"name": "notes", "version": "1.0.0"})
    write_prompt(plugin / "skills/take/SKILL.md", "Take notes.", name="take")
    # Codex installs its bundled skills when it first starts.
    assert home.run_command("codex", "debug", "prompt-input").status == 0
    predicted_entries = build_model().current_entries

    result = home.run_codex("Hello.")
    check_listing(predicted_entries, result.get_listing_text())
    assert ("notes:take" in result.get_listing()) == ("max_context_tokens" not in config)
