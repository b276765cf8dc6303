import json
import os

import pytest
from host_files import (
    install_claude_plugin,
    write_claude_transcript,
    write_file,
    write_prompt,
    write_skills,
)
from hosts.homes import update_json
from hypothesis import given
from hypothesis import strategies as st

from skillwinnow import Library
from skillwinnow.library.hosts import discover, estimate_listings
from skillwinnow.library.hosts.entries import ListingEntry
from skillwinnow.library.hosts.truncation import fit_claude_listing, fit_codex_listing

RECORDED_LISTING = {
    "fax": "Send a…",
    "managed": "From an administrator.",
    "loop": "Repeat.\nOften.",
}


@pytest.fixture
def home(private_home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return private_home


def get_listing():
    return estimate_listings(Library.open(*discover()))[0]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, 30_000),
        ({"skillListingBudgetFraction": 0.02}, 60_000),
        ({"skillListingBudgetFraction": "large"}, 30_000),
        ({"env": {"SLASH_COMMAND_TOOL_CHAR_BUDGET": "12000"}}, 12_000),
        ({"model": "claude-opus-4-7"}, 30_000),
        ({"model": "claude-haiku-4-5-20251001"}, 8_000),
        ({"model": "claude-sonnet-4-20250514"}, 8_000),
        ({"model": "claude-sonnet-4-6[1m]"}, 40_000),
    ],
)
def test_claude_budget_follows_settings(home, settings, expected):
    write_skills(home / ".claude/skills", 1)
    write_file(home / ".claude/settings.json", settings)
    assert get_listing().budget == expected


def test_claude_listing_includes_commands_and_skills_outside_library(home, cli):
    root = home / ".claude/skills"
    write_prompt(root / "fax/SKILL.md", "Send a fax.", name="send", when_to_use="On request.")
    write_prompt(root / "scan/SKILL.md", "Scan pages.")
    write_prompt(root / "style/SKILL.md", "Format Python.", paths="*.py")
    write_file(home / ".claude/commands/git/sync.md", "# Sync the branch\nSteps.")
    write_prompt(home / ".claude/commands/ship.md", "Ship.", **{"disable-model-invocation": True})
    write_prompt(install_claude_plugin(home, "kit") / "skills/lint/SKILL.md", "Lint.")
    update_json(home / ".claude/settings.json", {"scan": "name-only"}, "skillOverrides")
    document = json.loads(cli("hosts", root, "--listing", "--json").stdout)
    lines = document["listings"]["Claude Code"].splitlines()
    assert lines[:4] == [
        "- fax (send): Send a fax. - On request.",
        "- scan",
        "- kit:lint: Lint.",
        "- git:sync: Sync the branch",
    ]
    bundled_size = document["hosts"][0]["characters"] - len("\n".join(lines[:4]))
    assert 6_000 < bundled_size < 7_000


def test_claude_cuts_descriptions_of_unused_skills(home, cli):
    write_skills(home / ".claude/skills", 120)
    used_name = min(path.name for path in (home / ".claude/skills").iterdir())
    write_file(home / ".claude.json", {"skillUsage": {used_name: {"lastUsedAt": 1_000}}})
    listing = get_listing()
    assert listing.over and 28_500 < listing.characters <= 30_000 < listing.full_characters
    assert len(listing.truncated) == 119 and used_name not in listing.truncated
    assert all(text.endswith("…") for text in listing.truncated.values())
    assert next(iter(listing.truncated.values())) in cli("hosts").stdout


def test_listing_comes_from_current_transcript(home, tmp_path):
    write_prompt(home / ".claude/skills/fax/SKILL.md", "Send a fax to a phone number.")
    content = write_claude_transcript(home, "s1", RECORDED_LISTING, cwd=tmp_path)
    write_file(home / ".claude/projects/project/torn.jsonl", '["skill_listing"]\n{"skill_listing"')
    listing = get_listing()
    assert listing.recorded and listing.over and listing.characters == len(content)
    assert listing.entries == 3 and listing.truncated == {"fax": "Send a…"}


