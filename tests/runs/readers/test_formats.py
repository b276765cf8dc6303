"""Format-specific reader behaviour."""

import json

import numpy as np
import pytest
from runs import samples
from runs.samples import (
    Transcript,
    build_rollout,
    get_records,
    get_skill_calls,
    write_csv,
    write_json,
    write_jsonl,
)

from skillwinnow import InputError, Library, read_runs


@pytest.fixture
def read(tmp_path, library):
    def write_and_read(*files, **options):
        for n, records in enumerate(files):
            write_jsonl(tmp_path / "logs" / f"{n}.jsonl", getattr(records, "records", records))
        return read_runs(tmp_path / "logs", library=library, **options)

    return write_and_read


def test_slash_command_counts_unless_built_in(read):
    session = (
        Transcript("s").slash("model").user("<local-command-stdout>Set</local-command-stdout>")
    )
    session.slash("changelog").reply().slash("not-a-skill").reply()
    session.slash("review").user("Base directory for this skill: /s/review", isMeta=True).reply()
    session.slash("pdf-fill").skill("pdf-fill")
    assert get_skill_calls(read(session)) == [["changelog"], [], ["review"], ["pdf-fill"]]


def test_only_reading_skill_file_counts_as_call(read):
    session = Transcript("s").user("Use never-used: <command-name>/never-used</command-name>")
    for tool in ("Edit", "Write", "Grep"):
        session.tool(tool, {"file_path": "/s/never-used/SKILL.md"})
    session.tool("Read", {"file_path": "/s/notes.md"}, "/s/never-used/SKILL.md")
    for _ in range(2):
        session.tool("Read", {"file_path": "C:\\s\\pdf-fill\\SKILL.md"})
    session.add("attachment", attachment={"type": "invoked_skills", "skills": [{"name": "model"}]})
    session.user("This session is continued.", isCompactSummary=True)
    assert get_skill_calls(read(session)) == [["pdf-fill"]]


def test_resumed_sessions_are_deduplicated_and_subagents_included(read, tmp_path):
    first = Transcript("s").user("one").skill("pdf-fill").user("two").tool("Agent", {})
    helper = Transcript("s", None, second=first.second + 10).user("help").skill("changelog")
    resumed = Transcript("t", None, second=60).user("three").skill("pdf-fill")
    replayed = [record | {"sessionId": "t"} for record in first.records]
    forked = [*first.records[2:4], *helper.records]
    write_jsonl(tmp_path / "logs" / "s" / "subagents" / "agent-1.jsonl", forked)
    runs = read(first, replayed + resumed.records)
    assert get_skill_calls(runs) == [["pdf-fill"], ["changelog"], ["pdf-fill"]]


def test_request_gets_current_skill_listing(read):
    session = Transcript("s", None).user("zero").reply().user("one").listing(["a"]).reply()
    session.user("two").reply().listing(["b"], initial=False).user("three").reply()
    old = {"type": "skill_listing", "content": "- kit:c: Does c.\n- d\n"}
    other = Transcript("t", None, 60).add("attachment", attachment=old).user("four")
    offers = [run.available for run in get_records(read(session, other))]
    assert offers == [None, ["a"], ["a", "b"], ["a", "b"], ["kit:c", "d"]]


def test_invalid_line_number_is_correct_across_blocks(read):
    session = Transcript("s")
    for _ in range(3):
        session.user("go " * 30_000).skill("pdf-fill")
    runs = read([*session.records, "oops"])
    assert len(runs) == 3 and f"0.jsonl:{len(session.records) + 1}: " in runs.skipped[0]


def test_reply_tokens_are_counted_once(read):
    session = Transcript("s").user("go").skill("pdf-fill")
    session.reply(id="m", tokens=5).reply(id="m", tokens=40).reply(id="n", tokens=2.0)
    assert read(session).tokens.tolist() == [42]


def test_session_outcome_merges_turns(read, tmp_path):
    session = Transcript("s").user("one").skill("pdf-fill").user("two").skill("changelog")
    outcomes = write_jsonl(
        tmp_path / "outcomes.jsonl", [{"sessionId": "s", "task_success": "True"}]
    )
    runs = read(session, outcomes=outcomes)
    assert (get_skill_calls(runs), runs.outcome.tolist()) == ([["pdf-fill", "changelog"]], [1])


@pytest.mark.parametrize(
    ("command", "used"),
    [
        ("sed -n '1,200p' skills/a/SKILL.md", ["a"]),
        ("cd skills/a && cat SKILL.md | head", ["a"]),
        ("cat skills/a/SKILL.md 'my skills/b/SKILL.md' 2>/dev/null", ["a", "b"]),
        (["bash", "-lc", "pwd; nl skills/a/SKILL.md"], ["a"]),
        ("X=1 uv run python skills/a/scripts/go.py; ./skills/b/scripts/go.sh", ["a", "b"]),
        ("cat skills/a/SKILL.md\npython skills/a/scripts/go.py", ["a"]),
        ("Get-Content C:\\skills\\a\\SKILL.md", ["a"]),
        ("ls skills/a/SKILL.md; wc -l skills/a/SKILL.md; grep x skills/a/SKILL.md", []),
        ("echo 'cat skills/a/SKILL.md'; cat skills/*/SKILL.md", []),
        ("sed -i s/x/y/ skills/a/SKILL.md; cat notes > skills/a/SKILL.md", []),
        ("cat > notes <<'END'\ncat skills/a/SKILL.md\nEND", []),
        ("python shop/scripts/build.py skills/a/scripts/go.py; cat 'skills", []),
    ],
)
def test_shell_command_skill_detection(read, command, used):
    assert get_skill_calls(
        read(build_rollout("s", "turn", [("shell", {"command": command}, 0)]))
    ) == [used]


