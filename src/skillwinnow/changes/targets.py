"""Select the library that a plan changes, when a project exists in several copies."""

from pathlib import Path

from msgspec.structs import replace

from skillwinnow.core.errors import InputError
from skillwinnow.curation.plan import Plan
from skillwinnow.library import Library
from skillwinnow.library.paths import resolve_path


def retarget_plan(plan: Plan, library: Path) -> Plan:
    """Return `plan` with `library` in place of its root of the most similar path."""
    library = library.expanduser().absolute()
    roots = list(dict.fromkeys([plan.library, *plan.roots]))
    if str(library) in roots:
        return plan
    # Among equal suffixes, a host's personal root is not the one that has copies.
    replaced = max(
        roots,
        key=lambda root: (
            _count_common_suffix(Path(root), library),
            Path(root).parent.parent != Path.home(),
        ),
    )
    roots[roots.index(replaced)] = str(library)
    return replace(plan, library=roots[0], roots=roots if plan.roots else [])


def check_target_is_unambiguous(plan: Plan) -> None:
    """Raise InputError if `plan` names one copy of a library and is applied from another.

    `Plan.load` resolves this for a plan file that was copied with its project. This check covers a
    plan that is stored elsewhere, was downloaded from a report, has no `location`, or has no file.
    """
    changed = {
        decision.skill
        for decision in plan.decisions
        if decision.changes and decision.action not in ("add", "restore")
    }
    roots = [resolve_path(Path(root).expanduser()) for root in (plan.library, *plan.roots)]
    directories = [resolve_path(Path.cwd())]
    if plan.source_path:
        directories.append(resolve_path(plan.source_path.parent))
    for root in roots:
        if not root.exists():
            raise InputError("the plan's library does not exist; pass --library PATH", root)
        for directory in directories:
            copy = _find_counterpart(root, directory)
            if copy and copy not in roots and _has_same_skills(root, copy, changed):
                raise InputError(
                    f"the plan is for {root}, but {copy} has the same skills; "
                    "pass --library with the one to change",
                    plan.source_path,
                )


def _find_counterpart(root: Path, directory: Path) -> Path | None:
    """Return a path in the project of `directory` that ends like `root`, unless `root` is in it."""
    ancestors = [directory, *directory.parents]
    repository_index = next((i for i, path in enumerate(ancestors) if (path / ".git").exists()), 0)
    project_directories = ancestors[: repository_index + 1]
    if root.is_relative_to(project_directories[-1]) or directory.is_relative_to(root):
        return None
    candidates = (
        base.joinpath(*root.parts[index:])
        for index in range(1, len(root.parts))
        for base in project_directories
    )
    return next((resolve_path(path) for path in candidates if path.exists()), None)


def _has_same_skills(root: Path, copy: Path, changed: set[str]) -> bool:
    """Return whether `copy` has all the `changed` skills that `root` has, and there is one."""
    try:
        names, copied_names = ({skill.name for skill in Library.open(p)} for p in (root, copy))
    except InputError:
        return False
    return bool(names & changed) and names & changed <= copied_names


def _count_common_suffix(first: Path, second: Path) -> int:
    pairs = zip(reversed(first.parts), reversed(second.parts), strict=False)
    return next((index for index, (a, b) in enumerate(pairs) if a != b), len(first.parts))
