"""Run a skill's own tests: example cases, pytest files and routing checks."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import chdir
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

import msgspec
from msgspec import UNSET, Struct

from skillwinnow.core.errors import InputError
from skillwinnow.core.processes import kill_process_group
from skillwinnow.core.progress import show_progress
from skillwinnow.library import Finding, Library, SkillSpec
from skillwinnow.library.files import read_yaml
from skillwinnow.library.versions import format_skill_version
from skillwinnow.runtime.environments import build_process_environment
from skillwinnow.runtime.execution.drivers import run_sync
from skillwinnow.runtime.execution.prepared_skill import find_dependency_closure
from skillwinnow.runtime.modes import list_modes
from skillwinnow.runtime.result import CallError, Result
from skillwinnow.runtime.runtime import Runtime

_PYTEST_TIMEOUT_SECONDS = 300
_CASE_DIRECTORIES = ("examples", "tests")
_MAX_PYTEST_OUTPUT_BYTES = 3000


class SkillTestResult(Struct, frozen=True):
    """The result of the test named `test`. `message` explains a failure."""

    skill: str
    version: str | None
    test: str
    passed: bool
    message: str = ""


class _ExampleCase(Struct, forbid_unknown_fields=True):
    input: Any
    output: Any = UNSET  # only the fields that it has are compared
    error: str | None = None  # a failure kind, or a substring of the message
    name: str = ""
    description: str = ""


def run_tests(library: Library, names: Iterable[str] = ()) -> list[SkillTestResult]:
    """Run the tests of every version of a library's skills.

    Args:
        library: The library.
        names: Test only these skills and their transitive dependents; all skills by default.

    Returns:
        One result per test, sorted by skill.

    Raises:
        InputError: A name is not in the library.
    """
    specs = [spec for newest in library for spec in library.versions(newest.name)]
    if selected := {format_skill_version(library.find(name)) for name in names}:
        specs = [
            spec
            for spec in specs
            if not selected.isdisjoint(
                map(format_skill_version, find_dependency_closure(spec, library))
            )
        ]
    newest_specs = [spec for spec in specs if spec is library[spec.name]]
    results = list(_run_routing_tests(library, newest_specs))
    packages = [spec for spec in specs if spec.kind == "package"]
    with show_progress("Testing", len(packages)) as advance:
        for spec in packages:
            results += _test_package(library, spec)
            advance(1)
    return sorted(results, key=lambda result: result.skill)


def collect_test_findings(library: Library) -> list[Finding]:
    """Run all tests of `library`, and return an error finding for each failure."""
    findings = []
    for result in run_tests(library):
        if not result.passed:
            title = f"{result.test} of {result.version}" if result.version else result.test
            findings.append(Finding(result.skill, "error", f"{title} fails: {result.message}"))
    return findings


def _test_package(library: Library, spec: SkillSpec) -> Iterator[SkillTestResult]:
    for target in (spec, *list_modes(spec)):
        # Temporary directories keep tests out of the logs, the skills' data and the library.
        with (
            TemporaryDirectory() as state_directory,
            TemporaryDirectory() as working_directory,
            chdir(working_directory),
            Runtime(library, state_directory=Path(state_directory)) as runtime,
        ):
            for name in _CASE_DIRECTORIES:
                if (target.path / name).is_dir():
                    shutil.copytree(target.path / name, name, ignore_dangling_symlinks=True)
            outcomes = list(_run_directory_tests(runtime, target))
        for test_name, error in outcomes:
            title = test_name if target is spec else f"{target.name}: {test_name}"
            yield SkillTestResult(spec.name, spec.version, title, not error, error)


def _run_directory_tests(runtime: Runtime, spec: SkillSpec) -> Iterator[tuple[str, str]]:
    """Yield each test's name and error message, which is empty for a pass."""
    try:
        run_sync(runtime.executor.load_skill(format_skill_version(spec)))
    except CallError as error:
        yield "loading", str(error.failure)
        return
    yield "loading", ""
    for path in sorted(path for name in _CASE_DIRECTORIES for path in spec.path.glob(f"{name}/*")):
        if path.suffix.lower() in (".json", ".yaml", ".yml") and not path.name.startswith("."):
            yield from _run_case_file(runtime, spec, path)
    if any(spec.path.glob("tests/**/test*.py")) or any(spec.path.glob("tests/**/*_test.py")):
        yield "tests/ (pytest)", _run_pytest(runtime.library, spec)


