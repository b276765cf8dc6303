import json
import shlex
import sys
from pathlib import Path

import pytest

from skillwinnow import RefusedError, apply, curate, verify
from skillwinnow.changes import load_verdict
from skillwinnow.curation import Decision, Edit, Plan
from skillwinnow.library import Library
from skillwinnow.trials.failure_attribution import drop_decisions


def test_beneficial_plan_passes_early_with_metrics(toy):
    plan = toy.removing("spam", "dusty")
    actual = verify(plan, toy, toy.tasks, 3000, seed=1)
    assert actual.passed
    assert actual.rollouts == len(toy.requests) < 800
    assert actual.by_type["mail"].low < 0.4 < actual.by_type["mail"].high
    assert actual.success.low < 0.24 < actual.success.high
    assert 2 * sum(estimate.pairs for estimate in actual.by_type.values()) == actual.rollouts
    assert (actual.skills.before, actual.skills.after, actual.steps.after) == (6, 4, 1)
    assert actual.tokens.after < actual.tokens.before
    assert actual.routing_ms.before > 0
    assert "No rollout called dusty." in actual.notes
    assert apply(plan).verdict == "pass"


def test_removing_rare_required_skill_fails_with_attribution(toy):
    plan = toy.removing("spam", "unlock", "dusty")
    actual = verify(plan, toy, toy.tasks, 3000, seed=1)
    assert (actual.verdict, actual.blamed) == ("fail", ["unlock"])
    assert "vault" in actual.summary
    assert actual.rollouts < 300
    assert [decision.skill for decision in actual.amended.decisions if decision.changes] == [
        "spam",
        "dusty",
    ]
    with pytest.raises(RefusedError, match="failed verification"):
        apply(plan)


def test_more_steps_fail_unless_the_limit_is_raised(toy):
    def wandering(request):
        run = toy(request)
        return run | {"steps": run["steps"] * (1 if len(request["skills"]) == 6 else 2)}

    actual = verify(toy.removing("spam"), wandering, toy.tasks, 2000, seed=1)
    assert (actual.verdict, actual.blamed) == ("fail", ["spam"])
    assert "Steps rose from 1.00 to 2.00" in actual.summary
    (toy.library / "skillwinnow.toml").write_text("[verify]\nmax_extra_steps = 1.5\n")
    assert verify(toy.removing("spam"), wandering, toy.tasks, 2000, seed=1).passed


def test_small_budget_reports_margin_and_required_rollouts(toy):
    actual = verify(toy.removing("spam"), toy, toy.tasks, 41, seed=1)
    assert (actual.verdict, actual.rollouts, len(toy.requests)) == ("inconclusive", 40, 40)
    assert "is ruled out" in actual.summary
    assert verify(toy.removing("spam"), toy, toy.tasks, actual.rollouts_needed, seed=1).passed


@pytest.mark.parametrize("source", ["logs", "plan"])
def test_missing_task_type_prevents_pass(toy, source):
    plan, runs = toy.removing("spam", "unlock"), toy.logs(400)
    if source == "plan":
        decisions, plan = plan.decisions, curate(Library.open(toy.library), runs)
        plan.decisions, runs = decisions, None
    actual = verify(plan, toy, [t for t in toy.tasks if t["task_type"] != "vault"], 3000, runs=runs)
    assert (actual.verdict, actual.unexercised, actual.rollouts) == ("inconclusive", ["unlock"], 0)
    assert "unlock (in vault)" in actual.summary


def test_tasks_that_never_call_skill_prevent_pass(toy):
    easy = [t for t in toy.tasks if t["task_type"] != "bills" or t["task_id"] == "bills-1"]
    actual = verify(toy.removing("escalate"), toy, easy, 3000, runs=toy.logs(400), seed=1)
    assert (actual.verdict, actual.unexercised) == ("inconclusive", ["escalate"])


def test_task_types_match_the_logs_in_any_letter_case(toy):
    tasks = [task | {"task_type": task["task_type"].title()} for task in toy.tasks]

    def runner(request):
        task = request["task"]
        return toy(request | {"task": task | {"task_type": task["task_type"].lower()}})

    actual = verify(toy.removing("spam"), runner, tasks, 3000, runs=toy.logs(1000), seed=1)
    assert (actual.verdict, list(actual.by_type)) == ("pass", ["mail", "bills", "vault"])


def test_runner_without_steps_is_evaluated_on_outcomes(toy):
    actual = verify(
        toy.removing("unlock"), lambda r: toy(r) | {"steps": []}, toy.tasks, 999, seed=1
    )
    assert (actual.verdict, actual.blamed) == ("fail", ["unlock"])


