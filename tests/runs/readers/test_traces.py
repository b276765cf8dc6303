"""The fields and calls of each tracing convention and message format."""

import json

import pytest
from runs.samples import get_records, get_skill_calls, write_jsonl

from skillwinnow import profile, read_runs

START_TIME = 1791882000
TOOLS = [{"type": "function", "function": {"name": name}} for name in ("get_weather", "send_fax")]
MODEL = {"gen_ai.operation.name": "chat"}
TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "get_weather"}
USER_MESSAGE = {"role": "user", "parts": [{"type": "text", "content": "Is it raining?"}]}


def build_span(index, attributes, parent=None, **fields):
    times = {"start_time": START_TIME + index, "end_time": START_TIME + index + 0.5}
    ids = {"trace_id": "t", "span_id": f"s{index}", "parent_span_id": parent}
    return ids | times | {"attributes": attributes} | fields


@pytest.fixture
def read(tmp_path):
    return lambda *records, **options: read_runs(
        write_jsonl(tmp_path / "log.jsonl", records), **options
    )


@pytest.mark.parametrize(
    "attributes",
    [
        {"task_type": "forms", "task.id": "7"},
        {"metadata": json.dumps({"task_type": "forms", "task_id": 7})},
        {"langfuse.trace.metadata.task_type": "forms", "ai.telemetry.metadata.taskId": "7"},
    ],
)
def test_task_is_read_from_application_span(read, attributes):
    root = build_span(0, attributes | {"task_success": False})
    [run] = get_records(read(build_span(1, TOOL), root, root | {"trace_id": "no-agent"}))
    assert (run.task_type, run.task_id, run.task_success) == ("forms", "7", False)
    assert run.duration_ms == 1500


