"""Measure routing accuracy. The coefficients were fitted on even lines; odd lines are held out."""

import random
import shutil
from collections import defaultdict
from typing import Annotated

import numpy as np
import typer

from skillwinnow import Library, Router
from skillwinnow.runs import from_records

from .files import read_jsonl
from .harness import DEFAULT_DATA_DIRECTORY, CacheOption, DataOption, open_workspace, print_table
from .routing_baselines import PlainBm25


def format_percent(flags):
    return f"{np.mean(list(flags)):.1%}"


def compute_hits(router, requests, top=1):
    """Return whether each request has a labelled skill among its `top` matches."""
    routes = router.route_many([request["query"] for request in requests], top)
    return np.array(
        [
            any(match.name in request["skills"] for match in route.skills)
            for route, request in zip(routes, requests, strict=True)
        ]
    )


def load_data_set(directory, workspace):
    """Return the library, from a tool list or an archive of skills, and the requests."""
    requests = list(read_jsonl(directory / "queries.jsonl.gz"))
    if (directory / "catalog.json").exists():
        return Library.open(directory / "catalog.json"), requests
    shutil.unpack_archive(directory / "skills.tar.gz", workspace / directory.name)
    return Library.open(workspace / directory.name / "skills"), requests


def measure_accuracy(name, library, requests):
    held_out = [request for request in requests[1::2] if request["skills"]]
    router = Router(library)
    return {
        "Data": name,
        "Skills": len(library),
        "Held-out requests": len(held_out),
        "Top-1": format_percent(compute_hits(router, held_out)),
        "BM25 top-1": format_percent(PlainBm25(library).compute_hits(held_out)),
        "Top-5": format_percent(compute_hits(router, held_out, 5)),
    }


def measure_abstention(library, requests):
    router = Router(library)
    for label, has_skill in ("Without a skill", False), ("With a skill", True):
        queries = [r["query"] for r in requests[1::2] if bool(r["skills"]) == has_skill]
        if routes := router.route_many(queries):
            yield {
                "Requests": label,
                "None fits": format_percent(not route.fits for route in routes),
                "No skill listed": format_percent(not route.skills for route in routes),
            }


def measure_learning(library, requests):
    """Draw logs from the even lines and test on the odd lines."""
    queries_by_skill = defaultdict(list)
    for request in requests[::2]:
        if len(request["skills"]) == 1:
            queries_by_skill[request["skills"][0]].append(request["query"])
    held_out = [request for request in requests[1::2] if len(request["skills"]) == 1]
    before = compute_hits(Router(library), held_out)
    names = [skill.name for skill in library]
    rng = random.Random(0)
    half = set(rng.sample(names, len(names) // 2))
    for label, logged_names, count in [
        ("2 per skill", names, 2),
        *((f"20 per skill, sample {number}", names, 20) for number in (1, 2, 3)),
        ("20 for half of the skills", half, 20),
        ("20 for the other half", set(names) - half, 20),
    ]:
        for queries in queries_by_skill.values():
            rng.shuffle(queries)
        logged = {name: queries_by_skill[name][:count] for name in sorted(logged_names)}
        runs = ({"query": q, "steps": [{"skill": name}]} for name in logged for q in logged[name])
        after = compute_hits(Router(library, from_records(runs)), held_out)
        is_unlogged = np.array([request["skills"][0] not in logged for request in held_out])
        unlogged = [
            format_percent(hits[is_unlogged]) for hits in (before, after) if is_unlogged.any()
        ]
        yield {
            "Logged requests": label,
            "Top-1 without": format_percent(before),
            "With": format_percent(after),
            "BM25 with": format_percent(PlainBm25(library, logged).compute_hits(held_out)),
            "Skills without logs": " to ".join(unlogged),
        }


def main(
    names: Annotated[list[str] | None, typer.Argument(help="Directories in DATA/routing.")] = None,
    data: DataOption = DEFAULT_DATA_DIRECTORY,
    cache: CacheOption = None,
):
    """Measure accuracy on each data set, and learning and abstention on the largest."""
    names = names or sorted(path.name for path in (data / "routing").iterdir())
    with open_workspace(cache) as workspace:
        data_sets = {name: load_data_set(data / "routing" / name, workspace) for name in names}
        print_table(measure_accuracy(name, *data_set) for name, data_set in data_sets.items())
        library, requests = max(data_sets.values(), key=lambda data_set: len(data_set[1]))
        print_table(measure_learning(library, requests))
        print_table(measure_abstention(library, requests))
