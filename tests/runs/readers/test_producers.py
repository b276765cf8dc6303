"""The output of real producers, and the records particular to one host."""

from pathlib import Path

import pytest
from runs import trace_samples
from runs.samples import (
    Transcript,
    build_rollout,
    get_records,
    get_skill_calls,
    write_jsonl,
)

from skillwinnow import ingest, read_runs

FIXTURES = Path(__file__).parent / "fixtures"
READ_SKILL = [("exec_command", {"cmd": "cat skills/pdf-fill/SKILL.md"}, 0)]


@pytest.mark.parametrize("name", ["langsmith.jsonl", "mlflow.json", "otlp.pb"])
def test_real_trace_is_read(name):
    runs = read_runs(FIXTURES / name)
    [run] = get_records(runs)
    assert get_skill_calls(runs) == [["get_weather", "get_weather!"]]
    assert run.query == "What is the weather in Oslo and Atlantis?"
    assert (run.task_type, run.tokens, runs.skipped) == ("weather", 220, [])


@pytest.mark.parametrize(
    ("name", "host", "calls"),
    [
        ("gemini.jsonl", "Gemini CLI", ["pdf-fill", "pdf-sign!"]),
        ("opencode.json", "OpenCode", ["pdf-fill!", "pdf-sign!"]),
    ],
)
def test_real_transcript_names_host_and_directory(library, name, host, calls):
    runs = read_runs(FIXTURES / name, library=library)
    [run], [provenance] = get_records(runs), runs.provenances
    assert (get_skill_calls(runs), run.query, run.tokens) == ([calls], "Fill in the form", 440)
    assert (provenance.host, provenance.working_directory) == (host, "/project")


def test_opencode_events_and_export_are_one_run():
    events = FIXTURES / "opencode_events.jsonl"
    for runs in (read_runs(events), read_runs(events, FIXTURES / "opencode.json")):
        assert get_skill_calls(runs) == [["pdf-fill!", "pdf-sign!"]]
        assert (runs.run_tokens[0], runs.run_cost[0]) == pytest.approx((440, 0.00048))


def test_opencode_fork_counts_once(tmp_path):
    text = (FIXTURES / "opencode.json").read_text()
    (tmp_path / "fork.json").write_text(text.replace("msg_", "msg_0").replace("ses_", "ses_0"))
    runs = read_runs(FIXTURES / "opencode.json", tmp_path / "fork.json")
    assert (get_skill_calls(runs), runs.run_tokens[0]) == ([["pdf-fill!", "pdf-sign!"]], 440)


def test_opencode_subagent_joins_parent_and_reading_creates_no_file(tmp_path, library):
    trace_samples.write_opencode_database(tmp_path / "data", "parent", None)
    trace_samples.write_opencode_database(tmp_path / "data", "child", None, parent_id="parent")
    runs = read_runs(tmp_path / "data", library=library)
    assert get_skill_calls(runs) == [["pdf-fill", "pdf-sign!"] * 2]
    assert [path.name for path in (tmp_path / "data").iterdir()] == ["opencode.db"]


def test_codex_subagent_joins_parent_and_approval_review_is_ignored(tmp_path):
    write_jsonl(tmp_path / "logs/parent.jsonl", build_rollout("parent", "turn-1", []))
    sources = {"child": {"thread_spawn": {"depth": 1}}, "review": {"other": "guardian"}}
    for name, source in sources.items():
        lines = build_rollout(name, f"turn-{name}", READ_SKILL, request=f"Act as {name}")
        lines[0]["payload"] |= {"parent_thread_id": "parent", "source": {"subagent": source}}
        write_jsonl(tmp_path / f"logs/{name}.jsonl", lines)
    assert get_skill_calls(read_runs(tmp_path / "logs")) == [["pdf-fill"]]


def test_queued_request_starts_a_run(tmp_path):
    session = Transcript("s").user("Fix the build").skill("changelog")
    for mode, prompt in (("task-notification", "Job finished"), ("prompt", "Fill in the form")):
        attachment = {"type": "queued_command", "commandMode": mode, "prompt": prompt}
        session.add("attachment", attachment=attachment)
    runs = read_runs(write_jsonl(tmp_path / "s.jsonl", session.skill("pdf-fill").records))
    assert get_skill_calls(runs) == [["changelog"], ["pdf-fill"]]
    assert [run.query for run in get_records(runs)] == ["Fix the build", "Fill in the form"]


def test_stream_json_with_partial_messages(tmp_path):
    records = [{"type": "system", "subtype": "init", "skills": ["pdf-fill"]}]
    records += [{"type": "stream_event", "event": {}}] * 80
    records += [{"type": "assistant", "message": {"model": "m", "content": []}}]
    records += [{"type": "result", "total_cost_usd": 0.5}]
    lines = [record | {"session_id": "s", "uuid": str(n)} for n, record in enumerate(records)]
    [run] = get_records(read_runs(write_jsonl(tmp_path / "stream.jsonl", lines)))
    assert (run.available, run.cost) == (["pdf-fill"], 0.5)


def test_overwritten_chat_log_is_a_new_run_and_a_grown_one_is_not(tmp_path, library):
    def ingest_conversation(*skills):
        messages = [{"role": "user", "content": "Do the form"}]
        for skill in skills:
            call = {"id": skill, "function": {"name": "skill", "arguments": {"name": skill}}}
            messages.append({"role": "assistant", "tool_calls": [call]})
        return ingest(library, write_jsonl(tmp_path / "chat.jsonl", messages)).added

    assert ingest_conversation("pdf-fill") == 1
    assert ingest_conversation("pdf-fill", "pdf-sign") == 0
    assert ingest_conversation("changelog") == 1
    stored_calls = sorted(get_skill_calls(read_runs(library=library)))
    assert stored_calls == [["changelog"], ["pdf-fill", "pdf-sign"]]