def _run_case_file(runtime: Runtime, spec: SkillSpec, path: Path) -> Iterator[tuple[str, str]]:
    title = f"{path.parent.name}/{path.name}"
    try:
        document = read_yaml(path)
        items = document if isinstance(document, list) else [document]
        cases = msgspec.convert(items, list[_ExampleCase])
    except (InputError, msgspec.ValidationError) as error:
        yield title, f"a case needs `input`, and `output` or `error`: {error}"
        return
    for number, case in enumerate(cases, 1):
        test_name = f"{title}: {case.name or number}" if case.name or len(cases) > 1 else title
        yield test_name, _check_result(case, runtime.call(format_skill_version(spec), case.input))


def _check_result(case: _ExampleCase, result: Result) -> str:
    if case.error is None:
        return str(result.error or next(_find_mismatches(case.output, result.output, "output"), ""))
    if result.error is None:
        return f"expected {case.error!r}, but the call succeeded"
    if case.error == result.error.kind or case.error in str(result.error):
        return ""
    return f"expected {case.error!r}, got: {result.error}"


def _find_mismatches(expected: Any, actual: Any, path: str) -> Iterator[str]:
    if expected is UNSET:
        return
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key, expected_value in expected.items():
            if key in actual:
                yield from _find_mismatches(expected_value, actual[key], f"{path}.{key}")
            else:
                yield f"{path} has no {key}"
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        for index, expected_item in enumerate(expected):
            yield from _find_mismatches(expected_item, actual[index], f"{path}.{index}")
    elif expected != actual or isinstance(expected, bool) != isinstance(actual, bool):
        yield f"{path} is {actual!r:.200}, not {expected!r:.200}"


def _run_pytest(library: Library, spec: SkillSpec) -> str:
    """Run pytest in a child process with the `call` fixture, and return its error output."""
    if not find_spec("pytest"):
        return "these tests need pytest: pip install pytest"
    package = str(spec.path)
    command = [sys.executable, "-m", "pytest", "tests", "-q", "--tb=short", "-c", os.devnull]
    command += ["--rootdir", package, "--confcutdir", package]
    command += ["-o", "python_files=test*.py *_test.py"]
    command += ["-p", "no:cacheprovider", "-p", "skillwinnow.runtime.pytest_plugin"]
    command += [
        f"--skill={format_skill_version(spec)}",
        *(f"--skill-root={root}" for root in library.roots),
    ]
    with TemporaryFile() as output_file:
        process = subprocess.Popen(
            command,
            cwd=package,
            env=build_process_environment(spec) | {"PYTHONDONTWRITEBYTECODE": "1"},
            stdin=subprocess.DEVNULL,
            stdout=output_file,
            stderr=output_file,
            start_new_session=True,
        )
        try:
            if process.wait(_PYTEST_TIMEOUT_SECONDS) == 0:
                return ""
        except subprocess.TimeoutExpired:
            return f"timed out after {_PYTEST_TIMEOUT_SECONDS} s"
        finally:
            kill_process_group(process)
        output_file.seek(0)
        output = output_file.read()[-_MAX_PYTEST_OUTPUT_BYTES:].decode(errors="replace")
        return output.strip() or "pytest exited without output"


def _run_routing_tests(library: Library, specs: list[SkillSpec]) -> Iterator[SkillTestResult]:
    checks = [
        (spec, key, request)
        for spec in specs
        for key in ("should_trigger", "should_not_trigger")
        for request in _read_test_requests(spec, key)
    ]
    if not checks:
        return
    from skillwinnow.routing import Router

    routes = Router(library).route_many([request for _, _, request in checks], top=1)
    for (spec, key, request), route in zip(checks, routes, strict=True):
        selected = route.skills[0].name if route.fits and route.skills else None
        passed = (selected == spec.name) == (key == "should_trigger")
        message = "" if passed else f"routed to {selected or 'no skill'}"
        yield SkillTestResult(spec.name, spec.version, f"{key}: {request}", passed, message)


def _read_test_requests(spec: SkillSpec, key: str) -> list[str]:
    """Read a list of requests, or one per line from `metadata`, whose values must be strings."""
    value = spec.fields.get(key)
    metadata = spec.fields.get("metadata")
    if not value and isinstance(metadata, dict):
        value = metadata.get(key)
    requests = value if isinstance(value, list) else str(value or "").splitlines()
    return [text for request in requests if (text := str(request).strip())]
