"""WorkBench: five models' runs, with all tools and with only the tools of the task's domains."""

import ast
import csv
import re
from datetime import datetime

from benchmarks.files import write_json, write_jsonl

from .workbench_replay import are_states_equal, get_tool_name, open_sandbox

TASK_SUFFIX = "_queries_and_answers.csv"
ARMS = {"all": "all_tools", "domains": "domain_tools"}
PARAMETER = re.compile(r"^(\w+) ?: (\w+).*\n +(.+)", re.MULTILINE)
JSON_TYPES = {"int": "integer", "float": "number", "bool": "boolean"}
MAX_CSV_FIELD_SIZE = 1 << 30


def read_csv(path):
    csv.field_size_limit(MAX_CSV_FIELD_SIZE)
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def describe_tool(tool):
    """Build a catalog entry from a NumPy-style docstring."""
    header = tool.description.partition("\nReturns\n")[0]
    properties = {
        name: {"type": JSON_TYPES.get(type_name, "string"), "description": description}
        for name, type_name, description in PARAMETER.findall(header)
    }
    return {
        "name": tool.name,
        "description": " ".join(header.partition("\nParameters\n")[0].split()),
        "input_schema": {"type": "object", "properties": properties},
    }


def classify_error(message):
    if message == "Context window exceeded":
        return "context_window"
    return "iteration_or_time_limit" if message.startswith("Agent stopped") else "other"


def read_tasks(path, task_type):
    """Return (task, reference calls) pairs."""
    template_numbers, tasks = {}, []
    for number, row in enumerate(read_csv(path)):
        template = template_numbers.setdefault(row["base_template"], len(template_numbers))
        reference_calls = ast.literal_eval(row["answer"])
        task = {
            "task_id": f"{task_type}/{number:03}",
            "task_type": task_type,
            "template": f"{task_type}/t{template:02}",
            "text": row["query"],
            "domains": ast.literal_eval(row["domains"]),
            "required": sorted(set(map(get_tool_name, reference_calls))),
        }
        tasks.append((task, reference_calls))
    return tasks


def convert_results(path, tasks, reference_states, sandbox):
    """Yield the runs of one file, named MODEL_SELECTION_DATE_TIME.csv."""
    model, selection, time_text = path.stem.split("_", 2)
    timestamp = datetime.strptime(time_text, "%Y-%m-%d_%H-%M-%S").isoformat()
    rows_by_query = {row["query"]: row for row in read_csv(path)}
    for task, reference_state in zip(tasks, reference_states, strict=True):
        row = rows_by_query[task["text"]]
        steps, state = sandbox.replay(ast.literal_eval(row["function_calls"]))
        # As upstream, the domain "crm" matches no toolkit.
        toolkits = {*task["domains"], "company_directory"}
        available = [n for n in sandbox.tools if selection == "all" or n.split(".")[0] in toolkits]
        run = {
            "run_id": f"{model}/{selection}/{task['task_id']}",
            **{field: task[field] for field in ("task_id", "task_type", "template")},
            "timestamp": timestamp,
            "model": model,
            "arm": ARMS[selection],
            "available": sorted(available),
            "steps": steps,
            "task_success": not row["error"] and are_states_equal(state, reference_state),
        }
        if row["error"]:
            run["run_error"] = classify_error(row["error"])
        yield run


def convert(repository, output_directory):
    source = repository.export("src", "data")
    all_tasks, runs = [], []
    with open_sandbox(source) as sandbox:
        for path in sorted(source.glob(f"data/processed/queries_and_answers/*{TASK_SUFFIX}")):
            task_type = path.name.removesuffix(TASK_SUFFIX)
            tasks, reference_calls = zip(*read_tasks(path, task_type), strict=True)
            reference_states = [sandbox.replay(calls)[1] for calls in reference_calls]
            all_tasks += tasks
            for results_path in sorted(source.glob(f"data/results/{task_type}/*.csv")):
                runs += convert_results(results_path, tasks, reference_states, sandbox)
    catalog = [describe_tool(tool) for tool in sandbox.tools.values()]
    write_json(output_directory / "catalog.json", catalog)
    write_jsonl(output_directory / "runs.jsonl.gz", runs)
    write_jsonl(output_directory / "tasks.jsonl.gz", all_tasks)
