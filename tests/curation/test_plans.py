"""Settings, dependencies, versions, the front, and whole plans on a simulated agent."""

import dataclasses
import json
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logs import by_lot, simulate

from benchmarks.simulators import RetrievalWorld
from skillwinnow import InputError, Library, Plan, curate
from skillwinnow.changes import validate_decisions
from skillwinnow.runs import from_records

EFFECTS = {"good": 0.25, "bad-idea": -0.3}
RUNS = from_records(simulate(by_lot(EFFECTS)))
STEPS = "1. Open the invoice.\n2. Add up its lines.\n3. Compare the sum with the total.\n4. Report."


def decision(plan, name):
    return next(d for d in plan.decisions if d.skill == name)


@pytest.mark.parametrize(
    ("config", "action"),
    [
        ("", "remove"),
        ('pins = ["Bad_Idea"]', "keep"),
        ('preset = "exploratory"', "downweight"),
        ('preset = "exploratory"\n[thresholds]\nremove = true', "remove"),
        ("[thresholds]\nmin_runs = 5000", "keep"),
        ("[thresholds.by_type.work]\nmin_runs = 5000", "keep"),
        ("[thresholds.by_type.other]\nmin_runs = 5000", "remove"),
        ("[thresholds]\nremove = false\n[weights]\nbad-idea = 0.1", "keep"),
    ],
)
def test_settings_decide_what_may_happen(library_of, config, action):
    assert decision(curate(library_of(*EFFECTS, config=config), RUNS), "bad-idea").action == action


@pytest.mark.parametrize(
    "config", ['preset = "bold"', "[thresholds]\nconfidence = 2", "[thresholds]\nmin_run = 2"]
)
def test_invalid_setting_is_reported(library_of, config):
    with pytest.raises(InputError, match=r"bold|confidence|min_run"):
        curate(library_of("good", config=config))


def test_weight_that_proved_wrong_is_lifted(library_of):
    assert (
        decision(curate(library_of(*EFFECTS, config="[weights]\ngood = 0.2"), RUNS), "good").weight
        == 1
    )


def test_what_a_kept_skill_refers_to_is_never_removed(library_of, write_skill):
    write_skill("guide", body="First run the `bad-idea` skill.")
    plan = curate(library_of(*EFFECTS), RUNS)
    assert "guide needs it" in decision(plan, "bad-idea").reason
    assert all(d.action != "remove" for c in plan.candidates for d in c.decisions)


@pytest.mark.parametrize(("effects", "rate"), [((0.0, 0.0), (0.2, 0.5)), ((-0.3, 0.2), (0.5, 0.2))])
def test_evidence_and_then_use_pick_the_survivor(library_of, write_skill, effects, rate):
    names = ["check-invoice", "check-invoice-v2"]
    for name in names:
        write_skill(name, "Check that an invoice adds up.", STEPS)

    def play(rng, task):
        called = [i for i in (0, 1) if rng.random() < rate[i]]
        return [names[i] for i in called], 0.6 + sum(effects[i] for i in called)

    merged, kept = curate(library_of(), from_records(simulate(play))).decisions
    assert (merged.action, merged.into, merged.evidence) == ("merge", names[1], "content")
    assert kept.action == "keep"


def test_duplicates_are_merged_without_logs_but_never_a_pinned_one(library_of, write_skill):
    for name in ("check-invoice", "check-invoice-v2"):
        write_skill(name, "Check that an invoice adds up.", STEPS)
    plan = curate(library_of(config='pins = ["check-invoice-v2"]'))
    assert [(d.skill, d.into) for d in plan.decisions if d.changes] == [
        ("check-invoice", "check-invoice-v2")
    ]


@pytest.fixture
def versions(tmp_path, library_of):
    def write(name, version, **fields):
        folder = tmp_path / "skills" / "team" / name / version
        folder.mkdir(parents=True)
        manifest = {"name": name, "version": version, "description": f"Use to {name}."}
        (folder / "manifest.yaml").write_text(json.dumps(manifest | fields))
        (folder / "main.py").write_text("raise SystemExit('curating runs no code')")

    return write


def test_older_versions_are_archived_unless_they_are_in_use(versions, library_of):
    for version in ("1.0.0", "1.1.0", "1.2.0", "1.3.0", "2.0.0"):
        versions("fetch", version)
    versions("fetch", "1.4.0", deprecated={"until": "2999-01-01"})
    versions("summarize", "1.0.0", dependencies=["fetch@1.1.0"])
    calls = [("1.0.0", "2026-01-01"), ("1.2.0", "2026-05-25"), ("2.0.0", "2026-06-01")]
    records = [{"steps": [{"skill": "fetch", "version": v}], "timestamp": t} for v, t in calls]
    plan = curate(library_of(), from_records(records))
    assert decision(plan, "fetch").archive_versions == ["1.0.0", "1.3.0"]
    assert not any(d.changes for d in plan.select(len(plan.candidates) - 1).decisions)


