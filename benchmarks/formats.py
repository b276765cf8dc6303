"""Check the log readers on samples of seven formats, through `skillwinnow profile`."""

import json
import subprocess

import typer

from skillwinnow import Library, read_runs

from .files import format_skill, write_json, write_skill
from .harness import (
    DEFAULT_DATA_DIRECTORY,
    SKILLWINNOW_COMMAND,
    DataOption,
    open_workspace,
    print_table,
)

SKILLS = ["pdf-fill", "pdf-sign", "pdf-processing", "changelog", "csv-clean", "lint"]
SKILLS += ["never-used", "model"]
AIRLINE = ["get_reservation_details", "transfer_to_human_agents"]
AIRLINE += ["list_all_airports", "search_direct_flight"]
TOOLS = ["get_weather", "calculator", "finish", "Bash", "Agent", "worker", "shell", *AIRLINE]
TOOLS += ["str_replace_editor", "update_plan", "apply_patch"]
USED = {"pdf-fill": 1, "changelog": 1, "csv-clean": 1, "pdf-sign": 1}
PDF = {"pdf-processing": 1}
# A sample, the score to use, its skill uses, its tool calls, and the outcomes of its runs.
# `pdf-sign` is the only call that fails. None is a figure that the source does not give.
CASES = [
    ("claude-code/skill_tool_capture.json", None, PDF, None, [None]),
    ("claude-code/record_kinds.jsonl", None, {}, None, None),
    ("claude-code/nested_subagents", None, {}, {"Agent": 2}, [None]),
    ("claude-code/invented", None, USED | {"lint": 1}, None, [None] * 3),
    ("codex/rollout_items_capture.json", None, PDF, None, [None]),
    ("codex/exec_json_capture.json", None, PDF, None, [None]),
    ("codex/tool_calls.jsonl", None, {}, {"update_plan": 1, "apply_patch": 1}, [None]),
    ("codex/record_kinds.jsonl", None, {}, None, None),
    ("codex/invented", None, USED, None, [None]),
    ("otel-genai/otlp_envelope.json", None, {}, {}, []),
    ("otel-genai/adk_flat_spans.json", None, {}, {"calculator": 1}, [None]),
    ("otel-genai/generated", None, {"pdf-fill": 1}, None, [None]),
    ("otel-genai/invented", None, {"pdf-fill": 1, "pdf-sign": 1}, None, [True]),
    ("openinference/claude_agent_flat_spans.json", None, {}, {"Bash": 3, "Agent": 3}, [None]),
    ("openinference/langchain_flat_spans.json", None, {}, {"finish": 1}, [None]),
    ("langfuse", None, {}, {"get_weather": 3}, [None, None]),
    ("langfuse/claude_agent.trace.json", "correctness", {}, {"get_weather": 2}, [False]),
    ("langfuse/microsoft_agent.trace.json", "correctness", {}, {"get_weather": 1}, [True]),
    ("openai-chat", None, {}, dict.fromkeys(AIRLINE, 1), [False, True]),
    ("atif/openhands_hello_world.json", None, {}, {"str_replace_editor": 1, "finish": 1}, [None]),
    ("atif/terminus", None, {}, {}, [None]),
    ("atif/multiagent_v1_7.json", None, {}, {"worker": 1, "shell": 1}, [None]),
    ("atif/invented/job", None, {"pdf-fill": 3}, None, [False, None, True]),
]


def count_calls(library, sample):
    """Return the calls of each skill, or None if the wrong calls are marked as failed."""
    command = [*SKILLWINNOW_COMMAND, "profile", library, "--logs", sample, "--json"]
    skills = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["skills"]
    if any(s["failures"] != (s["calls"] if s["name"] == "pdf-sign" else 0) for s in skills):
        return None
    return {skill["name"]: skill["calls"] for skill in skills if skill["calls"]}


def check_samples(directory, workspace):
    skills, tools = workspace / "skills", workspace / "tools.json"
    write_json(tools, [{"name": name, "description": name} for name in TOOLS])
    for name in SKILLS:
        write_skill(skills, name, format_skill(name, name))
    for sample, score, skill_calls, tool_calls, expected_outcomes in CASES:
        path = directory / sample
        runs = read_runs(path, library=Library.open(skills), score=score)
        outcomes = sorted((run.task_success for run in runs.records(range(len(runs)))), key=str)
        if expected_outcomes is None:
            expected_outcomes = [None] * len(outcomes)
        checks = {
            "Skill uses": count_calls(skills, path) == skill_calls,
            "Tool calls": None if tool_calls is None else count_calls(tools, path) == tool_calls,
            "Outcomes": outcomes == expected_outcomes,
        }
        labels = {True: "pass", False: "FAIL", None: ""}
        yield {"Sample": sample, "Score": score or ""} | {
            key: labels[checks[key]] for key in checks
        }


def main(data: DataOption = DEFAULT_DATA_DIRECTORY):
    """Check the samples in DATA/formats, and exit with 1 if any check fails."""
    with open_workspace() as workspace:
        rows = list(check_samples(data / "formats", workspace))
    print_table(rows)
    raise typer.Exit(int(any("FAIL" in row.values() for row in rows)))
