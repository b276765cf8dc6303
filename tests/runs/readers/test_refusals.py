"""A refused tool call is neither a call nor a failure of the skill, in every log format."""

import json

import pytest
from runs.samples import TIME, Transcript, build_rollout, write_jsonl

from skillwinnow import profile, read_runs
from skillwinnow.runs import ingest

ARGUMENTS = {"skill": "pdf-fill"}
REFUSALS = [
    "The user doesn't want to proceed with this tool use. The tool use was rejected.",
    "Permission to use Skill has been denied.",
    "Claude requested permissions to use Skill, but you haven't granted it yet.",
    "<tool_use_error>Skill execution blocked by permission rules</tool_use_error>",
    "exec command rejected by user",
    "[Operation Cancelled] User cancelled tool execution.",
    "Error: The user rejected permission to use this specific tool call.",
    "Tool execution was not approved.",
    "The tool call was denied.",
    '{"error": "This tool call is rejected."}',
]
FAILURES = ["Error: [Errno 13] Permission denied", "Error: the log says: The tool call was denied."]


def build_claude_log(output):
    return Transcript("s").user("Fill it in").tool("Skill", ARGUMENTS, output, error=True).records


def build_codex_log(output):
    records = build_rollout("s", "t", [("load_skill", ARGUMENTS, 0)])
    records[-2]["payload"]["output"] = output
    return records


def build_chat_log(output):
    call = {"id": "c", "function": {"name": "load_skill", "arguments": json.dumps(ARGUMENTS)}}
    result = {"role": "tool", "tool_call_id": "c", "content": output}
    return [{"messages": [{"role": "assistant", "tool_calls": [call]}, result]}]


def build_atif_log(output):
    call = {"tool_call_id": "c", "function_name": "Skill", "arguments": ARGUMENTS}
    result = {"source_call_id": "c", "content": output, "extra": {"is_error": True}}
    step = {"source": "agent", "tool_calls": [call], "observation": {"results": [result]}}
    return [{"schema_version": "ATIF-v1.6", "steps": [step]}]


def build_span_log(output):
    attributes = {"gen_ai.tool.name": "Skill", "gen_ai.tool.call.arguments": ARGUMENTS}
    status = {"code": 2, "message": output}
    return [{"trace_id": "t", "span_id": "s", "attributes": attributes, "status": status}]


def build_langfuse_log(output):
    observation = {"id": "o", "traceId": "t", "type": "TOOL", "name": "Skill", "startTime": TIME}
    return [observation | {"input": ARGUMENTS, "level": "ERROR", "statusMessage": output}]


def count_calls_and_failures(library, runs):
    skill = next(skill for skill in profile(library, runs).skills if skill.name == "pdf-fill")
    return skill.calls, skill.failures


@pytest.mark.parametrize(
    "build_log",
    [
        build_claude_log,
        build_codex_log,
        build_chat_log,
        build_atif_log,
        build_span_log,
        build_langfuse_log,
    ],
)
def test_only_errors_count_as_failures(library, tmp_path, build_log):
    for output in REFUSALS + FAILURES:
        runs = read_runs(write_jsonl(tmp_path / "log.jsonl", build_log(output)), library=library)
        is_refusal = output in REFUSALS
        assert count_calls_and_failures(library, runs) == ((0, 0) if is_refusal else (1, 1)), output
        assert runs.provenances[0].attempted == (("pdf-fill",) if is_refusal else ())


def test_claude_denial_field_marks_refusal_in_the_store(library, tmp_path):
    records = build_claude_log("Blocked by the release hook.")
    records[-1]["toolDenialKind"] = "permission-rule"
    ingest(library, write_jsonl(tmp_path / "log.jsonl", records))
    assert count_calls_and_failures(library, read_runs(library=library)) == (0, 0)


def test_codex_declined_status_marks_refusal(library, tmp_path):
    item = {"id": "c", "type": "command_execution", "command": "cat skills/pdf-fill/SKILL.md"}
    event = {"type": "item.completed", "item": item | {"status": "declined", "exit_code": -1}}
    runs = read_runs(write_jsonl(tmp_path / "log.jsonl", [event]), library=library)
    assert count_calls_and_failures(library, runs) == (0, 0)
