"""One scenario, written in every format.

The user asks to fill in a form. The agent loads `pdf-fill`, fails to load `pdf-sign`, calls a
tool, and talks about `never-used`. Where the format has outcomes, `quality` is the grade.
"""

import csv
import json

import duckdb

REQUEST = "Fill in the form, my key is sk-ant-api03-Zx81Qw72Er63Ty54Ui45"
LISTING = ["pdf-fill", "pdf-sign", "never-used"]
PRIVATE = "PRIVATE WORDS about never-used/SKILL.md"
TIME = "2026-12-01T10:00:00Z"
NANOS = 1796119200 * 10**9
CALLS = [
    ("load_skill", {"skill_name": "pdf-fill"}, PRIVATE, False),
    ("load_skill", {"skill_name": "pdf-sign"}, "Error: no such skill", True),
    ("get_weather", {"city": PRIVATE}, PRIVATE, False),
]


def write_jsonl(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=1))
    return path


class Transcript:
    """A Claude Code session, written as it happens."""

    def __init__(self, session, names=LISTING, second=0):
        self.session, self.second, self.records = session, second, []
        if names is not None:
            self.listing(names)

    def add(self, type, **fields):
        stamp = f"2026-12-01T10:{self.second // 60:02}:{self.second % 60:02}Z"
        self.second += 1
        uuid = f"{self.session}-{self.second}"
        self.records.append(
            {"type": type, "uuid": uuid, "sessionId": self.session, "timestamp": stamp} | fields
        )
        return self

    def listing(self, names, initial=True):
        attachment = {"type": "skill_listing", "isInitial": initial, "names": names}
        return self.add("attachment", attachment=attachment)

    def user(self, content, **fields):
        return self.add("user", message={"role": "user", "content": content}, **fields)

    def reply(self, *blocks, id=None, tokens=10):
        usage = {"input_tokens": 0, "output_tokens": tokens}
        message = {"id": id or f"m{self.second}", "model": "m", "usage": usage}
        return self.add("assistant", message=message | {"content": list(blocks)})

    def tool(self, name, given, output="", error=False):
        id = f"t{self.second}"
        self.reply({"type": "tool_use", "id": id, "name": name, "input": given})
        result = {"type": "tool_result", "tool_use_id": id, "content": output, "is_error": error}
        return self.user([result])

    def skill(self, name):
        self.tool("Skill", {"skill": name}, f"Launching skill: {name}")
        return self.user(f"Base directory for this skill: /s/{name}\n{PRIVATE}", isMeta=True)

    def slash(self, name):
        return self.user(
            f"<command-message>x</command-message><command-name>/{name}</command-name>"
        )


def write_claude(directory, run, grade):
    session = Transcript(run).user(REQUEST).skill("pdf-fill")
    session.tool("Skill", {"skill": "pdf-sign"}, "Unknown skill", error=True)
    session.tool("mcp__sky__get_weather", *CALLS[2][1:]).reply({"type": "text", "text": PRIVATE})
    return write_jsonl(directory / f"{run}.jsonl", session.records)


def build_rollout(session, turn, commands, request=REQUEST, time=TIME):
    listing = "".join(f"- {name}: Helps. (file: /s/skills/{name}/SKILL.md)\n" for name in LISTING)
    listing = f"<skills_instructions>\n### Available skills\n{listing}### How to use\n- Note: x\n"

    def entry(role, text):
        content = [{"type": "input_text", "text": text}]
        return "response_item", {"type": "message", "role": role, "content": content}

    items = [("session_meta", {"id": session, "cwd": "/s"}), entry("developer", listing)]
    items += [("event_msg", {"type": "task_started", "turn_id": turn})]
    items += [entry("user", "<environment_context>x</environment_context>"), entry("user", request)]
    items += [("event_msg", {"type": "user_message", "message": request})]
    for n, (name, given, code) in enumerate(commands):
        call = {"type": "function_call", "name": name, "arguments": json.dumps(given)}
        output = f"Process exited with code {code}\nOutput:\n{PRIVATE}"
        items += [("response_item", call | {"call_id": f"c{n}"})]
        items += [
            (
                "response_item",
                {"type": "function_call_output", "call_id": f"c{n}", "output": output},
            )
        ]
    items += [("event_msg", {"type": "task_complete", "turn_id": turn})]
    return [{"timestamp": time, "type": kind, "payload": payload} for kind, payload in items]


