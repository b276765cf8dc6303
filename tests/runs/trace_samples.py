"""The scenario of `samples`, in the formats of tracing backends and of further hosts."""

import base64
import json
import sqlite3
from contextlib import closing
from zlib import crc32

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData
from runs.samples import (
    CALLS,
    LISTING,
    NANOS,
    PRIVATE,
    REQUEST,
    TIME,
    write_json,
    write_jsonl,
    write_otel,
)

MILLISECONDS = NANOS // 10**6


def _read_otel_requests(directory, run, grade):
    path = write_otel(directory, run, grade)
    requests = [json.loads(line) for line in path.read_text().splitlines()]
    path.unlink()
    return requests


def _get_entry(request):
    [[resource]] = request.values()
    [[scope]] = resource.values()
    [[entry]] = scope.values()
    return entry


def write_otlp_protobuf(directory, run, grade):
    content = b""
    for request in _read_otel_requests(directory, run, grade):
        entry = _get_entry(request)
        for key in ("traceId", "spanId"):
            entry[key] = base64.b64encode(entry[key].encode().ljust(16)).decode()
        entry["attributes"].append({"key": "session.id", "value": {"stringValue": run}})
        message = TracesData() if "resourceSpans" in request else LogsData()
        data = ParseDict(request, message, ignore_unknown_fields=True).SerializeToString()
        content += len(data).to_bytes(4) + data
    (directory / f"{run}.pb").write_bytes(content)


def write_jaeger(directory, run, grade):
    def convert_tags(entry):
        return [{"key": a["key"], "value": min(a["value"].values())} for a in entry["attributes"]]

    *entries, evaluation = map(_get_entry, _read_otel_requests(directory, run, grade))
    spans = []
    for entry in entries:
        error = {"key": "error", "value": entry.get("status") == {"code": 2}}
        span = {"traceID": run, "spanID": entry["spanId"], "tags": [*convert_tags(entry), error]}
        spans.append(span | {"startTime": int(entry["startTimeUnixNano"]) // 1000, "duration": 9})
    spans[-1]["logs"] = [{"timestamp": NANOS // 1000, "fields": convert_tags(evaluation)}]
    response = {"total": 0, "limit": 0, "offset": 0, "errors": None}
    trace = {"traceID": run, "spans": spans, "processes": {}}
    write_json(directory / f"{run}.json", {"data": [trace]} | response)


def write_mlflow(directory, run, grade):
    def build_span(index, name, span_type, inputs, outputs, failed=False):
        values = {"spanType": span_type, "spanInputs": inputs, "spanOutputs": outputs}
        return {
            "span_id": str(index),
            "name": name,
            "start_time_unix_nano": NANOS + index * 10**6,
            "status": {"code": "STATUS_CODE_ERROR" if failed else "STATUS_CODE_OK"},
            "attributes": {f"mlflow.{key}": json.dumps(value) for key, value in values.items()},
        }

    spans = [build_span(0, "agent", "AGENT", {"question": REQUEST}, PRIVATE)]
    spans += [build_span(n, name, "TOOL", *rest) for n, (name, *rest) in enumerate(CALLS, 1)]
    assessments = [
        {"assessment_id": "a", "assessment_name": "quality", "feedback": {"value": grade}},
        {"assessment_name": "quality", "feedback": {"value": 0}, "valid": False},
    ]
    info = {"trace_id": run, "request_time": TIME, "assessments": assessments}
    write_jsonl(directory / f"{run}.jsonl", [{"info": info, "data": {"spans": spans}}])


def write_langsmith(directory, run, grade):
    common = {"trace_id": run, "start_time": TIME}
    records = [{"id": run, "name": "agent", "run_type": "chain", "inputs": {"input": REQUEST}}]
    for index, (name, arguments, output, failed) in enumerate(CALLS):
        records.append(
            {"id": f"{run}-{index}", "name": name, "run_type": "tool", "inputs": arguments}
            | ({"error": output} if failed else {"outputs": {"output": output}})
        )
    records.append({"run_id": run, "key": "quality", "score": grade, "modified_at": TIME})
    write_jsonl(directory / f"{run}.jsonl", [record | common for record in records])


def write_gemini(directory, run, grade):
    records = [{"sessionId": run, "projectHash": "hash", "kind": "main"}]
    records.append({"id": run, "timestamp": TIME, "type": "user", "content": [{"text": REQUEST}]})
    for index, (name, arguments, output, failed) in enumerate(CALLS):
        call = {"id": "call", "name": "activate_skill", "args": arguments, "status": "scheduled"}
        if name == "get_weather":
            call |= {"name": f"mcp_sky_{name}", "displayName": f"{name} (sky MCP Server)"}
        result = [{"functionResponse": {"response": {"error" if failed else "output": output}}}]
        finished_call = call | {"status": "error" if failed else "success", "result": result}
        call["description"] = f"Loads a skill (Available: {', '.join(map(repr, LISTING))})."
        reply = {"id": f"{run}-{index}", "timestamp": TIME, "type": "gemini", "model": "m"}
        records += [reply | {"toolCalls": [entry]} for entry in (call, finished_call)]
        records.append({"id": f"{run}-result-{index}", "type": "user", "content": result})
    write_jsonl(directory / f"session-{run}.jsonl", records)


def build_opencode_session(run):
    parts = []
    for index, (name, arguments, output, failed) in enumerate(CALLS):
        state = {"status": "error", "error": output} if failed else {"output": output}
        tool = "skill" if name == "load_skill" else f"sky_{name}"
        state["input"] = arguments
        parts.append({"type": "tool", "tool": tool, "callID": f"{run}-{index}", "state": state})
    start_time = MILLISECONDS + crc32(run.encode()) % 1000
    request = {"id": f"{run}-1", "role": "user", "time": {"created": start_time}}
    messages = [
        {"info": request, "parts": [{"type": "text", "text": REQUEST}]},
        {"info": {"id": f"{run}-2", "role": "assistant", "modelID": "m"}, "parts": parts},
    ]
    return {"info": {"id": run, "slug": run, "directory": "/project"}, "messages": messages}


def write_opencode(directory, run, grade):
    write_json(directory / f"{run}.json", build_opencode_session(run))


def write_opencode_database(directory, run, grade, parent_id=None):
    directory.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(directory / "opencode.db", autocommit=True)) as database:
        database.executescript("""
            PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;
            CREATE TABLE IF NOT EXISTS session (id, parent_id, directory, time_created);
            CREATE TABLE IF NOT EXISTS message (id, session_id, time_created, data);
            CREATE TABLE IF NOT EXISTS part (id, message_id, data);
        """)
        database.execute("INSERT INTO session VALUES (?, ?, '/project', 0)", [run, parent_id])
        for message in build_opencode_session(run)["messages"]:
            message_id = message["info"].pop("id")
            row = [message_id, run, json.dumps(message["info"])]
            database.execute("INSERT INTO message VALUES (?, ?, 0, ?)", row)
            for index, part in enumerate(message["parts"]):
                row = [index, message_id, json.dumps(part)]
                database.execute("INSERT INTO part VALUES (?, ?, ?)", row)
