"""The research assistant compared with a flat design: every skill in the prompt, and whole outputs.

The model is model_seconds. In both designs it knows which skills a task needs and when it has read
the answer, so this measures what each design makes a model read and write, and not how well
a model chooses. Where a skill is not on offer it searches once, and then gives up; where a
summary lacks the answer it pages through the stored output. The requests come from
model-written templates. Routing, skills, pages and logs are real: the pages are the topics of
the language reference that ships with Python, served on loopback. Tokens are estimates by
`count_tokens`, summed over every turn. Latency leaves out the model's own time.
"""

import asyncio
import random
import runpy
import shutil
from collections import Counter
from itertools import product
from pathlib import Path
from statistics import mean, median
from time import perf_counter

import pydantic_ai
from pydantic_ai.models.function import FunctionModel

from skillwinnow import Agent, Library, Runtime, curate, read_runs
from skillwinnow.routing import format_description

from .files import write_package
from .harness import PROJECT_ROOT, format_counts, open_workspace, print_table
from .research_tasks import ScriptedModel, generate_tasks, write_pages

EXAMPLE_DIRECTORY = PROJECT_ROOT / "examples/research_assistant"
VERBS = "create list update delete search export share archive summarize compare".split()
NOUNS = """invoice contact ticket meeting email order shipment payment repository dashboard
playlist recipe flight booking expense contract survey campaign photo spreadsheet""".split()


def create_distractors(tools, seed):
    """Skills that no task needs: those of a tool list, or made-up ones."""
    if tools:
        specs = random.Random(seed).sample(Library.open(tools).skills, 195)
        return [(s.name, s.description, s.input_schema or {}) for s in specs]
    schema = {"id": "string", "fields": {"type": "object", "default": {}}}
    return [
        (f"{verb}_{thing}", f"Use to {verb} the user's {thing} records in their account.", schema)
        for verb, thing in list(product(VERBS, NOUNS))[:195]
    ]


def write_library(root, distractors):
    shutil.copytree(EXAMPLE_DIRECTORY / "skills", root)
    for n, (name, description, schema) in enumerate(distractors):
        manifest = {
            "name": name,
            "description": description,
            "input_schema": schema,
            "output_schema": {},
        }
        code = "def execute(payload, context):\n    return {}\n"
        write_package(root / "other" / str(n), manifest, code)
    return Library.open(root)


def create_flat_agent(runtime, model):
    def tool(spec):
        def call(**payload):
            result = runtime.call(spec.name, payload)
            return {"status": result.status, "output": result.output}

        return pydantic_ai.Tool.from_schema(
            call, spec.name, format_description(spec), spec.input_schema
        )

    return pydantic_ai.Agent(model, tools=[tool(spec) for spec in runtime.library])


def run_tasks(library, tasks, flat_directory=None, top=5):
    """Return each task's scripted model and milliseconds. Only the routed design is logged."""
    results, model_seconds = [], [0.0]

    def answer(messages, info):
        start = perf_counter()
        response = script.answer(messages, info)
        model_seconds[0] += perf_counter() - start
        return response

    model = FunctionModel(answer)
    with Runtime(library, state_directory=flat_directory) as runtime:
        agent = (
            create_flat_agent(runtime, model)
            if flat_directory
            else Agent(runtime, model, max_steps=50, top=top)
        )
        for task in tasks:
            script, model_seconds[0], start = ScriptedModel(*task), 0.0, perf_counter()
            if flat_directory:
                asyncio.run(agent.run(script.request))
            else:
                run = agent.run(script.request, task_type=script.kind).run
                runtime.feedback(run.run_id, success=script.done)
            results.append((script, (perf_counter() - start - model_seconds[0]) * 1000))
    return results


def compare_designs(label, library, tasks, flat_directory, top):
    """Return one table row. Paired cells are flat / routed."""
    designs = run_tasks(library, tasks, flat_directory), run_tasks(library, tasks, top=top)
    models = [[model for model, _ in results] for results in designs]
    flat_tokens, routed_tokens = [mean(model.tokens for model in group) for group in models]
    plan = curate(library, read_runs(library=library))
    return {
        "Skills": len(library),
        "Pages": label,
        "Required skills offered at once": f"{mean(not m.searches for m in models[1]):.0%}",
        "Completed": " / ".join(f"{mean(m.done for m in group):.0%}" for group in models),
        "Tokens per task": f"{flat_tokens:,.0f} / {routed_tokens:,.0f}",
        "Saved": f"{1 - routed_tokens / flat_tokens:.0%}",
        "Turns": " / ".join(f"{mean(m.turns for m in group):.1f}" for group in models),
        "Median ms": " / ".join(f"{median(ms for _, ms in results):.0f}" for results in designs),
        "`curate` on its logs": format_counts(Counter(d.action for d in plan.decisions)),
    }


def main(rounds: int = 60, top: int = 5, seed: int = 0, tools: Path | None = None):
    """Run --rounds tasks of each of five kinds. --tools is a JSON list of 195 or more tools."""
    serve = runpy.run_path(str(EXAMPLE_DIRECTORY / "assistant.py"))["serve"]
    with open_workspace() as workspace, serve(workspace / "site") as site:
        pages = write_pages(workspace / "site")
        long_pages = {name: page for name, page in pages.items() if page[1] >= 1000}
        scenarios = [
            ("all", pages, []),
            ("1,000 words or more", long_pages, []),
            ("all", pages, create_distractors(tools, seed)),
        ]
        print_table(
            compare_designs(
                label,
                write_library(workspace / f"skills{number}", distractors),
                generate_tasks(sources, site, rounds, seed),
                workspace / f"flat{number}",
                top,
            )
            for number, (label, sources, distractors) in enumerate(scenarios)
        )
