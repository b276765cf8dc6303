"""Nothing that the runtime writes holds a credential in clear."""

import json

import pytest

from skillwinnow import Chain, InputError, read_runs

SECRET = "Hunter2x"


def test_chain_resumes_and_leaves_no_secret_on_disk(write_package, open_runtime, private_home):
    write_package("echo")
    runtime = open_runtime()
    chain = Chain().step("a", "echo", {"value": "$input.password", "token": SECRET})
    result = chain.run(runtime, {"password": SECRET}, query=f"log in, password: {SECRET}")
    output_id = runtime.outputs.put(result.output)
    runtime.start(task_id=f"login?token={SECRET}", task_type=f"api_key={SECRET}")

    resumed = Chain.resume(runtime, result.chain_id)
    assert resumed.steps["a"].reused == 1
    assert resumed.output == runtime.outputs.get(output_id) == {"value": SECRET, "token": SECRET}
    paths = [path for path in private_home.rglob("*") if path.is_file()]
    assert [path for path in paths if SECRET.encode() in path.read_bytes()] == []

    (private_home / "skillwinnow" / "encryption.key").unlink()
    with pytest.raises(InputError, match=r"encryption\.key"):
        Chain.resume(runtime, result.chain_id)


def test_plaintext_recording_and_output_still_open(write_package, open_runtime):
    write_package("echo")
    runtime = open_runtime()
    steps = [{"id": "a", "skill": "echo", "input": "$input"}]
    entry = {"format": 1, "chain": {"steps": steps}, "input": {"n": 1}}
    (runtime.state_directory / "chains" / "ab.jsonl").write_text(json.dumps(entry) + "\n")
    assert [Chain.resume(runtime, "ab").steps["a"].reused for _ in range(2)] == [0, 1]
    (runtime.state_directory / "outputs" / "out_0123456789ab.json").write_text(
        '{"format":1,"output":7}'
    )
    assert runtime.outputs.get("out_0123456789ab") == 7


def test_requests_that_differ_only_in_a_secret_are_different_tasks(write_package, open_runtime):
    write_package("echo")
    runtime = open_runtime()
    for index in range(3):
        runtime.start(f"use token={SECRET}{index % 2}")
    task = read_runs(library=runtime.library).task
    assert task[0] == task[2] != task[1]
