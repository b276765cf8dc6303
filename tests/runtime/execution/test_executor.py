import asyncio
import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import skillwinnow
from skillwinnow.library import Library
from skillwinnow.runtime import Runtime

COUNT_STARTS = """
counter = context.data / "counter"
with counter.open("a") as file:
    file.write("x")
"""


def count_starts(runtime):
    return len((runtime.state_directory / "data" / "counter").read_text())


def wait_for_exit(pid):
    """Return whether the process exits within four seconds."""
    for _ in range(200):
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
        if not state.strip() or b"Z" in state:
            return True
        time.sleep(0.02)
    return False


def test_call_applies_defaults_without_mutating_payload(write_package, open_runtime):
    nested = {"type": "object", "properties": {"deep": {"type": "array", "default": []}}}
    schema = {"n": "integer", "note": {"type": "string", "default": None}, "options": nested}
    write_package("echo", input_schema=schema)
    payload = {"n": 2.0, "options": {}}
    output = open_runtime().call("echo", payload).output
    assert output == {"n": 2, "note": None, "options": {"deep": []}}
    assert type(output["n"]) is int
    assert payload == {"n": 2.0, "options": {}}


def test_call_reports_all_input_errors_without_running(write_package, open_runtime):
    schema = {"url": "string", "size": {"type": "integer", "minimum": 100}, "on": "boolean"}
    write_package("fetch", input_schema=schema)
    runtime = open_runtime()
    result = runtime.call("fetch", {"size": 5, "on": 1})
    assert (result.status, result.error.kind, result.attempts) == ("failure", "invalid_input", 0)
    assert all(word in str(result.error) for word in ("url", "size: 5", "on: 1"))
    for payload in ({"url": object()}, {"url": "\ud800"}, [1]):
        assert runtime.call("fetch", payload).error.kind == "invalid_input"


@pytest.mark.parametrize("value", ["'one'", "object()", "float('nan')", "json.loads(DEEP)"])
def test_call_validates_output(write_package, open_runtime, value):
    code = f"import json\nDEEP = '[' * 500 + ']' * 500\nreturn {{'n': {value}}}"
    write_package("count", code, output_schema={"n": "integer"})
    result = open_runtime().call("count")
    assert (result.error.kind, result.output) == ("invalid_output", None)


@pytest.mark.parametrize(
    "code",
    [
        "async def execute(payload, context):\n    await asyncio.sleep(0)\n    return 7",
        "class A(Skill):\n    def execute(self, p, c): return self.n\nclass B(A):\n    n = 7",
        "class Real(Skill):\n    async def execute(self, p, c): return 7",
        "from skillwinnow import skill\n@skill\ndef seven(n: int = 7) -> int: return n",
    ],
)
def test_call_supports_each_entry_point_style(write_package, open_runtime, code):
    write_package("seven", code)
    runtime = open_runtime()
    assert [runtime.call("seven").output for _ in range(2)] == [7, 7]


def test_call_transfers_large_values(write_package, open_runtime):
    write_package("echo")
    runtime, payload = open_runtime(), {"text": "行\n" * 600_000}
    assert runtime.call("echo", payload).output == payload
    assert asyncio.run(runtime.acall("echo", payload)).output == payload


@pytest.mark.parametrize(
    "blocking_code",
    [
        "time.sleep(60)",
        "while True: pass",
        "import re; re.match(r'(a+)+$', 'a' * 60 + 'b')",  # never releases the GIL
        "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN); time.sleep(60)",
    ],
)
def test_timeout_kills_process_group(write_package, open_runtime, blocking_code):
    code = f"""
        if payload: return "fresh"
        import subprocess
        child = subprocess.Popen(["sleep", "60"])
        (context.data / "pids").write_text(f"{{os.getpid()}} {{child.pid}}")
        {blocking_code}
    """
    write_package("slow", code, timeout_seconds=0.4)
    runtime = open_runtime()
    result = runtime.call("slow")
    assert (result.status, result.error.kind, result.attempts) == ("timeout", "timeout", 1)
    assert all(map(wait_for_exit, (runtime.state_directory / "data" / "pids").read_text().split()))
    assert runtime.call("slow", {"again": 1}).output == "fresh"


def test_cancellation_stops_worker_and_logs_timeout(write_package, open_runtime, read_logged_runs):
    write_package("slow", "(context.data / str(os.getpid())).touch()\ntime.sleep(60)")
    runtime = open_runtime()

    async def cancel_once_started():
        task = asyncio.create_task(runtime.acall("slow"))
        while not (started := [*(runtime.state_directory / "data").iterdir()]):
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.wait([task])
        return started[0].name

    assert wait_for_exit(asyncio.run(cancel_once_started()))
    assert [step.status for step in read_logged_runs(runtime)[0].steps] == ["timeout"]


