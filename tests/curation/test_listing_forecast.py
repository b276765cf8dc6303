import json
import shlex

import pytest
from host_files import (
    install_claude_plugin,
    write_claude_transcript,
    write_file,
    write_prompt,
    write_skills,
)

from skillwinnow import Library
from skillwinnow.changes import apply
from skillwinnow.curation import Decision, Plan, curate
from skillwinnow.curation.listing_forecast import add_host_effects
from skillwinnow.library.hosts import discover, estimate_listings
from skillwinnow.report.plan_loading import select_candidate
from skillwinnow.runs import read_runs

QUERY_TOOL = "mcp__plugin_tools_db__query"


@pytest.fixture
def home(private_home, tmp_path, monkeypatch):
    """Ten days of Claude Code over its budget, with an idle plugin and one whose tools are used."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SKILLWINNOW_EMBEDDINGS", "none")
    write_file(private_home / ".claude/settings.json", {"skillListingBudgetFraction": 0.003})
    write_prompt(private_home / ".claude/skills/fax/SKILL.md", "Send a fax.")
    idle = install_claude_plugin(private_home, "idle")
    write_skills(idle / "skills", 20, "ledger")
    write_prompt(idle / "commands/sync.md", "Sync the branch.")
    tools = install_claude_plugin(private_home, "tools")
    write_skills(tools / "skills", 2)
    write_prompt(tools / "agents/review.md", "Review a diff.")
    write_file(tools / ".mcp.json", {"db": {"command": "db"}})
    write_file(tools / "hooks/hooks.json", {"hooks": {"Stop": [{}]}})
    write_prompt(install_claude_plugin(private_home, "git") / "commands/push.md", "Push.")
    installations = Library.open(*discover()).installations.values()
    listing = {entries[0].name: "Case…" for entries in installations}
    listing |= {"idle:sync": "Sync…", "git:push": "Push.", "fax": "Send a fax.", "loop": "Repeat."}
    calls = [("Skill", {"skill": "fax"}), ("Skill", {"skill": "git:push"}), (QUERY_TOOL, {})]
    calls.append(("Agent", {"subagent_type": "tools:review"}))
    names = [QUERY_TOOL, "mcp__plugin_tools_db__drop", "mcp__other__query"]
    attachments = [{"type": "deferred_tools_delta", "addedNames": names}]
    for index in range(60):
        options = {"calls": calls if index % 20 == 0 else (), "day": 1 + index // 6}
        write_claude_transcript(
            private_home, f"s{index}", listing, cwd=tmp_path, attachments=attachments, **options
        )
    return private_home


def test_first_screen_shows_tokens_by_plugin_and_next_command(home, cli, tmp_path):
    lines = cli("curate").stdout.splitlines()
    plan = Plan.load(tmp_path / "plan.json")
    [forecast] = plan.listings
    idle_group = next(group for group in forecast.groups if group.plugin == "idle")
    rows = [" ".join(line.split()) for line in lines]
    assert len(lines) <= 22 and max(map(len, lines)) <= 80
    assert f"plugin idle {idle_group.before.tokens} -> 0 21 -> 0 0" in rows
    assert f"total {forecast.before.tokens} -> {forecast.after.tokens} 26 -> 5" in rows
    assert any(row.startswith("Cut descriptions: 23 -> 0") and "…" in row for row in rows)
    assert "claude plugin disable tools@market" in rows
    assert rows[-1].startswith(plan.next_command)
    assert "gives the model only: Case…" in cli("explain", "plan.json", "ledger-000").stdout

    cli(*shlex.split(plan.next_command)[1:], "--yes")
    listing = estimate_listings(Library.open(*discover()))[0]
    assert (listing.tokens, listing.characters) == (
        forecast.after.tokens,
        forecast.after.characters,
    )


def test_plugin_reports_give_cost_use_and_advice(home, cli):
    document = json.loads(cli("curate", "--json").stdout)
    reports = {report["name"]: report for report in document["plugins"]}
    use = {name: (r["calls"], r["agent_calls"], r["mcp_calls"]) for name, r in reports.items()}
    assert use == {"idle": (0, 0, 0), "tools": (0, 3, 3), "git": (3, 0, 0)}
    assert reports["tools"]["mcp_tools"] == ["mcp__plugin_tools_db__drop", QUERY_TOOL]
    groups = {
        group["plugin"]: group["before"]["tokens"] for group in document["listings"][0]["groups"]
    }
    assert (
        reports["idle"]["tokens"] == groups["idle"] and reports["tools"]["tokens"] > groups["tools"]
    )
    assert [name for name, report in reports.items() if report["advice"]] == ["tools"]
    advice = reports["tools"]["advice"]
    assert "1 agent, 1 MCP server, 2 MCP tools, hooks on Stop (6 calls)" in advice
    assert advice.endswith("claude plugin disable tools@market") and advice in document["notes"]
    host_reports = json.loads(cli("hosts", "--json").stdout)["plugins"]
    assert host_reports == [
        report | {"advice": "", "tokens_after": report["tokens"]} for report in document["plugins"]
    ]
    assert reports["idle"]["tokens_after"] == 0
    assert reports["tools"]["tokens_after"] > reports["tools"]["tokens"]
    assert "claude plugin disable git@market" in cli("hosts").stdout


def test_selected_candidate_replaces_host_notes_whatever_their_wording(home):
    library = Library.open(*discover())
    plan = curate(library, read_runs(library=library))
    plan.host_notes = ["A host note in other words."]
    plan.notes = ["A note on the data.", *plan.host_notes]
    index = next(i for i, candidate in enumerate(plan.candidates) if not candidate.decisions)
    selected = select_candidate(plan, index, library)
    assert selected.notes == ["A note on the data.", *selected.host_notes]
    assert selected.listings[0].after == selected.listings[0].before == plan.listings[0].before
    assert {report.name for report in selected.plugins if report.advice} == {"idle", "tools"}


@pytest.mark.parametrize("directory", [".claude", ".codex", ".gemini"])
def test_forecast_matches_listing_after_each_apply(private_home, tmp_path, monkeypatch, directory):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SKILLWINNOW_EMBEDDINGS", "none")
    write_skills(private_home / directory / "skills", 5)
    first, second, third, *_ = (skill.name for skill in Library.open(*discover()))
    cuts = [
        Decision(skill=first, action="remove"),
        Decision(skill=second, action="downweight", weight=0.5),
        Decision(skill=third, action="downweight", weight=0.5, limited=True),
    ]
    restorations = [Decision(skill=name, action="keep", weight=1.0) for name in (second, third)]
    for decisions in (cuts, restorations):
        library = Library.open(*discover())
        roots = list(map(str, library.roots))
        plan = add_host_effects(Plan(library=roots[0], roots=roots, decisions=decisions), library)
        apply(plan)
        [forecast], [listing] = plan.listings, estimate_listings(Library.open(*discover()))
        assert forecast.before.characters != forecast.after.characters == listing.characters
