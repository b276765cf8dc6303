"""Run the benchmarks at their smallest sizes, so that they keep up with the package."""

import io
import json
import pkgutil

import pytest

from benchmarks.__main__ import COMMANDS, main
from benchmarks.baselines import BASELINES
from benchmarks.files import read_jsonl, write_json, write_jsonl
from benchmarks.simulators import SIMULATORS


@pytest.fixture
def run_command(capsys, tmp_path, monkeypatch):
    """Run a command beside a small routing data set, and return its output."""
    directory = tmp_path / "data/routing/metatool"
    directory.mkdir(parents=True)
    topics = ["weather", "flights", "recipes", "stocks"]
    write_json(
        directory / "catalog.json", [{"name": t, "description": f"Get {t}."} for t in topics]
    )
    queries = [{"query": f"show {t} {n}", "skills": [t]} for t in topics for n in range(80)]
    write_jsonl(directory / "queries.jsonl.gz", queries)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SKILLWINNOW_EMBEDDINGS", "none")

    def run(command, exit_code=0):
        with pytest.raises(SystemExit) as exit_info:
            main(command.split())
        assert exit_info.value.code == exit_code
        return capsys.readouterr().out

    return run


def test_every_command_resolves():
    for commands in COMMANDS.values():
        for target, _ in commands.values():
            assert callable(pkgutil.resolve_name(f"benchmarks.{target}"))


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("curation-simulated sampling-thin --seeds 1:2", "| `sampling-thin` | 0."),
        ("routing", "| metatool | 4 | 160 | 100.0% | 100.0% |"),
        ("sharpen", "| Original | 100.0% |"),
        ("overlap --no-public --skills 40", "mergeable pairs that are wrong | 0 of"),
        ("verify --seeds 1:1 --trials 1 --budget 40", "| No change | 0 | 0 | 1 |"),
        ("admit --skills 40 --runs 20", "| 40 | 20 |"),
        ("year --days 3", "| append only | 78 | 78 |"),
        ("changes --skills 20", "| 20 | 5 |"),
    ],
)
def test_benchmark_prints_its_table(run_command, command, expected):
    assert expected in run_command(command)


@pytest.mark.parametrize("name", SIMULATORS)
def test_simulator_commands_agree_with_the_class(run_command, name, tmp_path, monkeypatch):
    setting = {"text-world": "topics=4", "workflow-world": "chinese=true"}.get(name, "skills=40")
    run_command(f"{name} make out --runs 50 --set {setting} --set seed=3 --omit task_id")
    simulator = SIMULATORS[name].load(tmp_path / "out")
    expected = list(simulator.generate_logs(50))
    for record in expected:
        record.pop("task_id", None)
    assert list(read_jsonl(tmp_path / "out/logs.jsonl")) == expected

    write_json(tmp_path / "plan.json", {"decisions": simulator.get_oracle_decisions()})
    assert json.loads(run_command(f"{name} score out plan.json"))["share_of_oracle_gain"] == 1

    request = json.dumps({"task": simulator.list_tasks()[0], "skills": []})
    monkeypatch.setattr("sys.stdin", io.StringIO(f"{request}\nnot json\n"))
    record, error = map(json.loads, run_command(f"{name} runner out").splitlines())
    assert record["steps"] == []
    assert "error" in error


def test_make_rejects_invalid_fields(run_command, tmp_path):
    run_command("world make out --set size=3", exit_code=2)
    run_command("world make out --set seed=one", exit_code=2)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("rule", BASELINES)
def test_baseline_removes_the_worst_skill(run_command, rule, tmp_path):
    write_json(tmp_path / "tools.json", [{"name": n} for n in ("good", "bad", "idle", "spare")])
    calls = [("good", True), ("good", True), ("bad", False)]
    runs = [{"steps": [{"skill": name}], "task_success": success} for name, success in calls]
    write_jsonl(tmp_path / "logs.jsonl", runs)
    decisions = json.loads(run_command(f"baselines {rule} tools.json logs.jsonl"))["decisions"]
    expected = {"thresholds": ["bad"], "unused": ["idle", "spare"]}
    assert [d["skill"] for d in decisions] == expected.get(rule, ["bad", "idle", "spare"])
