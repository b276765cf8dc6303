"""Decisions that rest on a skill's substitute or cost, and the numbers that plans store."""

import random

import msgspec
import pytest
from logs import by_lot, simulate

from skillwinnow import Plan, curate, trial
from skillwinnow.curation.blockers import BlockerCode
from skillwinnow.runs import from_records

STEPS = [["get-order", "load-basket"], ["refund", "legacy"]]
TOOLS = [tool for step in STEPS for tool in step]


def run_workflow(rng, offered=TOOLS):
    """Pick one tool for each step. A step with no tool fails the run, and `legacy` often does."""
    choices = [[tool for tool in step if tool in offered] for step in STEPS]
    steps = [rng.choice(tools) for tools in choices if tools]
    return steps, (len(steps) == len(STEPS)) * (0.4 if "legacy" in steps else 0.95)


def get_decisions(plan):
    return {decision.skill: decision for decision in plan.decisions}


def test_only_the_worse_alternative_of_a_step_is_cut(library_of):
    records = simulate(lambda rng, task: run_workflow(rng), runs=600)
    plan = curate(library_of(*TOOLS), from_records(records))
    [cut] = [decision for decision in plan.decisions if decision.changes]
    assert (cut.skill, cut.action, cut.substitute.skill) == ("legacy", "remove", "refund")
    assert cut.probability > 0.99
    assert "led by refund) is over 99%" in cut.reason
    assert plan.candidates[0].gain.low < 0.275 < plan.candidates[0].gain.high


def test_trial_never_withholds_a_skill_with_its_substitute(library_of):
    def run_task(request):
        rng = random.Random(request["seed"])
        steps, probability = run_workflow(rng, [skill["name"] for skill in request["skills"]])
        return {"steps": steps, "task_success": rng.random() < probability}

    runs = from_records(simulate(lambda rng, task: run_workflow(rng), runs=40, tasks=None))
    tasks = [{"task_id": f"work-{number}", "task_type": "work"} for number in range(20)]
    result = trial(library_of(*TOOLS), run_task, tasks, 200, runs=runs)
    assert "legacy" in result.tested
    assert not any({*step} <= {*run.withheld} for run in result.records for step in STEPS)
    assert get_decisions(result.plan)["legacy"].action == "remove"


def test_tool_of_difficult_tasks_is_not_replaced_by_one_that_never_serves_them(library_of):
    def simulate_run(rng, task):
        return (["dispute"], 0.3) if task < 15 else (["lookup"], 0.9)

    plan = curate(library_of("dispute", "lookup"), from_records(simulate(simulate_run)))
    decision = get_decisions(plan)["dispute"]
    assert decision.action == "keep"
    assert BlockerCode.POSSIBLE_NEED in [blocker.code for blocker in decision.blockers]


def test_blockers_are_stored_and_do_not_change_the_digest(library_of, tmp_path):
    records = simulate(by_lot({"good": 0.25, "bad": -0.3}), tasks=None)
    curate(library_of("good", "bad"), from_records(records)).save(tmp_path / "plan.json")
    plan = Plan.load(tmp_path / "plan.json")
    decision = get_decisions(plan)["bad"]
    assert decision.blockers[0].code == BlockerCode.ASSOCIATION_ONLY
    assert decision.blockers[0].describe() in decision.reason
    bare = [
        msgspec.structs.replace(decision, probability=None, substitute=None, blockers=[])
        for decision in plan.decisions
    ]
    assert msgspec.structs.replace(plan, decisions=bare).digest() == plan.digest()


@pytest.fixture
def costly_records():
    """`verbose` adds 3,000 tokens and no success; `aid` adds both. Long tasks call both more."""

    def simulate_run(rng, task):
        steps = [name for name in ("verbose", "aid") if rng.random() < 0.1 + task / 100]
        tokens = 2000 + 200 * task + 3000 * len(steps) + rng.randrange(1000)
        return steps, 0.5 + 0.2 * ("aid" in steps), {"tokens": tokens}

    return simulate(simulate_run, runs=6000)


def test_cost_effect_needs_no_outcomes(library_of, costly_records):
    records = [record | {"task_success": None} for record in costly_records]
    cost = (
        curate(library_of("verbose", "aid"), from_records(records))
        .scores["verbose"]
        .costs["tokens"]
    )
    assert 2300 < cost.low < 3000 < cost.high < 3700


def test_costly_skill_without_benefit_is_reported_and_cut_on_the_front(library_of, costly_records):
    plan = curate(library_of("verbose", "aid"), from_records(costly_records))
    findings = {decision.skill: (decision.action, decision.finding) for decision in plan.decisions}
    assert findings == {"verbose": ("keep", "costly"), "aid": ("keep", None)}
    [cheaper] = [candidate for candidate in plan.candidates if candidate.decisions]
    assert [decision.skill for decision in cheaper.decisions] == ["verbose"]
    assert -1000 < cheaper.costs["tokens"] < -600
