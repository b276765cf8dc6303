import json
import subprocess

import pytest
from hosts import homes

from skillwinnow import Plan, apply
from skillwinnow.curation import Decision
from skillwinnow.library.hosts import discover


@pytest.fixture
def home(private_home, monkeypatch):
    """A home with 30 personal Claude Code skills. The working directory is its `project`."""
    monkeypatch.setenv("SKILLWINNOW_EMBEDDINGS", "none")
    homes.write_skills(private_home / ".claude/skills", homes.generate_descriptions(30))
    for name in ("project", "other"):
        (private_home / name / ".git/info").mkdir(parents=True)
    monkeypatch.chdir(private_home / "project")
    return private_home


@pytest.fixture
def set_weights(home):
    """Return a function that applies one weight to the named skills."""

    def apply_weights(*names, weight=0.5, **fields):
        action = "keep" if weight == 1 else "downweight"
        decisions = [Decision(skill=n, action=action, weight=weight, **fields) for n in names]
        roots = list(map(str, discover()))
        return apply(Plan(library=roots[0], roots=roots, decisions=decisions))

    return apply_weights


@pytest.fixture
def read_settings(home):
    return lambda: json.loads((home / ".claude/settings.json").read_text())


@pytest.fixture
def submit_prompt(home, read_settings):
    """Return a function that runs the installed prompt hook and returns its context."""

    def run_hook(prompt, directory=home / "project", event=None):
        command = read_settings()["hooks"]["UserPromptSubmit"][-1]["hooks"][0]["command"]
        event = event or json.dumps({"prompt": prompt, "cwd": str(directory)})
        process = subprocess.run(
            command, shell=True, input=event, capture_output=True, text=True, cwd=directory
        )
        assert (process.returncode, process.stderr) == (0, "")
        return (
            process.stdout and json.loads(process.stdout)["hookSpecificOutput"]["additionalContext"]
        )

    return run_hook
