import random

import pytest

from skillwinnow import verify
from skillwinnow.curation import Decision


def build_downweight_plan(toy, skill, *removed_skills):
    plan = toy.removing(*removed_skills)
    plan.decisions.append(Decision(skill=skill, action="downweight", weight=0.1))
    return plan


def apply_weights(request):
    """Offer each skill with a probability equal to its weight."""
    rng = random.Random(request["seed"])
    return request | {"skills": [s for s in request["skills"] if rng.random() < s["weight"]]}


@pytest.mark.parametrize("skill", ["send", "unlock", "dusty"])
def test_runner_that_ignores_weights_is_detected_early(toy, skill):
    plan = build_downweight_plan(toy, skill, "spam")
    result = verify(plan, toy, toy.tasks, 5000, seed=1)
    assert (result.verdict, result.applies_weights) == ("inconclusive", False)
    assert result.rollouts < 200
    assert "ignores weights" in result.summary
    assert result.unexercised == [skill]
    assert [d.skill for d in result.amended.decisions if d.changes] == ["spam"]


def test_runner_that_applies_weights_can_pass(toy):
    plan = build_downweight_plan(toy, "spam")
    result = verify(plan, lambda request: toy(apply_weights(request)), toy.tasks, 3000, seed=1)
    assert (result.verdict, result.applies_weights) == ("pass", True)
    assert result.rollouts - 2 * sum(each.pairs for each in result.by_type.values()) < 100


def test_skill_called_at_any_weight_does_not_flag_runner(toy):
    def runner(request):
        return toy(apply_weights(request) if request["task"]["task_type"] == "mail" else request)

    result = verify(build_downweight_plan(toy, "pay"), runner, toy.tasks, 400, seed=1)
    assert result.applies_weights is True


def test_summary_reports_that_weights_were_not_checked_without_steps(toy):
    plan = build_downweight_plan(toy, "spam")
    result = verify(plan, lambda request: toy(request) | {"steps": []}, toy.tasks, 100, seed=1)
    assert result.applies_weights is None
    assert "Too few calls" in result.summary


def test_check_weights_false_skips_probe(toy):
    (toy.library / "skillwinnow.toml").write_text("[verify]\ncheck_weights = false\n")
    verify(build_downweight_plan(toy, "spam"), toy, toy.tasks, 100, seed=1)
    assert {skill["weight"] for request in toy.requests for skill in request["skills"]} == {0.1, 1}
