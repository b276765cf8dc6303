import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from skillwinnow import Library

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

# Tests get a temporary home, but share one download of the embedding model.
os.environ.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
# pytest's `filterwarnings` does not reach the subprocesses that tests start.
os.environ["PYTHONWARNINGS"] = "error"


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    """Isolate every test from the real home directory and its agents' files."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("SKILLWINNOW_HOME", str(home / "skillwinnow"))
    for name in [n for n in os.environ if n.startswith(("XDG_", "CLAUDE_", "CODEX_"))]:
        monkeypatch.delenv(name)
    return home


@pytest.fixture
def cli(tmp_path):
    """Run the real command in `tmp_path`, check its exit status, and return the process."""

    def run_command(*args, status=0, input=""):
        command = [sys.executable, "-m", "skillwinnow", *map(str, args)]
        process = subprocess.run(command, capture_output=True, text=True, input=input, cwd=tmp_path)
        assert "Traceback" not in process.stderr, process.stderr
        # A warning raised in a finalizer is printed without changing the exit status.
        assert "Exception ignored" not in process.stderr, process.stderr
        assert process.returncode == status, process.stdout + process.stderr
        return process

    return run_command


@pytest.fixture
def write_skill(tmp_path):
    """Write a SKILL.md directory under `tmp_path / root`, and return its path."""

    def write(name, description="", body="", root="skills"):
        directory = tmp_path / root / name
        directory.mkdir(parents=True, exist_ok=True)
        description = json.dumps(description or f"Use to {name}.", ensure_ascii=False)
        text = f"---\nname: {directory.name}\ndescription: {description}\n---\n\n{body}\n"
        (directory / "SKILL.md").write_text(text, encoding="utf-8")
        return directory

    return write


@pytest.fixture
def write_log(tmp_path):
    """Write dicts as JSON lines, and return the file."""

    def write(records, name="logs.jsonl"):
        path = tmp_path / name
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return path

    return write


@pytest.fixture
def library_of(write_skill, tmp_path, monkeypatch):
    """Open a library with dissimilar skills of these names, and `config` as skillwinnow.toml."""
    monkeypatch.setenv("SKILLWINNOW_EMBEDDINGS", "none")

    def open_library(*names, config=""):
        for name in names:
            write_skill(name, f"Use to {name}.", f"1. {name} one\n2. {name} two")
        (tmp_path / "skills").mkdir(exist_ok=True)
        (tmp_path / "skills" / "skillwinnow.toml").write_text(config)
        return Library.open(tmp_path / "skills")

    return open_library
