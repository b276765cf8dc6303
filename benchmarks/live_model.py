"""Smoke-test the agent loop, two-level selection and a rewrite against a real model server.

It shows whether each path works with the server. It does not measure the model's quality.
"""

import os
import time
from unittest import mock

from skillwinnow import (
    Agent,
    Library,
    Plan,
    Router,
    Runtime,
    SkillwinnowError,
    rewrite,
    select,
    skill,
)

from .harness import open_workspace, print_table

# Name: (tag, description, body)
SKILLS = {
    "track-parcel": ("delivery", "Find where a parcel is.", "1. Look up the tracking number."),
    "refund-order": ("billing", "Refund an order.", "1. Find the order.\n2. Refund the payment."),
    "return-money": ("billing", "Give money back.", "1. Find the order.\n2. Email a receipt."),
}


@skill
def multiply(a: int, b: int) -> int:
    """Multiply two integers."""
    return a * b


def write_library(directory):
    for name, (tag, description, body) in SKILLS.items():
        (directory / name).mkdir(parents=True)
        frontmatter = f"name: {name}\ndescription: {description}\ntags: [{tag}]"
        (directory / name / "SKILL.md").write_text(f"---\n{frontmatter}\n---\n\n{body}\n")
    return Library.open(directory)


def run_agent_loop(library, model):
    with Agent(Runtime(library, [multiply]), model, max_steps=3, top=1) as agent:
        answer = agent.run("Multiply 123 by 457.")
    calls = [f"{step.skill} ({step.status})" for step in answer.run.steps]
    is_correct = "56211" in (answer.text or "").replace(",", "")
    return f"{answer.status}; calls: {', '.join(calls) or 'none'}; correct answer: {is_correct}"


def run_selection(library, model):
    selected = select(Router(library), "Where is my parcel?", model)
    return f"selected {selected}; expected track-parcel"


def run_rewrite(library, model):
    empty_plan = Plan(library=str(library.path), decisions=[])
    pair = ("refund-order", "return-money")
    plan = rewrite(library, empty_plan, model=model, only=["merge"], merge=[pair])
    edited = [decision.skill for decision in plan.decisions if decision.edits]
    return f"accepted for {', '.join(edited)}" if edited else " ".join(plan.notes)


def run_checks(library, model):
    checks = {"Agent loop": run_agent_loop, "Selection": run_selection, "Rewrite": run_rewrite}
    for label, check in checks.items():
        start = time.perf_counter()
        try:
            result = check(library, model)
        except SkillwinnowError as error:
            result = f"error: {error}"
        yield {"Path": label, "Result": result, "Seconds": round(time.perf_counter() - start)}


def main(base_url: str, model: str):
    """Run each model path once against the OpenAI-compatible server at BASE_URL."""
    api_key = os.environ.get("OPENAI_API_KEY", "unused")
    with (
        open_workspace() as workspace,
        mock.patch.dict(os.environ, OPENAI_BASE_URL=base_url, OPENAI_API_KEY=api_key),
    ):
        print_table(run_checks(write_library(workspace / "skills"), f"openai-chat:{model}"))
