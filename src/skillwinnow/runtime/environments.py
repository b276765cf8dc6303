"""Cached environments for the Python `requirements` of packages, installed with uv."""

import hashlib
import os
import subprocess
import sys
import sysconfig
from collections.abc import Iterable
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct
from packaging.requirements import Requirement

from skillwinnow.core.errors import MissingExtraError, SkillwinnowError
from skillwinnow.core.paths import get_data_directory
from skillwinnow.library import Library, SkillSpec
from skillwinnow.library.registry import parse_requirements
from skillwinnow.library.versions import format_skill_version
from skillwinnow.runtime.modes import list_modes
from skillwinnow.runtime.result import CallError

INSTALL_TIMEOUT_SECONDS = 1800


class Environment(Struct, frozen=True):
    """The installed requirements of one package version."""

    skill: str
    requirements: list[str]
    path: str
    created: bool  # False if it was already cached


def sync_requirements(library: Library, names: Iterable[str] | None = None) -> list[Environment]:
    """Install the `requirements` of a library's packages. This may run packages' build scripts.

    Args:
        library: The library.
        names: The skills whose versions to cover; all by default.

    Returns:
        One environment per package version that has requirements. Equal lists share a directory.

    Raises:
        SkillwinnowError: A name or requirement is invalid, uv is missing, or installation fails.
    """
    skills = library.skills if names is None else [library.find(name) for name in names]
    environments = []
    for spec in (spec for skill in skills for spec in library.versions(skill.name)):
        label = format_skill_version(spec)
        try:
            requirements = _list_requirements(spec)
        except ValueError as error:
            raise SkillwinnowError(f"{label}: {error}") from None
        if requirements:
            directory = _get_environment_directory(requirements)
            is_missing = not directory.exists()
            if is_missing:
                _install_requirements(requirements, directory, label)
            environments.append(Environment(label, requirements, str(directory), is_missing))
    return environments


def build_process_environment(spec: SkillSpec) -> dict[str, str]:
    """Return the variables for a process that runs `spec`, with its requirements importable.

    Raises:
        CallError: The requirements are neither synced nor met by this interpreter.
    """
    variables = dict(os.environ)
    requirements = _list_requirements(spec)
    if not requirements:
        return variables
    directory = _get_environment_directory(requirements)
    if directory.exists():
        search_path = [str(directory), *filter(None, [variables.get("PYTHONPATH")])]
        variables["PYTHONPATH"] = os.pathsep.join(search_path)
    elif missing := [text for text in requirements if not _is_installed(Requirement(text))]:
        message = (
            f"{spec.name} requires {', '.join(missing)}: run `skillwinnow sync` on its library, "
            "or pass --sync to `install` or `update`"
        )
        raise CallError("faulty", message)
    return variables


def _list_requirements(spec: SkillSpec) -> list[str]:
    members = (spec, *list_modes(spec)) if spec.kind == "package" else ()
    return sorted({text for member in members for text in parse_requirements(member)})


def _get_environment_directory(requirements: list[str]) -> Path:
    key = "\n".join([sys.implementation.cache_tag, sysconfig.get_platform(), *requirements])
    return get_data_directory() / "environments" / hashlib.sha256(key.encode()).hexdigest()[:24]


def _is_installed(requirement: Requirement) -> bool:
    if requirement.marker and not requirement.marker.evaluate():
        return True
    with suppress(metadata.PackageNotFoundError):
        return requirement.specifier.contains(metadata.version(requirement.name), prereleases=True)
    return False


def _install_requirements(requirements: list[str], directory: Path, label: str) -> None:
    try:
        from uv import find_uv_bin
    except ImportError:
        raise MissingExtraError("uv") from None
    with TemporaryDirectory(dir=get_data_directory("environments")) as temporary_directory:
        target = Path(temporary_directory, "packages")
        target.mkdir()
        command = [find_uv_bin(), "pip", "install", "--quiet", "--compile-bytecode"]
        command += ["--python", sys.executable, "--target", str(target), *requirements]
        try:
            process = subprocess.run(
                command, capture_output=True, text=True, timeout=INSTALL_TIMEOUT_SECONDS
            )
        except subprocess.TimeoutExpired:
            message = f"{label}: installation timed out after {INSTALL_TIMEOUT_SECONDS} s"
            raise SkillwinnowError(message) from None
        if process.returncode:
            raise SkillwinnowError(f"{label}: installation failed: {process.stderr.strip()}")
        with suppress(OSError):  # another process published the same environment first
            target.rename(directory)
