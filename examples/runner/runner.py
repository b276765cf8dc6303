"""A runner that wraps a command-line agent and a checker script. Copy it and adapt it.

For each request it makes an empty working directory that holds the task's files and the skills on
offer, runs the agent there, and lets the checker's exit status decide the outcome.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--agent", required=True, help="gets the task's query on standard input")
parser.add_argument("--check", required=True, help="gets the task as JSON; exits with 0 or 1")
parser.add_argument("--skills", default=".claude/skills", help="where the agent looks for skills")
args = parser.parse_args()


def run_command(command, text, directory, seed):
    # The command runs in another directory, so files that it names need their full paths.
    arguments = [str(Path(w).absolute()) if Path(w).is_file() else w for w in shlex.split(command)]
    env = os.environ | {"SEED": str(seed)}
    return subprocess.run(
        arguments, input=text, cwd=directory, env=env, capture_output=True, text=True
    )


def parse_skill_calls(output):
    """Yield the Skill tool calls in the agent's output, which is one JSON event a line."""
    for line in output.splitlines():
        event = json.loads(line)
        if event.get("type") == "assistant":
            for block in event["message"]["content"]:
                if block.get("type") == "tool_use" and block["name"] == "Skill":
                    yield block["input"]["skill"]


def run_rollout(request, directory):
    task = request["task"]
    shutil.copytree(request["library"], directory / args.skills)
    for name, text in task.get("files", {}).items():
        (directory / name).write_text(text, encoding="utf-8")
    agent = run_command(args.agent, task["query"], directory, request["seed"])
    if agent.returncode:  # An outage or a crash is not a task failure.
        return {"error": f"the agent exited with {agent.returncode}: {agent.stderr[-200:]}"}
    check = run_command(args.check, json.dumps(task), directory, request["seed"])
    if check.returncode not in (0, 1) or check.stderr:
        return {"error": f"the checker failed: {check.stderr[-200:]}"}
    steps = [{"skill": name, "status": "success"} for name in parse_skill_calls(agent.stdout)]
    return {"steps": steps, "task_success": check.returncode == 0}


for line in sys.stdin:
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(run_rollout(json.loads(line), Path(scratch))), flush=True)
