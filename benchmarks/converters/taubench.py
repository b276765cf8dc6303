"""tau-bench: GPT-4o's runs in the airline domain."""

import ast

from benchmarks.files import read_json, write_json, write_jsonl

TRAJECTORIES = "historical_trajectories/gpt-4o-airline.json"
TOOLS = "tau_bench/envs/airline/tools"


def read_tools(directory):
    """Yield the literal that each tool's `get_info` returns, without running the code."""
    for path in sorted(directory.glob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.FunctionDef) and node.name == "get_info":
                function = ast.literal_eval(node.body[-1].value)["function"]
                yield {
                    "name": function["name"],
                    "description": function["description"],
                    "input_schema": function["parameters"],
                }


def convert_step(message):
    status = "failure" if message["content"].startswith("Error") else "success"
    return {"skill": message["name"], "status": status}


def convert(repository, output_directory):
    source = repository.export(TRAJECTORIES, TOOLS)
    tools = list(read_tools(source / TOOLS))
    runs, tasks = [], {}
    for episode in read_json(source / TRAJECTORIES):
        task_id = f"airline/{episode['task_id']}"
        identity = {"task_id": task_id, "task_type": "airline"}
        tool_messages = [message for message in episode["traj"] if message["role"] == "tool"]
        runs.append(
            {
                "run_id": f"gpt-4o/{task_id}/{episode['trial']}",
                **identity,
                "model": "gpt-4o",
                "trial": episode["trial"],
                "available": [tool["name"] for tool in tools],
                "steps": [convert_step(message) for message in tool_messages],
                "task_success": episode["reward"] == 1,
            }
        )
        if task := episode["info"].get("task"):
            required = sorted({action["name"] for action in task["actions"]})
            tasks[task_id] = identity | {"text": task["instruction"], "required": required}
    write_json(output_directory / "catalog.json", tools)
    write_jsonl(output_directory / "runs.jsonl.gz", runs)
    write_jsonl(output_directory / "tasks.jsonl.gz", tasks.values())
