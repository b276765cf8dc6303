import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from skillwinnow import InputError, Library, Router
from skillwinnow.models.hub import ENGLISH_STATIC, fetch_model_directory
from skillwinnow.routing.index import load_index, write_index

COMMON_STEPS = """
Read the request, and ask if a detail is missing. If the user says yes, continue with the next
step. Show the result when it is done, and wait for the user to confirm that it looks good.
"""
SKILLS = {
    "pdf-forms": ("Fill in PDF forms.", "List the AcroForm fields with pdftk, then flatten them."),
    "release": ("Publish a package release.", "Build the wheel, and upload it with twine to PyPI."),
    "migrations": ("Change a database schema.", "Write an Alembic revision, and add a downgrade."),
    "slides": ("Create a slide deck.", "Start from the template, and keep one idea per slide."),
    "zhoubao": ("撰写工作周报。", "汇总本周完成的任务、遇到的风险和下周计划。"),
}


@pytest.fixture
def library(write_skill, tmp_path):
    for name, (description, body) in SKILLS.items():
        write_skill(name, description, body + COMMON_STEPS)
    return Library.open(tmp_path / "skills")


@pytest.fixture(params=["", "none"], ids=["static", "lexical"])
def index_path(request, library, tmp_path, monkeypatch):
    monkeypatch.setenv("SKILLWINNOW_EMBEDDINGS", request.param)
    path = tmp_path / "state" / "routing.index"
    write_index(library, SKILLS.keys() - {"slides"}, path)
    return path


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("fill in this PDF form", "pdf-forms"),
        ("twine cannot upload the wheel to PyPI", "release"),
        ("帮我写本周的周报", "zhoubao"),
        ("/migrations", "migrations"),
        ("12, 345; " * 120_000 + "Change the database schema.", "migrations"),
    ],
    ids=["description", "body", "chinese", "name", "megabyte"],
)
def test_suggest_returns_matching_skill(index_path, prompt, expected):
    suggestion, *_ = load_index(index_path).suggest(prompt)
    assert (suggestion.name, suggestion.description) == (expected, SKILLS[expected][0])
    assert Path(suggestion.path).parts[-2:] == (expected, "SKILL.md")


@pytest.mark.parametrize(
    "prompt", ["", "?", "yes", "continue", "looks good", "继续", "好的", "Who painted Guernica?"]
)
def test_suggest_is_empty_without_matching_skill(index_path, prompt):
    assert load_index(index_path).suggest(prompt) == []


def test_suggest_is_empty_when_only_excluded_skill_matches(index_path):
    assert load_index(index_path).suggest("create a slide deck") == []


def test_suggest_agrees_with_router(index_path, library):
    prompt = "publish a release of the package"
    (suggestion,) = load_index(index_path).suggest(prompt, limit=1)
    (match,) = Router(library).route(prompt, top=1).skills
    assert (suggestion.name, suggestion.score) == (match.name, pytest.approx(match.score, abs=1e-3))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(st.text(st.characters()), st.integers(0, 5))
def test_suggest_returns_sorted_probabilities(index_path, suffix, limit):
    suggestions = load_index(index_path).suggest(f"release the PDF schema {suffix}", limit)
    scores = [suggestion.score for suggestion in suggestions]
    assert scores == sorted(scores, reverse=True)
    assert len(scores) <= limit
    assert sum(scores) <= 1.001


def test_suggest_imports_no_heavy_module(index_path):
    code = """if True:
        import json, sys
        from skillwinnow.routing.index import load_index
        assert load_index(sys.argv[1]).suggest("fill in this PDF form")
        print(json.dumps(list(sys.modules)))
    """
    command = [sys.executable, "-c", code, index_path]
    modules = json.loads(subprocess.check_output(command, env=os.environ))
    heavy = {"huggingface_hub", "onnxruntime", "scipy", "skillwinnow.library", "skillwinnow.runs"}
    assert heavy.isdisjoint(modules)


def test_suggest_matches_lexically_after_model_is_deleted(library, tmp_path, monkeypatch):
    model_directory = shutil.copytree(fetch_model_directory(ENGLISH_STATIC), tmp_path / "model")
    monkeypatch.setenv("SKILLWINNOW_EMBEDDINGS", str(model_directory))
    write_index(library, SKILLS, tmp_path / "index")
    shutil.rmtree(model_directory)
    assert load_index(tmp_path / "index").suggest("fill in this PDF form")[0].name == "pdf-forms"


def test_index_of_empty_library_suggests_nothing(tmp_path):
    (tmp_path / "empty").mkdir()
    write_index(Library.open(tmp_path / "empty"), [], tmp_path / "index")
    assert load_index(tmp_path / "index").suggest("fill in this PDF form") == []


def test_write_index_rejects_unknown_name(library, tmp_path):
    with pytest.raises(InputError, match="no skill named absent"):
        write_index(library, ["absent"], tmp_path / "index")


@pytest.mark.parametrize("length", [0, 5, 100, -4])
def test_load_index_rejects_truncated_file(index_path, length):
    index_path.write_bytes(index_path.read_bytes()[:length])
    with pytest.raises(InputError, match="cannot read the routing index"):
        load_index(index_path)
