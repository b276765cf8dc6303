"""The `profile` command."""

from typing import TYPE_CHECKING

from skillwinnow.cli.log_options import LogOptions
from skillwinnow.cli.options import JsonOption, LibraryArgument, open_library
from skillwinnow.cli.output import print_diagnostic, print_json, print_line, print_table
from skillwinnow.cli.source_view import print_sources

if TYPE_CHECKING:
    from skillwinnow.estimation.profiles import SkillProfile


def profile_command(
    *, library_path: LibraryArgument = None, log_options: LogOptions, as_json: JsonOption = False
) -> None:
    """Show how each skill is triggered, how it runs, and how it affects success."""
    from skillwinnow.estimation import profile
    from skillwinnow.estimation.results import format_count, format_name_list

    library = open_library(library_path)
    result = profile(library, log_options.load_runs(library))
    for note in result.notes:
        print_diagnostic(note, "note")
    if as_json:
        print_json(result)
        return
    if called_skills := [skill for skill in result.skills if skill.calls]:
        _print_skill_table(sorted(called_skills, key=lambda skill: -skill.calls))
        print_line()
    if not result.runs:
        print_line(
            f"No runs were read for these {format_count(len(library), 'skill')}; pass --logs."
        )
        return
    print_sources(result.sources)
    print_line()
    print_line(f"{format_count(result.runs, 'run')}, {result.outcomes:,} with an outcome.")
    if unused_names := [skill.name for skill in result.skills if not skill.calls]:
        print_line(f"Never called in them: {format_name_list(unused_names)}.")
    print_line("For one skill's whole profile, run `explain` with the same arguments and its name.")


def _print_skill_table(skills: list[SkillProfile]) -> None:
    from skillwinnow.report.plan_summary import format_effect

    columns = {
        "skill": [skill.name for skill in skills],
        "calls": [f"{skill.calls:,}" for skill in skills],
        "failed": [f"{skill.failures:,}" for skill in skills],
    }
    if any(skill.effect for skill in skills):
        columns["effect, in points"] = [format_effect(skill.effect) for skill in skills]
        columns["evidence"] = [skill.effect.grade if skill.effect else "none" for skill in skills]
    else:
        columns["last used"] = [(skill.last_used or "")[:10] for skill in skills]
        task_types = [skill.triggers[0].task_type if skill.triggers else "" for skill in skills]
        if any(task_types):
            columns["mostly in"] = task_types
    print_table(list(columns), zip(*columns.values(), strict=True))
