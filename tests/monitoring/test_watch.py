import json
import random
import signal
import subprocess
import sys
import time
from datetime import UTC, datetime

import pytest
import time_machine

from skillwinnow import Decision, InputError, Library, Plan, apply, demo, history, read_runs
from skillwinnow.monitoring import admit, probation, watch
from skillwinnow.monitoring.state import get_state_directory
from skillwinnow.runs import from_records

DAY = 86_400
NOW = datetime(2026, 6, 1, tzinfo=UTC).timestamp()


@pytest.fixture(autouse=True)
def disable_embeddings(monkeypatch):
    monkeypatch.setenv("SKILLWINNOW_EMBEDDINGS", "none")


@pytest.fixture
def set_day():
    with time_machine.travel(NOW) as traveller:
        yield lambda day: traveller.move_to(NOW + day * DAY)


@pytest.fixture
def root(write_skill):
    write_skill("sum-invoices", "Add up the totals of invoices.")
    write_skill("book-flights", "Reserve airline seats for a trip.")
    return write_skill("translate-menus", "Translate restaurant menus into French.").parent


def generate_runs(first_day, last_day, rates, runs_per_day=100, skill="sum-invoices", **fields):
    """Return runs from `first_day` to `last_day`, with the success rate of each type in `rates`."""
    rng = random.Random(f"{first_day} {rates}")
    count = int((last_day - first_day) * runs_per_day)
    return [
        {
            "task_type": (kind := rng.choice(list(rates))),
            "timestamp": NOW + (first_day + index / runs_per_day) * DAY,
            "steps": [{"skill": skill}] if skill else [],
            "task_success": rng.random() < rates[kind],
        }
        | fields
        for index in range(count)
    ]


def detect_trigger_kinds(root, records, **options):
    return [trigger.kind for trigger in watch(root, from_records(records), **options).triggers]


def remove_skill(root, name, **fields):
    apply(Plan(library=str(root), decisions=[Decision(skill=name, action="remove", **fields)]))


BASELINE_RATES, DEGRADED_RATES = {"a": 0.9, "b": 0.6}, {"a": 0.78, "b": 0.48}


def test_first_call_reports_size_and_drop_without_applying(root, write_log, cli):
    (root / "skillwinnow.toml").write_text("[watch]\nmax_skills = 2\n")
    logs = write_log(
        generate_runs(-40, -10, BASELINE_RATES) + generate_runs(-10, 0, DEGRADED_RATES)
    )
    result = json.loads(cli("watch", root, "--logs", logs, "--once", "--json").stdout)
    size, drop = result["triggers"]
    assert (size["kind"], drop["kind"]) == ("size", "success_drop")
    assert abs(datetime.fromisoformat(drop["since"]).timestamp() - (NOW - 10 * DAY)) < 2 * DAY
    assert len(Plan.load(result["plan"]).decisions) == 3
    assert not history(root)


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        (generate_runs(0, 20, BASELINE_RATES), []),
        (generate_runs(0, 20, {"a": 0.97, "b": 0.8}), []),
        (generate_runs(0, 5, DEGRADED_RATES) + generate_runs(5, 20, BASELINE_RATES), []),
        (generate_runs(0, 20, DEGRADED_RATES, task_success=None), []),
        (generate_runs(0, 20, {"b": 0.6}), ["task_mix"]),
        (generate_runs(0, 18, BASELINE_RATES) + generate_runs(18, 20, {"b": 0.6}), []),
        (generate_runs(0, 1, BASELINE_RATES, model="new"), ["model"]),
        (
            generate_runs(0, 20, DEGRADED_RATES) + generate_runs(9000, 9000.02, BASELINE_RATES),
            ["success_drop"],
        ),
    ],
    ids=["steady", "rise", "dip", "unknown", "harder", "weekend", "model", "stray date"],
)
def test_watch_detects_only_persistent_changes(root, later, expected):
    assert (
        detect_trigger_kinds(root, generate_runs(-30, 0, BASELINE_RATES, model="old") + later)
        == expected
    )


def test_significant_drop_below_max_drop_is_ignored(root):
    def generate_exact_runs(first_day, success_percent):
        runs = generate_runs(first_day, first_day + 20, {"a": 1}, runs_per_day=1000)
        return [
            run | {"task_success": index * success_percent % 100 < success_percent}
            for index, run in enumerate(runs)
        ]

    assert (
        detect_trigger_kinds(root, generate_exact_runs(-20, 90) + generate_exact_runs(0, 88)) == []
    )
    assert detect_trigger_kinds(
        root, generate_exact_runs(-20, 90) + generate_exact_runs(0, 86)
    ) == ["success_drop"]


