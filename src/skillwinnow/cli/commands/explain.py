"""The `explain` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from skillwinnow.cli.log_options import LogOptions
from skillwinnow.cli.options import JsonOption, MarkdownOption, open_library
from skillwinnow.cli.section_output import print_result
from skillwinnow.core.errors import InputError


def explain_command(
    *,
    arguments: Annotated[
        list[str] | None,
        Argument(metavar="LIBRARY|PLAN|SKILL", help="A library or a plan, then up to two skills."),
    ] = None,
    quote: Annotated[bool, Option("--quote", help="Show the text of logged requests.")] = False,
    log_options: LogOptions,
    as_markdown: MarkdownOption = False,
    as_json: JsonOption = False,
) -> None:
    """Explain one skill, two skills that conflict, or the requests that a plan reroutes.

    A library is curated first; a plan is explained as saved. The default is your agents' skills.
    """
    from skillwinnow.curation import Plan
    from skillwinnow.report.explanation_data import explain
    from skillwinnow.report.explanations import build_explanation_sections
    from skillwinnow.report.plan_loading import is_plan_file, open_plan_library

    if not arguments:
        raise InputError("name a skill, two skills or a plan, as in: skillwinnow explain plan.json")
    if is_plan_file(arguments[0]):
        plan = Plan.load(arguments[0])
        _, library = open_plan_library(plan)
        runs = None if library is None else log_options.load_runs(library)
        explanation = explain(plan, *arguments[1:], runs=runs, quote=quote)
    else:
        library_path, skill_names = _split_arguments(arguments)
        library = open_library(library_path)
        runs = log_options.load_runs(library)
        explanation = explain(library, *skill_names, runs=runs, quote=quote)
    print_result(
        explanation,
        build_explanation_sections(explanation),
        as_json=as_json,
        as_markdown=as_markdown,
    )


def _split_arguments(arguments: list[str]) -> tuple[str | None, list[str]]:
    """Return the library path, if the first argument is one, and the skill names."""
    first, *remaining = arguments
    has_path_syntax = first.startswith((".", "/", "~")) or first.endswith((".json", "/"))
    # One skill's directory, such as `pdf` in the working directory, is read as a skill name.
    is_skill_directory = Path(first, "SKILL.md").exists() and not Path(first).parent.name
    if has_path_syntax or len(remaining) > 1 or (Path(first).exists() and not is_skill_directory):
        return first, remaining
    return None, arguments
