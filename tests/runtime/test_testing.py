import json

import pytest

import skillwinnow.runtime
from skillwinnow import InputError, Library
from skillwinnow.runtime import new_skill, run_tests


def collect_test_results(tmp_path, *names):
    results = run_tests(Library.open(tmp_path / "skills"), names)
    return {
        (result.skill, result.test): result.passed
        for result in results
        if result.test != "loading" or not result.passed
    }


def test_new_skill_runs_and_passes_tests(cli, tmp_path):
    cli("new", "skills", "notes/trim", "--description", 'Trims: "text" {文}')
    assert Library.open(tmp_path / "skills")["trim"].description == 'Trims: "text" {文}'
    assert (
        json.loads(cli("run", "skills", "trim", "--input", '{"text": " a"}').stdout)["length"] == 1
    )
    assert cli("test", "skills").stdout == "3 passed, 0 failed.\n"
    (tmp_path / "skills/notes/trim/0.1.0/main.py").write_text("def execute(p, c): return {}")
    assert json.loads(cli("test", "skills", "--json", status=1).stdout)["failed"] == 2


def test_new_skill_rejects_existing_and_invalid_names(tmp_path):
    assert new_skill(tmp_path / "skills", "notes/trim") == tmp_path / "skills/notes/trim/0.1.0"
    for name in ("trim", "other/trim", "Trim", "../out", "a/b/c", ""):
        with pytest.raises(InputError):
            new_skill(tmp_path / "skills", name)


def test_run_tests_evaluates_example_cases(write_package, tmp_path, open_runtime, read_logged_runs):
    cases = """
        - {name: subset, input: {n: 1, m: 2}, output: {n: 1}}
        - {name: wrong, input: {n: 1}, output: {n: true}}
        - {name: kind, input: {}, error: invalid_input}
        - {name: no error, input: {n: 1}, error: invalid_input}
        - {name: other error, input: {}, error: timeout}
        - {name: must run, input: {}}
    """
    files = {"examples/all.yaml": cases, "tests/typo.json": '{"input": {"n": 1}, "ouput": 2}'}
    write_package("echo", input_schema={"n": "integer"}, files=files)
    write_package("broken", "def execute(:")
    passed = {test.split(": ")[-1]: ok for (_, test), ok in collect_test_results(tmp_path).items()}
    assert {test for test, ok in passed.items() if ok} == {"subset", "kind"}
    assert {"tests/typo.json", "loading", "wrong", "no error", "must run"} < passed.keys()
    assert read_logged_runs(open_runtime()) == []


def test_run_tests_includes_dependents(write_package, tmp_path):
    files = {"tests/one.yaml": "{input: {}, output: 1}"}
    write_package("base", "return 1", files=files)
    write_package("base", "return 2", "1.1.0")
    for name, dependency in [("loose", "base"), ("tight", "base@1.0.0"), ("far", "loose")]:
        code = f"return context.call('{dependency}')"
        write_package(name, code, dependencies=[dependency], files=files)
    assert collect_test_results(tmp_path, "base") == {
        (n, "tests/one.yaml"): False for n in ("loose", "far")
    }
    findings = skillwinnow.runtime.collect_test_findings(Library.open(tmp_path / "skills"))
    assert [(f.skill, f.severity) for f in findings] == [("far", "error"), ("loose", "error")]


def test_run_tests_runs_pytest_without_writing_to_library(write_package, tmp_path):
    test = """
        from main import execute
        def test_it(call):
            assert call({}).output == execute({}, None) == 1
    """
    write_package("right", "return 1", files={"tests/test_main.py": test})
    write_package("wrong", "return 2", files={"tests/test_main.py": test})
    before = set((tmp_path / "skills").rglob("*"))
    assert list(collect_test_results(tmp_path).values()) == [True, False]
    assert set((tmp_path / "skills").rglob("*")) == before


def test_run_tests_routes_trigger_requests(write_package, tmp_path, write_skill):
    requests = ["weather forecast for a city", "convert money between currencies"]
    write_package("weather", description="Weather forecast for a city.", should_trigger=requests)
    write_package(
        "money", description="Convert money between currencies.", should_not_trigger=requests
    )
    text = f"---\ndescription: Bake bread.\nmetadata:\n  should_trigger: {requests[0]}\n---\n"
    (write_skill("bread") / "SKILL.md").write_text(text)
    assert [*collect_test_results(tmp_path).values()] == [False, True, False, True, False]
