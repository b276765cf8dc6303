"""The `call` fixture, which `skillwinnow test` gives to a package's pytest files."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pytest

from skillwinnow.library import Library
from skillwinnow.runtime.result import Result
from skillwinnow.runtime.runtime import Runtime


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--skill")
    parser.addoption("--skill-root", action="append")


@pytest.fixture
def call(pytestconfig: pytest.Config, tmp_path: Path) -> Iterator[Callable[..., Result]]:
    """`call(payload)` runs this version of the skill, with its real dependencies."""
    library = Library.open(*pytestconfig.option.skill_root)
    with Runtime(library, state_directory=tmp_path / "runtime") as runtime:
        yield partial(runtime.call, pytestconfig.option.skill)
