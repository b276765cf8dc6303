"""Measure the latency of the router, the `route` command and the MCP tools."""

import asyncio
import os
import random
import sys
from collections import defaultdict
from statistics import median
from time import perf_counter

from skillwinnow import Library, Router
from skillwinnow.models.text import split_identifier

from .files import format_skill, read_jsonl, write_package, write_skill
from .harness import (
    DEFAULT_DATA_DIRECTORY,
    SKILLWINNOW_COMMAND,
    DataOption,
    format_milliseconds,
    open_workspace,
    print_table,
    time_call,
    time_process,
)
from .routing_baselines import PlainHybrid

BURST_SIZE = 50


def write_library(root, catalog, size):
    """Write skills whose descriptions splice two of the catalog's, and one executable skill."""
    rng = random.Random(0)
    for number in range(size - 1):
        first, second = rng.sample(catalog.skills, 2)
        description = " ".join(first.description.split()[:12] + second.description.split()[-8:])
        name = f"{split_identifier(first.name).lower().replace(' ', '-')}-{number}"
        write_skill(root, name, format_skill(name, description, first.description * 20))
    manifest = {
        "name": "repeat",
        "description": "Repeat a word.",
        "input_schema": {"times": "integer"},
        "output_schema": {"text": "string"},
    }
    code = "def execute(payload, context):\n    return {'text': 'word ' * payload['times']}\n"
    write_package(root / "demo/repeat", manifest, code)
    return root


def measure_router(root, queries):
    """Return medians. No query is cached, and the two routers alternate in short bursts."""
    command = [*SKILLWINNOW_COMMAND, "route", root, queries[0], "--json"]
    with open_workspace():
        cold_seconds, *warm_seconds = [time_process(*command).wall_seconds for _ in range(4)]
    library = Library.open(root)
    timings = {Router(library): [], PlainHybrid(library): []}
    for start in range(0, len(queries), BURST_SIZE):
        for router, samples in timings.items():
            samples += [time_call(router.route, q) for q in queries[start : start + BURST_SIZE]]
    wall = [median(timing.wall_seconds for timing in samples) for samples in timings.values()]
    cpu = [sum(timing.cpu_seconds for timing in samples) for samples in timings.values()]
    return {
        "Skills": len(library),
        "Warm request, ms": format_milliseconds(wall[0]),
        "Plain hybrid, ms": format_milliseconds(wall[1]),
        "Ratio": f"{wall[0] / wall[1]:.2f}",
        "CPU ratio": f"{cpu[0] / cpu[1]:.2f}",
        "First command, ms": format_milliseconds(cold_seconds),
        "Later commands, ms": format_milliseconds(median(warm_seconds)),
    }


async def measure_mcp_tools(root, queries):
    """Median milliseconds through the SDK's client over stdio."""
    from mcp import Client, StdioServerParameters

    library, durations = Library.open(root), defaultdict(list)
    skill = next(skill for skill in library if skill.kind == "instructions")
    arguments = ["-m", "skillwinnow", "serve", str(root)]
    server = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
    started = perf_counter()
    async with Client(server) as client:

        async def call_tool(tool, **arguments):
            start = perf_counter()
            result = await client.call_tool(tool, arguments)
            durations[tool].append(perf_counter() - start)
            assert not result.is_error, result
            return result.structured_content

        await client.call_tool("search_skills", {"query": queries[0]})
        durations["start and first search"].append(perf_counter() - started)
        for query in queries[1:16]:
            run = {"run_id": (await call_tool("search_skills", query=query))["run_id"]}
            await call_tool("load_skill", name=skill.name, **run)
            result = await call_tool("run_skill", name="repeat", arguments={"times": 2000}, **run)
            await call_tool("fetch_output", output_id=result["output_id"])
            await call_tool("report_outcome", success=True, **run)
        for query in queries[16:21]:
            text = format_skill("new", query, "Do as asked.")
            await call_tool("admit_skill", text=text)
    medians = {f"{tool}, ms": format_milliseconds(median(durations[tool])) for tool in durations}
    return {"Skills": len(library), **medians}


def main(data: DataOption = DEFAULT_DATA_DIRECTORY, skills: list[int] = (200, 10_000)):
    """Time routing in libraries of each size, generated from MetaTool."""
    directory = data / "routing/metatool"
    requests = list(read_jsonl(directory / "queries.jsonl.gz"))
    queries = [request["query"] for request in random.Random(0).sample(requests, 300)]
    with open_workspace() as workspace:
        catalog = Library.open(directory / "catalog.json")
        roots = [write_library(workspace / str(size), catalog, size) for size in skills]
        print_table(measure_router(root, queries) for root in roots)
        print_table(asyncio.run(measure_mcp_tools(root, queries)) for root in roots)
