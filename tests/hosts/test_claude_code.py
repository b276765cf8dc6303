"""On-demand loading in the real Claude Code."""

import shutil
import subprocess
import sys

from hosts import homes
from hosts.harness import call_tool

from skillwinnow import Library, Plan, apply, read_runs
from skillwinnow.curation import Decision
from skillwinnow.library.hosts import discover

USED_NAMES = ["audit-bakery", "chart-hotel", "price-museum"]
READ_OFFER = call_tool("Read", {"file_path": "@MATCH@"}, r"not with a skill tool: (.+/SKILL\.md)")


def run_skillwinnow(*arguments):
    command = [sys.executable, "-m", "skillwinnow", *arguments]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout + process.stderr


def apply_decisions(*decisions):
    roots = list(map(str, discover()))
    return apply(Plan(library=roots[0], roots=roots, decisions=list(decisions)))


def measure_entries(listing, names):
    return sum(len(f"- {name}: {text}\n") for name, text in listing.items() if name in names)


def test_curate_and_apply_shrink_listing_and_keep_skills_loadable(home, monkeypatch):
    descriptions = homes.generate_descriptions(350)
    names = list(descriptions)
    homes.write_skills(home.path / ".claude/skills", {n: descriptions[n] for n in names[:230]})
    expected = {name: descriptions[name] for name in names[:230]}
    for plugin, members in [("crafts", names[230:290]), ("energy", names[290:])]:
        homes.install_plugin(home.path, plugin, {n: descriptions[n] for n in members}, ["setup"])
        expected |= {f"{plugin}:{name}": descriptions[name] for name in members}
        expected[f"{plugin}:setup"] = "setup"
    homes.write_history(home.path, home.project, expected, USED_NAMES)
    settings_path = home.path / ".claude/settings.json"
    original_settings = settings_path.read_bytes()
    before = home.run_claude("Hello.", "--no-session-persistence")
    assert expected.keys() <= before.get_listing().keys()
    assert before.get_listing()["forecast-volcano"].endswith("…")

    run_skillwinnow("curate")
    preview = run_skillwinnow("apply", "--yes")
    assert len(preview.splitlines()) < 15
    assert "UserPromptSubmit" in preview and "SessionEnd" in preview

    own = home.run_claude("Predict the volcano demand for next quarter.", script=[READ_OFFER])
    listing = own.get_listing()
    assert {n: listing[n] for n in listing.keys() & expected} == {
        n: expected[n] for n in USED_NAMES
    }
    assert measure_entries(before.get_listing(), expected) >= 4 * measure_entries(listing, expected)
    assert not any(text.endswith("…") for text in listing.values())
    assert expected["forecast-volcano"] in own.get_request_text(0)
    assert homes.get_body("forecast-volcano") in own.get_request_text()

    prompt = "Mask the personal identifiers in this orchestra export."
    from_plugin = home.run_claude(prompt, script=[READ_OFFER])
    assert f"energy:anonymize-orchestra: {descriptions['anonymize-orchestra']}" in (
        from_plugin.get_request_text(0)
    )
    assert homes.get_body("anonymize-orchestra") in from_plugin.get_request_text()

    # The SessionEnd hook stores both runs, so they count after their transcripts are deleted.
    library = Library.open(*discover())
    with monkeypatch.context() as patch:
        patch.setenv("CLAUDE_CONFIG_DIR", str(home.path / "missing"))  # read only the store
        homes.wait_until(lambda: len(read_runs(library=library)) == 82)
    shutil.rmtree(home.path / ".claude/projects")
    run_skillwinnow("curate", "--out", "next.json")
    relisted = {d.skill for d in Plan.load("next.json").decisions if d.changes and d.weight == 1}
    assert relisted == {"forecast-volcano", *names[290:]}

    run_skillwinnow("rollback", "--yes")
    assert settings_path.read_bytes() == original_settings
    restored = home.run_claude(prompt)
    assert restored.get_listing_text() == before.get_listing_text()
    assert "not in your skill listing" not in restored.get_request_text()


def test_project_keeps_skill_and_uninstalled_hook_does_not_block(home):
    root = home.path / ".claude/skills"
    homes.write_skills(root, homes.generate_descriptions(20))
    target = home.path / "dotfiles [work]/send-fax"
    homes.write_skill(target, "Send a document by fax to a phone number.")
    (root / "send-fax").symlink_to(target)
    apply_decisions(
        Decision(skill="send-fax", action="downweight", weight=0.5, projects=[str(home.project)]),
        Decision(skill="audit-bakery", action="downweight", weight=0.5),
    )
    other_project = home.path / "other"
    other_project.mkdir()
    prompt = "Send this document by fax."
    elsewhere = home.run_claude(prompt, script=[READ_OFFER], directory=other_project)
    assert "send-fax" not in elsewhere.get_listing()
    assert homes.get_body("send-fax") in elsewhere.get_request_text()

    settings_path = home.path / ".claude/settings.json"
    settings_path.write_text(settings_path.read_text().replace(sys.executable, "/missing/python"))
    inside = home.run_claude(prompt, script=["Answered."])
    assert inside.stdout.strip() == "Answered."
    assert "send-fax" in inside.get_listing() and "audit-bakery" not in inside.get_listing()
    assert not (home.project / ".claude/settings.json").exists()
    assert home.run_command("git", "status", "--porcelain").stdout == ""
