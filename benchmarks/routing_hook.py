"""Measure the prompt hook's index: recall, silence, and the time of a whole process."""

import sys
from statistics import median

import numpy as np

from skillwinnow.routing.index import load_index, write_index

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
from .routing_data import load_no_skill_queries, load_skill_data_sets

REPEAT_COUNT = 5
HOOK_PROGRAM = """
import os, sys
os.environ["OPENBLAS_NUM_THREADS"] = "1"
from skillwinnow.routing.index import load_index
print(load_index(sys.argv[1]).suggest(sys.argv[2]))
"""


def measure_suggestions(data_set, index, no_skill_queries):
    """Recall is on the fitted requests; `routing-fit` cross-validates it. Silence is held out."""
    hits = [
        any(suggestion.name in request.skills for suggestion in index.suggest(request.query))
        for request in data_set.requests
        if request.skills
    ]
    silence = {
        f"Silent: {source}": f"{np.mean([not index.suggest(q) for q in queries[1::2]]):.1%}"
        for source, queries in no_skill_queries.items()
    }
    return {
        "Library": data_set.name,
        "Skills": len(data_set.library),
        "Suggested": f"{np.mean(hits):.1%}",
        **silence,
    }


def measure_processes(data_set, index_path):
    query = data_set.requests[0].query
    commands = {
        "hook": (sys.executable, "-c", HOOK_PROGRAM, index_path, query),
        "route": (*SKILLWINNOW_COMMAND, "route", data_set.library.path, query),
    }
    timings = {name: [] for name in commands}
    for _ in range(REPEAT_COUNT):
        for name, command in commands.items():
            timings[name].append(time_process(*command))
    for name, samples in timings.items():
        yield {
            "Process": name,
            "Wall, ms": format_milliseconds(median(sample.wall_seconds for sample in samples)),
            "CPU, ms": format_milliseconds(median(sample.cpu_seconds for sample in samples)),
        }


def main(data: DataOption = DEFAULT_DATA_DIRECTORY):
    """Measure suggestions on each SKILL.md library, and processes on the largest."""
    no_skill_queries = load_no_skill_queries(data)
    with open_workspace() as workspace:
        data_sets = load_skill_data_sets(data, workspace)
        rows = []
        for data_set in data_sets:
            path = workspace / f"{data_set.name}.index"
            names = [skill.name for skill in data_set.library]
            timing = time_call(write_index, data_set.library, names, path)
            row = measure_suggestions(data_set, load_index(path), no_skill_queries)
            rows.append(row | {"Build, CPU ms": format_milliseconds(timing.cpu_seconds)})
        print_table(rows)
        largest = max(data_sets, key=lambda data_set: len(data_set.library))
        print_table(measure_processes(largest, workspace / f"{largest.name}.index"))
