import itertools
import json
import random
import time

import pytest

from skillwinnow import Decision, Library, Plan, apply, health, watch
from skillwinnow.curation import Edit
from skillwinnow.estimation.results import format_iso_timestamp
from skillwinnow.monitoring.state import get_state_directory
from skillwinnow.runs import from_records


@pytest.fixture
def run_health(tmp_path, write_skill, monkeypatch):
    monkeypatch.setenv("SKILLWINNOW_EMBEDDINGS", "none")
    for name in "search", "bake", "paint", "sing":
        write_skill(name)
    return lambda records: health(Library.open(tmp_path / "skills"), from_records(records))


def make_runs(count, *steps, day=-1, **fields):
    """Return `count` equal records. A step is a skill name, followed by ! if the call failed."""
    steps = [
        {"skill": step.rstrip("!"), "status": "failure" if "!" in step else "success"}
        for step in steps
    ]
    return [
        {"steps": steps, "timestamp": format_iso_timestamp(time.time() + day * 86400), **fields}
    ] * count


def list_findings(result):
    return [(finding.kind, *finding.skills) for finding in result.findings]


def test_health_orders_failing_skills_by_cost_and_ignores_small_counts(run_health):
    result = run_health(
        make_runs(2, "search") + make_runs(1, "search!")
        + make_runs(88, "bake") + make_runs(12, "bake!")
        + make_runs(60, "paint") + make_runs(40, "paint!")
        + make_runs(960, "sing") + make_runs(40, "sing!") + make_runs(5, "not-a-skill")
    )  # fmt: skip
    assert list_findings(result) == [("failing", "paint"), ("failing", "bake")]
    assert result.findings[1].message == "12 of 100 calls failed (12%)."
    assert "not statistically significant: search (1 of 3)" in result.notes[0]


def test_health_ignores_recovered_skill_and_reports_new_failures(run_health):
    recovered = make_runs(50, "bake!", day=-60) + make_runs(100, "bake")
    newly_failing = (
        make_runs(2000, "paint", day=-60) + make_runs(10, "paint") + make_runs(10, "paint!")
    )
    [finding] = run_health(recovered + newly_failing).findings
    assert finding.message == "10 of 20 calls failed (50%) in the last 14 days."


def test_health_applies_max_failure_rate(run_health, tmp_path):
    (tmp_path / "skills" / "skillwinnow.toml").write_text("[health]\nmax_failure_rate = 0.5")
    assert not run_health(make_runs(60, "paint") + make_runs(40, "paint!")).findings


def test_feedback_is_not_attributed_to_skill_called_in_every_run(run_health):
    badly_rated = make_runs(8, "search", "bake", feedback={"rating": "bad"})
    corrected = make_runs(4, "search", "paint", feedback={"should_have_been": "sing"})
    result = run_health(
        badly_rated + corrected + make_runs(100, "search", "sing") + make_runs(10, "paint")
    )
    assert list_findings(result) == [("feedback", "bake"), ("confused", "paint", "sing")]
    assert result.findings[1].message == "Users expected sing in 4 runs that called paint."


def test_health_detects_confusion_from_fallbacks_and_shared_tasks(run_health, write_skill):
    for name in "chart", "plot":
        write_skill(name, "Turn a spreadsheet of sales into a chart.", "1. Read it.\n2. Plot it.")
    [finding] = run_health(
        make_runs(3, "chart!", "plot") + make_runs(99, "chart") + make_runs(9, "bake")
    ).findings
    assert finding.message == "3 times chart failed and plot then worked."
    assert "merge them" in finding.next_step
    in_sequence = make_runs(3, "chart!", "plot") + make_runs(99, "chart", "plot")
    assert not run_health(in_sequence).findings

    def make_shared_task_runs(plot_success_count):
        for task in "abcd":
            for name, index in itertools.product(("chart", "plot"), range(20)):
                succeeded = index < (16 if name == "chart" else plot_success_count)
                yield from make_runs(1, name, task_id=task, task_success=succeeded)

    [finding] = run_health(make_shared_task_runs(6)).findings
    assert finding.cost == 40
    assert "selecting plot changes their success by -50.0" in finding.message
    assert not run_health(make_shared_task_runs(15)).findings


