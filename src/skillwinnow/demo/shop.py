"""A simulated support agent for a web shop. It calls no model and uses only the standard library.

As a program it is a runner: it reads one request per line, and answers with one run record.
"""

import json
import math
import random
import sys
from typing import Any

# Request text -> (task type, task count, log-odds of success without skills, skills), where each
# skill maps to (probability of a call, effect on the log-odds).
REQUESTS: dict[str, tuple[str, int, float, dict[str, tuple[float, float]]]] = {
    "I want my money back for order": ("refunds", 30, -0.6, {
        "lookup-order": (0.8, 0.6), "refund-order": (0.8, 1.6),
        "offer-store-credit": (0.35, 0.2), "apologise-at-length": (0.2, 0.0)}),
    "I need to send back an item from order": ("refunds", 12, -0.5, {
        "lookup-order": (0.8, 0.6), "print-return-label": (0.8, 1.5)}),
    "Where is my delivery? It is order": ("delivery", 30, -0.1, {
        "lookup-order": (0.8, 0.6), "track-parcel": (0.8, 1.5),
        "promise-delivery-date": (0.4, -1.6), "apologise-at-length": (0.2, 0.0)}),
    "My parcel is lost, no scan for a week on order": ("delivery", 8, -3.2, {
        "lookup-order": (0.8, 0.6), "report-lost-parcel": (0.85, 2.4)}),
    "Why is the tax so high on invoice": ("billing", 20, 0.0, {
        "explain-invoice": (0.8, 1.4), "vat-rates-2019": (0.4, -1.7)}),
    "My card was declined for order": ("billing", 10, -0.5, {"update-payment-card": (0.85, 1.8)}),
    "I cannot sign in to account": ("account", 12, -1.6, {
        "verify-identity": (0.9, 1.8), "reset-password": (0.85, 1.5)}),
    "I have moved, please change the address on account": ("account", 8, -1.6, {
        "verify-identity": (0.9, 1.8), "change-address": (0.85, 1.5)}),
    "请帮我开发票，订单号是": ("fapiao", 12, -0.6, {"issue-fapiao": (0.8, 2.0)}),
    "The bank raised a chargeback on payment": ("chargebacks", 3, -3.0, {
        "dispute-chargeback": (0.85, 3.2)}),
}  # fmt: skip
DUPLICATES = {
    "refund-order": "refund-order-v2",
    "track-parcel": "parcel-tracking",
    "issue-fapiao": "kai-fapiao",
}
FIRST_TICKET_NUMBER = 1001
DIFFICULTY_STANDARD_DEVIATION = 0.4
CARRIER_FAILURE_RATE = 0.15
RETRY_PROBABILITY = 0.7
DOUBLE_PAYMENT_PENALTY = 2.4  # in log-odds, for a refund together with store credit


def tasks() -> list[dict[str, str]]:
    """Return the demo's tasks, each with a `task_id`, a `task_type` and a `query`."""
    requests = []
    for text, (task_type, task_count, _, _) in REQUESTS.items():
        requests += [(text, task_type)] * task_count
    return [
        {"task_id": f"ticket-{number}", "task_type": task_type, "query": f"{text} {number}"}
        for number, (text, task_type) in enumerate(requests, FIRST_TICKET_NUMBER)
    ]


def runner(request: dict[str, Any]) -> dict[str, Any]:
    """Simulate one attempt at a task.

    Args:
        request: A runner request, with a `task` from `tasks()`, a `seed` and the offered `skills`.

    Returns:
        The run record. Equal requests give equal records.
    """
    task: dict[str, Any] = request["task"]
    weights = {skill["name"]: skill.get("weight", 1.0) for skill in request["skills"]}
    rng = random.Random(f"{task['task_id']} {request['seed']} {sorted(weights.items())}")
    _, _, log_odds, skills = REQUESTS[task["query"].rpartition(" ")[0]]
    log_odds += random.Random(task["task_id"]).gauss(0, DIFFICULTY_STANDARD_DEVIATION)
    steps = []
    completed = set()
    for skill, (call_probability, effect) in skills.items():
        # The original is twice as likely to be called as its duplicate.
        offered = [name for name in (skill, skill, DUPLICATES.get(skill)) if name in weights]
        if not offered:
            continue
        draw = rng.random()
        name = rng.choice(offered)
        if draw > call_probability * weights[name]:
            continue
        failed = skill == "track-parcel" and rng.random() < CARRIER_FAILURE_RATE
        steps.append({"skill": name, "status": "failure" if failed else "success"})
        if failed:
            if rng.random() > RETRY_PROBABILITY * weights.get("retry-carrier-request", 0):
                continue
            steps.append({"skill": "retry-carrier-request", "status": "success"})
        log_odds += effect
        completed.add(skill)
    if {"refund-order", "offer-store-credit"} <= completed:
        log_odds -= DOUBLE_PAYMENT_PENALTY
    success_probability = 1 / (1 + math.exp(-log_odds))
    return task | {"steps": steps, "task_success": rng.random() < success_probability}


if __name__ == "__main__":
    for line in sys.stdin.buffer:
        try:
            answer = runner(json.loads(line))
        except (LookupError, ValueError) as error:
            answer = {"error": f"not one of the demo's tasks: {error!r}"}
        print(json.dumps(answer), flush=True)
