"""The `check` command."""

import re
from collections import Counter, defaultdict
from typing import TYPE_CHECKING, Annotated

from typer import Option

from skillwinnow.cli.options import JsonOption, LibraryArgument, open_library
from skillwinnow.cli.output import print_json, print_line

if TYPE_CHECKING:
    from skillwinnow.monitoring.library_check import CheckReport

MAX_FINDINGS_PER_GROUP = 3  # errors are never omitted
LONGEST_SKILL_COUNT = 3


def check_command(
    *,
    library_path: LibraryArgument = None,
    show_all: Annotated[bool, Option("--all", help="List every warning and note.")] = False,
    run_tests: Annotated[
        bool, Option("--run-tests", help="Also run the skills' tests, which runs their code.")
    ] = False,
    as_json: JsonOption = False,
) -> int:
    """Find errors in skills, versions and dependencies, and show the listing's token cost."""
    from skillwinnow.monitoring import library_check

    result = library_check.check(open_library(library_path), run_tests=run_tests)
    if as_json:
        print_json(result)
    else:
        _print_findings(result, show_all)
        _print_totals(result)
    return 0 if result.passed else 1


def _print_findings(result: CheckReport, show_all: bool) -> None:
    groups = defaultdict(list)
    for finding in result.findings:
        # Similar messages start with the same two words, unless they start with a path.
        prefix = re.match(r"[a-z]+ [a-z]+", finding.message, re.IGNORECASE)
        groups[finding.severity, prefix[0] if prefix else ""].append(finding)
    for (severity, _), findings in groups.items():
        visible = findings if show_all or severity == "error" else findings[:MAX_FINDINGS_PER_GROUP]
        for finding in visible:
            subject = f"{finding.skill}@{finding.version}" if finding.version else finding.skill
            print_line(": ".join(filter(None, [severity, subject, finding.message])))
        if omitted_count := len(findings) - len(visible):
            print_line(f"  ... and {omitted_count:,} more such; --all lists them")
    if groups:
        print_line()


def _print_totals(result: CheckReport) -> None:
    from skillwinnow.estimation.results import format_count

    severities = Counter(finding.severity for finding in result.findings)
    totals = (
        f"{format_count(severities['error'], 'error')}, "
        f"{format_count(severities['warning'], 'warning')}"
    )
    print_line(f"{format_count(len(result.skills), 'skill')}: {totals}.")
    print_line(f"Listing them costs about {format_count(result.tokens, 'token')} on every request.")
    if len(result.skills) > LONGEST_SKILL_COUNT:
        longest = sorted(result.skills, key=lambda skill: -skill.tokens)[:LONGEST_SKILL_COUNT]
        labels = [f"{skill.name} ({skill.tokens})" for skill in longest]
        print_line(f"The longest: {', '.join(labels)}.")
    for listing in result.hosts:
        skills = format_count(listing.skills, "skill")
        size = f"{listing.characters:,} characters in all (budget: {listing.limit})"
        print_line(f"{listing.host} lists {skills} of these, and {size}.")
