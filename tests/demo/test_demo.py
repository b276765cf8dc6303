import json
import subprocess
import sys

from skillwinnow import Library, demo


def test_demo_fits_screen_and_leaves_no_files(cli, tmp_path, private_home):
    process = cli("demo")
    assert "simulated" in process.stdout.splitlines()[0]
    assert "every file is as it was" in process.stdout
    assert len(process.stdout.splitlines()) <= 36
    assert not process.stderr
    assert not [*tmp_path.iterdir(), *private_home.rglob("*.json")]


def test_plan_finds_planted_effects(cli, tmp_path):
    result = json.loads(cli("demo", "shop", "--json").stdout)
    actions = {d["skill"]: d["action"] for d in result["plan"]["decisions"]}
    assert actions["vat-rates-2019"] == actions["promise-delivery-date"] == "remove"
    assert sorted(actions[name] for name in ("issue-fapiao", "kai-fapiao")) == ["keep", "merge"]
    assert actions["report-lost-parcel"] == actions["dispute-chargeback"] == "keep"
    assert result["after"] > result["before"] + 0.05
    assert len(Library.open(tmp_path / "shop/skills")) == len(actions)
    cli("apply", "shop/plan.json", "--yes")


def test_demo_rejects_non_empty_directory(cli, tmp_path):
    (tmp_path / "logs.jsonl").write_text("mine")
    assert "not empty" in cli("demo", ".", status=2).stderr
    assert (tmp_path / "logs.jsonl").read_text() == "mine"


def test_runner_works_without_site_packages(tmp_path):
    request = {"task": demo.tasks()[-5], "seed": 1, "skills": [{"name": "issue-fapiao"}]}
    command = [sys.executable, "-S", demo.create(tmp_path) / "runner.py"]
    lines = f"{{}}\n{json.dumps(request)}\n"
    process = subprocess.run(command, input=lines, capture_output=True, text=True)
    refusal, answer = map(json.loads, process.stdout.splitlines())
    assert "error" in refusal
    assert answer == demo.runner(request)
