"""Labelled routing requests, each assigned to a fold."""

import shutil
import tomllib
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from skillwinnow import Library

from .files import read_jsonl

FOLD_COUNT = 4
WRITTEN_REQUESTS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))


class Request(NamedTuple):
    query: str
    fold: int
    skills: frozenset[str] = frozenset()  # Any of them is correct.
    barred_skills: frozenset[str] = frozenset()  # None of them may be ranked first.


class DataSet(NamedTuple):
    name: str
    library: Library
    requests: list[Request]


def unpack_library(archive, workspace):
    directory = workspace / f"{archive.parent.name}-{archive.name}"
    if not directory.exists():
        shutil.unpack_archive(archive, directory)
    return Library.open(directory)


def load_tool_data_sets(data):
    """Return the tool lists. Even lines are in fold 0, and odd lines in fold 1."""
    data_sets = []
    for catalog in sorted(data.glob("routing/*/catalog.json")):
        rows = enumerate(read_jsonl(catalog.with_name("queries.jsonl.gz")))
        requests = [Request(row["query"], i % 2, frozenset(row["skills"])) for i, row in rows]
        data_sets.append(DataSet(catalog.parent.name, Library.open(catalog), requests))
    return data_sets


def load_skill_data_sets(data, workspace):
    """Return the SKILL.md libraries. A product group or a collection is within one fold."""
    directory = data / "routing/nvidia"
    rows = [
        *read_jsonl(directory / "queries.jsonl.gz"),
        *read_jsonl(directory / "negatives.jsonl.gz"),
    ]
    groups = Counter(row["group"] for row in rows).most_common()
    folds = {group: rank % FOLD_COUNT for rank, (group, _) in enumerate(groups)}
    requests = [
        Request(
            row["query"],
            folds[row["group"]],
            frozenset(row.get("skills", ())),
            frozenset(row.get("not_skills", ())),
        )
        for row in rows
    ]
    data_sets = [
        DataSet("nvidia", unpack_library(directory / "skills.tar.gz", workspace), requests)
    ]
    collections = [name for name, value in WRITTEN_REQUESTS.items() if isinstance(value, dict)]
    for index, name in enumerate(collections):
        requests = [
            Request(query, index % FOLD_COUNT, frozenset([skill]))
            for skill, queries in WRITTEN_REQUESTS[name].items()
            for query in queries
        ]
        library = unpack_library(data / "skills" / f"{name}.tar.gz", workspace)
        data_sets.append(DataSet(name, library, requests))
    return data_sets


def load_no_skill_queries(data):
    """Return the queries that need no skill, by source."""
    rows = read_jsonl(data / "routing/metatool/queries.jsonl.gz")
    return {
        "no-tool": [row["query"] for row in rows if not row["skills"]],
        "conversational": WRITTEN_REQUESTS["conversational"],
        "general": WRITTEN_REQUESTS["general"],
    }
