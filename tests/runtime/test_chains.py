import asyncio
import json
import subprocess
import sys

import pytest

from skillwinnow import Chain, InputError, RefusedError

# Records each call, and fails on a word while the data directory has a file of that name.
SHOUT = """
with (context.data / "calls").open("a") as file:
    file.write(payload["word"] + " ")
if (context.data / payload["word"]).exists():
    raise SkillError("not now")
return {"loud": payload["word"].upper(), "size": len(payload["word"])}
"""
CHAIN = """\
name: shouting
input_schema: {words: "string[]", glue: {type: string, default: "-"}}
steps:
  - {id: first, skill: shout, input: {word: hello}}
  - {id: each, skill: shout, for_each: $input.words, input: {word: $item}}
  - id: joined
    skill: join
    input: {parts: $each.*.loud, glue: $input.glue}
output: "${first.loud}: $joined.text for $$5"
"""


@pytest.fixture
def runtime(write_package, open_runtime, tmp_path):
    shout_output = {"loud": "string", "size": "integer"}
    write_package("shout", SHOUT, input_schema={"word": "string"}, output_schema=shout_output)
    join_input = {
        "parts": "string[]",
        "glue": {"type": "string", "enum": ["-", "+"], "default": "+"},
    }
    code = "return {'text': payload['glue'].join(payload['parts'])}"
    write_package("join", code, input_schema=join_input, output_schema={"text": "string"})
    (tmp_path / "chain.yaml").write_text(CHAIN)
    return open_runtime("[runtime]\nchain_workers = 2")


def read_calls(runtime):
    return sorted((runtime.state_directory / "data" / "calls").read_text().split())


def test_chain_is_logged_as_one_run(runtime, tmp_path, read_logged_runs):
    chain = Chain.load(tmp_path / "chain.yaml")
    assert chain.run(runtime, {"words": ["a", "$first", "a"]}).output == "HELLO: A-$FIRST-A for $5"
    (record,) = read_logged_runs(runtime)
    assert (record.task_type, len(record.steps), record.available) == ("shouting", 5, None)
    assert chain.run(runtime, {"words": []}).output == "HELLO:  for $5"


def test_chain_builder_runs_inside_event_loop(runtime):
    chain = Chain().step("a", "shout", {"word": "x"}).step("b", "join", {"parts": ["$a.loud", "y"]})

    async def run_sync_and_async():
        return [chain.run(runtime).output, (await chain.arun(runtime)).output]

    assert asyncio.run(run_sync_and_async()) == [{"text": "X+y"}] * 2


@pytest.mark.parametrize(
    ("step", "expected_message"),
    [
        (("b", "shout", {"word": "$a.lound"}), "unknown field lound; expected loud, size"),
        (("b", "shout", {"word": "$a.size"}), "must be string, got integer"),
        (("b", "shout", {"word": "$later.loud"}), "not an earlier step"),
        (("b", "shout", {"word": "$item"}), "not an earlier step"),
        (("b", "shout", {"word": "$a.loud.more"}), "has no more"),
        (("b", "shout", {"word": 5}), "word: 5"),
        (("b", "shout", {}), "requires word"),
        (("b", "shout", "$a"), "requires word"),
        (("b", "join", {"parts": ["$a.loud", "$a.size"]}), "got integer"),
        (("b", "join", {"parts": "all $a.loud"}), "array"),
        (("b", "join", {"parts": [], "glue": "*"}), "glue"),
        (("b", "join", {"parts": [], "gule": "+"}), "unknown field gule"),
        (("b", "shuot", {}), "shout"),
        (("a", "shout", {"word": "x"}), "unique identifier"),
    ],
)
def test_chain_reports_errors_before_running(runtime, step, expected_message):
    with pytest.raises(InputError, match=expected_message):
        Chain().step("a", "shout", {"word": "x"}).step(*step).run(runtime)
    assert not (runtime.state_directory / "data" / "calls").exists()