@pytest.mark.parametrize(("change", "back"), [(-0.25, "1.0.0"), (0.0, None)])
def test_newer_version_that_does_worse_goes_back(versions, library_of, change, back):
    versions("fetch", "1.0.0")
    versions("fetch", "1.1.0")

    def play(rng, task):
        newer = rng.random() < 0.5
        return [{"skill": "fetch", "version": f"1.{newer:d}.0"}], 0.7 + change * newer

    assert curate(library_of(), from_records(simulate(play, runs=600))).decisions[0].version == back


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    agent, folder = RetrievalWorld(seed=21, skills=72, tasks=300), tmp_path_factory.mktemp("agent")
    agent.write(folder, 1)
    return agent, Library.open(folder / "skills"), list(agent.generate_logs(10_000))


def test_plan_raises_true_success_and_every_candidate_is_valid(simulated):
    agent, library, records = simulated
    plan = curate(library, from_records(records))
    score = agent.score(plan.decisions)
    assert score["share_of_oracle_gain"] > 0.75
    assert score["worst_type_change"] > -0.02
    assert score["wrong_merges"] == 0
    assert not {"vital", "needed", "recovery"} & set(score["useful_jobs_lost"])
    assert 5 <= len(plan.candidates) <= 10
    assert any(not candidate.decisions for candidate in plan.candidates)
    for number, candidate in enumerate(plan.candidates):
        decisions = plan.select(number).decisions
        validate_decisions(library, decisions)
        assert sum(d.action in ("keep", "downweight") for d in decisions) == candidate.skills

    shuffled = curate(library, from_records(random.Random(0).sample(records, len(records))))
    assert [d.action for d in shuffled.decisions] == [d.action for d in plan.decisions]


def test_shuffled_outcomes_yield_next_to_no_findings(simulated):
    _, library, records = simulated
    runs, alarms = from_records(records[:3000]), 0
    for seed in range(10):
        noise = dataclasses.replace(
            runs, outcome=np.random.default_rng(seed).permutation(runs.outcome)
        )
        plan = curate(library, noise)
        alarms += any(d.finding in ("harmful", "conflict", "crowding") for d in plan.decisions)
    assert alarms <= 1


def test_intervals_cover_the_truth(library_of):
    effects = {f"skill-{n}": 0.02 * (n % 5 - 2) for n in range(20)}
    library, covered = library_of(*effects), []
    for seed in range(10):
        plan = curate(library, from_records(simulate(by_lot(effects), runs=600, seed=seed)))
        covered += [s.utility.low <= effects[n] <= s.utility.high for n, s in plan.scores.items()]
    assert 0.85 <= np.mean(covered) <= 0.96


NAMES = st.sampled_from(["good", "bad-idea", "Good", "stranger"])
RECORDS = st.fixed_dictionaries(
    {
        "steps": st.lists(
            st.fixed_dictionaries(
                {"skill": NAMES, "status": st.sampled_from(["success", "timeout"])}
            ),
            max_size=3,
        )
    },
    optional={
        "task_id": st.sampled_from("ab"),
        "task_type": st.sampled_from("xy"),
        "task_success": st.booleans(),
        "score": st.sampled_from([0, 0.5, 1]),
        "available": st.lists(NAMES, max_size=2),
        "withheld": st.lists(NAMES, max_size=1),
        "timestamp": st.sampled_from(["2026-01-01", "2026-09-01"]),
    },
)


@pytest.mark.filterwarnings("error")
def test_any_log_gives_a_valid_plan_that_can_be_saved(library_of, tmp_path):
    library = library_of(*EFFECTS)

    @settings(max_examples=80)
    @given(st.lists(RECORDS, max_size=6), st.sampled_from([1, 30]))
    def check(records, copies):
        plan = curate(library, from_records(records * copies))
        validate_decisions(library, plan.decisions)
        plan.save(tmp_path / "plan.json")
        assert Plan.load(tmp_path / "plan.json") == plan

    check()


def test_plan_from_a_later_release_is_refused(tmp_path):
    (tmp_path / "plan.json").write_text('{"format": 2, "library": ".", "decisions": []}')
    with pytest.raises(InputError, match="newer skillwinnow"):
        Plan.load(tmp_path / "plan.json")


def edited_plan(folder, decision, encoding="utf-8"):
    text = '{"format": 1, "library": "skills", "decisions": [\n' + decision + "\n]}"
    (folder / "plan.json").write_text(text, encoding)
    return Plan.load(folder / "plan.json").decisions[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_load_plan_normalizes_edited_decision(tmp_path, encoding):
    typed = '{"skill": "发票", "Action": "Down-weight", "weight": "0.3", "note": "ask Lee"}'
    found = edited_plan(tmp_path, typed, encoding)
    assert (found.skill, found.action, found.weight) == ("发票", "downweight", 0.3)


def test_overruled_down_weight_changes_nothing(tmp_path):
    assert not edited_plan(tmp_path, '{"skill": "a", "action": "keep", "weight": 0.2}').changes


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ('{"skill": "a", "action": "delete"}', "for a needs an action: keep, merge"),
        ('{"skill": "a", "action": "downweight", "wieght": 0.2}', "did you mean 'weight'"),
        ('{"skill": "a", "action": "downweight", "weight": 7}', "for a: .*weight"),
        ('{"skill": "a", "action": "keep",}', r"plan\.json:2: "),
    ],
)
def test_load_plan_reports_invalid_decision(tmp_path, typed, message):
    with pytest.raises(InputError, match=message):
        edited_plan(tmp_path, typed)
