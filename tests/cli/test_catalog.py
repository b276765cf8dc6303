"""`catalog`, `curate` without a library, and the summary of sources."""

import json

import pytest
from runs.samples import write_jsonl

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}


@pytest.fixture
def log_path(tmp_path):
    tools = [
        {"function": {"name": "get_weather", "description": "Forecast.", "parameters": SCHEMA}},
        {"type": "custom", "custom": {"name": "send_fax"}},
    ]
    call = {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "get_weather"}}]}
    return write_jsonl(tmp_path / "chat.jsonl", [{"messages": [call], "tools": tools}])


def test_catalog_writes_offered_tools(cli, log_path, tmp_path):
    cli("catalog", log_path, "--out", tmp_path / "tools.json")
    assert json.loads((tmp_path / "tools.json").read_text()) == [
        {"name": "get_weather", "description": "Forecast.", "inputSchema": SCHEMA},
        {"name": "send_fax"},
    ]


def test_catalog_rejects_empty_result_and_overwriting_its_source(cli, log_path, tmp_path):
    assert "one of the inputs" in cli("catalog", log_path, "--out", log_path, status=2).stderr
    empty_log = write_jsonl(tmp_path / "empty.jsonl", [{"steps": []}])
    assert "no offered or called tool" in cli("catalog", empty_log, status=2).stderr


def test_curate_uses_logged_tools_without_library(cli, log_path, tmp_path):
    result = cli("curate", "--logs", log_path, "--out", tmp_path / "plan.json", "--json")
    plan = json.loads(result.stdout)
    assert [decision["skill"] for decision in plan["decisions"]] == ["get_weather", "send_fax"]
    assert plan["library"].endswith("plan.tools.json")


@pytest.mark.parametrize("command", ["profile", "ingest"])
def test_command_shows_missing_fields(cli, log_path, tmp_path, command):
    (tmp_path / "tools.json").write_text('[{"name": "get_weather"}]')
    output = cli(command, tmp_path / "tools.json", "--logs", log_path).stdout
    assert "chat: no run has a request; if it is recorded, pass --column query=NAME" in output
    assert "no run has an offer" not in output


def test_custom_tool_and_partial_tool_list(cli, tmp_path):
    page = {"nextCursor": "2", "tools": [{"type": "custom", "custom": {"name": "run_sql"}}]}
    (tmp_path / "tools.json").write_text(json.dumps({"result": page}))
    result = json.loads(cli("check", tmp_path / "tools.json", "--json").stdout)
    assert [skill["name"] for skill in result["skills"]] == ["run_sql"]
    assert any("nextCursor" in finding["message"] for finding in result["findings"])
