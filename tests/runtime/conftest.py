import json
from textwrap import dedent

import pytest

from skillwinnow.runtime import Runtime


@pytest.fixture(autouse=True)
def disable_embeddings(monkeypatch):
    monkeypatch.setenv("SKILLWINNOW_EMBEDDINGS", "none")


@pytest.fixture
def write_package(tmp_path):
    """Write a package under `tmp_path / "skills"`. Code with no `def` is the body of `execute`."""

    def write(name, code="return payload", version="1.0.0", files=(), root="skills", **manifest):
        directory = tmp_path / root / "team" / name / version
        code = dedent(code).strip()
        if "def " not in code:
            code = "def execute(payload, context):\n    " + code.replace("\n", "\n    ")
        header = "import asyncio, os, sys, time\n" if "async" in code else "import os, sys, time\n"
        header += "from pathlib import Path\nfrom skillwinnow import Skill, SkillError\n"
        manifest = {"name": name, "version": version, "description": f"Does {name}.", **manifest}
        manifest = {"input_schema": {}, "output_schema": {"$comment": "anything"}, **manifest}
        files = {"manifest.yaml": json.dumps(manifest), "main.py": header + code, **dict(files)}
        for path, text in files.items():
            (directory / path).parent.mkdir(parents=True, exist_ok=True)
            (directory / path).write_text(dedent(text), encoding="utf-8")
        return directory

    return write


@pytest.fixture
def open_runtime(tmp_path):
    """Open a runtime on the packages written so far, with `config` as skillwinnow.toml."""
    runtimes = []

    def create(config="", **options):
        (tmp_path / "skills").mkdir(exist_ok=True)
        (tmp_path / "skills" / "skillwinnow.toml").write_text(config)
        runtimes.append(Runtime(tmp_path / "skills", **options))
        return runtimes[-1]

    yield create
    for runtime in runtimes:
        runtime.close()


@pytest.fixture
def read_logged_runs():
    """Read the runs in a runtime's log."""
    from skillwinnow.runs import read_runs

    def read(runtime):
        runs = read_runs(library=runtime.library)
        assert not runs.skipped
        return list(runs.records(range(len(runs))))

    return read
