"""The manual's examples run, and its links resolve."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from skillwinnow.cli.registry import COMMAND_MODULES

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
INTERPRETERS = {"sh": ["bash", "-euo", "pipefail"], "python": [sys.executable]}


def extract_examples(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```$", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [p for p in PAGES if extract_examples(p)], ids=lambda p: p.name)
def test_page_examples_run_in_order(page, tmp_path):
    search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    working_directory = tmp_path / "work"
    working_directory.mkdir()
    for language, code in extract_examples(page):
        (tmp_path / "example").write_text(code, "utf-8")
        process = subprocess.run(
            [*INTERPRETERS[language], tmp_path / "example"],
            cwd=working_directory,
            env=os.environ | {"PATH": search_path},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert process.returncode == 0, f"{code}\n{process.stdout}\n{process.stderr}"


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text("utf-8"), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_links_resolve_to_files_and_headings():
    for page in [*PAGES, *ROOT.glob("examples/*/README.md")]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", prose):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                assert anchor in list_anchors(target), f"{page.name} links to {path}#{anchor}"


def test_reference_lists_every_command():
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    assert len(COMMAND_MODULES) > 20
    assert [name for name in COMMAND_MODULES if f"| `{name}" not in reference] == []
