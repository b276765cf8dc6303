"""Measure offers on WorkBench. Logs never hold the template of the request that is tested."""

import json
import re
from collections import defaultdict

import numpy as np

from skillwinnow import Library, OfferBuilder, Router
from skillwinnow.routing import shortlist
from skillwinnow.runs import from_records

from .files import read_jsonl
from .harness import DEFAULT_DATA_DIRECTORY, CacheOption, DataOption, open_workspace, print_table

FOLD_COUNT = 5
SHORTLIST_SIZE = 9


def build_offers(library, runs, queries):
    return OfferBuilder(Router(library, runs), runs).build_many(queries)


def build_shortlists(library, runs, queries):
    router = Router(library, runs)
    routes = (shortlist(router, query, SHORTLIST_SIZE) for query in queries)
    return [[match.name for match in route.skills] for route in routes]


def cross_validate(select_tools, library, tasks, records):
    """Return the tools for each task, selected with the `records` of the other folds."""
    templates = sorted({task["template"] for task in tasks})
    offers = {}
    for fold in range(FOLD_COUNT):
        held_out = set(templates[fold::FOLD_COUNT])
        logged = [record for record in records if record["template"] not in held_out]
        tested = [task for task in tasks if task["template"] in held_out]
        runs = from_records(logged) if logged else None
        selections = select_tools(library, runs, [task["text"] for task in tested])
        for task, names in zip(tested, selections, strict=True):
            offers[task["task_id"]] = set(names)
    return offers


def score_offers(offers, library, records):
    """Compare offers with the successful runs that called at least one existing tool."""
    covered = defaultdict(list)
    for record in records:
        used = {step["skill"] for step in record["steps"] if step["skill"] in library}
        if record["task_success"] and used:
            covered[record["task_id"]].append(used <= offers[record["task_id"]])
    return {
        "Mean size": f"{np.mean([len(names) for names in offers.values()]):.1f}",
        "Runs covered": f"{np.mean(np.concatenate(list(covered.values()))):.1%}",
        "Requests with a run covered": f"{np.mean([any(flags) for flags in covered.values()]):.1%}",
        "With all runs covered": f"{np.mean([all(flags) for flags in covered.values()]):.1%}",
    }


def remove_namespaces(value):
    """Rename `calendar.create_event` to `create_event` in the tools or runs in `value`."""
    return json.loads(re.sub(r'("(?:name|skill)": ")\w+\.', r"\1", json.dumps(value)))


def measure_offers(catalog, tasks, records, workspace):
    for label, select_tools, rename in [
        (f"Top {SHORTLIST_SIZE}", build_shortlists, list),
        ("Offer", build_offers, list),
        ("Offer, names without namespaces", build_offers, remove_namespaces),
    ]:
        (workspace / "tools.json").write_text(json.dumps(rename(catalog)))
        library, renamed = Library.open(workspace / "tools.json"), rename(records)
        for logged in [], renamed:
            offers = cross_validate(select_tools, library, tasks, logged)
            scores = score_offers(offers, library, renamed)
            yield {"Method": label, "Logs": "yes" if logged else "no", **scores}


def main(data: DataOption = DEFAULT_DATA_DIRECTORY, cache: CacheOption = None):
    """Measure the size of offers, and how often they hold the tools of a successful run."""
    directory = data / "runs" / "workbench"
    catalog = json.loads((directory / "catalog.json").read_bytes())
    tasks = list(read_jsonl(directory / "tasks.jsonl.gz"))
    queries = {task["task_id"]: task["text"] for task in tasks}
    records = [
        record | {"query": queries[record["task_id"]]}
        for record in read_jsonl(directory / "runs.jsonl.gz")
    ]
    with open_workspace(cache) as workspace:
        print_table(measure_offers(catalog, tasks, records, workspace))
