import asyncio
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from skillwinnow import Decision, Library, Plan, apply, catalog, read_runs, rollback, serve
from skillwinnow.core.errors import InputError
from skillwinnow.curation.plan import Edit
from skillwinnow.mcp import create_server

DIRECTORY = Path(__file__).parent
EVERYTHING = DIRECTORY.parent / "hosts/node_modules/.bin/mcp-server-everything"
FAULTY = {"command": sys.executable, "args": ["-S", str(DIRECTORY / "faulty_server.py")]}
SERVE = ["-m", "skillwinnow", "serve"]


@pytest.fixture
def write_config(tmp_path, monkeypatch):
    monkeypatch.setenv("SKILLWINNOW_EMBEDDINGS", "none")

    def write(**servers):
        path = tmp_path / "mcp.json"
        path.write_text(json.dumps({"mcpServers": servers}))
        return path

    return write


class GatewayClient:
    def __init__(self, client):
        self.client = client

    async def call(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error == ("error" in result.structured_content)
        return result.structured_content

    async def run(self, name, **arguments):
        return await self.call("run_skill", name=name, arguments=arguments)

    async def search(self, query):
        return [
            skill["name"] for skill in (await self.call("search_skills", query=query))["skills"]
        ]

    async def wait_until_found(self, query, name):
        async with asyncio.timeout(10):
            while name not in await self.search(query):
                await asyncio.sleep(0.02)


@asynccontextmanager
async def connect(server):
    async with Client(create_server(server) if isinstance(server, Path) else server) as client:
        yield GatewayClient(client)


@contextmanager
def start_process(*arguments, **options):
    with subprocess.Popen([sys.executable, *arguments], text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def read_steps(config):
    runs = read_runs(library=Library.open(config))
    return [(s.skill, s.status) for run in runs.records(range(len(runs))) for s in run.steps]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.mark.anyio
async def test_gateway_serves_pypi_and_npm_servers_over_stdio(write_config, tmp_path):
    arguments = [*SERVE, str(tmp_path / "mcp.json")]
    config = write_config(
        time={"command": sys.executable, "args": ["-W", "ignore", "-m", "mcp_server_time"]},
        everything={"command": str(EVERYTHING)},
        gateway={"command": sys.executable, "args": arguments},
    )
    parameters = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
    async with connect(parameters) as gateway:
        await gateway.wait_until_found("the current time in Tokyo", "get_current_time")
        assert "Asia/Tokyo" in str(await gateway.run("get_current_time", timezone="Asia/Tokyo"))
        assert (await gateway.run("get_current_time", timezone="Mars"))["status"] == "failure"
        await gateway.wait_until_found("structured content", "get-structured-content")
        definition = await gateway.call("load_skill", name="get-structured-content")
        weather = await gateway.run("get-structured-content", location="Chicago")
        assert weather["output"].keys() == definition["output_schema"]["properties"].keys()
        image = await gateway.client.call_tool("run_skill", {"name": "get-tiny-image"})
        assert [block.type for block in image.content] == ["text", "image"]

        message = "界" * 100_000  # many reads, with characters that span two
        echoed = await gateway.run("echo", message=message)
        assert echoed["pages"] == 26
        page = await gateway.call("fetch_output", output_id=echoed["output_id"], page=2)
        assert page["text"] == message[:4000]

        progress = []

        async def record_progress(value, total, message):
            progress.append((value, total))

        call = {
            "name": "trigger-long-running-operation",
            "arguments": {"duration": 0.2, "steps": 2},
        }
        await gateway.client.call_tool("run_skill", call, progress_callback=record_progress)
        assert progress[0] == (1, 2)
    assert "search_skills" not in Library.open(config)
    assert ("get_current_time", "failure") in read_steps(config)


@pytest.mark.anyio
async def test_gateway_passes_on_errors_and_large_outputs(write_config):
    async with connect(write_config(only=FAULTY)) as gateway:
        failed = await gateway.run("fail", text="over quota")
        assert failed["error"] == {
            "kind": "error",
            "message": "over quota",
            "data": {"reason": "quota"},
        }
        rejected = (await gateway.run("reject"))["error"]
        assert (rejected["code"], rejected["message"], rejected["data"]) == (
            -32602,
            "bad text",
            [1],
        )
        assert (await gateway.run("malformed"))["error"]["kind"] == "invalid_output"
        assert "echo" in (await gateway.run("ecko"))["error"]["message"]
        assert (await gateway.run("status", text="a remark"))["text"] == "a remark"
        large = await gateway.run("only.echo", text="界" * 10_000)
        assert large["pages"] == 3
        copied = await gateway.run("echo", text=f"${large['output_id']}")
        assert copied["output_id"] == large["output_id"]


@pytest.mark.anyio
async def test_gateway_survives_crashes_and_hangs(write_config, tmp_path):
    (tmp_path / "skillwinnow.toml").write_text("[runtime]\ntimeout_seconds = 1")
    config = write_config(only=FAULTY, missing={"command": str(tmp_path / "missing")})
    async with connect(config) as gateway:

        async def get_status():
            return (await gateway.run("status"))["output"]

        search = await gateway.call("search_skills", query="echo")
        assert list(search["unavailable_servers"]) == ["missing"]
        first = await get_status()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(gateway.run("ignore"), 0.2)
        assert (await gateway.run("ignore"))["status"] == "timeout"
        assert await get_status() == first | {"cancelled": 2}  # responsive, so not restarted

        assert (await gateway.run("crash"))["error"]["kind"] == "crash"
        os.kill((await get_status())["pid"], signal.SIGKILL)
        await asyncio.sleep(0.2)
        frozen = await get_status()
        assert (await gateway.run("freeze"))["status"] == "timeout"
        last = await get_status()
    for status in frozen, last:
        with pytest.raises(ProcessLookupError):
            os.kill(status["pid"], 0)
    assert {("crash", "failure"), ("freeze", "timeout")} <= set(read_steps(config))


@pytest.mark.anyio
async def test_names_are_stable_across_list_changes_and_outages(write_config):
    config = write_config(a=FAULTY, b=FAULTY)
    async with connect(config) as gateway:
        assert {"a.malformed", "b.malformed"} <= set(await gateway.search("malformed"))
        assert "a.echo, b.echo" in (await gateway.run("echo"))["error"]["message"]
        await gateway.run("a.toggle", text="translate")
        await gateway.wait_until_found("translate", "translate")
        await gateway.run("b.toggle", text="translate")
        await gateway.wait_until_found("translate", "b.translate")
        await gateway.run("a.toggle", text="echo")
        assert "a.echo" not in await gateway.search("echo")
        assert "error" in await gateway.run("a.echo")  # it must not reach b.echo
    write_config(a=FAULTY, b={"command": sys.executable, "args": ["-c", "1 / 0"]})
    async with connect(config) as gateway:
        names = await gateway.search("status")
        assert "a.status" in names
        assert "b.status" not in names
        assert (await gateway.run("b.status"))["error"]["kind"] == "unavailable"
    assert "b.status" in Library.open(config)
    assert "b.status" not in dict(read_steps(config))


@pytest.mark.anyio
async def test_running_gateway_follows_apply_and_rollback(write_config, tmp_path):
    config = write_config(only=FAULTY)
    content = config.read_bytes()
    names = [tool["name"] for tool in catalog(config)]
    edit = Edit(file="tools.json", old="Use to status", new="Report the process id")
    decisions = {name: Decision(skill=name, action="keep") for name in names} | {
        "crash": Decision(skill="crash", action="remove"),
        "fail": Decision(skill="fail", action="merge", into="echo"),
        "status": Decision(skill="status", action="keep", edits=[edit]),
    }

    async def check_plan_is_followed(gateway):
        assert "crash" not in await gateway.search("crash")
        assert "not available" in (await gateway.run("crash"))["error"]["message"]
        assert (await gateway.run("fail", text="merged"))["output"] == "merged"
        assert "process id" in (await gateway.call("load_skill", name="status"))["description"]

    async with connect(config) as gateway:
        assert "crash" in await gateway.search("crash")
        apply(Plan(library=str(config), decisions=list(decisions.values())))
        await check_plan_is_followed(gateway)
    async with connect(config) as gateway:
        await check_plan_is_followed(gateway)
        rollback(config)
        assert "crash" in await gateway.search("crash")
        assert (await gateway.run("fail"))["status"] == "failure"
    assert config.read_bytes() == content


@pytest.mark.anyio
async def test_http_gateway_serves_http_server_and_writes_no_secret(
    write_config, tmp_path, private_home, monkeypatch
):
    secrets = ["hunter", "pathword77xyz", "opensesame", "swordfish", "query-value"]
    monkeypatch.setenv("REMOTE_TOKEN", "opensesame")
    monkeypatch.setenv("SKILLWINNOW_TOKEN", "gateway-token")
    with start_process(DIRECTORY / "http_server.py", stdout=subprocess.PIPE) as remote:
        url = f"http://127.0.0.1:{int(remote.stdout.readline())}"
        headers = {"Authorization": "Bearer ${REMOTE_TOKEN}"}
        config = write_config(
            remote={"type": "http", "url": f"{url}/mcp?sig=query-value", "headers": headers},
            absent={"url": f"{url}/pathword77xyz/mcp"},
            local={
                "command": sys.executable,
                "args": [*FAULTY["args"], "postgres://me:hunter@db/shop"],
                "env": {"API_KEY": "swordfish"},
            },
        )
        with start_process(*SERVE, config, "--port", "0", stderr=subprocess.PIPE) as process:
            address = process.stderr.readline().split()[-1]
            assert address.startswith("http://127.0.0.1:")
            async with httpx2.AsyncClient(timeout=30) as http:
                assert (await http.post(address)).status_code == 401
                http.headers["Authorization"] = "Bearer gateway-token"
                async with connect(streamable_http_client(address, http_client=http)) as gateway:
                    assert (await gateway.run("get_authorization"))["output"] == {
                        "result": "Bearer opensesame"
                    }
                    await gateway.run("add_tool")
                    await gateway.wait_until_found("weather", "forecast_weather")
                    run_id = (await gateway.call("search_skills", query=" ".join(secrets)))[
                        "run_id"
                    ]
                    await gateway.call("report_outcome", run_id=run_id, comment=" ".join(secrets))
                    remote.kill()
                    remote.wait()
                    assert "error" in await gateway.run("forecast_weather")
                    assert (await gateway.run("echo", text="hunter"))["output"] == "hunter"
            process.terminate()
            stderr = process.stderr.read()
    assert "[local] starting with" in stderr
    assert "Traceback" not in stderr
    written = stderr.encode() + b"".join(
        p.read_bytes() for p in private_home.rglob("*.*") if p.is_file()
    )
    assert [secret for secret in secrets if secret.encode() in written] == []


def is_running(pid):
    """Return whether the process exists and is not a zombie, which has exited."""
    try:
        return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    except FileNotFoundError, ProcessLookupError:
        return False


def test_sigterm_stops_a_server_that_ignores_its_input(write_config):
    config = write_config(deaf={"command": "sh", "args": ["-c", "echo $$ >&2; exec sleep 60"]})
    with start_process(*SERVE, config, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        server_pid = int(process.stderr.readline().removeprefix("[deaf]"))
        assert is_running(server_pid)
        process.terminate()
        process.wait(15)
    deadline = time.monotonic() + 5
    while is_running(server_pid):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_gateway_started_by_its_own_server_is_refused(write_config, tmp_path, monkeypatch):
    output = tmp_path / "ancestors"
    wrapper = {"command": "sh", "args": ["-c", f'echo "$SKILLWINNOW_GATEWAYS" > {output}']}
    config = write_config(only=FAULTY, wrapper=wrapper)
    catalog(config)
    monkeypatch.setenv("SKILLWINNOW_GATEWAYS", output.read_text())
    with pytest.raises(InputError, match="already the gateway"):
        create_server(config)


def test_only_catalog_and_serve_start_a_server(write_config, cli, tmp_path):
    marker = tmp_path / "started"
    config = write_config(
        only=FAULTY,
        marker={"command": "touch", "args": [str(marker)]},
        off=FAULTY | {"disabled": True},
        unset=FAULTY | {"env": {"KEY": "${UNSET_VARIABLE}"}},
    )
    with pytest.raises(InputError, match="run `catalog` or `serve`"):
        Library.open(config)
    assert "is no log" in cli("curate", "--logs", config, "--out", "plan.json", status=2).stderr
    assert not marker.exists()
    assert "UNSET_VARIABLE is not set" in cli("catalog", config, "--out", "tools.json").stderr
    marker.unlink()
    assert len(Library.open(config)) == len(Library.open(tmp_path / "tools.json")) == 9
    assert not marker.exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"mcpServers": {"a": {"command": "x",}}}', "mcp.json:1: invalid JSON"),
        ('{"mcpServers": []}', "expected"),
        ('{"mcpServers": {"a": {"args": "x"}, "b": 1}}', "no enabled and valid server"),
    ],
)
def test_invalid_config_is_reported(tmp_path, text, message):
    (tmp_path / "mcp.json").write_text(text)
    with pytest.raises(InputError, match=message):
        catalog(tmp_path / "mcp.json")


def test_remote_address_requires_a_token(write_config, monkeypatch):
    monkeypatch.delenv("SKILLWINNOW_TOKEN", raising=False)
    with pytest.raises(InputError, match="SKILLWINNOW_TOKEN"):
        serve(write_config(only=FAULTY), port=0, host="0.0.0.0")