@pytest.mark.parametrize("recorder", ["watch", "ingest", "apply"])
def test_revised_finding_counts_only_runs_after_the_revision(
    run_health, write_skill, write_log, cli, tmp_path, recorder
):
    correction = {"feedback": {"should_have_been": "sing"}}
    before, after = make_runs(5, "paint", **correction), make_runs(3, "paint", day=1, **correction)
    if recorder == "watch":
        watch(tmp_path / "skills", from_records(before))
    elif recorder == "ingest":
        cli("ingest", "skills", "--logs", write_log(before))
    if recorder != "apply":
        write_skill("paint", "Paint a wall.")
    else:
        edit = Decision(skill="paint", action="keep", edits=[Edit("SKILL.md", "Use to", "Only to")])
        apply(Plan(library=str(tmp_path / "skills"), decisions=[edit]))
    assert ("revised", "paint") not in list_findings(run_health(before))
    assert ("revised", "paint") in list_findings(run_health(before + after))


def test_health_stores_no_trigger_digests(run_health, tmp_path):
    run_health(make_runs(5, "paint"))
    assert not list(get_state_directory(Library.open(tmp_path / "skills")).iterdir())


def test_health_reports_broad_trigger_and_ignores_noise(run_health):
    def generate_runs(effect):
        rng = random.Random(3)
        for index in range(2000):
            kind, called = "ab"[index % 2], rng.sample(["search", "bake", "paint", "sing"], 2)
            success_rate = 0.5 + ("bake" in called) * (effect if kind == "a" else -effect)
            fields = {"task_type": kind, "task_id": f"t{index % 50}"}
            feedback = {"rating": rng.choice(["good", "bad"])} if rng.random() < 0.1 else None
            yield from make_runs(
                1, *called, task_success=rng.random() < success_rate, feedback=feedback, **fields
            )

    assert list_findings(run_health(generate_runs(0.3))) == [("misfiring", "bake")]
    assert not run_health(generate_runs(0)).findings


def test_health_reports_version_regression(cli, tmp_path, write_log, monkeypatch):
    monkeypatch.setenv("SKILLWINNOW_EMBEDDINGS", "none")
    records = []
    for version, success_count in ("1.0.0", 54), ("2.0.0", 24):
        directory = tmp_path / "skills" / "ns" / "fetch" / version
        directory.mkdir(parents=True)
        (directory / "manifest.yaml").write_text(
            f"name: fetch\nversion: {version}\ndescription: Get."
        )
        step = {"skill": "fetch", "version": version}
        records += [{"steps": [step], "task_success": index < success_count} for index in range(60)]
    process = cli("health", "skills", "--logs", write_log(records), "--json")
    [finding] = json.loads(process.stdout)["findings"]
    assert (finding["kind"], finding["cost"]) == ("regression", 30)
    assert finding["next_step"].startswith("Revert to 1.0.0")


def test_skill_worse_than_several_similar_skills_has_one_finding(run_health, write_skill):
    success_counts = {"chart": 16, "graph": 17, "plot": 4}
    for name in success_counts:
        write_skill(name, "Turn a spreadsheet of sales into a chart.", "1. Read it.\n2. Plot it.")
    attempts = itertools.product("abcd", success_counts, range(20))
    records = [
        make_runs(1, name, task_id=task, task_success=index < success_counts[name])[0]
        for task, name, index in attempts
    ]
    [finding] = run_health(records).findings
    assert finding.skills == ["graph", "plot"]
    assert finding.message.endswith("it also does worse than chart.")


def test_misfire_is_reported_when_only_one_task_needs_the_skill(run_health):
    rng, records = random.Random(1), []
    for index in range(4000):
        task, is_called = index % 50, rng.random() < 0.5
        if index < 1000:
            fields, success_rate = {"task_type": "letters"}, 0.3 if is_called else 0.8
        else:
            fields = {"task_type": "forms", "task_id": task}
            success_rate = 0.8 if is_called or task else 0
        skill = "paint" if is_called else "sing"
        records += make_runs(1, skill, task_success=rng.random() < success_rate, **fields)
    [finding] = [finding for finding in run_health(records).findings if finding.skills == ["paint"]]
    assert "in 'letters', yet some tasks have never succeeded without it" in finding.message


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("steps", [(), ("bake",), ("bake!", "sing")])
def test_health_emits_no_warning(run_health, steps):
    assert run_health(make_runs(1, *steps)).runs == 1
