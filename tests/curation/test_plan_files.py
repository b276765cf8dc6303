"""Commands never destroy a file at their output path."""

import json
import resource
import subprocess
import sys

import pytest


@pytest.fixture(autouse=True)
def library(library_of):
    return library_of("send-fax", "print-label")


@pytest.mark.parametrize("content", ['{"terraform_version": "1.9"}', '{"decisions": [', "[]"])
def test_curate_refuses_to_overwrite_other_file(tmp_path, cli, content):
    (tmp_path / "plan.json").write_text(content)
    assert "not a valid plan" in cli("curate", "skills", status=2).stderr
    assert (tmp_path / "plan.json").read_text() == content


def test_curate_refuses_to_overwrite_other_report(tmp_path, cli):
    (tmp_path / "report.html").write_text("<p>Test results</p>")
    assert "not a report" in cli("curate", "skills", "--report", "report.html", status=2).stderr
    assert (tmp_path / "report.html").read_text() == "<p>Test results</p>"


def test_curate_backs_up_only_edited_plan(tmp_path, cli):
    path = tmp_path / "plan.json"
    for _ in range(2):
        cli("curate", "skills", "--report", "report.html")
    assert list(tmp_path.glob("*.json")) == [path]
    document = json.loads(path.read_text())
    document["decisions"][0]["action"] = "remove"
    path.write_text(json.dumps(document))
    assert "plan.backup-1.json" in cli("curate", "skills").stderr
    assert json.loads((tmp_path / "plan.backup-1.json").read_text()) == document


def test_failed_write_keeps_previous_plan(tmp_path, cli):
    cli("curate", "skills")
    files = {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}
    result = subprocess.run(
        [sys.executable, "-B", "-m", "skillwinnow", "curate", "skills"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (512, 512)),
    )
    assert result.returncode == 2
    assert "plan.json" in result.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()} == files