def write_codex(directory, run, grade):
    commands = [("exec_command", {"cmd": f"cat skills/{LISTING[n]}/SKILL.md"}, n) for n in (0, 1)]
    commands += [("get_weather", CALLS[2][1], 0)]
    return write_jsonl(
        directory / f"rollout-{run}.jsonl", build_rollout(run, f"turn-of-{run}", commands)
    )


def write_otel(directory, run, grade):
    def entry(id, attributes, **fields):
        typed = [
            {"key": key, "value": {"doubleValue" if isinstance(v, float) else "stringValue": v}}
            for key, v in attributes.items()
        ]
        times = {"startTimeUnixNano": str(NANOS + id), "endTimeUnixNano": NANOS + 10**9}
        return {"traceId": run, "spanId": f"{id:x}", "attributes": typed} | times | fields

    asked = json.dumps([{"role": "user", "parts": [{"type": "text", "content": REQUEST}]}])
    spans = [entry(0, {"gen_ai.operation.name": "invoke_agent", "gen_ai.input.messages": asked})]
    for n, (name, given, output, failed) in enumerate(CALLS, 1):
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
        attributes |= {"gen_ai.tool.call.arguments": json.dumps(given)}
        attributes |= {"gen_ai.tool.call.result": output}
        spans.insert(0, entry(n * 10**6, attributes, status={"code": 2 * failed}))
    score = {"gen_ai.evaluation.name": "quality", "gen_ai.evaluation.score.value": grade}
    logs = [entry(0, score, eventName="gen_ai.evaluation.result")]
    records = [{"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]} for span in spans]
    records.append({"resourceLogs": [{"scopeLogs": [{"logRecords": logs}]}]})
    return write_jsonl(directory / f"{run}.jsonl", records)


def write_openinference(directory, run, grade):
    root = {"openinference.span.kind": "LLM", "input.value": REQUEST}
    root |= {"evaluations.0.evaluation.name": "quality", "evaluations.0.evaluation.score": grade}
    spans = [{"span_id": "root", "start_time": NANOS, "attributes": root, "status": {"code": "OK"}}]
    for n, (name, given, output, _) in enumerate(CALLS):
        asked = f"llm.output_messages.0.message.tool_calls.{n}.tool_call.function."
        root |= {asked + "name": name, asked + "arguments": json.dumps(given)}
        tool = {"openinference.span.kind": "TOOL", "tool.name": name, "output.value": output}
        tool["input.value"] = json.dumps(given)
        spans.append({"span_id": f"s{n}", "start_time": NANOS + 10**9 + n, "attributes": tool})
    return write_json(directory / f"{run}.json", [span | {"trace_id": run} for span in spans])


def _build_observations(run):
    for n, (name, given, output, failed) in enumerate(CALLS):
        yield {"id": f"{run}-{n}", "type": "TOOL", "name": name, "input": json.dumps(given)} | {
            "output": output,
            "level": "ERROR" if failed else "DEFAULT",
        }


def write_langfuse(directory, run, grade):
    seen = [o | {"traceId": run, "startTime": TIME} for o in _build_observations(run)]
    scores = [{"id": "q", "name": "quality", "value": grade}, {"name": "toxicity", "value": 1}]
    trace = {"id": run, "timestamp": TIME, "input": json.dumps(REQUEST), "scores": scores}
    trace |= {"observations": seen, "tags": ["skill:pdf-fill"]}
    return write_json(directory / f"{run}.json", {"trace": trace, "observations": seen})


def write_csv(path, rows, **dialect):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_langfuse_export(directory, run, grade):
    directory, time = directory / run, "2026-12-01 10:00:00.000000"
    trace = {"id": run, "timestamp": time, "tags": [], "input": REQUEST}
    write_jsonl(directory / "traces" / "0.jsonl", [trace])
    seen = [o | {"trace_id": run, "start_time": time} for o in _build_observations(run)]
    write_csv(directory / "observations" / "0.csv", seen)
    score = {"id": "q", "trace_id": run, "name": "quality", "value": grade, "data_type": "NUMERIC"}
    write_json(directory / "scores" / "0.json", {"data": [score], "meta": {"page": 1}})
    return directory


def write_chat(directory, run, grade):
    messages = [{"role": "system", "content": PRIVATE}, {"role": "user", "content": REQUEST}]
    for name, given, output, _ in CALLS:
        call = {"id": "same", "function": {"name": name, "arguments": json.dumps(given)}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": "same", "content": output})
    record = {"id": run, "timestamp": TIME, "quality": grade, "messages": messages}
    return write_jsonl(directory / f"{run}.jsonl", [record])


def write_atif(directory, run, grade):
    trial, steps = directory / run, [{"source": "user", "message": REQUEST, "timestamp": TIME}]
    for name, given, output, failed in CALLS:
        call = {"tool_call_id": "c", "function_name": name, "arguments": given}
        result = {"source_call_id": "c", "content": output, "extra": {"is_error": failed}}
        steps.append(
            {"source": "agent", "tool_calls": [call], "observation": {"results": [result]}}
        )
    head = {"schema_version": "ATIF-v1.7", "session_id": "same in every trial"}
    first = head | {"steps": steps[:2], "continued_trajectory_ref": "trajectory.cont-1.json"}
    copied = [step | {"is_copied_context": True} for step in steps[:2]]
    write_json(trial / "agent" / "trajectory.json", first)
    write_json(trial / "agent" / "trajectory.cont-1.json", head | {"steps": copied + steps[2:]})
    write_claude(trial / "agent" / "sessions", run, grade)
    result = {"task_name": "form", "verifier_result": {"rewards": {"quality": grade}}}
    write_json(trial / "result.json", result)
    return trial


def _build_rows(run, grade):
    shared = {"Run ID": run, "timestamp": TIME, "query": REQUEST, "quality": grade}
    steps = [(2, "pdf-sign", "error"), (1, "pdf-fill", "OK")]
    return [shared | {"step": n, "Skill": skill, "status": status} for n, skill, status in steps]


def write_table_csv(directory, run, grade):
    return write_csv(directory / f"{run}.csv", _build_rows(run, grade), delimiter=";")


def write_table_jsonl(directory, run, grade):
    return write_jsonl(directory / f"{run}.jsonl", _build_rows(run, grade))


def write_table_parquet(directory, run, grade):
    rows, path = write_table_jsonl(directory, run, grade), directory / f"{run}.parquet"
    duckdb.read_json(str(rows)).write_parquet(str(path))
    rows.unlink()
    return path


def write_native(directory, run, grade):
    steps = [
        {"skill": "pdf-fill", "arguments": PRIVATE},
        {"skill": "pdf-sign", "status": "failure"},
    ]
    record = {"run_id": run, "timestamp": TIME, "query": REQUEST, "quality": grade, "steps": steps}
    return write_jsonl(directory / f"{run}.jsonl", [record])


HOSTS = [write_claude, write_codex]
TRACES = [
    write_otel,
    write_openinference,
    write_langfuse,
    write_langfuse_export,
    write_chat,
    write_atif,
]
TABLES = [write_table_csv, write_table_jsonl, write_table_parquet, write_native]


def get_records(runs):
    return list(runs.records(range(len(runs))))


def get_skill_calls(runs):
    """The skills of each run, with `!` after a call that failed."""
    return [
        [step.skill + "!" * (step.status != "success") for step in run.steps]
        for run in get_records(runs)
    ]
