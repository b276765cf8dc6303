"""A tiny agent with known truth. As a command, its first argument names a way to misbehave.

In "mail" tasks it picks one of `send` (helps) and `spam` (harms). One "bills" task in three is
hard, and needs `escalate`. The rare "vault" tasks need `unlock`. It never calls `dusty`.
"""

import json
import os
import random
import sys
import time
from pathlib import Path

SKILLS = ["dusty", "escalate", "pay", "send", "spam", "unlock"]
TASKS = [
    {"task_id": f"{kind}-{n}", "task_type": kind}
    for kind, size in {"mail": 30, "bills": 18, "vault": 2}.items()
    for n in range(size)
]


def agent(request):
    task, offered = request["task"], [skill["name"] for skill in request["skills"]]
    rng = random.Random(f"{request['seed']} {task['task_id']} {offered}")
    if task["task_type"] == "mail":
        used = [rng.choice([name for name in ("send", "spam") if name in offered] or [None])]
        chance = {"send": 0.9, "spam": 0.1, None: 0.5}[used[0]]
    elif task["task_type"] == "vault":
        used, chance = ["unlock"], 0.95 if "unlock" in offered else 0.05
    elif int(task["task_id"].partition("-")[2]) % 3:
        used, chance = ["pay"], 0.95 if "pay" in offered else 0.4
    else:
        used, chance = ["escalate"], 0.6 if "escalate" in offered else 0.02
    steps = [{"skill": name} for name in used if name in offered]
    return task | {"steps": steps, "task_success": rng.random() < chance}


if __name__ == "__main__":
    fault, ledger = sys.argv[1], Path(sys.argv[2])
    for line in sys.stdin:
        request = json.loads(line)
        with ledger.open("a") as file:
            file.write(json.dumps({"pid": os.getpid(), "parent": os.getppid()} | request) + "\n")
        now = request["seed"] % 5 == 0
        if fault == "crash" and now:
            sys.exit("out of tokens")
        if fault == "garble" and now:
            print("thinking...")
        if fault == "twice":
            sys.stdout.write(2 * (json.dumps(agent(request)) + "\n"))
            continue
        if fault == "hang" and now:
            time.sleep(60)
        while fault == "pause" and len(ledger.read_text().splitlines()) == 30:
            time.sleep(0.02)  # until someone adds a line to the ledger
        print(json.dumps(agent(request)))  # with no flush, as people forget it