@pytest.mark.parametrize(
    "attributes",
    [
        {"gen_ai.input.messages": json.dumps([USER_MESSAGE])},
        {"gcp.vertex.agent.llm_request": json.dumps({"contents": [USER_MESSAGE]})},
        {"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "Is it raining?"},
        {
            "llm.input_messages.0.message.role": "user",
            "llm.input_messages.0.message.contents.0.message_content.text": "Is it raining?",
        },
    ],
)
def test_request_comes_from_earliest_span(read, attributes):
    later = build_span(2, MODEL | {"input.value": "A subagent's prompt"})
    [run] = get_records(read(later, build_span(0, MODEL), build_span(1, attributes)))
    assert run.query == "Is it raining?"


@pytest.mark.parametrize(
    "attributes",
    [
        {"gen_ai.tool.definitions": json.dumps(TOOLS)},
        {f"llm.tools.{n}.tool.json_schema": json.dumps(tool) for n, tool in enumerate(TOOLS)},
        {"llm.invocation_parameters": json.dumps({"tools": TOOLS})},
        {"langfuse.observation.skills_available": json.dumps([t["function"] for t in TOOLS])},
    ],
)
def test_offer_is_read(read, tool_library, attributes):
    [run] = get_records(read(build_span(0, MODEL | attributes), library=tool_library))
    assert run.available == ["get_weather", "send_fax"]


def test_offered_tools_are_no_listing_of_skills(read, library, tool_library):
    span = build_span(0, MODEL | {"gen_ai.tool.definitions": json.dumps(TOOLS)})
    assert get_records(read(span, library=library))[0].available is None
    span = build_span(0, MODEL | {"gen_ai.tool.definitions": '[{"name": "callMcpTool"}]'})
    assert get_records(read(span, library=tool_library))[0].available is None


def test_usage_of_nested_and_aggregate_spans_counts_once(read):
    usage = {"gen_ai.usage.input_tokens": 90, "gen_ai.usage.output_tokens": "10"}
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.usage.total_tokens": 200}
    spans = [build_span(0, agent | {"llm.cost.total": 0.5})]
    spans += [build_span(n, MODEL | usage, p) for n, p in ((1, "s0"), (2, "s1"), (3, "s0"))]
    [run] = get_records(read(*spans, *spans))
    assert (run.tokens, run.cost) == (200, 0.5)


@pytest.mark.parametrize(
    ("result", "is_failure"),
    [
        ('{"error": "unavailable"}', True),
        (json.dumps({"type": "tool", "data": {"type": "tool", "content": '{"error": "x"}'}}), True),
        ('{"content": [{"type": "text", "text": "No"}], "isError": true}', True),
        ('{"type": "text", "text": "Error executing tool get_weather: no city"}', True),
        ("ValueError: no city", True),
        ("Errors: 0", False),
        ("Error: none", False),
        ("Error rate: 2%", False),
        ("Error handling in Python", False),
        ('{"error": null, "temperature": 3}', False),
        ('{"estimate": 3.1, "error": 0.2}', False),
        ('{"job": 7, "result": {"status": "error"}}', False),
    ],
)
def test_error_result_fails_call_in_spans_and_chat(read, result, is_failure):
    expected = [["get_weather!" if is_failure else "get_weather"]]
    assert get_skill_calls(read(build_span(0, TOOL | {"output.value": result}))) == expected
    request = {
        "role": "assistant",
        "tool_calls": [{"id": "c", "function": {"name": "get_weather"}}],
    }
    messages = [request, {"role": "tool", "tool_call_id": "c", "content": result}]
    assert get_skill_calls(read({"messages": messages})) == expected


def test_server_and_summary_spans_are_not_calls(read):
    spans = [build_span(0, TOOL), build_span(1, TOOL, "s0", status={"code": 2})]
    spans += [build_span(2, TOOL), build_span(3, TOOL | {"gen_ai.tool.name": "(merged tools)"})]
    assert get_skill_calls(read(*spans)) == [["get_weather!", "get_weather"]]


def test_dispatched_call_counts_for_inner_tool(read):
    arguments = json.dumps({"server": "sky", "toolName": "get_weather", "arguments": {}})
    span = build_span(0, TOOL | {"gen_ai.tool.name": "use_mcp_tool", "input.value": arguments})
    assert get_skill_calls(read(span)) == [["mcp__sky__get_weather"]]


def test_untraced_request_counts_only_with_result(read):
    names = ("get_weather", "send_fax", "never_run")
    output = [{"parts": [{"type": "tool_call", "id": name, "name": name} for name in names]}]
    result = {"type": "tool_call_response", "id": "send_fax", "response": "Error: busy"}
    runs = read(
        build_span(0, MODEL | {"gen_ai.output.messages": output}),
        build_span(1, TOOL),
        build_span(2, MODEL | {"gen_ai.input.messages": [{"role": "tool", "parts": [result]}]}),
    )
    assert get_skill_calls(runs) == [["send_fax!", "get_weather"]]
    assert runs.provenances[0].attempted == ("never_run",)


def test_evaluation_event_applies_to_linked_trace(read):
    score = {"gen_ai.evaluation.name": "task_success", "gen_ai.evaluation.score.value": 1}
    fields = {"trace_id": "judge", "links": [{"trace_id": "t"}], "events": [{"attributes": score}]}
    assert read(build_span(0, TOOL), build_span(1, {}, **fields)).outcome.tolist() == [1]


def test_unknown_tool_attribute_is_reported_and_can_be_mapped(read, tool_library):
    span = build_span(0, {"app.tool_name": "get_weather", "app.state": "failed"})
    [summary] = profile(tool_library, read(span)).sources
    assert "--column skill=app.tool_name" in summary.describe_gaps()[-1]
    runs = read(span, columns={"skill": "app.tool_name", "status": "app.state"})
    assert (get_skill_calls(runs), runs.provenances[0].gaps) == ([["get_weather!"]], ())


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        ({"type": "mcp_call", "name": "a", "server_label": "s", "error": "down"}, "mcp__s__a!"),
        ({"type": "custom_tool_call", "name": "a", "input": "17"}, "a"),
        ({"type": "web_search_call", "status": "completed"}, "web_search"),
        ({"type": "shell_call", "action": {"commands": ["cat /skills/a/SKILL.md"]}}, "a"),
        ({"tool_calls": [{"type": "custom", "custom": {"name": "a"}}]}, "a"),
        ({"content": [{"type": "mcp_tool_use", "name": "a", "server_name": "s"}]}, "mcp__s__a"),
        ({"parts": [{"functionCall": {"name": "loadSkill", "args": {"name": "a"}}}]}, "a"),
    ],
)
def test_hosted_and_custom_calls_in_chat(read, item, expected):
    assert get_skill_calls(read({"messages": [USER_MESSAGE, item]})) == [[expected]]


