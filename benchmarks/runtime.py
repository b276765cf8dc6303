"""Compare the overhead of a skill call with that of a LangChain tool call.

Both run the same trivial function. The LangChain tool validates only its input, logs nothing, and
has no timeout.
"""

import asyncio
import json
from functools import partial
from statistics import median
from time import perf_counter
from timeit import timeit

from skillwinnow import Runtime

from .files import write_package
from .harness import SKILLWINNOW_COMMAND, open_workspace, print_table, time_call, time_process

CALL_COUNT = 200
SMALL_INPUT = {"text": "hello"}
LARGE_INPUT = {"text": "word " * 400, "tags": [f"tag{n}" for n in range(50)]}
MANIFEST = {
    "description": "Measure a text.",
    "input_schema": {
        "text": "string",
        "limit": {"type": "integer", "default": 200},
        "tags": {"type": "array", "items": "string", "default": []},
    },
    "output_schema": {"length": "integer"},
}
CODE = "def execute(payload, context):\n    return {'length': len(payload['text'])}\n"


def measure_text(text: str, limit: int = 200, tags: list[str] = []) -> dict[str, int]:  # noqa: B006
    """Measure a text."""
    return {"length": len(text)}


async def measure_text_async(text: str, limit: int = 200, tags: list[str] = []) -> dict[str, int]:  # noqa: B006
    """Measure a text."""
    return {"length": len(text)}


def time_calls(function, *arguments):
    """Return the mean seconds per call."""
    return timeit(partial(function, *arguments), "gc.enable()", number=CALL_COUNT) / CALL_COUNT


def time_async_calls(function, *arguments):
    async def run_calls():
        start = perf_counter()
        for _ in range(CALL_COUNT):
            await function(*arguments)
        return (perf_counter() - start) / CALL_COUNT

    return asyncio.run(run_calls())


def time_calls_in_runs(runtime):
    """Make five calls per run, whose record lists every skill as offered."""

    def execute_run():
        with runtime.start("measure this text") as run:
            for _ in range(5):
                run.call("measure0", SMALL_INPUT)

    return timeit(execute_run, "gc.enable()", number=CALL_COUNT // 5) / CALL_COUNT


def compare_calls(runtime, round_count):
    from langchain_core import __version__
    from langchain_core.tools import tool

    sync_tool, async_tool = tool(measure_text), tool(measure_text_async)
    for name in "measure0", "measure_text":
        assert runtime.call(name, LARGE_INPUT).output == sync_tool.invoke(LARGE_INPUT)
    time_tool = partial(time_calls, sync_tool.invoke, SMALL_INPUT)
    cases = {
        "Package": (partial(time_calls, runtime.call, "measure0", SMALL_INPUT), time_tool),
        "2.5 kB of input": (
            partial(time_calls, runtime.call, "measure0", LARGE_INPUT),
            partial(time_calls, sync_tool.invoke, LARGE_INPUT),
        ),
        "Runs of five, 200 skills offered": (partial(time_calls_in_runs, runtime), time_tool),
        "Async": (
            partial(time_async_calls, runtime.acall, "measure0", SMALL_INPUT),
            partial(time_async_calls, async_tool.ainvoke, SMALL_INPUT),
        ),
        "Function": (partial(time_calls, runtime.call, "measure_text", SMALL_INPUT), time_tool),
    }
    for label, timers in cases.items():
        # The timers alternate, so that both see the same load.
        rounds = [[timer() for timer in timers] for _ in range(round_count)]
        seconds, baseline_seconds = map(median, zip(*rounds, strict=True))
        yield {
            "Warm call": label,
            "skillwinnow, µs": round(seconds * 1e6),
            f"langchain-core {__version__}, µs": round(baseline_seconds * 1e6),
            "Ratio": f"{seconds / baseline_seconds:.2f}",
        }


def main(rounds: int = 25):
    """Time warm calls, a package's first call, and the `run` command."""
    with open_workspace() as workspace:
        root = workspace / "skills"
        for name in (f"measure{number}" for number in range(200)):
            write_package(root / "bench" / name, {"name": name, **MANIFEST}, CODE)
        with Runtime(root, [measure_text]) as runtime:
            first_call = time_call(runtime.call, "measure0", SMALL_INPUT)
            print_table(compare_calls(runtime, rounds))
        command = [
            *SKILLWINNOW_COMMAND,
            "run",
            root,
            "measure0",
            "--input",
            json.dumps(SMALL_INPUT),
        ]
        command_seconds = median(time_process(*command).wall_seconds for _ in range(5))
    print(f"\nA package's first call, which starts its process: {first_call.wall_seconds:.3f} s.")
    print(f"`skillwinnow run` on a library of 200 packages: {command_seconds:.3f} s.")
