"""What each kind of evidence allows, on logs whose truth is known."""

import random

import pytest
from logs import by_lot, drawing, simulate

from skillwinnow import curate
from skillwinnow.runs import from_records

EFFECTS = {"good": 0.25, "bad": -0.3, "plain": 0.0}


@pytest.fixture
def decide(library_of):
    def run(names, records, config="", **options):
        plan = curate(library_of(*names, config=config), from_records(records), **options)
        assert [d.skill for d in plan.decisions] == sorted(names)
        return {d.skill: d for d in plan.decisions}

    return run


def verdict(decision):
    return decision.action, decision.evidence, decision.finding


def test_harm_on_the_same_tasks_is_removed(decide):
    decided = decide(EFFECTS, simulate(by_lot(EFFECTS)))
    assert verdict(decided["bad"]) == ("remove", "matched", "harmful")
    assert verdict(decided["good"]) == ("keep", "matched", None)
    assert verdict(decided["plain"]) == ("keep", "matched", None)


def test_harm_across_tasks_is_only_down_weighted_and_listed_for_a_test(library_of):
    plan = curate(library_of(*EFFECTS), from_records(simulate(by_lot(EFFECTS), tasks=None)))
    assert verdict(plan.decisions[0]) == ("downweight", "associated", "harmful")
    assert plan.decisions[0].limited
    assert plan.to_test[0] == "bad"


@pytest.mark.parametrize(
    "records",
    [
        [],
        simulate(by_lot(EFFECTS), runs=12),
        [run | {"task_success": None} for run in simulate(by_lot(EFFECTS))],
        [run | {"task_type": None} for run in simulate(by_lot(EFFECTS), tasks=None)],
    ],
    ids=["no logs", "thin logs", "no outcomes", "nothing to compare by"],
)
def test_without_evidence_everything_is_kept(decide, records):
    for decision in decide(EFFECTS, records).values():
        assert (decision.action, decision.evidence) == ("keep", "none")
        assert decision.reason.startswith("Not enough evidence")


def test_neutral_skill_is_removed_when_it_displaces_better_skills(decide):
    effects = {"first": 0.25, "second": 0.25, "third": 0.25, "filler": 0.0, "padding": 0.0}
    decided = decide(effects, simulate(drawing(effects), runs=4000))
    gone = {name for name, d in decided.items() if d.changes}
    assert gone == {"filler", "padding"}
    assert verdict(decided["filler"]) == ("remove", "matched", "crowding")


def test_crowding_is_seen_where_the_agent_calls_only_some_of_its_offer(decide):
    effects = {f"help-{n}": 0.15 for n in "abcd"} | {f"filler-{n}": 0.0 for n in "abcd"}

    def play(rng, task):
        steps = [name for name in rng.sample(list(effects), 3) if rng.random() < 0.4]
        return steps, 0.4 + sum(effects[name] for name in steps)

    decided = decide(effects, simulate(play, runs=8000))
    assert {name for name, d in decided.items() if d.changes} == {f"filler-{n}" for n in "abcd"}


@pytest.mark.parametrize("seed", range(3))
def test_required_tools_are_not_competitors(decide, seed):
    tools = [f"tool-{n}" for n in "abcdefghijklmnop"]
    lots = random.Random(seed)
    needs = [{*lots.choices(tools, range(16, 0, -1), k=2)} for _ in range(120)]
    ease = {tool: lots.uniform(0.3, 1) for tool in tools}

    def play(rng, task):
        steps = [t for t in tools if rng.random() < (0.95 if t in needs[task] else 0.01)]
        return steps, (needs[task] <= {*steps}) * min(map(ease.get, needs[task]))

    decided = decide(tools, simulate(play, runs=800, tasks=120, seed=seed))
    assert not [name for name in set().union(*needs) if decided[name].changes]


def test_skill_of_hard_task_types_is_not_blamed_for_them(decide):
    hard = simulate(by_lot({"climb": 0.15}, base=0.1, rate=0.7), task_type="hard")
    easy = simulate(by_lot({"stroll": 0.0}, base=0.9), task_type="easy")
    assert not any(d.changes for d in decide(["climb", "stroll"], hard + easy).values())


