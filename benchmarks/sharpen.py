"""Measure `rewrite` in a closed loop, with the router as the agent and no learning from logs.

Half of the requests are routed and logged, each wrong selection with the correct skill as feedback.
`rewrite` edits the descriptions without a model, and the other half is routed before and after.
"""

import random

from skillwinnow import Library, Plan, Router, rewrite
from skillwinnow.changes import stage
from skillwinnow.library import count_listing_tokens
from skillwinnow.runs import from_records

from .files import read_jsonl
from .harness import DEFAULT_DATA_DIRECTORY, DataOption, open_workspace, print_table
from .routing import compute_hits, format_percent


def simulate_runs(library, requests):
    routes = Router(library).route_many([request["query"] for request in requests], top=1)
    for request, route in zip(requests, routes, strict=True):
        selected = [match.name for match in route.skills]
        run = {
            "query": request["query"],
            "steps": [{"skill": name} for name in selected],
            "task_success": selected == request["skills"],
        }
        if not run["task_success"]:
            run["feedback"] = {"should_have_been": request["skills"][0]}
        yield run


def evaluate_library(label, library, requests, edit_count):
    return {
        "Descriptions": label,
        "Held-out top-1": format_percent(compute_hits(Router(library), requests)),
        "Edited": edit_count,
        "Listing tokens": sum(map(count_listing_tokens, library)),
    }


def compare_rewrites(library, logged, held_out, workspace):
    runs = from_records(simulate_runs(library, logged))
    yield evaluate_library("Original", library, held_out, 0)
    for label, quote in ("Sharpened", False), ("Sharpened with `--quote`", True):
        plan = rewrite(library, Plan(library=str(library.path), decisions=[]), runs, quote=quote)
        staged = stage(library, plan.decisions, workspace / f"quote-{quote}")
        yield evaluate_library(label, staged.library, held_out, len(plan.decisions))


def main(data: DataOption = DEFAULT_DATA_DIRECTORY, every: int = 1, seed: int = 1):
    """Sharpen MetaTool's descriptions, using one in --every requests."""
    directory = data / "routing/metatool"
    rows = read_jsonl(directory / "queries.jsonl.gz")
    requests = [request for request in rows if len(request["skills"]) == 1][::every]
    random.Random(seed).shuffle(requests)
    with open_workspace() as workspace:
        library = Library.open(directory / "catalog.json")
        print_table(compare_rewrites(library, requests[::2], requests[1::2], workspace))