def test_plan_that_crashes_runner_does_not_pass(toy):
    def brittle(request):
        broken = len(request["skills"]) < 6 and request["seed"] % 3 == 0
        return {"error": "stuck"} if broken else toy(request)

    actual = verify(toy.removing("spam"), brittle, toy.tasks, 3000, seed=1)
    assert actual.verdict == "inconclusive"
    assert "could hide a drop" in actual.summary


def test_runner_that_ignores_variant_cannot_pass_removal(toy, caplog):
    def stubborn(request):
        return {"steps": ["unlock"], "task_success": True}

    assert verify(toy.removing("unlock"), stubborn, toy.tasks, 3000).verdict == "inconclusive"
    assert "unlock, which was not on offer" in caplog.text


def test_race_verifies_best_candidate(toy):
    plan = curate(Library.open(toy.library), toy.logs(400))
    shape = {
        field: getattr(plan.candidates[0], field) for field in plan.candidates[0].__struct_fields__
    }
    plan.candidates = [
        type(plan.candidates[0])(**shape | {"decisions": toy.removing(name).decisions})
        for name in ("dusty", "send", "spam", "pay")
    ]
    actual = verify(plan.select(0), toy, toy.tasks, 1500, race=True, seed=1)
    assert actual.passed
    assert [decision.skill for decision in actual.winner.decisions if decision.changes] == ["spam"]
    assert actual.rollouts == len(toy.requests) <= 1500


def test_drop_decisions_removes_added_skill_with_its_merges():
    decisions = [
        Decision(skill="both", action="add", edits=[Edit("SKILL.md", "", "text")]),
        Decision(skill="a", action="merge", into="both"),
        Decision(skill="b", action="merge", into="both"),
        Decision(skill="c", action="remove"),
    ]
    remaining = drop_decisions(Plan(library="x", decisions=decisions), ["a"], "").decisions
    assert [(decision.skill, decision.action) for decision in remaining] == [
        ("a", "keep"),
        ("b", "keep"),
        ("c", "remove"),
    ]


def test_cli_offers_amended_plan(toy, cli, tmp_path):
    toy.removing("spam", "unlock").save(tmp_path / "plan.json")
    rest = "--runner", toy.command(), "--tasks", toy.tasks_file, "--budget", 2000, "--seed", 1
    actual = json.loads(cli("verify", "plan.json", *rest, "--json", status=1).stdout)
    assert (actual["verdict"], actual["rollouts"]) == ("fail", len(toy.paid()))
    output = cli("verify", actual["next_plan"], *rest).stdout
    assert output.startswith("Pass after")
    for task_type, margin in load_verdict(
        Plan.load(tmp_path / actual["next_plan"])
    ).margins.by_type.items():
        assert actual["by_type"][task_type]["resolved_margin"] >= 0
        row = next(line.split() for line in output.splitlines() if line.split()[:1] == [task_type])
        assert 0 <= float(row[-3]) - 100 * margin + 1e-9 < 0.1


def test_example_runner_wraps_agent_and_checker(monkeypatch):
    monkeypatch.setenv("SKILLWINNOW_EMBEDDINGS", "none")
    monkeypatch.chdir(Path(__file__).parents[2] / "examples" / "runner")
    python = shlex.join([sys.executable, "-S"])
    wrapped = ["--agent", f"{python} agent.py", "--check", f"{python} check.py"]
    runner = f"{python} runner.py {shlex.join(wrapped)}"
    totals = verify("plan.json", runner, "tasks.jsonl", 20, seed=1).by_type["totals"]
    assert totals.before < totals.after == 1


def test_merged_skill_is_exercised_through_duplicate_usage(toy, write_skill):
    for name in "pay", "pay-copy":
        write_skill(name, "Pay a bill. Use when a bill is due.", "1. Open it.\n2. Pay it in full.")
    plan = curate(Library.open(toy.library), toy.logs(1000))
    plan.decisions = [decision for decision in plan.decisions if decision.action == "merge"]
    actual = verify(plan, toy, toy.tasks, 600, seed=1)
    assert [decision.skill for decision in plan.decisions] == ["pay-copy"]
    assert actual.by_type["bills"].pairs > 100
    assert not actual.unexercised


def test_repeated_verification_does_not_override_failure(toy):
    is_broken = True

    def runner(request):
        record = toy(request)
        if is_broken and len(request["skills"]) < 6:
            record["task_success"] = False
        return record

    plan = toy.removing("spam")
    assert verify(plan, runner, toy.tasks, 4000, seed=1).verdict == "fail"
    is_broken = False
    repeated = verify(plan, runner, toy.tasks, 4000, seed=1)
    assert repeated.verdict == "inconclusive"
    assert "These rollouts passed, but this plan failed" in repeated.summary
