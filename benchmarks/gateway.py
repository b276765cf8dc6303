"""Compare the gateway with FastMCP's proxy and search transform."""

import asyncio
import json
import os
import sys
from contextlib import AsyncExitStack
from pathlib import Path
from time import perf_counter

import numpy as np
from mcp import Client, StdioServerParameters

from skillwinnow.mcp import create_server

from .files import read_jsonl
from .harness import (
    DEFAULT_DATA_DIRECTORY,
    SKILLWINNOW_COMMAND,
    CacheOption,
    DataOption,
    format_fraction,
    open_workspace,
    print_table,
)
from .routing_data import unpack_library

SERVER_COMMAND = (sys.executable, str(Path(__file__).with_name("gateway_servers.py")))
WARMUP_CALL_COUNT = 10
CALL_TOOL_COUNT = 20


def write_config(workspace, name, tools):
    """Return a client config, and the command of its one server, which lists `tools`."""
    (workspace / f"{name}-tools.json").write_text(json.dumps(tools))
    command = [*SERVER_COMMAND, "tools", str(workspace / f"{name}-tools.json")]
    config = workspace / f"{name}.json"
    config.write_text(
        json.dumps({"mcpServers": {name: {"command": command[0], "args": command[1:]}}})
    )
    return config, command


def create_client(*command, mode="auto"):
    environment = os.environ | {"FASTMCP_CHECK_FOR_UPDATES": "off"}
    arguments = list(map(str, command[1:]))
    parameters = StdioServerParameters(command=command[0], args=arguments, env=environment)
    return Client(parameters, mode=mode)


async def measure_calls(workspace, tools, call_count, mode):
    """Time the same call through each proxy and directly, interleaved."""
    config, command = write_config(workspace, "calls", tools)
    name = tools[0]["name"]
    targets = {
        "Direct": (command, name, {}),
        "FastMCP": ((*SERVER_COMMAND, "proxy", config), name, {}),
        "Gateway": ((*SKILLWINNOW_COMMAND, "serve", config), "run_skill", {"name": name}),
    }
    clients, durations = {}, {label: [] for label in targets}
    async with AsyncExitStack() as stack:
        for label, (target_command, _, _) in targets.items():
            recorder = ("sh", "-c", 'echo $$ > "$0"; exec "$@"', workspace / f"{label}.pid")
            client = create_client(*recorder, *target_command, mode=mode)
            clients[label] = await stack.enter_async_context(client)
        pid_files = [workspace / f"{label}.pid" for label in ("FastMCP", "Gateway")]
        for index in range(-WARMUP_CALL_COUNT, call_count):
            if index == 0:
                cpu_start = np.array([read_cpu_seconds(path) for path in pid_files])
            for label, (_, tool, arguments) in targets.items():
                start_time = perf_counter()
                result = await clients[label].call_tool(tool, arguments)
                durations[label].append(perf_counter() - start_time)
                if result.is_error:
                    raise RuntimeError(f"{label}: {result.content}")
        cpu_seconds = [read_cpu_seconds(path) for path in pid_files] - cpu_start
    direct, *proxied = np.median([d[WARMUP_CALL_COUNT:] for d in durations.values()], axis=1)
    for measure, (fastmcp, gateway) in [
        ("CPU time", cpu_seconds / call_count),
        ("Added median latency", proxied - direct),
    ]:
        yield {
            "Client mode": mode,
            "For each call": measure,
            "FastMCP, ms": f"{1000 * fastmcp:.2f}",
            "Gateway, ms": f"{1000 * gateway:.2f}",
            "Ratio": f"{gateway / fastmcp:.2f}",
        }


async def compare_calls(workspace, tools, call_count):
    return [
        row
        for mode in ("auto", "legacy")
        async for row in measure_calls(workspace, tools, call_count, mode)
    ]


def read_cpu_seconds(pid_file):
    """Return the user and system time of a running process, on Linux."""
    status = Path("/proc", pid_file.read_text().strip(), "stat").read_text()
    return sum(map(int, status.rpartition(")")[2].split()[11:13])) / os.sysconf("SC_CLK_TCK")


async def search_fastmcp(tools, queries):
    """Rank with the transform itself. Behind a proxy it lists all tools again for each query."""
    from fastmcp.server.transforms.search import BM25SearchTransform
    from fastmcp.tools import Tool

    transform = BM25SearchTransform()
    catalog = [
        Tool(name=t["name"], description=t["description"], parameters=t["inputSchema"])
        for t in tools
    ]
    return [[tool.name for tool in await transform._search(catalog, query)] for query in queries]


async def search_gateway(config, queries):
    async with Client(create_server(config)) as client:
        results = [await client.call_tool("search_skills", {"query": query}) for query in queries]
    if errors := results[0].structured_content.get("unavailable_servers"):
        raise RuntimeError(f"unavailable servers: {errors}")
    return [[skill["name"] for skill in result.structured_content["skills"]] for result in results]


def measure_search(workspace, tools, requests):
    """Count the requests whose first result is wrong. The gateway starts with no logs."""
    config, _ = write_config(workspace, "search", tools)
    queries = [request["query"] for request in requests]
    fastmcp, gateway = (
        sum(
            not (names and names[0] in request["skills"])
            for names, request in zip(asyncio.run(search), requests, strict=True)
        )
        for search in (search_fastmcp(tools, queries), search_gateway(config, queries))
    )
    return {
        "FastMCP top-1 errors": format_fraction(fastmcp, len(requests)),
        "Gateway top-1 errors": format_fraction(gateway, len(requests)),
        "Ratio": f"{gateway / fastmcp:.2f}",
    }


def main(
    data: DataOption = DEFAULT_DATA_DIRECTORY,
    cache: CacheOption = None,
    calls: int = 300,
    search: bool = True,
):
    """Measure the overhead of a call, and search errors on the NVIDIA skills served as tools."""
    directory = data / "routing/nvidia"
    with open_workspace(cache) as workspace:
        tools = [
            {"name": s.name, "description": s.description, "inputSchema": {"type": "object"}}
            for s in unpack_library(directory / "skills.tar.gz", workspace)
        ]
        print_table(asyncio.run(compare_calls(workspace, tools[:CALL_TOOL_COUNT], calls)))
        if search:
            requests = list(read_jsonl(directory / "queries.jsonl.gz"))
            print_table([measure_search(workspace, tools, requests)])