@pytest.mark.parametrize("change", ["new skill", "settings", "other project", "hidden in session"])
def test_outdated_transcript_supplies_only_bundled_skills(home, tmp_path, change):
    write_prompt(home / ".claude/skills/fax/SKILL.md", "Send a fax.")
    write_prompt(home / "other/.claude/skills/managed/SKILL.md", "Manage.")
    lines = ["- fax: Send a fax.", "- loop: Repeat.\nOften."]
    if change == "hidden in session":
        write_file(home / ".claude/settings.json", {"skillOverrides": {"fax": "off"}})
        lines.pop(0)
    cwd = home / "other" if change == "other project" else tmp_path
    write_claude_transcript(home, "s1", RECORDED_LISTING, cwd=cwd)
    changed_path = None
    if change == "new skill":
        changed_path = write_prompt(home / ".claude/skills/scan/SKILL.md", "Scan.")
        lines.append("- scan: Scan.")
    elif change == "settings":
        changed_path = write_file(home / ".claude/settings.json", {})
    if changed_path:
        os.utime(changed_path, (0, changed_path.stat().st_mtime + 1))
    listing = get_listing()
    assert not listing.recorded and listing.characters == len("\n".join(lines))


@pytest.mark.parametrize(
    ("config", "size_range", "is_over"),
    [
        ("", range(3_000, 5_000), False),
        ("[skills]\nmax_context_tokens = 500", range(1_800, 2_001), True),
        ("[features]\nomit_skill_descriptions = false", range(20_000, 21_761), True),
        (
            "[features]\nomit_skill_descriptions = false\n[skills]\nmax_context_tokens = 10000",
            range(28_000, 34_000),
            False,
        ),
    ],
)
def test_codex_listing_follows_config(home, config, size_range, is_over):
    write_skills(home / ".agents/skills", 80)
    write_file(home / ".codex/config.toml", config)
    listing = get_listing()
    assert listing.characters in size_range and listing.over == is_over
    assert len(listing.omitted) == 80 - listing.entries


def test_codex_listing_comes_from_rollout(home, tmp_path):
    write_prompt(home / ".agents/skills/fax/SKILL.md", "Send a fax.")
    content = "- fax: (file: r0/fax/SKILL.md)\n- remote: Call out. (file: /opt/remote/SKILL.md)"
    text = f"<skills_instructions>\n### Available skills\n{content}\n</skills_instructions>"
    records = [
        {"type": "session_meta", "payload": {"cwd": str(tmp_path)}},
        {"type": "response_item", "payload": {"role": "developer", "content": [{"text": text}]}},
    ]
    write_file(home / ".codex/sessions/2026/rollout.jsonl", "\n".join(map(json.dumps, records)))
    listing = get_listing()
    assert listing.recorded and (listing.entries, listing.characters) == (2, len(content))


def test_openclaw_entry_includes_markup_and_path(home):
    path = write_prompt(home / ".openclaw/skills/fax/SKILL.md", "Send a fax.")
    assert get_listing().characters + 1 == 97 + len(f"faxSend a fax.{path}")


@given(st.lists(st.text("ab 文", max_size=60), max_size=20), st.integers(1, 900))
def test_fitted_listing_respects_budget(descriptions, budget):
    entries = [
        ListingEntry(name=f"s{index}", prefix=f"- s{index}", description=description)
        for index, description in enumerate(descriptions)
    ]
    fitted = fit_claude_listing(entries, budget, {})
    assert [entry.name for entry in fitted] == [entry.name for entry in entries]
    for entry, description in zip(fitted, descriptions, strict=True):
        assert description.startswith(entry.description.removesuffix("…"))
    text = "\n".join(entry.text for entry in fitted)
    assert len(text) + text.count("文") <= budget or not any(e.description for e in fitted)
    assert len("\n".join(e.text for e in fit_codex_listing(entries, budget)).encode()) <= budget
