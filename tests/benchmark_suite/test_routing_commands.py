"""Run the benchmarks for SKILL.md libraries on a small generated data set."""

import json
import shutil

import pytest

from benchmarks import routing_data, routing_fit, routing_hook
from benchmarks.files import write_jsonl
from skillwinnow.routing.scoring import COEFFICIENTS_PATH

TOPICS = ["weather", "flights", "recipes", "stocks"]


@pytest.fixture
def data_directory(write_skill, tmp_path, monkeypatch):
    for topic in TOPICS:
        write_skill(topic, f"Show the latest {topic}.", f"Download the {topic} report. " * 20)
    nvidia, metatool = (tmp_path / "data/routing" / name for name in ("nvidia", "metatool"))
    shutil.make_archive(nvidia / "skills", "gztar", tmp_path / "skills")
    metatool.mkdir()
    queries = [
        {"query": f"show the latest {topic} report {number}", "skills": [topic], "group": topic}
        for topic in TOPICS
        for number in range(12)
    ]
    write_jsonl(nvidia / "queries.jsonl.gz", queries)
    negatives = [{"query": "latest stocks", "not_skills": ["weather"], "group": "weather"}]
    write_jsonl(nvidia / "negatives.jsonl.gz", negatives)
    write_jsonl(
        metatool / "queries.jsonl.gz", [{"query": f"sing {n}", "skills": []} for n in range(80)]
    )
    no_skill_queries = {"conversational": ["yes", "continue"], "general": ["why?", "who won?"]}
    monkeypatch.setattr(routing_data, "WRITTEN_REQUESTS", no_skill_queries)
    return tmp_path / "data"


def test_routing_fit_rewrites_only_its_profile(data_directory, tmp_path, monkeypatch, capsys):
    original = json.loads(COEFFICIENTS_PATH.read_bytes())
    output_path = shutil.copyfile(COEFFICIENTS_PATH, tmp_path / "coefficients.json")
    monkeypatch.setattr(routing_fit, "COEFFICIENTS_PATH", output_path)
    routing_fit.main(["files/lexical"], data=data_directory)
    fitted = json.loads(output_path.read_bytes())
    assert [name for name in fitted if fitted[name] != original[name]] == ["files/lexical"]
    assert "| files/lexical | nvidia | 0.0% | 0.0% | 100.0% | 100.0% |" in capsys.readouterr().out


def test_routing_hook_prints_recall_and_timings(data_directory, monkeypatch, capsys):
    monkeypatch.setattr(routing_hook, "REPEAT_COUNT", 1)
    routing_hook.main(data_directory)
    output = capsys.readouterr().out
    assert "| nvidia | 4 | 100.0% | 100.0% |" in output
    assert "| hook |" in output
