"""MetaTool, BFCL and ACEBench: a tool list, and requests labelled with the tools they need."""

import csv
import re
from collections import Counter, defaultdict

from benchmarks.files import read_json, read_jsonl, write_json, write_jsonl

BFCL_DIRECTORY = "berkeley-function-call-leaderboard/bfcl_eval/data"
BFCL_CATEGORIES = ("simple_python", "multiple", "parallel", "parallel_multiple")
ACEBENCH_DIRECTORY = "data_all/data_zh"
ACEBENCH_CATEGORIES = ("atom", "similar_api", "single_turn")
# Requests that may contain personal data or credentials are dropped.
SENSITIVE_TEXT = re.compile(
    r"[\w.+-]+@(?!example\.)[\w-]+\.[a-z]+|\b\d{3}[-. ]\d{3}[-. ]\d{4}\b|(?<!\d)1[3-9]\d{9}(?!\d)"
    r"|\d{17}[\dX]|password|api[ _-]?key",
    re.IGNORECASE,
)


def write_data_set(output_directory, tools, requests):
    """Write catalog.json and queries.jsonl.gz.

    Args:
        output_directory: The data set's directory.
        tools: (name, description) pairs. A repeated name gets its most frequent description.
        requests: (query, tool names) pairs. A repeated query gets the union of its labels.
    """
    descriptions = defaultdict(Counter)
    for name, description in tools:
        descriptions[name][description] += 1
    labels = defaultdict(dict)
    for query, names in requests:
        if not SENSITIVE_TEXT.search(query):
            labels[query] |= dict.fromkeys(names)
    catalog = [
        {"name": name, "description": counts.most_common(1)[0][0]}
        for name, counts in descriptions.items()
    ]
    write_json(output_directory / "catalog.json", catalog)
    queries = ({"query": query, "skills": list(names)} for query, names in labels.items())
    write_jsonl(output_directory / "queries.jsonl.gz", queries)


def read_labeled_examples(path):
    """Yield each example of a BFCL-style file with its ground truth."""
    answers = read_jsonl(path.parent / "possible_answer" / path.name)
    for example, answer in zip(read_jsonl(path), answers, strict=True):
        yield example, answer["ground_truth"]


def convert_metatool(repository, output_directory):
    source = repository.export("dataset/*.json", "dataset/*.csv") / "dataset"
    with (source / "data/all_clean_data.csv").open(encoding="utf-8", newline="") as file:
        requests = [(row["Query"], [row["Tool"]]) for row in csv.DictReader(file)]
    for row in read_json(source / "data/multi_tool_query_golden.json"):
        requests.append((row["query"], row["tool"]))
    for row in read_json(source / "tmp_dataset/Task1.json"):
        if row["label"] == "negative":
            requests.append((row["query"], []))
    write_data_set(output_directory, read_json(source / "plugin_des.json").items(), requests)


def convert_bfcl(repository, output_directory):
    source = repository.export(BFCL_DIRECTORY) / BFCL_DIRECTORY
    tools, requests = [], []
    for category in BFCL_CATEGORIES:
        for example, calls in read_labeled_examples(source / f"BFCL_v4_{category}.json"):
            tools += [(tool["name"], tool["description"]) for tool in example["function"]]
            turns = [turn["content"] for turn in example["question"][0] if turn["role"] == "user"]
            requests.append((" ".join(turns), [name for call in calls for name in call]))
    write_data_set(output_directory, tools, requests)


def convert_acebench(repository, output_directory):
    source = repository.export(ACEBENCH_DIRECTORY) / ACEBENCH_DIRECTORY
    tools, requests = [], []
    for category in ACEBENCH_CATEGORIES:
        for path in sorted(source.glob(f"data_normal_{category}*.json")):
            for example, answer in read_labeled_examples(path):
                offered = {tool["name"]: tool["description"] for tool in example["function"]}
                tools += offered.items()
                alternatives = answer if isinstance(answer, list) else [answer]
                # Repeated calls of one tool are numbered, as in `search_1` and `search_2`.
                names = [
                    name if name in offered else re.sub(r"_\d+$", "", name)
                    for calls in alternatives
                    for name in calls
                ]
                turns = re.findall(r"(?ms)^user:(.*?)(?=^system:|^user:|\Z)", example["question"])
                requests.append((" ".join(turn.strip() for turn in turns), names))
    write_data_set(output_directory, tools, requests)
