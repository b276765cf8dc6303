"""The steps that every framework shares: log runs, curate, verify, apply, and measure again."""

import json
from pathlib import Path

from shop import TASKS

import skillwinnow


def measure_success_rate(middleware, ask_agent, tasks):
    success_count = 0
    for task in tasks:
        with middleware.track(task_type=task["task_type"]) as run:
            answer = ask_agent(task["query"])
        success = task["expected"] in answer
        middleware.report_outcome(run.id, success=success)
        success_count += success
    return success_count / len(tasks)


def improve_agent(middleware, agent, ask_agent):
    """Write tools.json, tasks.jsonl and skillwinnow.toml in the working directory."""
    print(f"Success rate before: {measure_success_rate(middleware, ask_agent, TASKS * 2):.0%}")

    library = skillwinnow.Library.open("tools.json")
    plan = skillwinnow.curate(library, skillwinnow.read_runs(library=library))
    for decision in plan.decisions:
        print(f"  {decision.action} {decision.skill}")

    Path("tasks.jsonl").write_text("".join(json.dumps(task) + "\n" for task in TASKS))
    runner = middleware.create_runner(agent)
    result = skillwinnow.verify(plan, runner, "tasks.jsonl", budget=2000, seed=1)
    print(f"Verdict: {result.verdict}, after {result.rollouts} rollouts")
    if result.verdict == "pass":
        skillwinnow.apply(plan)

    print(f"Success rate after: {measure_success_rate(middleware, ask_agent, TASKS):.0%}")