def test_worker_exits_when_caller_is_killed(write_package, tmp_path):
    write_package("spin", "print(os.getpid())\nimport re; re.match(r'(a+)+$', 'a' * 60 + 'b')")
    command = [sys.executable, "-m", "skillwinnow", "run", tmp_path / "skills", "spin"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as caller:
        worker = int(caller.stderr.readline())
        caller.kill()
    has_exited = wait_for_exit(worker)
    if not has_exited:
        os.kill(worker, 9)
    assert has_exited


@pytest.mark.parametrize(
    ("code", "manifest", "attempts"),
    [
        ("raise SkillError('busy', transient=True)", {}, 2),
        ("raise SkillError('busy', transient=True)", {"retries": 0}, 1),
        ("raise SkillError('busy', transient=True)", {"retries": 2}, 3),
        ("raise SkillError('no')", {}, 1),
        ("raise ConnectionError()", {}, 1),
        ("os._exit(1)", {}, 1),
        ("raise ConnectionError()", {"idempotent": True}, 2),
        ("os._exit(1)", {"idempotent": True}, 2),
        ("time.sleep(60)", {"idempotent": True, "timeout_seconds": 0.3}, 2),
    ],
)
def test_call_retries_only_transient_or_idempotent_failures(
    write_package, open_runtime, code, manifest, attempts
):
    write_package("act", COUNT_STARTS + code, **manifest)
    runtime = open_runtime()
    result = runtime.call("act")
    assert not result.ok
    assert result.attempts == count_starts(runtime) == attempts


def test_retry_uses_original_input_and_logs_one_step(write_package, open_runtime, read_logged_runs):
    code = """
payload["seen"].append(1)
if counter.read_text() == "x": raise SkillError("busy", transient=True)
return payload"""
    write_package("flaky", COUNT_STARTS + code)
    runtime = open_runtime()
    result = asyncio.run(runtime.acall("flaky", {"seen": []}))
    assert (result.output, result.error, result.attempts) == ({"seen": [1]}, None, 2)
    assert [step.status for step in read_logged_runs(runtime)[0].steps] == ["success"]


def test_transient_dependency_error_does_not_retry_caller(write_package, open_runtime):
    write_package("mail", "raise SkillError('busy', transient=True)")
    write_package("pay", COUNT_STARTS + "context.call('mail')", dependencies=["mail"])
    runtime = open_runtime()
    assert runtime.call("pay").error.message == "mail failed: busy"
    assert count_starts(runtime) == 1


@pytest.mark.parametrize(
    ("code", "expected_message"),
    [
        ("sys.exit(0)", "SystemExit"),
        ("os._exit(3)", "status 3"),
        ("os.kill(os.getpid(), 9)", "Kill"),
    ],
)
def test_call_reports_crash(write_package, open_runtime, code, expected_message):
    write_package("crash", f"if not payload: {code}\nreturn 1")
    runtime = open_runtime()
    error = runtime.call("crash").error
    assert error.kind == "crash"
    assert expected_message in error.message
    assert runtime.call("crash", {"fine": True}).ok


def test_error_has_location_and_masks_secrets(write_package, open_runtime):
    write_package("fail", "raise ValueError('refused password=hunter2222 \\udc80')")
    error = open_runtime().call("fail").error
    assert error.message.startswith("ValueError: refused password=[masked]")
    assert error.details == ["main.py:5 in execute"]


def test_dependencies_resolve_to_requested_version(write_package, open_runtime, read_logged_runs):
    for version in ("1.0.0", "1.10.0", "1.9.0", "2.0.0"):
        write_package("base", f"return '{version}'", version)
    write_package("exact", "return context.call('base')", dependencies=["base@1.0.0"])
    code = "async def execute(payload, context): return await context.acall('old_base')"
    write_package("ranged", code, dependencies=["old_base@>=1.0,<2"])
    write_package("undeclared", "return context.call('base')")
    runtime = open_runtime('[aliases]\nold_base = "base"')
    names = ["exact", "ranged", "base", "base@1.9.0", "old_base"]
    outputs = [runtime.call(name).output for name in names]
    assert outputs == ["1.0.0", "1.10.0", "2.0.0", "1.9.0", "2.0.0"]
    assert "not among the dependencies" in runtime.call("undeclared").error.message
    assert "1.10.0" in runtime.call("base@3").error.message
    steps = [
        [(step.skill, step.version) for step in run.steps] for run in read_logged_runs(runtime)
    ]
    assert [("exact", "1.0.0"), ("base", "1.0.0")] in steps


def test_caller_timeout_stops_dependency(write_package, open_runtime):
    write_package("inner", "if not payload: return os.getpid()\ntime.sleep(60)", idempotent=True)
    code = "context.call('inner', {'wait': 1})\n(context.data / 'late').touch()"
    write_package("outer", code, dependencies=["inner"], timeout_seconds=0.3)
    runtime = open_runtime()
    inner = runtime.call("inner").output
    assert runtime.call("outer").status == "timeout"
    assert wait_for_exit(inner)
    assert not (runtime.state_directory / "data" / "late").exists()


def test_packages_have_isolated_modules_and_library_is_unchanged(
    write_package, open_runtime, tmp_path
):
    for name in "ab":
        code = "import helpers\nfrom . import helpers as again\nreturn helpers.WHO + again.WHO"
        write_package(name, code, files={"helpers.py": f"WHO = '{name}'"})
    runtime = open_runtime()
    before = set((tmp_path / "skills").rglob("*"))
    assert [runtime.call(name).output for name in "aba"] == ["aa", "bb", "aa"]
    assert set((tmp_path / "skills").rglob("*")) == before


def test_call_reports_all_manifest_errors(write_package, open_runtime):
    write_package("old")
    write_package("ping", dependencies=["pong"], description="")
    write_package("pong", dependencies=["ping"])
    write_package("top", COUNT_STARTS, dependencies=["absent", "old@2.0.0", "ping"])
    runtime = open_runtime()
    result = runtime.call("top")
    assert (result.error.kind, result.attempts) == ("faulty", 0)
    assert all(word in str(result.error) for word in ("absent", "old@2.0.0", "description", "pong"))
    assert runtime.call("old").ok


@pytest.mark.parametrize(
    "code", ["def execute(:", "def other(): pass", "import absent\ndef f(): 1"]
)
def test_call_reports_load_failure(write_package, open_runtime, code):
    write_package("broken", code)
    assert open_runtime().call("broken").error.kind == "faulty"


def test_schema_does_not_fetch_remote_reference(write_package, open_runtime):
    with socket.create_server(("127.0.0.1", 0)) as server:
        write_package("far", input_schema={"$ref": f"http://127.0.0.1:{server.getsockname()[1]}/s"})
        assert open_runtime().call("far").error.kind == "faulty"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_deprecated_version_warns_once(write_package, open_runtime, caplog):
    write_package("old", deprecated={"until": "2999-01-01", "use": "new"})
    runtime = open_runtime()
    assert runtime.call("old").ok
    assert runtime.call("old@1.0.0").ok
    assert caplog.text.count("2999-01-01") == 1


def test_earlier_library_takes_precedence(write_package, tmp_path):
    write_package("greet", "return 'own'", root="own")
    write_package("greet", "return 'shared'", "2.0.0", root="shared")
    write_package("relay", "return context.call('greet')", root="shared", dependencies=["greet"])
    assert (
        skillwinnow.run(Library.open(tmp_path / "own", tmp_path / "shared"), "relay").output
        == "own"
    )


def test_reload_serves_new_code(write_package, open_runtime):
    write_package("answer", "return 1")
    runtime = open_runtime()
    assert runtime.call("answer").output == 1
    write_package("answer", "return 2")
    runtime.reload(Library.open(runtime.library.path))
    assert runtime.call("answer").output == 2


def test_runtime_is_thread_safe_and_close_stops_workers(write_package, tmp_path):
    write_package("echo", "return [payload['n'], os.getpid()]")
    with Runtime(tmp_path / "skills") as runtime, ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda n: runtime.call("echo", {"n": n}).output, range(400)))
    assert [n for n, _ in outputs] == list(range(400))
    assert all(map(wait_for_exit, {pid for _, pid in outputs}))