def test_langfuse_default_fields_are_reported(read, library, caplog):
    observation = {"id": "o", "traceId": "t", "type": "TOOL", "name": "Skill", "startTime": None}
    runs = read(observation, {"id": "s", "name": "reward", "value": 1, "dataType": "NUMERIC"})
    assert "add `subject` to the `fields`" in caplog.text
    assert profile(library, runs).sources[0].unrecognized[0].kind == "missing_skill_name"


def test_message_events_give_request_and_calls(read):
    call = {"id": "c", "type": "function", "function": {"name": "get_weather"}}
    bodies = {
        "gen_ai.user.message": {"content": "Is it raining?"},
        "gen_ai.choice": {"message": json.dumps({"tool_calls": [call]})},
        "gen_ai.tool.message": {"id": "c", "content": "Error: no city"},
    }
    events = [{"name": name, "attributes": body} for name, body in bodies.items()]
    runs = read(build_span(0, MODEL, events=events))
    assert get_skill_calls(runs) == [["get_weather!"]]
    assert get_records(runs)[0].query == "Is it raining?"


def test_mapped_usage_is_summed_over_model_calls(read):
    spans = [build_span(index, MODEL | {"app.price": 0.25}) for index in range(2)]
    assert read(*spans, columns={"cost": "app.price"}).run_cost.tolist() == [0.5]


def test_session_outcome_sums_usage_and_duration_of_turns(read, tmp_path):
    agent = {"gen_ai.operation.name": "invoke_agent", "session.id": "s", "llm.cost.total": 0.25}
    outcomes = write_jsonl(tmp_path / "outcomes.jsonl", [{"session_id": "s", "reward": 1}])
    runs = read(build_span(0, agent), build_span(60, agent, trace_id="u"), outcomes=outcomes)
    assert (runs.run_cost.tolist(), runs.run_duration_ms.tolist()) == ([0.5], [1000])


@pytest.mark.parametrize(("costs", "expected"), [(["$0.5", "0.25 USD"], 0.75), (["0.5"] * 2, 0.5)])
def test_table_cost_is_per_step_only_if_it_varies(read, costs, expected):
    runs = read(*({"run_id": "r", "skill": "a", "cost": cost} for cost in costs))
    assert runs.run_cost.tolist() == [expected]


def test_outcomes_file_supplies_task_type_of_trace(read, tmp_path):
    outcomes = write_jsonl(tmp_path / "outcomes.jsonl", [{"trace_id": "t", "task_type": "rain"}])
    assert read(build_span(0, TOOL), outcomes=outcomes).types == ["rain"]


def test_outcomes_file_supplies_task_type(read, tmp_path):
    rows = [
        {"run_id": "t", "task_type": "rain"},
        {"task_id": "7", "task_type": "snow", "reward": 1},
    ]
    outcomes = write_jsonl(tmp_path / "outcomes.jsonl", rows)
    other_trace = build_span(0, TOOL | {"task_id": "7"}, trace_id="u")
    native_log = write_jsonl(tmp_path / "runs.jsonl", [{"run_id": "t", "steps": []}])
    runs = read(build_span(0, TOOL), other_trace, outcomes=outcomes)
    assert [(run.task_type, run.outcome) for run in get_records(runs)] == [
        ("rain", None),
        ("snow", 1),
    ]
    assert read_runs(native_log, outcomes=outcomes).types[-1] == "rain"
