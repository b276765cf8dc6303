"""Contexts inferred for untyped runs, and their use by plans, trials and monitoring."""

import random
from collections import Counter, defaultdict

import msgspec
import pytest

from benchmarks.simulators import WorkflowWorld, World
from skillwinnow import Library, curate, trial, verify
from skillwinnow.estimation.contexts.inference import infer_contexts, match_requests
from skillwinnow.estimation.usage import SkillUsage
from skillwinnow.monitoring.triggers import RunStream
from skillwinnow.runs import from_records


@pytest.fixture(autouse=True)
def disable_embeddings(monkeypatch):
    monkeypatch.setenv("SKILLWINNOW_EMBEDDINGS", "none")


def prepare_simulation(simulator, directory, run_count, omit=("task_type",)):
    """Return the library, the complete records, and the runs without the fields in `omit`."""
    simulator.write(directory, 1)
    records = list(simulator.generate_logs(run_count))
    stripped = [{key: record[key] for key in record if key not in omit} for record in records]
    return Library.open(directory / "skills"), records, from_records(stripped)


def compute_purity(clusters, labels):
    counts = defaultdict(Counter)
    for cluster, label in zip(clusters, labels, strict=True):
        counts[cluster][label] += 1
    return sum(max(count.values()) for count in counts.values()) / len(labels)


@pytest.mark.parametrize("chinese", [False, True])
def test_requests_give_contexts_and_a_safe_gain(tmp_path, chinese):
    world = WorkflowWorld(seed=21, chinese=chinese)
    library, records, runs = prepare_simulation(world, tmp_path, 2500)
    contexts = infer_contexts(SkillUsage(library, runs))
    assert compute_purity(contexts.runs.type, [record["task_type"] for record in records]) > 0.95

    plan = curate(library, runs)
    labels = match_requests([record["query"] for record in records], plan.contexts)
    assert compute_purity(contexts.runs.type, labels) > 0.9
    score = world.score(plan.decisions)
    assert score["share_of_oracle_gain"] > 0.25
    assert score["worst_type_change"] > -0.02
    assert score["useful_skills_lost"] == 0


@pytest.mark.parametrize("omit", [("task_type",), ("task_type", "task_id")])
def test_calls_give_contexts_without_requests(tmp_path, omit):
    library, records, runs = prepare_simulation(World(seed=21, skills=80), tmp_path, 6000, omit)
    contexts = infer_contexts(SkillUsage(library, runs))
    assert {context.source for context in contexts.inferred.values()} == {"calls"}
    assert compute_purity(contexts.runs.type, [record["task_type"] for record in records]) > 0.9


def test_plan_holds_no_word_of_a_request(library_of):
    topics = {"refund": "zebrafinch owes quokka money", "track": "parcel for wombat went missing"}
    records = [
        {
            "query": f"{request} {number}",
            "steps": [{"skill": name}],
            "task_success": number % 2 == 0,
        }
        for name, request in topics.items()
        for number in range(60)
    ]
    plan = curate(library_of(*topics), from_records(records))
    assert {label.split()[0] for label in plan.contexts} == {"~refund", "~track"}
    stored = msgspec.json.encode(plan).decode()
    assert not any(word in stored for word in ("zebrafinch", "quokka", "wombat"))


def test_contexts_do_not_depend_on_the_order_of_runs(tmp_path):
    library, records, _ = prepare_simulation(WorkflowWorld(seed=22), tmp_path, 600)
    untyped = [record | {"task_type": None} for record in records]
    shuffled = random.Random(0).sample(untyped, len(untyped))
    expected = curate(library, from_records(untyped)).task_types
    assert curate(library, from_records(shuffled)).task_types == expected


def test_untyped_run_inherits_the_type_of_its_task(library_of):
    records = [{"task_id": "a", "steps": []}, {"task_id": "a", "task_type": "tax", "steps": []}]
    assert curate(library_of("aid"), from_records(records)).task_types == {"tax": 2}


def test_trial_verify_and_watch_use_inferred_contexts(tmp_path):
    world = WorkflowWorld(seed=23)
    library, _, runs = prepare_simulation(world, tmp_path, 1500)
    plan = curate(library, runs)
    assert set(RunStream(runs, 90, library).runs.types) == set(plan.contexts)

    tested_labels = verify(plan, world, world.list_tasks(), 200).by_type.keys() - {""}
    assert tested_labels
    assert tested_labels <= plan.contexts.keys()

    records = trial(library, world, world.list_tasks(), 120, runs=runs).records
    assert not any(record.task_type for record in records)
    # Only the few skills of a task's context are withheld, not half of the library.
    assert 0 < max(len(record.withheld) for record in records) < len(library) / 8
