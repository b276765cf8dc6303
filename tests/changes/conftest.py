import json
import os
from pathlib import Path

import pytest

from skillwinnow.curation import Decision, Plan


@pytest.fixture(autouse=True)
def change_to_tmp_path(tmp_path, monkeypatch):
    """Project roots are discovered from the working directory upward."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def tree():
    """Return a function that reads the content, modes and symlinks under directories."""

    def read(*directories):
        states = {}
        for directory in directories:
            for parent, subdirectories, files in os.walk(directory):
                for path in (Path(parent, name) for name in subdirectories + files):
                    states[path] = _state(path)
        return states

    return read


def _state(path):
    if path.is_symlink():
        return str(path.readlink())
    return path.stat().st_mode, path.read_bytes() if path.is_file() else None


@pytest.fixture
def plan(tmp_path):
    """A hand-written plan from ("skill", "action", {more fields}) rows, also saved as plan.json."""

    def make(*rows, library=tmp_path / "skills", **fields):
        decisions = [Decision(skill=row[0], action=row[1], **dict(*row[2:])) for row in rows]
        new_plan = Plan(library=str(library), decisions=decisions, **fields)
        new_plan.save(tmp_path / "plan.json")
        return new_plan

    return make


@pytest.fixture
def skills(tmp_path, write_skill):
    """Five skills, with scripts, odd modes, inner links, and one that is a link to elsewhere."""
    write_skill("read-pdf", "Read a PDF. Not for scans.", "Open it.")
    other = write_skill("pdf-text", "Get a PDF's text. Not for forms.", "Run scripts/run.sh.")
    (other / "scripts").mkdir()
    (other / "scripts" / "run.sh").write_bytes(b"#!/bin/sh\n\xff\n")
    (other / "scripts" / "run.sh").chmod(0o750)
    (other / "latest").symlink_to("scripts/run.sh")
    (other / "empty").mkdir(mode=0o700)
    write_skill("old-way")
    write_skill("noisy")
    write_skill("linked", root="outside")
    (tmp_path / "skills" / "linked").symlink_to("../outside/linked")
    return tmp_path / "skills"


@pytest.fixture
def mixed(plan, skills):
    return plan(
        ("pdf-text", "merge", {"into": "read-pdf"}),
        ("old-way", "remove"),
        ("linked", "remove"),
        ("noisy", "downweight", {"weight": 0.2}),
    )


@pytest.fixture
def package(tmp_path):
    def write(name, version, needs=(), description=None):
        directory = tmp_path / "skills" / "acme" / name / version
        directory.mkdir(parents=True)
        (directory / "main.py").write_text("def execute(payload, context):\n    return {}\n")
        (directory / "manifest.yaml").write_text(
            f"skill:\n  name: {name}  # kept\n  version: {version}\n  description: >\n"
            f"    {description or name}\n  dependencies: {json.dumps(list(needs))}\n"
        )
        return directory

    return write
