import json
import runpy
import shlex
import sys
import time
from pathlib import Path

import pytest

from skillwinnow.curation import Decision, Plan
from skillwinnow.runs import from_records

SCRIPT = Path(__file__).with_name("toy.py")
TOY = runpy.run_path(str(SCRIPT))


class Toy:
    """The agent of toy.py with its library on disk. Calling it runs it, and keeps the request."""

    tasks = TOY["TASKS"]

    def __init__(self, directory):
        self.library, self.ledger = directory / "skills", directory / "ledger.jsonl"
        self.tasks_file = directory / "tasks.jsonl"
        self.requests = []

    def __call__(self, request):
        self.requests.append(request)
        return TOY["agent"](request)

    def command(self, fault="none"):
        return shlex.join([sys.executable, "-S", str(SCRIPT), fault, str(self.ledger)])

    def paid(self):
        """The requests that the command has been given."""
        lines = self.ledger.read_text().split("\n")[:-1] if self.ledger.exists() else []
        return [json.loads(line) for line in lines if line]

    def wait_until_paused(self):
        deadline = time.monotonic() + 60
        while len(self.paid()) < 30:
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return self.paid()[-1]

    def unpause(self):
        with self.ledger.open("a") as file:
            file.write("\n")

    def removing(self, *names):
        decisions = [Decision(skill=name, action="remove") for name in names]
        return Plan(library=str(self.library), decisions=decisions)

    def records(self, count):
        """Logged runs in which no task comes twice."""
        skills = [{"name": name} for name in TOY["SKILLS"]]
        return [
            TOY["agent"]({"task": self.tasks[n % len(self.tasks)], "seed": n, "skills": skills})
            | {"task_id": f"log-{n}"}
            for n in range(count)
        ]

    def logs(self, count):
        return from_records(self.records(count))


@pytest.fixture
def toy(tmp_path, write_skill, write_log, monkeypatch):
    monkeypatch.setenv("SKILLWINNOW_EMBEDDINGS", "none")
    for name in TOY["SKILLS"]:
        write_skill(name, f"{name.title()}.")
    write_log(TOY["TASKS"], "tasks.jsonl")
    return Toy(tmp_path)