def test_runs_are_ordered_by_timestamp_or_by_line(root):
    records = generate_runs(-20, 0, BASELINE_RATES) + generate_runs(0, 20, DEGRADED_RATES)
    assert detect_trigger_kinds(root, records[::-1]) == ["success_drop"]
    undated = [run | {"timestamp": None} for run in records]
    assert detect_trigger_kinds(root, undated) == ["success_drop"]
    assert detect_trigger_kinds(root, undated[::-1]) == []
    assert detect_trigger_kinds(root, []) == []


def test_each_change_point_is_handled_once(root):
    records = generate_runs(-30, 0, BASELINE_RATES) + generate_runs(0, 10, DEGRADED_RATES)
    assert watch(root, from_records(records)).summary
    records += generate_runs(10, 25, DEGRADED_RATES)
    repeated = watch(root, from_records(records))
    assert [trigger.new for trigger in repeated.triggers] == [False]
    assert not repeated.summary
    second = watch(root, from_records(records + generate_runs(25, 30, {"a": 0.5, "b": 0.3})))
    assert [trigger.new for trigger in second.triggers] == [True]
    assert second.summary


def test_watch_reports_age_and_growth_triggers(root, set_day, write_skill):
    records = generate_runs(-10, 0, BASELINE_RATES)
    assert detect_trigger_kinds(root, records) == []
    set_day(31)
    assert detect_trigger_kinds(root, records) == ["age"]
    assert detect_trigger_kinds(root, records) == []
    for index in range(5):
        write_skill(f"extra-{index}")
    assert detect_trigger_kinds(root, records + generate_runs(31, 35, {"a": 1, "b": 0.9})) == []
    assert detect_trigger_kinds(root, records + generate_runs(31, 35, BASELINE_RATES)) == ["growth"]


def test_settings_suppress_trigger_and_are_validated(root):
    records = generate_runs(-20, 0, BASELINE_RATES) + generate_runs(0, 20, DEGRADED_RATES)
    for line in "max_drop = 0.2", 'ignore = ["success_drop"]':
        (root / "skillwinnow.toml").write_text(f"[watch]\n{line}\n")
        assert detect_trigger_kinds(root, records) == []
    (root / "skillwinnow.toml").write_text("[watch]\nmax_drop = 3\n")
    with pytest.raises(InputError, match="max_drop"):
        detect_trigger_kinds(root, records)


def test_only_a_verified_plan_is_applied(tmp_path):
    shop = demo.create(tmp_path / "shop")
    root, runs = shop / "skills", read_runs(shop / "logs.jsonl")
    (root / "skillwinnow.toml").write_text("[watch]\nmax_skills = 18\n")
    verify_options = {"runner": demo.runner, "tasks": demo.tasks(), "seed": 1}
    assert "Not applied" in watch(root, runs, apply=True).notes[-1]
    assert watch(root, runs, budget=10, **verify_options).verdict == "inconclusive"
    assert not history(root)
    result = watch(root, runs, budget=8000, apply=True, **verify_options)
    assert (result.verdict, result.applied) == ("pass", history(root)[0].id)
    assert "vat-rates-2019" not in Library.open(root)


def test_regression_in_one_type_is_named_and_rolled_back(root, set_day):
    before = generate_runs(-20, 0, BASELINE_RATES) + generate_runs(
        -20, 0, {"rare": 0.9}, 3, "book-flights"
    )
    decisions = [
        Decision(skill=name, action="remove") for name in ("translate-menus", "book-flights")
    ]
    apply(Plan(library=str(root), decisions=decisions))
    set_day(10)
    before += generate_runs(0.1, 10, BASELINE_RATES)
    assert (
        detect_trigger_kinds(
            root, before + generate_runs(0.1, 10, {"rare": 0.9}, 3, None), apply=True
        )
        == []
    )
    runs = from_records(before + generate_runs(0.1, 10, {"rare": 0.2}, 3, None))
    (regression,) = watch(root, runs).triggers
    assert (regression.kind, regression.skills) == ("regression", ["book-flights"])
    assert "'rare'" in regression.message
    assert "book-flights" not in Library.open(root)
    assert watch(root, runs, apply=True).rolled_back
    assert "book-flights" in Library.open(root)
    assert not watch(root, runs, apply=True).triggers


