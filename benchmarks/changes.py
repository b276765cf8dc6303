"""Time apply, rollback and trial variants. The baseline for a variant is a directory copy."""

import os
import random
import shutil
from unittest import mock

from skillwinnow import Decision, Library, Plan, apply, rollback
from skillwinnow.changes import list_archived_skills, stage

from .files import format_skill, write_skill
from .harness import format_milliseconds, open_workspace, print_table, time_call

VARIANT_COUNT = 30
COPY_COUNT = 3


def write_library(root, size):
    names = [f"skill-{number}" for number in range(size)]
    for name in names:
        text = format_skill(name, f"Use for the tasks of {name}.", "A step of the work.\n" * 200)
        scripts_directory = write_skill(root, name, text) / "scripts"
        scripts_directory.mkdir()
        (scripts_directory / "run.py").write_text("print('done')\n" * 200)
    return names


def create_plan(library, names):
    decisions = [Decision(skill=name, action="remove") for name in names[::10]]
    decisions += [Decision(skill=name, action="downweight", weight=0.3) for name in names[1::10]]
    for source, target in zip(names[2::20], names[3::20], strict=False):
        decisions.append(Decision(skill=source, action="merge", into=target))
    fingerprints = {name: library.fingerprint(name) for name in names}
    return Plan(library=str(library.path), decisions=decisions, fingerprints=fingerprints)


def create_variants(staged, exclusions):
    for excluded in exclusions:
        with staged.variant(excluded):
            pass


def create_copies(root, destination, exclusions):
    for excluded in exclusions:
        shutil.copytree(root, destination, ignore=shutil.ignore_patterns(*excluded))
        shutil.rmtree(destination)


def measure_library(size):
    with open_workspace() as workspace, mock.patch.dict(os.environ, HOME=str(workspace)):
        root = workspace / "skills"
        names = write_library(root, size)
        library = Library.open(root)
        plan = create_plan(library, names)
        seconds = {
            "apply": time_call(apply, plan).wall_seconds,
            "archived": time_call(list_archived_skills, root).wall_seconds,
            "rollback": time_call(rollback, root).wall_seconds,
        }
        staged = stage(library, [], workspace / "stage")
        exclusions = [set(random.Random(seed).sample(names, 10)) for seed in range(VARIANT_COUNT)]
        create_variants(staged, exclusions[:1])  # A worker's first variant is a full copy.
        timing = time_call(create_variants, staged, exclusions)
        seconds["Variant"] = timing.wall_seconds / VARIANT_COUNT
        timing = time_call(create_copies, root, workspace / "copy", exclusions[:COPY_COUNT])
        seconds["Copy"] = timing.wall_seconds / COPY_COUNT
    times = {f"{label}, ms": format_milliseconds(value) for label, value in seconds.items()}
    return {"Skills": size, "Changes": len(plan.decisions), **times}


def main(skills: list[int] = (200, 1000)):
    """Time changes to a generated library of each size."""
    print_table(map(measure_library, skills))
