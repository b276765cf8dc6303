"""Explanations, Markdown, and the terminal's summary."""

import json
import re
import shutil

import msgspec
import pytest
from logs import by_lot, simulate
from markdown_it import MarkdownIt
from rich.cells import cell_len

from skillwinnow import Decision, InputError, Plan, explain, write_report
from skillwinnow.cli.main import main


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys):
    """Run the command line in this process, and return its output."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, status=0):
        assert main(arguments) == status, capsys.readouterr()
        return "".join(capsys.readouterr())

    return run_command


def test_explain_skill_shows_decision_and_profile(curated_shop, run_cli):
    library, runs, plan = curated_shop
    explanation = explain(library, "guess-date", runs=runs)
    assert (explanation.decision.action, explanation.score.utility.high < 0) == ("remove", True)
    assert explanation.profile.calls == plan.scores["guess-date"].calls
    output = " ".join(run_cli("explain", "plan.json", "guess-date", "--logs", "logs.jsonl").split())
    assert explanation.decision.reason in output
    assert f"{explanation.profile.calls} calls, from 2026-09-01 to 2026-09-24" in output
    assert "the nearest is refund" in run_cli("explain", "skills", "refnud", status=2)
    with pytest.raises(InputError, match="one skill or two"):
        explain(plan, "refund", "credit", "track")


def test_explain_pair_shows_runs_behind_conflict(curated_shop, run_cli, tmp_path, private_text):
    _, runs, plan = curated_shop
    explanation = explain(plan, "credit", "refund", runs=runs)
    records = [json.loads(line) for line in (tmp_path / "logs.jsonl").read_text().splitlines()]
    both = [r for r in records if {"credit", "refund"} <= {s["skill"] for s in r["steps"]}]
    together, _, refund_alone, _ = explanation.by_type["refunds"]
    assert together.runs == len(both) == explanation.conflict.effect.runs
    assert together.success < 0.3 < 0.75 < refund_alone.success
    assert explanation.together[0].id == [r for r in both if not r["task_success"]][-1]["run_id"]
    arguments = ("explain", "plan.json", "credit", "refund", "--logs", "logs.jsonl")
    assert not any(
        private_text in run_cli(*arguments, *format_flags)
        for format_flags in ([], ["--json"], ["--markdown"])
    )
    assert private_text in run_cli(*arguments, "--quote", "--markdown")


def test_explain_plan_shows_rerouted_requests(curated_shop, run_cli, private_text):
    _, runs, plan = curated_shop
    explanation = explain(plan, runs=runs)
    assert [(move.before, len(move.requests)) for move in explanation.moves] == [
        ("guess-date", 1000)
    ]
    assert "guess-date" in {move.before for move in explanation.displaced}
    assert private_text not in run_cli("explain", "plan.json", "--logs", "logs.jsonl", "--json")
    assert private_text in run_cli("explain", "plan.json", "--logs", "logs.jsonl", "--quote")
    unlogged = explain(plan)
    assert not unlogged.logged and "guess-date" in {move.before for move in unlogged.moves}


def test_markdown_escapes_user_text(tmp_path, markup):
    texts = [markup, "# a\n\n- b", "1. `c` [d](e) ![f](g) \\", "---", "_h_ ~~i~~ &amp; @j www.k.io"]
    decisions = [Decision(skill=text, action="remove", reason=text) for text in texts]
    write_report(Plan(library="none", decisions=decisions, notes=texts), tmp_path / "plan.md")
    markdown = (tmp_path / "plan.md").read_text("utf-8")
    blocks = MarkdownIt().enable(["table", "strikethrough"]).parse(markdown.partition("\n")[2])
    tags = {block.tag for block in blocks}
    assert tags == {"", "h2", "h3", "p", "table", "thead", "tbody", "tr", "th", "td"}
    inline = [part for block in blocks for part in block.children or ()]
    assert {part.type for part in inline} == {"text"}
    rendered_texts = [part.content.replace("\u2060", "") for part in inline]
    assert all(rendered_texts.count(" ".join(text.split())) == 3 for text in texts)
    assert "@j" not in markdown and "www.k" not in markdown


def test_summary_fits_screen_and_suggests_commands(curated_shop, run_cli, tmp_path, write_skill):
    lines = (tmp_path / "logs.jsonl").read_text().replace("task_success", "ignored")
    (tmp_path / "plain.jsonl").write_text(lines)
    for index in range(30):
        write_skill(f"{'很长的名字' * 5}-{index}", "Turn sales into a chart.", "1. Read.\n2. Plot.")
    cases = {
        ("--logs", "logs.jsonl"): ["guess-date", "conflicts with refund", "verify plan.json"],
        ("--logs", "plain.jsonl"): ["No run has an outcome", "profile skills --logs plain.jsonl"],
        (): ["No runs were read", "curate skills --logs LOGS"],
    }
    for logs, expected in cases.items():
        screen = run_cli("curate", "skills", *logs)
        assert len(screen.splitlines()) <= 22
        assert max(map(cell_len, screen.splitlines())) <= 80
        assert all(text in screen for text in [*expected, "apply plan.json"]), screen


def test_choose_writes_selected_candidate(curated_shop, run_cli, tmp_path):
    plan = curated_shop[2]
    assert "0 (this plan)" in run_cli("choose", "plan.json")
    run_cli("choose", "plan.json", "1")
    expected = plan.select(1)
    expected.next_command = "skillwinnow apply plan-1.json"
    assert Plan.load(tmp_path / "plan-1.json") == expected
    assert Plan.load(tmp_path / "plan.json") == plan
    assert "choose a candidate from 0" in run_cli("choose", "plan.json", "99", status=2)


def test_report_notes_edited_plan_and_changed_library(curated_shop, run_cli, tmp_path):
    plan = curated_shop[2]
    decisions = [Decision(skill=d.skill, action="keep") for d in plan.decisions]
    msgspec.structs.replace(plan, decisions=decisions).save(tmp_path / "plan.json")
    shutil.rmtree(tmp_path / "skills" / "track")
    text = run_cli("report", "--markdown")
    assert "Change nothing; the plan was edited" in text and "By task type" not in text
    assert "apply will refuse it: track" in text


def test_output_paths_are_checked_first_and_never_replace_an_input(run_cli, tmp_path, write_skill):
    write_skill("track")
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs" / "a.jsonl").write_text("not read before the check")
    (tmp_path / "link").symlink_to("logs/a.jsonl")
    (tmp_path / "tools.json").write_text('[{"name": "a", "description": "b"}]')
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    expected_messages = {
        "skills --logs logs --out missing/plan.json": "there is no directory",
        "skills --logs logs --report logs": "it is a directory",
        "skills --logs logs --out logs/a.jsonl": "one of the inputs",
        "skills --logs logs/*.jsonl --report link": "one of the inputs",
        "skills --outcomes link --out logs/a.jsonl": "one of the inputs",
        "skills --out same --report ./same": "two outputs",
        "skills --out skills/track/plan.json": "would change the skill track",
        "skills --out skills/skillwinnow.toml": "settings",
        "tools.json --out tools.json": "it is the library",
    }
    for arguments, expected_message in expected_messages.items():
        assert expected_message in run_cli("curate", *arguments.split(), status=2)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    (tmp_path / "logs" / "a.jsonl").write_text('{"steps": []}')
    run_cli("curate", "skills")
    for _ in range(2):  # earlier outputs do not count as inputs
        run_cli(
            "curate", "skills", "--logs", "logs", "--out", "logs/p.json", "--report", "report.html"
        )
    assert "<h1" in (tmp_path / "report.html").read_text("utf-8")
    assert "one of the inputs" in run_cli("report", "--out", "plan.json", status=2)


@pytest.mark.parametrize("columns", [60, 80])
def test_summary_never_truncates_an_estimate(run_cli, write_skill, write_log, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    group = ["warehouse-administration-guideline", "warehouse-query-tuning-guideline"]
    harmful = "delivery-date-guessing-guideline"
    for name, description in zip(
        [*group, harmful], ["Add roles.", "Tune SQL.", "Guess."], strict=True
    ):
        write_skill(name, description)

    def simulate_run(rng, task):
        offer = group if rng.random() < 0.5 else []
        return offer, 0.5 if offer else 0.75, {"available": offer}

    records = simulate(simulate_run) + simulate(by_lot({harmful: -0.3}), task_type="parcels")
    screen = " ".join(run_cli("curate", "skills", "--logs", str(write_log(records))).split())
    plan = Plan.load("plan.json")
    estimate = re.search(r"-[\d.]+ points \(.*?\)", plan.notes[0])[0]
    assert estimate in screen
    assert plan.summary in screen
    assert f"success {100 * plan.scores[harmful].utility.value:.1f} points" in screen


def test_explain_does_not_rule_out_a_conflict_without_logs(curated_shop, run_cli):
    assert "could not be checked" in run_cli("explain", "skills", "refund", "credit")