@pytest.mark.parametrize(
    "later",
    [
        generate_runs(0.1, 10, DEGRADED_RATES, model="new"),
        generate_runs(0.1, 16, BASELINE_RATES) + generate_runs(16, 25, {"a": 0.5, "b": 0.2}),
    ],
    ids=["another model", "a later cause"],
)
def test_drop_with_another_cause_is_not_rolled_back(root, set_day, later):
    remove_skill(root, "book-flights")
    later = [{"model": "old"} | run for run in later]
    result = detect_trigger_kinds(
        root, generate_runs(-20, 0, BASELINE_RATES, model="old") + later, apply=True
    )
    assert "success_drop" in result
    assert "book-flights" not in Library.open(root)


@pytest.mark.parametrize(
    ("finding", "since", "is_restored"),
    [("idle", 1, True), ("harmful", 1, False), ("idle", -10, False)],
)
def test_new_requests_trigger_restore(root, set_day, finding, since, is_restored):
    remove_skill(root, "book-flights", finding=finding)
    records = generate_runs(-10, 5, BASELINE_RATES, query="add up these invoices")
    records += generate_runs(since, 5, {"c": 0}, 2, None, query="reserve airline seats for my trip")
    result = watch(root, from_records(records))
    expected = [["book-flights"]] if is_restored else []
    assert [trigger.skills for trigger in result.triggers if trigger.kind == "restore"] == expected
    if is_restored:
        apply(result.plan)
        assert "book-flights" in Library.open(root)


def test_steady_requests_trigger_no_restore_from_large_archive(root, set_day, write_skill):
    rng = random.Random(0)
    topics = ["".join(rng.choices("bcdfgklmnprstvz", k=9)) for _ in range(100)]
    for topic in topics:
        write_skill(topic, f"Handle {topic}.")
    apply(
        Plan(
            library=str(root),
            decisions=[Decision(skill=topic, action="remove") for topic in topics],
        )
    )
    records = generate_runs(-10, 10, {"c": 0}, 20, None)
    assert "restore" not in detect_trigger_kinds(
        root, [run | {"query": rng.choice(topics)} for run in records]
    )


def test_probation_confirms_helpful_skill_and_proposes_removing_others(root, set_day, write_skill):
    new = {"helps": "Sort photos by date.", "inert": "Hum a tune.", "unused": "Feed the cat."}
    for name, description in new.items():
        assert admit(root, write_skill(name, description)).verdict == "probation"
    rng, records = random.Random(1), generate_runs(0, 8, {"a": 0}, available=[*new, "sum-invoices"])
    for index, run in enumerate(records):
        called = [name for name in ("helps", "inert") if rng.random() < 0.5]
        succeeded = rng.random() < 0.4 + 0.35 * ("helps" in called)
        run.update(task_id=f"t{index % 40}", steps=called, task_success=succeeded)
    assert detect_trigger_kinds(root, records[:150]) == []
    result = watch(root, from_records(records))
    assert result.confirmed == ["helps"]
    removed_names = {
        decision.skill
        for decision in Plan.load(result.plan).decisions
        if decision.action == "remove"
    }
    assert removed_names == {"inert", "unused"}
    (handled_trigger,) = watch(root, from_records(records)).triggers
    assert (handled_trigger.skills, handled_trigger.new) == (["inert", "unused"], False)


def test_probation_confirms_called_skill_without_offers_or_outcomes(root, set_day, write_skill):
    for name, description in ("called", "Sort photos by date."), ("unused", "Feed the cat."):
        admit(root, write_skill(name, description))
    write_skill("unused-too")
    remove_skill(root, "unused-too")
    records = generate_runs(-1, 0, {"a": 0}, skill="unused-too", task_success=None)
    records += generate_runs(0.1, 3, {"a": 0}, skill="called", task_success=None)
    assert watch(root, from_records(records)).confirmed == ["called"]
    set_day(31)
    plan = Plan.load(watch(root, from_records(records)).plan)
    assert [decision.skill for decision in plan.decisions if decision.action == "remove"] == [
        "unused"
    ]