def test_forked_caller_starts_separate_workers(write_package, tmp_path):
    write_package("parent", "return os.getppid()")
    script = """if True:
        import os, sys, skillwinnow
        runtime = skillwinnow.Runtime(sys.argv[1])
        runtime.call("parent")
        failed = os.wait()[1] if os.fork() else 0
        sys.exit(bool(failed) or runtime.call("parent").output != os.getpid())
    """
    subprocess.run([sys.executable, "-c", script, tmp_path / "skills"], check=True)


def test_context_ask_prompts_model(write_package, open_runtime):
    from pydantic_ai.messages import ModelResponse, TextPart
    from pydantic_ai.models.function import FunctionModel

    def shout(messages, info):
        return ModelResponse(parts=[TextPart(messages[-1].parts[-1].content.upper())])

    write_package("ask", "return [context.has_model, context.ask('hello')]")
    assert open_runtime(model=FunctionModel(shout)).call("ask").output == [True, "HELLO"]
    assert "needs a language model" in open_runtime().call("ask").error.message


def test_run_command_prints_one_json_document(write_package, cli, write_skill):
    code = "print('noise'); os.system('echo more')\nif payload['n']: return payload\nos._exit(0)"
    write_package("noisy", code, input_schema={"n": "integer"})
    write_skill("notes")

    def run(name, *args, **options):
        return json.loads(cli("run", "skills", name, *args, "--json", **options).stdout)

    succeeded = run("noisy", "--input", "-", input='\ufeff{"n": 1}')
    assert (succeeded["status"], succeeded["output"]) == ("success", {"n": 1})
    crashed = run("noisy", "--input", '{"n": 0}', status=1)
    assert (crashed["status"], crashed["error"]["kind"]) == ("failure", "crash")
    assert "output" not in crashed
    assert run("noisy", "--input", "{n: 1}", status=2)["error"]["kind"] == "invalid_input"
    assert "noisy" in run("nosy", status=2)["error"]["message"]
    assert run("notes", status=2)["error"]["kind"] == "not_executable"
