"""Convert small invented repositories that have the upstream layouts."""

import json
import subprocess

import pytest

from benchmarks.converters.commands import build_data_set
from benchmarks.converters.repository import GitError
from benchmarks.converters.sources import SOURCES
from benchmarks.curation_real import compute_paired_lifts, measure_required_tools
from benchmarks.files import read_json, read_jsonl


@pytest.fixture
def convert(tmp_path):
    def commit_and_convert(name, files, commit="HEAD"):
        checkout = tmp_path / "upstream"
        for path, content in (files | {"LICENSE": "Invented."}).items():
            (checkout / path).parent.mkdir(parents=True, exist_ok=True)
            (checkout / path).write_text(
                content if isinstance(content, str) else json.dumps(content)
            )
        git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
        for arguments in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Add"]:
            subprocess.run([*git, *arguments], cwd=checkout, check=True, capture_output=True)
        source = SOURCES[name]._replace(commit=commit, license_commit=None)
        return build_data_set(source, checkout, tmp_path / "data")

    return commit_and_convert


def test_missing_commit_is_reported(convert):
    with pytest.raises(GitError, match="git archive 1234"):
        convert("voyager", {}, commit="1234" * 10)


def test_taubench_marks_failed_steps_and_required_tools(convert):
    function = {"name": "book", "description": "Book a seat.", "parameters": {}}
    tool_source = f"def get_info(): return {{'function': {function}}}"
    episode = {
        "task_id": 0,
        "trial": 0,
        "reward": 0.0,
        "info": {"task": {"instruction": "Book.", "actions": [{"name": "book"}]}},
        "traj": [{"role": "user"}, {"role": "tool", "name": "book", "content": "Error: full"}],
    }
    directory = convert(
        "taubench",
        {
            "historical_trajectories/gpt-4o-airline.json": [episode],
            "tau_bench/envs/airline/tools/book.py": tool_source,
        },
    )
    [run] = read_jsonl(directory / "runs.jsonl.gz")
    assert run["steps"] == [{"skill": "book", "status": "failure"}]
    row = measure_required_tools(directory)
    assert (row["Required tools"], row["Lost"], row["Lost by the published recipe"]) == (1, 0, 1)


WORKBENCH_TOOLS = '''
import pandas as pd
from langchain.tools import tool
EMAILS = pd.DataFrame({"body": ["old"]})
@tool("email.send")
def send(body):
    """Sends."""
    EMAILS.loc[len(EMAILS)] = body
all_tools = [send]
'''


def test_workbench_compares_final_states(convert):
    def format_calls(body):
        return f'''"['email.send.func(body=""{body}"")']"'''

    tasks = f"query,answer,base_template,domains\nGreet,{format_calls('hi')},t,['email']"
    files = {
        "src/tools/toolkits.py": WORKBENCH_TOOLS,
        "data/processed/queries_and_answers/email_queries_and_answers.csv": tasks,
    }
    for model, body, error in ("a", "HI", ""), ("b", "bye", ""), ("c", "hi", "crashed"):
        path = f"data/results/email/{model}_all_2024-01-01_00-00-00.csv"
        files[path] = f"query,function_calls,error\nGreet,{format_calls(body)},{error}"
    runs = read_jsonl(convert("workbench", files) / "runs.jsonl.gz")
    assert [run["task_success"] for run in runs] == [True, False, False]


def test_metatool_unites_labels_and_drops_sensitive_queries(convert):
    directory = convert(
        "metatool",
        {
            "dataset/plugin_des.json": {"Maps": "Routes.", "Rain": "Weather."},
            "dataset/data/all_clean_data.csv": "Query,Tool\nTrip,Maps\nMy password is x,Maps\n",
            "dataset/data/multi_tool_query_golden.json": [{"query": "Trip", "tool": ["Rain"]}],
            "dataset/tmp_dataset/Task1.json": [{"query": "Hello", "label": "negative"}],
        },
    )
    assert list(read_jsonl(directory / "queries.jsonl.gz")) == [
        {"query": "Trip", "skills": ["Maps", "Rain"]},
        {"query": "Hello", "skills": []},
    ]


def test_dotnet_pairs_arms_within_a_batch(convert):
    benches = [
        {"name": "lint/Case - Skilled Quality", "value": 10},
        {"name": "lint/Case - Vanilla Quality", "value": 5},
    ]
    content = {"entries": {"Quality": [{"date": 0, "benches": benches}]}}
    directory = convert("dotnet-paired", {"data/tools.json": content, "data/components.json": []})
    assert compute_paired_lifts(read_jsonl(directory / "runs.jsonl.gz")) == {"lint": [0.5]}


def test_voyager_extracts_descriptions(convert):
    skills = {"dig": {"description": "async function dig(bot) {\n    // Digs a hole.\n}"}}
    directory = convert("voyager", {"skill_library/trial1/skill/skills.json": skills})
    assert read_json(directory / "catalog.json") == [
        {"name": "trial1.dig", "description": "Digs a hole."}
    ]
