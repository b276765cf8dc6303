"""The `curate` and `choose` commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from skillwinnow.cli.log_options import LogOptions, format_source_arguments
from skillwinnow.cli.options import (
    DEFAULT_PLAN_PATH,
    JsonOption,
    LibraryArgument,
    PlanArgument,
    open_library,
)
from skillwinnow.cli.output import print_diagnostic, print_json, print_line


def curate_command(
    *,
    library_path: LibraryArgument = None,
    output_path: Annotated[
        str, Option("--out", metavar="PLAN", help="The plan file to write.")
    ] = DEFAULT_PLAN_PATH,
    report_path: Annotated[
        str | None,
        Option("--report", metavar="HTML", help="Also write a report; Markdown for a .md file."),
    ] = None,
    preset: Annotated[
        str | None, Option(metavar="NAME", help="default, high-stakes or exploratory.")
    ] = None,
    log_options: LogOptions,
    as_json: JsonOption = False,
) -> None:
    """Propose what to keep, merge, down-weight or remove, and why. Changes no skill."""
    from skillwinnow.cli.output_paths import check_output_paths, find_input_logs
    from skillwinnow.cli.plan_view import get_next_command, print_plan
    from skillwinnow.curation import curate
    from skillwinnow.curation.plan_files import check_plan_destination

    if library_path is None and log_options.paths:
        from skillwinnow.cli.logged_library import extract_logged_library

        library_path = extract_logged_library(log_options, output_path)
    library = open_library(library_path)
    output_paths = [path for path in (output_path, report_path) if path is not None]
    check_output_paths(output_paths, library, find_input_logs(log_options, output_paths))
    check_plan_destination(Path(output_path))
    if report_path:
        from skillwinnow.report.writer import check_report_destination

        check_report_destination(Path(report_path))

    plan = curate(library, log_options.load_runs(library), preset=preset)
    source_arguments = format_source_arguments(library_path, log_options.paths)
    plan.next_command = get_next_command(plan, output_path, report_path, source_arguments)
    plan.save(output_path, generated=True)
    if report_path:
        from skillwinnow.report import write_report

        write_report(plan, report_path, library)
    if as_json:
        print_json(plan)
    else:
        print_plan(plan, output_path, report_path, source_arguments)


def choose_command(
    *,
    plan_path: PlanArgument,
    candidate: Annotated[
        int | None, Argument(metavar="CANDIDATE", help="Its number; omit it to list them.")
    ] = None,
    output_path: Annotated[
        str | None,
        Option("--out", metavar="PLAN", help="The new plan. Default: plan-2.json for plan.json 2."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List a saved plan's candidates, or write another one as a new plan without curating again."""
    from skillwinnow.cli.output_paths import check_output_paths
    from skillwinnow.cli.plan_view import get_next_command, print_plan
    from skillwinnow.cli.rendering import print_sections
    from skillwinnow.curation import Plan
    from skillwinnow.report.plan_loading import open_plan_library, select_candidate
    from skillwinnow.report.plan_summary import build_candidate_section

    plan = Plan.load(plan_path)
    if candidate is None and as_json:
        print_json({"selected": plan.selected, "candidates": plan.candidates})
        return
    if candidate is None and plan.candidates:
        print_sections([build_candidate_section(plan)])
        print_line("Candidate 0 is recommended. Add a number to this command to take that one.")
        return

    annotated_plan, library = open_plan_library(plan)
    selected_plan = select_candidate(plan, candidate or 0, library)
    source_path = Path(plan_path)
    output_path = output_path or str(source_path.with_stem(f"{source_path.stem}-{candidate}"))
    check_output_paths([output_path], library, [source_path])
    for note in annotated_plan.notes[: len(annotated_plan.notes) - len(plan.notes)]:
        print_diagnostic(note)
    source_arguments = [] if plan.roots else [plan.library]
    selected_plan.next_command = get_next_command(
        selected_plan, output_path, None, source_arguments
    )
    selected_plan.save(output_path, generated=True)
    if as_json:
        print_json(selected_plan)
    else:
        print_plan(selected_plan, output_path, None, source_arguments)