def test_recovery_skill_is_compared_with_other_failed_steps(decide):
    def play(rng, task):
        if rng.random() < 0.75:
            return ["main"], 0.9
        failed = {"skill": "main", "status": "failure"}
        return ([failed, "rescue"], 0.5) if rng.random() < 0.6 else ([failed], 0.15)

    rescue = decide(["main", "rescue"], simulate(play))["rescue"]
    assert rescue.action == "keep"
    assert "after a failed step changes success by +3" in rescue.reason


def test_skill_whose_failures_lower_success_is_harmful(decide):
    def play(rng, task):
        if rng.random() < 0.6:
            return ["main"], 0.85
        status = rng.choice(["success", "failure"])
        return ["main", {"skill": "flaky", "status": status}], 0.85 if status == "success" else 0.1

    assert decide(["main", "flaky"], simulate(play))["flaky"].finding == "harmful"


@pytest.mark.parametrize("called", [1.0, 0.9])
def test_skill_that_hard_tasks_need_stays(decide, called):
    def play(rng, task):
        if task >= 10:
            return ["main"], 0.9
        return (["main", "niche"], 0.45) if rng.random() < called else (["main"], 0.0)

    assert decide(["main", "niche"], simulate(play))["niche"].action == "keep"


def test_skill_that_sets_up_another_stays(library_of):
    def play(rng, task):
        steps = rng.sample(["find", "filler", "padding"], 1)
        books = rng.random() < (0.9 if "find" in steps else 0.1)
        return steps + ["book"] * books, 0.3 + 0.5 * books

    plan = curate(library_of("find", "book", "filler", "padding"), from_records(simulate(play)))
    find = next(d for d in plan.decisions if d.skill == "find")
    assert find.action == "keep"
    assert "through the skills that it sets up" in find.reason


def test_help_in_one_type_and_harm_in_another_is_a_trigger_problem(decide):
    own = simulate(by_lot({"wide": 0.3}), runs=400, task_type="own")
    other = simulate(by_lot({"wide": -0.3}), runs=3000, task_type="other")
    assert verdict(decide(["wide"], own + other)["wide"]) == ("keep", "matched", "trigger")


def test_misuse_inside_one_type_is_a_trigger_problem(decide):
    def play(rng, task):
        called = rng.random() < (0.9 if task < 10 else 0.3)
        return ["cancel"] * called, 0.7 * (called == (task < 10))

    cancel = decide(["cancel"], simulate(play, runs=400))["cancel"]
    assert (cancel.action, cancel.finding) == ("keep", "trigger")


def test_removal_needs_its_grade_wherever_the_skill_is_used(decide):
    compared = simulate(by_lot(EFFECTS))
    always = simulate(lambda rng, task: (["bad"], 0.8), runs=40, task_type="rare")
    assert decide(EFFECTS, compared + always)["bad"].action == "keep"


def test_conflict_names_the_pair_and_acts_on_the_weaker(library_of):
    def play(rng, task):
        steps, chance = by_lot({"strong": 0.3, "weak": 0.03, "plain": 0.0})(rng, task)
        return steps, 0.1 if {"strong", "weak"} <= set(steps) else chance

    plan = curate(library_of("strong", "weak", "plain"), from_records(simulate(play)))
    assert [conflict.skills for conflict in plan.conflicts] == [("weak", "strong")]
    assert [(d.skill, d.finding) for d in plan.decisions if d.changes] == [("weak", "conflict")]
    assert plan.scores["weak"].conflict > 0.1
    assert plan.candidates[0].conflict < plan.candidates[-1].conflict


def test_two_skills_that_help_in_the_same_way_do_not_conflict(library_of):
    def play(rng, task):
        steps, _ = by_lot({"belt": 0, "braces": 0})(rng, task)
        return steps, 0.85 if steps else 0.25

    assert not curate(library_of("belt", "braces"), from_records(simulate(play))).conflicts


def simulate_random_offers(effect, **fields):
    """It is called only once a run is going badly, so its calls look harmful whatever it does."""

    def play(rng, task):
        offered, trouble = rng.random() < 0.5, rng.random() < 0.5
        called = offered and trouble
        record = {"available": ["main", "aid"][: 1 + offered]}
        record |= {name: [] if offered else ["aid"] for name in fields}
        return ["main", "aid"][: 1 + called], (0.35 if trouble else 0.95) + effect * called, record

    return play


