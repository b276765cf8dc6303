import random
from collections import defaultdict

from skillwinnow import Library, curate, read_runs, trial


def test_trial_separates_harm_from_task_difficulty(toy, write_log, tmp_path):
    library, logs, out = (
        Library.open(toy.library),
        write_log(toy.records(1000)),
        tmp_path / "t.jsonl",
    )
    assert not any(
        decision.action == "remove" for decision in curate(library, read_runs(logs)).decisions
    )
    result = trial(library, toy, toy.tasks, 500, runs=read_runs(logs), out=out, seed=1)
    assert result.rollouts == len(toy.requests) == len(out.read_text().splitlines()) <= 500
    decided = {
        decision.skill: decision for decision in curate(library, read_runs(logs, out)).decisions
    }
    assert (decided["spam"].action, decided["spam"].evidence) == ("remove", "tested")
    assert decided["escalate"].action == "keep"
    assert "dusty" not in result.tested


def test_assignments_are_complementary_and_exclude_pinned_skills(toy):
    (toy.library / "skillwinnow.toml").write_text('pins = ["escalate"]\n')
    result = trial(toy.library, toy, toy.tasks, 101, runs=toy.logs(500), seed=1)
    pairs = defaultdict(list)
    for request in toy.requests:
        pairs[request["task"]["task_id"], request["seed"]].append(request["skills"])
    for first, second in pairs.values():
        assert len({skill["name"] for skill in first + second}) == 6
    assert "spam" in result.tested
    assert "escalate" not in result.tested
    for run in result.records:
        assert len({*run.available, *run.withheld}) == len(run.available) + len(run.withheld) == 6


def test_trial_samples_tasks_that_call_uncertain_skills(toy, caplog):
    (toy.library / "skillwinnow.toml").write_text('pins = ["pay"]\n')
    bills = [task for task in toy.tasks if task["task_type"] == "bills"]
    coin = random.Random(1)

    def undecided(request):
        return toy(request) | {"task_success": coin.random() < 0.5}

    trial(toy.library, undecided, bills, 120, runs=toy.logs(500), seed=1)
    hard = [int(r["task"]["task_id"].partition("-")[2]) % 3 == 0 for r in toy.requests[60:]]
    assert sum(hard) > 0.6 * len(hard) > 0  # though they are a third of the tasks
    assert "no task has the task_type mail" in caplog.text


def test_trial_without_logs_starts_with_pilot_runs(toy):
    result = trial(toy.library, toy, toy.tasks, 500, seed=1)
    decided = {decision.skill: decision.action for decision in result.plan.decisions}
    assert decided.pop("spam") == "remove"
    assert set(decided.values()) == {"keep"}


def test_trial_runs_no_rollouts_without_uncertain_decisions(toy, caplog):
    (toy.library / "skillwinnow.toml").write_text('pins = ["escalate", "spam", "pay", "unlock"]\n')
    assert trial(toy.library, toy, toy.tasks, 500, runs=toy.logs(1000)).rollouts == 0
    assert "no rollout was needed" in caplog.text