def test_check_reports_all_errors(runtime):
    chain = Chain(output="$c").step("a", "shout", {"word": "x"}, after=["b"])
    assert len(chain.step("b", "shout", {"word": "$item"}, for_each="$a.size").check(runtime)) == 3


def test_chain_runs_steps_and_items_concurrently(write_package, open_runtime):
    code = """
        (context.data / payload["me"]).touch()
        while len(os.listdir(context.data)) < 3:
            time.sleep(0.01)
        return payload["me"]
    """
    write_package("meet", code, timeout_seconds=10)
    chain = Chain().step("one", "meet", {"me": "a"})
    chain = chain.step("two", "meet", {"me": "$item"}, for_each=["b", "c"])
    assert chain.run(open_runtime()).output == ["b", "c"]


def test_chain_steps_share_no_state(open_runtime):
    def grow(items: list) -> list:
        """Add one."""
        items.append(len(items))
        return items

    chain = Chain(output=["$a", "$b", "$input.items"]).step("a", "grow", "$input")
    result = chain.step("b", "grow", {"items": "$a"}).run(
        open_runtime(skills=[grow]), {"items": []}
    )
    assert result.output == [[0], [0, 1], []]


def test_resume_reuses_outputs_and_replay_repeats_selected_steps(runtime, tmp_path):
    (runtime.state_directory / "data" / "b").touch()
    failed = Chain.load(tmp_path / "chain.yaml").run(runtime, {"words": ["a", "b", "c"]})
    assert (failed.status, failed.failed_step) == ("failure", "each")
    assert (failed.error.details, failed.steps["joined"].status) == (["item 1: not now"], "skipped")
    (runtime.state_directory / "data" / "b").unlink()
    for _ in range(2):
        assert Chain.resume(runtime, failed.chain_id).output == "HELLO: A-B-C for $5"
        assert read_calls(runtime) == ["a", "b", "b", "c", "hello"]
    replayed = Chain.replay(runtime, failed.chain_id, "each")
    assert [step.reused for step in replayed.steps.values()] == [1, 0, 0]
    assert Chain.replay(runtime, failed.chain_id).output == replayed.output
    assert read_calls(runtime).count("hello") == 2


def test_resume_after_kill_warns_about_interrupted_step(
    runtime, write_package, open_runtime, tmp_path, caplog
):
    code = "if not (context.data / 'go').exists(): print('waiting'); time.sleep(60)\nreturn 1"
    write_package("wait", code)
    steps = "[{id: a, skill: shout, input: {word: x}}, {id: b, skill: wait, after: [a]}]"
    (tmp_path / "chain.yaml").write_text(f"steps: {steps}")
    runtime = open_runtime()
    command = [sys.executable, "-m", "skillwinnow", "chain", "skills", "chain.yaml"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE) as process:
        try:
            while b"waiting" not in (line := process.stderr.readline()):
                assert line
            (recording,) = (runtime.state_directory / "chains").iterdir()
            with pytest.raises(RefusedError, match="running in another process"):
                Chain.resume(runtime, recording.stem)
        finally:
            process.kill()
    (runtime.state_directory / "data" / "go").touch()
    assert Chain.resume(runtime, recording.stem).output == 1
    assert read_calls(runtime) == ["x"]
    assert "step b was interrupted" in caplog.text


def test_chain_command_runs_resumes_and_checks(runtime, cli, tmp_path):
    (runtime.state_directory / "data" / "b").touch()
    process = cli(
        "chain", "skills", "chain.yaml", "--input", '{"words": ["b"]}', "--json", status=1
    )
    (runtime.state_directory / "data" / "b").unlink()
    resumed = cli("chain", "skills", "--resume", json.loads(process.stdout)["chain_id"])
    assert resumed.stdout == "HELLO: B for $5\n"
    assert "words" in cli("chain", "skills", "chain.yaml", status=2).stderr
    (tmp_path / "chain.yaml").write_text(CHAIN.replace("*.loud", "loud"))
    assert "write .*.loud" in cli("chain", "skills", "chain.yaml", "--check", status=1).stdout
