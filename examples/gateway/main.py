"""Log an agent through the gateway, curate, verify and apply, and measure the agent again."""

import asyncio
import json
import sys
from pathlib import Path

from agent import generate_tasks, solve_task
from mcp import Client

from skillwinnow import Library, apply, curate, read_runs, verify
from skillwinnow.mcp import GatewayRunner, create_server

TASK_COUNT = 150


def write_config(path):
    server = str(Path(__file__).with_name("server.py").absolute())
    servers = {
        name: {"command": sys.executable, "args": [server, name]} for name in ("shop", "legacy")
    }
    path.write_text(json.dumps({"mcpServers": servers}, indent=2))


async def measure_success_rate(client, seed):
    tasks = generate_tasks(TASK_COUNT, seed)
    return sum([await solve_task(client, task, seed) for task in tasks]) / TASK_COUNT


def improve_library(config):
    library = Library.open(config)
    plan = curate(library, read_runs(library=library))
    for decision in plan.decisions:
        print(f"{decision.action}: {decision.skill}")
    with GatewayRunner(config, solve_task) as runner:
        verification = verify(plan, runner, list(generate_tasks(TASK_COUNT, seed=2)), budget=600)
    print(f"verdict: {verification.verdict} after {verification.rollouts} rollouts")
    if verification.verdict == "pass":
        apply(plan)


async def main(config):
    write_config(config)
    # A real client runs `skillwinnow serve mcp.json`, which is the same server.
    async with Client(create_server(config)) as client:
        print(f"success before: {await measure_success_rate(client, seed=1):.0%}")
        await asyncio.to_thread(improve_library, config)
        print(f"success after: {await measure_success_rate(client, seed=3):.0%}")


if __name__ == "__main__":
    directory = Path(sys.argv[1])
    directory.mkdir(parents=True)
    asyncio.run(main(directory / "mcp.json"))
