"""The `make`, `score` and `runner` commands of each simulator."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from benchmarks.files import read_json

from . import RetrievalWorld, TextWorld, WorkflowWorld, World


def parse_config(config_type, assignments):
    """Convert FIELD=VALUE strings to the keyword arguments of a simulator."""
    fields = dict(assignment.partition("=")[::2] for assignment in assignments)
    if unknown := fields.keys() - asdict(config_type()).keys():
        raise typer.BadParameter(f"unknown fields: {', '.join(sorted(unknown))}")
    try:
        return asdict(msgspec.convert(fields, config_type, strict=False))
    except msgspec.ValidationError as error:
        raise typer.BadParameter(str(error)) from error


def create_app(simulator_type):
    app = typer.Typer(no_args_is_help=True, add_completion=False)
    defaults = asdict(simulator_type.config_type())
    field_help = "FIELD=VALUE. Defaults: " + ", ".join(f"{k}={v}" for k, v in defaults.items())

    @app.command("make")
    def write_files(
        directory: Path,
        runs: Annotated[int, typer.Option(min=0)] = simulator_type.default_run_count,
        omit: Annotated[list[str], typer.Option(help="A field to leave out of the logs.")] = (),
        assignments: Annotated[list[str], typer.Option("--set", help=field_help)] = (),
    ):
        """Write skills/, logs.jsonl, tasks.jsonl and world.json to DIRECTORY."""
        if (directory / "skills").exists():
            raise typer.BadParameter(f"{directory} already contains skills/")
        fields = parse_config(simulator_type.config_type, assignments)
        try:
            simulator_type(**fields).write(directory, runs, omit)
        except ValueError as error:
            raise typer.BadParameter(str(error)) from error

    @app.command("score")
    def score_plan(directory: Path, plan: Path):
        """Print the true effect of PLAN as JSON."""
        print(json.dumps(simulator_type.load(directory).score(read_json(plan)["decisions"])))

    @app.command("runner")
    def serve_requests(directory: Path):
        """Answer each runner request on standard input with a run record or an error."""
        simulator = simulator_type.load(directory)
        for line in filter(str.strip, sys.stdin):
            try:
                response = simulator(json.loads(line))
            except (LookupError, TypeError, ValueError) as error:
                response = {"error": repr(error)}
            print(json.dumps(response), flush=True)

    return app


world = create_app(World)
text_world = create_app(TextWorld)
retrieval_world = create_app(RetrievalWorld)
workflow_world = create_app(WorkflowWorld)
