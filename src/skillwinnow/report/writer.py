"""Write a plan's report to a file."""

from pathlib import Path

from skillwinnow.core.atomic import write_atomically
from skillwinnow.core.errors import InputError
from skillwinnow.curation.plan import Plan
from skillwinnow.library import Library
from skillwinnow.report.page import render_page
from skillwinnow.report.plan_loading import open_plan_library
from skillwinnow.report.plan_summary import build_plan_sections
from skillwinnow.report.sections import REPORT_MARKER, render_markdown


def write_report(plan: Plan | Path | str, path: Path | str, library: Library | None = None) -> None:
    """Write a plan's report as one self-contained HTML page, or as Markdown.

    Args:
        plan: A plan, or the path of a plan file.
        path: The file to write. The suffixes `.md` and `.markdown` select Markdown.
        library: The source of the skills' texts; by default, the library that the plan names.

    Raises:
        InputError: If `plan` is a path that does not hold a valid plan.
    """
    if not isinstance(plan, Plan):
        plan = Plan.load(plan)
    if library is None:
        plan, library = open_plan_library(plan)
    path = Path(path)
    if path.suffix.lower() in (".md", ".markdown"):
        text = render_markdown(build_plan_sections(plan))
    else:
        text = render_page(plan, library)
    write_atomically(path, text.encode("utf-8", "backslashreplace"))


def check_report_destination(path: Path) -> None:
    """Raise InputError if `path` is a non-empty file that is not a skillwinnow report."""
    content = path.read_bytes() if path.is_file() else b""
    if content.strip() and REPORT_MARKER.encode() not in content:
        raise InputError(
            "refusing to overwrite a file that is not a report; move it, or choose another path",
            path,
        )
