"""Check the library that an install or update would produce, before it is written."""

import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from skillwinnow.core.errors import RefusedError
from skillwinnow.library import Library, SkillSpec
from skillwinnow.library.config import get_config_path
from skillwinnow.library.lint import lint_skill
from skillwinnow.library.paths import resolve_path
from skillwinnow.library.versions import format_deprecation_warning, format_skill_version

MAX_LISTED_ERRORS = 20


def build_candidate(
    library: Library, entries: Mapping[Path, Path | None], names: Collection[str], overlay: Path
) -> Library:
    """Return `library` as it would be after the changes, without writing to it.

    Args:
        library: The current library.
        entries: The directory to copy to each changed path, or None to remove the path.
        names: The changed skills.
        overlay: A new directory. It gets all their remaining versions, and shadows the library.
    """
    root = resolve_path(library.path)
    directories = {
        root / spec.path.relative_to(spec.root): spec.path
        for name in names
        if name in library
        for spec in library.versions(name)
    }
    overlay.mkdir()
    for path, source in {**directories, **entries}.items():
        if source:
            shutil.copytree(source, overlay / path.relative_to(root), dirs_exist_ok=True)
    if (config_path := get_config_path(library.path)).exists():
        shutil.copyfile(config_path, overlay / config_path.name)
    return Library.open(overlay, *library.roots)


def check_new_errors(library: Library, candidate: Library, names: Collection[str]) -> None:
    """Refuse if the changed skills or their dependents gain an error, such as an unmet range."""
    errors = _list_errors(candidate, names) - _list_errors(library, names)
    _refuse("the result would have errors", sorted(errors))


def check_tests(library: Library, candidate: Library, names: Collection[str]) -> None:
    """Refuse if a test of the changed skills or their dependents newly fails. This runs code."""
    from skillwinnow.runtime import run_tests

    requirements = [
        format_skill_version(spec) for name in names for spec in candidate.versions(name)
    ]
    failures = [result for result in run_tests(candidate, requirements) if not result.passed]
    existing_names = {result.skill for result in failures if result.skill in library}
    previous_results = run_tests(library, existing_names) if existing_names else []
    failed_before = {(old.skill, old.test) for old in previous_results if not old.passed}
    _refuse(
        "tests would fail",
        [
            f"{result.skill}: {result.test}: {result.message}"
            for result in failures
            if (result.skill, result.test) not in failed_before
        ],
    )


def list_deprecation_warnings(candidate: Library, names: Collection[str]) -> list[str]:
    """Describe each deprecated version of `names`, and the skills that still depend on it."""
    warnings = []
    for spec in (spec for name in sorted(names) for spec in candidate.versions(name)):
        if warning := format_deprecation_warning(spec):
            dependents = [
                other.name for other in candidate if spec in candidate.dependencies(other)
            ]
            warnings.append(
                f"{warning}; used by {', '.join(dependents)}" if dependents else warning
            )
    return warnings


def _list_errors(library: Library, names: Collection[str]) -> set[str]:
    return {
        f"{format_skill_version(spec)}: {_remove_root(finding.message, spec)}"
        for newest in library
        for spec in library.versions(newest.name)
        if spec.name in names or spec.dependencies
        for finding in lint_skill(library, spec)
        if finding.severity == "error"
    }


def _remove_root(message: str, spec: SkillSpec) -> str:
    return message.replace(f"{spec.root}/", "")


def _refuse(title: str, errors: list[str]) -> None:
    if errors:
        raise RefusedError(
            "\n  ".join([f"nothing was changed; {title}:", *errors[:MAX_LISTED_ERRORS]])
        )
