"""A pass claims only what outcomes showed, for every task type."""

import random

import pytest

from skillwinnow import verify
from skillwinnow.changes import load_verdict


def test_verify_fails_loss_in_type_that_calls_no_changed_skill(toy):
    def runner(request):
        record = toy(request)
        has_description = any(skill["name"] == "dusty" for skill in request["skills"])
        if request["task"]["task_type"] == "vault" and not has_description:
            record["task_success"] &= random.Random(request["seed"]).random() < 0.65
        return record

    (toy.library / "skillwinnow.toml").write_text("[verify]\ntrust_steps = true\n")
    plan = toy.removing("spam", "dusty")
    result = verify(plan, runner, toy.tasks, 3000, runs=toy.logs(2000), seed=1)
    assert (result.verdict, result.blamed) == ("fail", ["dusty"])
    assert "vault" in result.summary


def test_pass_reports_and_stores_margin_of_every_type(toy):
    plan = toy.removing("spam")
    result = verify(plan, toy, toy.tasks, 3000, runs=toy.logs(1000), seed=1)
    assert result.passed
    margins = load_verdict(plan).margins
    assert margins.overall == result.success.resolved_margin <= 0.02
    assert margins.by_type.keys() == {"mail", "bills", "vault"}
    for task_type, estimate in result.by_type.items():
        assert margins.by_type[task_type] == estimate.resolved_margin <= 0.1
        assert estimate.resolved_margin == pytest.approx(max(0, -estimate.low), abs=0.001)


def test_overall_estimate_and_interval_use_same_sample(toy):
    success = verify(toy.removing("spam"), toy, toy.tasks, 3000, seed=2).success
    assert success.low < success.change < success.high
    assert success.pairs < len(toy.requests) / 2
    # An unweighted mean of binary outcomes is a multiple of 1 / pairs.
    net_successes = success.change * success.pairs
    assert net_successes == pytest.approx(round(net_successes), abs=0.05)


def test_logged_type_without_tasks_blocks_pass_unless_allowed(toy):
    plan, runs = toy.removing("spam"), toy.logs(1000)
    tasks = [task for task in toy.tasks if task["task_type"] != "vault"]
    result = verify(plan, toy, tasks, 3000, runs=runs, seed=1)
    assert (result.verdict, result.rollouts) == ("inconclusive", 0)
    assert "no task of type vault (4.0%" in result.summary

    (toy.library / "skillwinnow.toml").write_text("[verify]\nmax_untested_traffic = 0.05\n")
    result = verify(plan, toy, tasks, 3000, runs=runs, seed=1)
    assert result.passed
    assert "Not tested, for lack of tasks: vault" in result.summary
    assert load_verdict(plan).margins.untested_types == ["vault"]


def test_step_cap_is_fixed_by_pilot_and_hides_no_long_runs(toy):
    def runner(request):
        record = toy(request)
        if len(toy.requests) > 24 and len(request["skills"]) < 6 and request["seed"] % 40 == 0:
            record["steps"] *= 200
        return record

    result = verify(toy.removing("spam"), runner, toy.tasks, 1200, seed=1)
    assert (result.verdict, result.step_cap) == ("inconclusive", 3)
    assert result.steps.after > 2 * result.steps.before
    assert "max_extra_steps" in result.summary