@pytest.mark.parametrize(("effect", "action"), [(0.25, "keep"), (-0.3, "remove")])
def test_where_the_offer_varies_it_is_the_treatment(decide, effect, action):
    aid = decide(["main", "aid"], simulate(simulate_random_offers(effect), runs=4000))["aid"]
    assert (aid.action, aid.evidence) == (action, "tested")


def test_random_assignment_is_an_experiment_without_repeated_tasks(decide):
    records = simulate(simulate_random_offers(-0.3, withheld=True), runs=4000, tasks=None)
    assert verdict(decide(["main", "aid"], records)["aid"]) == ("remove", "tested", "harmful")


def test_offer_decided_by_date_is_no_experiment(decide):
    before = simulate(lambda rng, task: (["main"], 0.8, {"available": ["main"]}))
    after = simulate(lambda rng, task: (["main", "new"], 0.6, {"available": ["main", "new"]}))
    new = decide(["main", "new"], before[:1000] + after[1000:])["new"]
    assert new.evidence != "tested"
    assert new.action != "remove"


def test_offer_decided_by_a_retriever_is_no_experiment(decide):
    def play(rng, task):
        steps, chance = drawing(EFFECTS)(rng, task)
        return steps, chance, {"available": steps}

    assert {d.evidence for d in decide(EFFECTS, simulate(play)).values()} == {"matched"}


def test_skills_withheld_together_share_one_estimate(library_of):
    def play(rng, task):
        offer = ["left", "right"] * (rng.random() < 0.5)
        return offer, 0.8 - 0.15 * len(offer), {"available": offer}

    plan = curate(library_of("left", "right"), from_records(simulate(play)))
    assert all(d.evidence != "tested" and d.action != "remove" for d in plan.decisions)
    assert any("left, right were only withheld together" in note for note in plan.notes)


def test_experiment_on_one_task_does_not_remove(decide):
    def play(rng, task):
        offer = ["aid"] * (rng.random() < 0.5)
        return [], 1, {"available": offer, "score": rng.uniform(0.6, 0.8) - 0.15 * len(offer)}

    aid = decide(["aid"], simulate(play, runs=100, tasks=1))["aid"]
    assert verdict(aid) == ("downweight", "tested", "harmful")
    assert "only 1 task" in aid.reason


@pytest.mark.parametrize(
    ("runs", "days", "action"),
    [(1200, 20, "keep"), (150, 200, "keep"), (250, 40, "downweight"), (1200, 130, "remove")],
)
def test_idleness_takes_both_time_and_runs(decide, runs, days, action):
    def play(rng, task):
        return ["main"], 0.7, {"available": ["main", "dusty"]}

    decided = decide(["main", "dusty", "unseen"], simulate(play, runs=runs, days=days))
    assert verdict(decided["dusty"]) == (action, "idle", "idle")
    assert verdict(decided["unseen"]) == ("keep", "none", None)


def test_name_that_may_mean_a_skill_keeps_it_from_looking_idle(decide):
    def play(rng, task):
        return ["summarise-page"], 0.7, {"available": ["summarize-page"]}

    decision = decide(["summarize-page"], simulate(play, runs=1200, days=130))["summarize-page"]
    assert (decision.action, decision.evidence) == ("keep", "none")
    assert "'summarise-page' may mean it" in decision.reason


def test_removed_skill_name_does_not_prevent_idleness(decide):
    def play(rng, task):
        return ["summarise-page"], 0.7, {"available": ["summarize-page", "summarise-page"]}

    decided = decide(["summarize-page"], simulate(play, runs=1200, days=130))
    assert verdict(decided["summarize-page"]) == ("remove", "idle", "idle")


def test_curating_again_does_not_lower_a_weight_again(decide):
    names = ["main", "dusty"]
    records = simulate(lambda rng, task: (["main"], 0.7, {"available": names}), runs=300, days=40)
    assert decide(names, records)["dusty"].weight == 0.5
    assert not decide(names, records, config="[weights]\ndusty = 0.5")["dusty"].changes


def test_runs_from_before_a_change_count_for_less(library_of):
    records = simulate(by_lot({"aid": -0.2}))[:1000] + simulate(by_lot({"aid": 0.2}))[1000:]
    library, runs = library_of("aid"), from_records(records)
    assert abs(curate(library, runs).scores["aid"].utility.value) < 0.04
    assert curate(library, runs, changed_at=runs.time[1000]).scores["aid"].utility.value > 0.07
