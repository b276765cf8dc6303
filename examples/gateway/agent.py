"""A simulated agent: it searches, then picks at random among the tools that accept its input."""

import random


async def solve_task(client, task, seed):
    """Attempt `task` through the gateway's tools, report the outcome, and return it."""
    search = (await client.call_tool("search_skills", {"query": task["query"]})).structured_content
    run = {"run_id": search["run_id"]}
    names = sorted(
        skill["name"]
        for skill in search["skills"]
        if skill["input_schema"]["properties"].keys() == task["arguments"].keys()
    )
    is_correct = False
    if names:
        name = random.Random(f"{task['task_id']}/{seed}").choice(names)
        call = {"name": name, "arguments": task["arguments"], **run}
        reply = (await client.call_tool("run_skill", call)).structured_content
        is_correct = reply.get("output") == {"result": task["answer"]}
    await client.call_tool("report_outcome", {"success": is_correct, **run})
    return is_correct


def generate_tasks(count, seed):
    rng = random.Random(seed)
    for index in range(count):
        number = rng.randrange(800, 8000, 900)  # requests repeat, so attempts can be compared
        query, argument, answer = [
            (f"Price of {number} cents with sales tax", "net_cents", number * 120 // 100),
            (f"Shipping cost of a parcel of {number} grams", "grams", 400 + number // 10),
            (f"Boxes needed for {number} items", "items", -(-number // 12)),
        ][index % 3]
        yield {
            "task_id": f"{seed}-{index}",
            "query": query,
            "arguments": {argument: number},
            "answer": answer,
        }
