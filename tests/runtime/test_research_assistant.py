import json
import runpy
import subprocess
import sys
from pathlib import Path

from skillwinnow import Library, Runtime

EXAMPLE = Path(__file__).parents[2] / "examples" / "research_assistant"


def test_example_runs_without_model(tmp_path, cli):
    command = [sys.executable, EXAMPLE / "assistant.py", "--port", "0"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    rows = (tmp_path / "reports" / "home-batteries.md").read_text("utf-8").splitlines()[-3:]
    for row, facts in zip(rows, ["9.6 5,400 ten", "7.5 4,100 twelve", "14 8,900"], strict=True):
        assert all(fact in row for fact in facts.split())
    with Runtime(EXAMPLE / "skills") as runtime:
        search_output = runtime.call(
            "search_knowledge_base", {"query": "which fan is audible"}
        ).output
    assert search_output["results"][0]["url"].endswith("birch.html")
    plan = tmp_path / "plan.json"
    cli("curate", EXAMPLE / "skills", "--out", plan)
    assert [d["action"] for d in json.loads(plan.read_text())["decisions"]] == ["keep"] * 5


def test_example_skills_pass_their_tests(cli, monkeypatch):
    monkeypatch.delenv("SKILLWINNOW_EMBEDDINGS")
    tests = json.loads(cli("test", EXAMPLE / "skills", "--json").stdout)["tests"]
    assert "tests/ (pytest)" in [test["test"] for test in tests]


def test_example_agent_uses_fewer_tokens_than_flat_listing(tmp_path, monkeypatch):
    from benchmarks import research_assistant as benchmark

    monkeypatch.setenv("RESEARCH_ALLOW", "")
    library, pages = Library.open(EXAMPLE / "skills"), benchmark.write_pages(tmp_path / "site")
    pages = {name: page for name, page in pages.items() if page[1] >= 1000}
    with runpy.run_path(str(EXAMPLE / "assistant.py"))["serve"](tmp_path / "site") as site:
        tasks = [
            t
            for t in benchmark.generate_tasks(pages, site, 1, 0)
            if t[0] in ("compare", "research")
        ]
        flat, routed = (
            benchmark.run_tasks(library, tasks, directory)
            for directory in (tmp_path / "flat", None)
        )
    assert all(script.done for script, _ in flat + routed)
    assert sum(script.tokens for script, _ in routed) < sum(script.tokens for script, _ in flat)
