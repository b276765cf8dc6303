"""Merging executable skills into one package with a `mode` input."""

import textwrap

import pytest
import yaml

from skillwinnow import Library, Plan, RefusedError, apply, check, curate, rewrite, rollback
from skillwinnow.curation import Decision
from skillwinnow.runtime import Runtime, run_tests


def write_package(root, name, code, extra_files=(), **manifest):
    directory = root / "text" / name / "1.0.0"
    manifest = {"name": name, "version": "1.0.0", "description": f"{name} a text."} | manifest
    files = {"manifest.yaml": yaml.dump(manifest), "main.py": code, **dict(extra_files)}
    for file, text in files.items():
        (directory / file).parent.mkdir(parents=True, exist_ok=True)
        (directory / file).write_text(textwrap.dedent(text))


@pytest.fixture
def packages(tmp_path):
    root = tmp_path / "skills"
    write_package(
        root,
        "clip_start",
        "import utils\ndef execute(p, context): return {'text': utils.cut(p['text'], p['size'])}",
        {
            "utils.py": "def cut(text, size): return text[:size]",
            "tests/test_it.py": """
                import main
                def test_directly(): assert main.utils.cut("abc", 1) == "a"
                def test_by_call(call): assert call({"text": "abcd"}).output == {"text": "ab"}
            """,
        },
        input_schema={"text": "string", "size": {"type": "integer", "default": 2}},
        output_schema={"text": "string"},
    )
    write_package(
        root,
        "clip_end",
        """
        async def execute(p, context):
            import utils
            return {"end": utils.cut(p["text"], p["size"])}
        """,
        {
            "utils.py": "def cut(text, size): return text[-size:]",
            "examples/cases.yaml": "[{input: {text: abcd}, output: {end: bcd}},"
            " {input: {text: a, size: 0}, error: invalid_input}]",
        },
        input_schema={
            "type": "object",
            "properties": {"text": {"type": "string"}, "size": {"$ref": "#/$defs/n", "default": 3}},
            "$defs": {"n": {"type": "integer", "minimum": 1}},
            "additionalProperties": False,
        },
        output_schema={"end": "string"},
        timeout_seconds=90,
    )
    caller = "def execute(p, context): return context.call('clip_end', {'text': 'wxyz'})"
    write_package(root, "user", caller, dependencies=["clip_end@1.0.0"])
    return root


def test_merged_package_preserves_entry_points_and_tests(packages):
    library = Library.open(packages)
    before = {path: path.read_bytes() for path in packages.rglob("*") if path.is_file()}
    apply(rewrite(library, curate(library), merge=[("clip_start", "clip_end")]))
    after = Library.open(packages)
    assert [skill.name for skill in after] == ["clip", "user"] and check(after).passed
    assert after["clip"].fields["timeout_seconds"] == 90
    with Runtime(after) as runtime:
        for _ in range(2):
            assert runtime.call("clip_start", {"text": "abcd"}).output == {"text": "ab"}
            assert runtime.call("clip_end", {"text": "abcd"}).output == {"end": "bcd"}
        assert (
            runtime.call("clip", {"mode": "clip_end", "text": "ab", "size": 1}).output["end"] == "b"
        )
        assert runtime.call("clip", {"text": "ab"}).error.kind == "invalid_input"
        assert runtime.call("user", {}).output == {"end": "xyz"}
    outcomes = run_tests(after, ["clip"])
    assert [outcome for outcome in outcomes if not outcome.passed] == []
    assert sum("pytest" in outcome.test or "cases" in outcome.test for outcome in outcomes) == 3
    rollback(packages)
    assert {path: path.read_bytes() for path in packages.rglob("*") if path.is_file()} == before


def test_merge_rejects_dependency_cycle_and_pinned_package(packages):
    library = Library.open(packages)
    with pytest.raises(RefusedError, match="depend on itself"):
        rewrite(library, curate(library), merge=[("user", "clip_end")])
    (packages / "skillwinnow.toml").write_text('pins = ["clip_start"]')
    merge = Decision(skill="clip_end", action="merge", into="clip_start")
    plan = Plan(library=str(packages), decisions=[merge])
    rewritten = rewrite(Library.open(packages), plan)
    assert rewritten.decisions == plan.decisions and "pinned" in rewritten.notes[0]
