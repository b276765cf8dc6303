"""Print a result as JSON, Markdown or terminal text."""

from typing import TYPE_CHECKING

from skillwinnow.cli.output import print_json, print_line

if TYPE_CHECKING:
    from skillwinnow.report.sections import Section


def print_result(
    document: object, sections: list[Section], *, as_json: bool, as_markdown: bool
) -> None:
    """Print `document` as JSON, or else `sections` as Markdown or terminal text."""
    if as_json:
        print_json(document)
    elif as_markdown:
        from skillwinnow.report.sections import render_markdown

        print_line(render_markdown(sections).rstrip())
    else:
        from skillwinnow.cli.rendering import print_sections

        print_sections(sections)