def test_codex_forks_explicit_skills_and_programs(read):
    parent = build_rollout("s", "first", [("exec_command", {"cmd": "cat skills/a/SKILL.md"}, 0)])
    fork = [line | {"timestamp": "2026-12-02T00:00:00Z"} for line in parent]
    fork += build_rollout("t", "second", [], time="2026-12-03T00:00:00Z")[:-1]
    skill = "<skill>\n<name>changelog</name>\n<path>/s/changelog/SKILL.md</path></skill>"
    program = 'await tools.exec_command({cmd: "cat \\"b/SKILL.md\\""})'
    for payload in (
        {"type": "message", "role": "user", "content": [{"text": skill}]},
        {"type": "custom_tool_call", "name": "exec", "call_id": "x", "input": program},
    ):
        fork.append({"type": "response_item", "payload": payload})
    item = {"type": "CommandExecution", "id": "y", "command": ["cat", "c/SKILL.md"]}
    fork.append({"type": "event_msg", "payload": {"type": "item_completed", "item": item}})
    assert get_skill_calls(read(parent, fork)) == [["a"], ["changelog", "b"]]


def test_codex_exec_events(read):
    item = {"id": "1", "type": "command_execution", "command": "sh -c 'cat a/SKILL.md'"}
    events = [{"type": "thread.started", "thread_id": "s"}, {"type": "item.started", "item": item}]
    events.append({"type": "item.completed", "item": item | {"exit_code": 1}})
    assert get_skill_calls(read(events)) == [["a!"]]


def span(id, attributes, trace="t", **fields):
    return {"trace_id": trace, "span_id": id, "attributes": attributes} | fields


def test_spans_resources_late_feedback_and_other_services(read):
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.skill.name": "a"}
    late = {"annotations.0.annotation.name": "right", "annotations.0.annotation.label": "correct"}
    traces = [span("1", tool), span("2", tool | {"gen_ai.skill.resource.name": "notes.md"})]
    traces.append(span("3", {"http.method": "GET"}, trace="web"))
    runs = read(traces, [span("4", late, "later", links=[{"trace_id": "t"}])], score="right")
    assert (get_skill_calls(runs), runs.outcome.tolist()) == ([["a"]], [1])


def test_joined_outcome_overrides_logged_outcome(read, tmp_path):
    scored = {"gen_ai.evaluation.name": "task_success", "gen_ai.evaluation.score.label": "pass"}
    trace = [span("1", {"gen_ai.operation.name": "invoke_agent"} | scored)]
    outcomes = write_jsonl(tmp_path / "outcomes.jsonl", [{"trace_id": "t", "task_success": False}])
    assert read(trace).outcome.tolist() == [1]
    assert read(trace, outcomes=outcomes).outcome.tolist() == [0]


def test_requested_call_counts_without_tool_spans(read):
    key = "llm.output_messages.0.message.tool_calls.0.tool_call.function."
    asked = {key + "name": "skill_view", key + "arguments": '{"name": "a"}'}
    assert get_skill_calls(read([span("1", asked | {"openinference.span.kind": "LLM"})])) == [["a"]]


def test_missing_or_out_of_range_score_is_reported(tmp_path, caplog):
    path = samples.write_langfuse(tmp_path, "run", 7)
    read_runs(path)
    assert "--score: quality, toxicity" in caplog.text
    with pytest.raises(InputError, match="unknown score 'qualty'; the logs have quality"):
        read_runs(path, score="qualty")
    with pytest.raises(InputError, match="quality 7 is not between 0 and 1; give --threshold"):
        read_runs(path, score="quality")
    with pytest.raises(InputError, match="must be a finite number"):
        read_runs(path, score="quality", threshold=float("nan"))
    assert read_runs(path, score="quality", threshold=5).outcome.tolist() == [1]


def test_repeated_conversation_is_two_attempts(read):
    call = {"id": "1", "function": {"name": "load_skill", "arguments": "{not json"}}
    record = {"task_id": 4, "reward": 0.0, "traj": [{"role": "assistant", "tool_calls": [call]}]}
    runs = read([record, record])
    assert (get_skill_calls(runs), runs.outcome.tolist(), runs.task.tolist()) == (
        [[], []],
        [0, 0],
        [0, 0],
    )


