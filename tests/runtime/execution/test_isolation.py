import pytest


@pytest.mark.parametrize(
    ("child_statement", "exit_code"),
    [("return 'child'", 0), ("sys.exit(0)", 0), ("sys.exit(3)", 3), ("raise KeyError", 1)],
)
def test_forked_child_never_replies(write_package, open_runtime, child_statement, exit_code):
    wait = "return [payload['index'], os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])]"
    write_package("fork", f"pid = os.fork()\nif pid == 0: {child_statement}\n{wait}")
    runtime = open_runtime()
    outputs = [runtime.call("fork", {"index": index}).output for index in range(3)]
    assert outputs == [[index, exit_code] for index in range(3)]


def test_crash_is_detected_while_forked_child_runs(write_package, open_runtime):
    write_package(
        "fork", "pid = os.fork()\nif pid == 0: time.sleep(60)\nos._exit(1)", timeout_seconds=20
    )
    assert open_runtime().call("fork").error.kind == "crash"


def test_runtime_refuses_breaking_version_and_its_dependents(write_package, open_runtime):
    write_package("units", "return {'meters': 1}", output_schema={"meters": "integer"})
    write_package("units", "return {'feet': 3}", "1.1.0", output_schema={"feet": "integer"})
    write_package("report", "return context.call('units')", dependencies=["units@^1.0"])
    runtime = open_runtime()
    for name in "units", "units@^1.0", "report":
        error = runtime.call(name).error
        assert error.kind == "faulty"
        assert "needs a major version bump" in error.details[0]
    assert runtime.call("units@1.0.0").output == {"meters": 1}
