"""The `health` command."""

from typing import Annotated

from typer import Option

from skillwinnow.cli.log_options import LogOptions
from skillwinnow.cli.options import JsonOption, LibraryArgument, MarkdownOption, open_library
from skillwinnow.cli.section_output import print_result

MAX_FINDINGS = 10


def health_command(
    *,
    library_path: LibraryArgument = None,
    show_all: Annotated[
        bool, Option("--all", help=f"Show more than {MAX_FINDINGS} findings.")
    ] = False,
    log_options: LogOptions,
    as_markdown: MarkdownOption = False,
    as_json: JsonOption = False,
) -> None:
    """List the skills that fail, are confused, trigger wrongly or are rated badly, worst first."""
    from skillwinnow.estimation.results import format_count
    from skillwinnow.monitoring import health
    from skillwinnow.report.sections import Section

    library = open_library(library_path)
    result = health(library, log_options.load_runs(library))
    findings = result.findings if show_all else result.findings[:MAX_FINDINGS]
    summary = (
        f"{format_count(len(result.findings), 'finding')} in {format_count(result.runs, 'run')}"
    )
    if len(findings) < len(result.findings):
        summary += f"; here are the {MAX_FINDINGS} worst, and --all shows the rest"
    sections = [Section("Health", [f"{summary}."])]
    for rank, finding in enumerate(findings, 1):
        title = f"{rank}. {finding.kind}: {' and '.join(finding.skills)}"
        sections.append(Section(title, [finding.message, f"Next: {finding.next_step}"]))
    sections.append(Section("Notes", result.notes))
    print_result(result, sections, as_json=as_json, as_markdown=as_markdown)