def build_conversation(*skills):
    messages = [{"role": "user", "content": "Do the form"}]
    for skill in skills:
        call = {"id": skill, "function": {"name": "load_skill", "arguments": {"name": skill}}}
        messages += [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": ""}]
    return messages


@pytest.mark.parametrize(
    "records",
    [
        [build_conversation("a", "b"), build_conversation("c")],
        [{"messages": build_conversation(*skills)} for skills in ("", "a", "ab", "", "c")],
        [
            m | {"conversation_id": skills}
            for skills in ("ab", "c")
            for m in build_conversation(*skills)
        ],
    ],
    ids=["a list a line", "each request to the model", "a message a line"],
)
def test_conversation_layouts_give_equal_calls(read, records):
    assert sorted(get_skill_calls(read(records))) == [["a", "b"], ["c"]]


def test_calls_in_a_reply_and_in_the_responses_api(read):
    asked, reply, _ = build_conversation("a")
    call = {"type": "function_call", "call_id": "c", "name": "skill", "arguments": {"skill": "b"}}
    result = {"type": "function_call_output", "call_id": "c", "output": "Error: no such skill"}
    first = {"messages": [asked], "choices": [{"message": reply}], "metadata": {"reward": 1}}
    runs = read([first, {"messages": [asked, call, result], "reward": 0}])
    assert sorted(zip(get_skill_calls(runs), runs.outcome, strict=True)) == [
        (["a"], 1),
        (["b!"], 0),
    ]


def test_only_overlapping_spans_are_deduplicated(read):
    call = {"gen_ai.tool.name": "skill", "gen_ai.tool.call.id": "call_0", "gen_ai.skill.name": "a"}
    times = [(0, 5), (1, 4), (5, 6)]
    spans = [
        span(f"s{a}", call, start_time=1791882000 + a, end_time=1791882000 + b) for a, b in times
    ]
    assert get_skill_calls(read(spans)) == [["a", "a"]]


def test_error_column_and_outcome_hint(library, tmp_path, caplog):
    rows = "".join(f"1,a,{error},true\n" for error in ("", "FALSE", "failed", "No such file"))
    (path := tmp_path / "steps.csv").write_text(f"run_id,skill,error,Success\n{rows}")
    assert get_skill_calls(read_runs(path, library=library)) == [["a", "a", "a!", "a!"]]
    assert "--score: Success" in caplog.text


def test_total_row_is_ignored(library, tmp_path):
    (tmp_path / "steps.csv").write_text("run_id,skill,tokens\n1,a,5\n2,,\nTotal,,5\n")
    assert get_skill_calls(read_runs(tmp_path / "steps.csv", library=library)) == [["a"], []]


def test_harbor_rewards(tmp_path):
    trial = samples.write_atif(tmp_path, "trial", 1)
    (trial / "verifier").mkdir()
    (trial / "verifier" / "reward.txt").write_text("0\n")
    write_json(trial / "result.json", {"verifier_result": None, "exception_info": {}})
    write_json(trial / "lock.json", {"skills": [{"name": "pdf-fill"}]})
    assert np.isnan(read_runs(trial).outcome).all()
    (trial / "result.json").unlink()
    (run,) = get_records(read_runs(f"{trial}/agent/*.json"))
    assert (run.task_success, run.available) == (False, ["pdf-fill"])


def test_column_flags_override_config(cli, library, tmp_path):
    rows = [("a", "pdf-fill", 0, ""), ("b", "", 0, "no"), ("a", "pdf-fill", 1, "yes")]
    rows = [dict(zip(("job", "used", "broke", "won"), row, strict=True)) for row in rows]
    path = write_csv(tmp_path / "steps.csv", rows)
    assert "--column skill=COLUMN" in cli("profile", library.path, "--logs", path, status=2).stderr
    config = '[logs.columns]\nskill = "used"\nfailed = "broke"\ntask_success = "won"\nrun_id = "x"'
    (library.path / "skillwinnow.toml").write_text(config)
    done = cli("profile", library.path, "--logs", path, "--column", "run_id=job", "--json")
    actual = json.loads(done.stdout)
    (skill,) = [skill for skill in actual["skills"] if skill["calls"]]
    assert (actual["runs"], skill["calls"], skill["failures"]) == (2, 2, 1)
    runs = read_runs(path, library=Library.open(library.path), columns={"run_id": "job"})
    assert runs.outcome.tolist() == [1, 0]
    with pytest.raises(InputError, match="--column status=typo matches nothing"):
        read_runs(path, columns={"run_id": "job", "skill": "used", "status": "typo"})


def test_conflicting_task_outcomes_raise(read, tmp_path):
    records = [{"task_id": task, "steps": []} for task in (1, 2, 1)]
    path = write_jsonl(tmp_path / "outcomes.jsonl", [{"task_id": "1", "reward": 0.5}])
    np.testing.assert_equal(read(records, outcomes=path).outcome, [0.5, np.nan, 0.5])
    write_jsonl(path, [{"task_id": 1, "reward": reward} for reward in (1, 0, 0)])
    with pytest.raises(InputError, match=r"outcomes\.jsonl:2: an earlier row gives '1' another"):
        read(records, outcomes=path)