def test_only_watch_deletes_stale_probation_record(root, set_day):
    admit(root, text="---\nname: hum\ndescription: Hum a tune.\n---\nHum.")
    library, runs = Library.open(root), from_records([])
    (record_path,) = get_state_directory(library, "probation").iterdir()
    set_day(31)
    assert probation.find_completed_probations(library, runs, []) == []
    assert record_path.exists()
    watch(library, runs)
    assert not record_path.exists()


def test_watch_loop_reloads_library_and_exits_on_sigint(root, write_skill):
    (root / "skillwinnow.toml").write_text("[watch]\nmax_skills = 3\n")
    command = [sys.executable, "-m", "skillwinnow", "watch", root, "--every", "0.2"]
    reset_sigint = lambda: signal.signal(signal.SIGINT, signal.default_int_handler)  # noqa: E731
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, preexec_fn=reset_sigint
    ) as process:
        try:
            assert any("Nothing calls" in line for line in process.stdout)
            write_skill("one-more")
            deadline = time.monotonic() + 60
            assert any("size:" in line or time.monotonic() > deadline for line in process.stdout)
            assert time.monotonic() < deadline
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait() == 130


def test_drop_caused_by_later_skill_is_not_attributed_to_apply(root, set_day, write_skill):
    remove_skill(root, "book-flights")
    write_skill("newcomer")
    later = generate_runs(0.1, 10, BASELINE_RATES, 50) + generate_runs(
        0.1, 10, {"a": 0.3, "b": 0.2}, 50, "newcomer"
    )
    assert detect_trigger_kinds(
        root, generate_runs(-20, 0, BASELINE_RATES) + later, apply=True
    ) == ["success_drop"]


def test_later_admissions_do_not_block_rollback(root, set_day):
    remove_skill(root, "book-flights")
    admit(root, text="---\nname: hum\ndescription: Hum a tune.\n---\nHum.", apply=True)
    runs = from_records(
        generate_runs(-20, 0, BASELINE_RATES) + generate_runs(0.1, 10, DEGRADED_RATES)
    )
    assert watch(root, runs, apply=True).rolled_back
    assert {"book-flights", "hum"} <= {skill.name for skill in Library.open(root)}
    assert not watch(root, runs, apply=True).rolled_back


def test_rollback_does_not_cascade_to_earlier_apply(root, set_day):
    remove_skill(root, "translate-menus")
    set_day(1)
    remove_skill(root, "book-flights")
    runs = from_records(
        generate_runs(-20, 1, BASELINE_RATES) + generate_runs(1.1, 10, {"a": 0.5, "b": 0.2})
    )
    assert watch(root, runs, apply=True).rolled_back
    assert not watch(root, runs, apply=True).rolled_back
    assert "translate-menus" not in Library.open(root)


def test_trial_runs_are_excluded_from_drop_detection(root):
    trial = generate_runs(
        0, 1, {"a": 0.3}, 500, withheld=["book-flights"], withhold_probability=0.5
    )
    assert (
        detect_trigger_kinds(root, generate_runs(-20, 0, BASELINE_RATES, withheld=[]) + trial) == []
    )


def test_watch_with_runner_removes_weakest_to_meet_size_limit(root, write_skill):
    effects = {"sum-invoices": 0.3, "book-flights": 0.3, "translate-menus": 0, "hum": 0}
    write_skill("hum", "Hum a tune.")
    (root / "skillwinnow.toml").write_text("[watch]\nmax_skills = 3\n")
    tasks = [{"task_id": f"t{index}", "task_type": "ab"[index % 2]} for index in range(40)]

    def run_agent(request):
        rng = random.Random(f"{request['seed']} {request['task']}")
        requested = [name for name in effects if rng.random() < 0.5]
        draw = rng.random()
        called = [
            name for name in requested if name in {skill["name"] for skill in request["skills"]}
        ]
        succeeded = draw < 0.2 + sum(effects[name] for name in called)
        return request["task"] | {"steps": called, "task_success": succeeded}

    all_skills = [{"name": name} for name in effects]
    runs = from_records(
        run_agent({"task": tasks[index % 40], "seed": index, "skills": all_skills})
        for index in range(800)
    )
    assert "with a runner" in watch(root, runs).notes[-1]
    result = watch(root, runs, runner=run_agent, tasks=tasks, budget=3000, apply=True, seed=1)
    assert result.verdict == "pass"
    assert [skill.name for skill in Library.open(root)] == ["book-flights", "sum-invoices"]
