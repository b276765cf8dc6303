"""State written by commit 019654a opens in the current release.

`format_1/` holds that commit's output, with its root directory rewritten to `/example`. It ingested
12 run records and one chat, applied one plan (a merge, a removal and a down-weight), ran `curate`
and `watch`, and stored a verdict for each of `passed.json` and `failed.json`.
"""

import hashlib
import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace

from skillwinnow import Library, Plan, apply, history, rollback
from skillwinnow.changes import load_verdict, restore, save_verdict
from skillwinnow.core.errors import RefusedError
from skillwinnow.monitoring.state import WatchState

FIXTURE = Path(__file__).parent / "format_1"
FIXTURE_ROOT = "/example"
ORIGINAL_SKILLS = ["book-room", "pdf-text", "print-label", "read-pdf", "send-fax"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Install the fixture under `tmp_path`, rewriting its paths and the hashes of those paths."""
    shutil.copytree(FIXTURE, tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("SKILLWINNOW_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("SKILLWINNOW_EMBEDDINGS", "none")
    for path in tmp_path.rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)  # snapshot digests include modes
        if path.suffix == ".json":
            path.write_text(path.read_text().replace(FIXTURE_ROOT, str(tmp_path)))
    project = tmp_path / "project"
    state = tmp_path / "state/libraries/library-key"
    for name in ("passed.json", "failed.json"):
        # The verdict's file name is the digest that 019654a computed for the fixture's path.
        plan = Plan.load(project / name)
        stored_digest = replace(plan, library=f"{FIXTURE_ROOT}/project/skills").digest()
        verdict = state / "verdicts" / f"{stored_digest}.json"
        verdict.rename(verdict.with_stem(plan.digest()))
    with closing(sqlite3.connect(state / "runs/store.sqlite")) as database, database:
        for table in ("files", "logs"):
            database.execute(
                f"UPDATE {table} SET path = CAST(replace(CAST(path AS TEXT), ?, ?) AS BLOB)",
                [FIXTURE_ROOT, str(tmp_path)],
            )
    library_key = hashlib.sha256(os.fsencode(project / "skills")).hexdigest()[:16]
    state.rename(state.with_name(library_key))
    return project


def list_skills(project):
    return [skill.name for skill in Library.open(project / "skills")]


def test_plan_loads_renders_and_applies(project, cli):
    plan = Plan.load(project / "plan.json")
    assert [decision.skill for decision in plan.decisions] == list_skills(project)
    assert plan.runs == 13
    assert plan.scores["print-label"].calls == 4
    cli("report", project / "plan.json", "--out", "report.html")
    cli("apply", project / "plan.json", "--yes")


def test_run_store_keeps_runs_and_deduplicates_them(project, cli):
    def get_profile():
        profile = json.loads(cli("profile", project / "skills", "--json").stdout)
        return profile["runs"], {s["name"]: (s["calls"], s["failures"]) for s in profile["skills"]}

    expected = 13, {"book-room": (4, 0), "print-label": (4, 0), "read-pdf": (4, 1)}
    assert get_profile() == expected
    logs = ["--logs", project / "runs.jsonl", "--logs", project / "chat.jsonl"]
    cli("ingest", project / "skills", *logs)
    assert get_profile() == expected


def test_snapshot_rolls_back(project):
    (snapshot,) = history(project / "skills")
    assert [d.action for d in snapshot.decisions] == ["merge", "remove", "downweight"]
    assert rollback(project / "skills").left == []
    assert sorted(path.name for path in (project / "skills").iterdir()) == ORIGINAL_SKILLS
    expected = "---\nname: read-pdf\ndescription: Read a PDF.\n---\nRead a PDF.\n"
    assert (project / "skills/read-pdf/SKILL.md").read_text() == expected


def test_archived_skills_restore(project):
    restore(project / "skills", "send-fax")
    restore(project / "skills", "pdf-text")
    assert list_skills(project) == ORIGINAL_SKILLS
    assert Library.open(project / "skills")["read-pdf"].description == "Read a PDF."


def test_verdicts_gate_apply(project):
    assert load_verdict(Plan.load(project / "failed.json")).verdict == "fail"
    with pytest.raises(RefusedError, match="failed verification"):
        apply(project / "failed.json")


def test_stored_pass_does_not_authorize_change_that_needs_verification(project):
    plan = Plan.load(project / "passed.json")
    assert load_verdict(plan).verdict == "pass"
    with pytest.raises(RefusedError, match="may have skipped task types"):
        apply(plan)
    save_verdict(plan, "inconclusive")
    assert load_verdict(plan).verdict == "inconclusive"
    save_verdict(plan, "pass")
    assert apply(plan).verdict == "pass"
    assert "print-label" not in list_skills(project)


def test_watch_state_loads(project):
    state = WatchState.load(Library.open(project / "skills"))
    stored = json.loads((FIXTURE / "state/libraries/library-key/upkeep/watch.json").read_text())
    assert (state.curated_at, state.min_skill_count) == (stored["curated"], 3)
