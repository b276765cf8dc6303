"""The `report` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from skillwinnow.cli.options import DEFAULT_PLAN_PATH, JsonOption, MarkdownOption, PlanArgument
from skillwinnow.cli.output import print_json, print_line
from skillwinnow.cli.section_output import print_result
from skillwinnow.core.errors import InputError


def report_command(
    *,
    plan_path: PlanArgument = DEFAULT_PLAN_PATH,
    output_path: Annotated[
        str | None,
        Option("--out", metavar="FILE", help="Markdown for a .md file. Default: report.html."),
    ] = None,
    as_markdown: MarkdownOption = False,
    as_json: JsonOption = False,
) -> None:
    """Render a saved plan as one HTML page to review, or as Markdown for a pull request."""
    from skillwinnow.cli.output_paths import check_output_paths
    from skillwinnow.curation import Plan
    from skillwinnow.report import write_report
    from skillwinnow.report.plan_loading import open_plan_library
    from skillwinnow.report.plan_summary import build_plan_sections, format_headline
    from skillwinnow.report.sections import render_markdown
    from skillwinnow.report.writer import check_report_destination

    saved_plan = Plan.load(plan_path)
    plan, library = open_plan_library(saved_plan)
    if as_markdown:
        if output_path is not None:
            raise InputError("--markdown prints; for a file, give --out a name that ends in .md")
        sections = build_plan_sections(plan)
        print_result(
            {"markdown": render_markdown(sections)}, sections, as_json=as_json, as_markdown=True
        )
        return
    if output_path is None:
        output_path = "report.html"
    check_output_paths([output_path], library, [plan_path])
    check_report_destination(Path(output_path))
    # Without a library, `write_report` adds the note about the missing library itself.
    write_report(saved_plan if library is None else plan, output_path, library)
    if as_json:
        print_json({"report": output_path, "summary": format_headline(plan)})
    else:
        print_line(f"The report is in {output_path}")
