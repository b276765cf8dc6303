"""The `demo` command."""

import shlex
import shutil
import textwrap
from pathlib import Path
from typing import Annotated

from typer import Argument

from skillwinnow.cli.options import JsonOption
from skillwinnow.cli.output import print_json, print_line

LABEL_WIDTH = 10
MIN_TEXT_WIDTH = 30
MAX_LINE_WIDTH = 120


def demo_command(
    *,
    directory: Annotated[
        str | None, Argument(metavar="DIRECTORY", help="Keep the library, logs and runner here.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Curate a small library from simulated logs, apply the plan, and undo it."""
    from skillwinnow.demo.tour import run_tour

    result = run_tour(directory)
    if as_json:
        print_json(result)
        return
    plan = result.plan
    worst_skill, worst_success_rate = result.looks_worst
    skill_count = len(plan.decisions)
    print_line(
        f"A shop's support agent has {skill_count} skills, "
        f"and logs of {plan.runs:,} simulated runs.\n"
    )
    _print_step("curate", plan.summary)
    decisions = [d for d in plan.decisions if d.changes or d.skill == worst_skill]
    for decision in sorted(decisions, key=lambda d: d.action, reverse=True):
        reason = decision.reason
        if not decision.changes:
            reason = (
                f"It looks bad, as only {worst_success_rate:.0%} of its runs succeed, "
                f"but its tasks are hard. {reason}"
            )
        _print_step(f"  {decision.action} ", f"{decision.skill} ({decision.evidence}): {reason}")
    print_line()
    _print_step(
        "apply",
        f"{result.skills_after} skills are left; the rest are archived. On fresh simulated runs, "
        f"success goes from {result.before:.0%} to {result.after:.0%}.",
    )
    comparison = "every file is as it was" if result.restored else "THE FILES DIFFER from before"
    print_line(f"rollback  All {skill_count} skills are back, and {comparison}.\n")
    if directory:
        arguments = [str(Path(directory, "skills")), "--logs", str(Path(directory, "logs.jsonl"))]
        print_line(f"Next: skillwinnow profile {shlex.join(arguments)}")
    else:
        print_line(
            "Next: `skillwinnow demo DIRECTORY` keeps these files, to try the other commands on."
        )


def _print_step(label: str, text: str) -> None:
    label = label.ljust(LABEL_WIDTH)
    line_width = min(shutil.get_terminal_size((100, 24)).columns, MAX_LINE_WIDTH)
    lines = textwrap.wrap(
        text, max(line_width - len(label), MIN_TEXT_WIDTH), break_on_hyphens=False
    )
    print_line(label + f"\n{' ' * len(label)}".join(lines))
