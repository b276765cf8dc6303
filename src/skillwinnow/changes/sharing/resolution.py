"""Choose the skill versions that an install or update adds, replaces and retires."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from skillwinnow.changes.sharing.lock_file import LockedSkill, Request, compute_skill_digest
from skillwinnow.changes.sharing.sources import Checkout, SourceCache
from skillwinnow.changes.validation import is_unsafe_path
from skillwinnow.core.errors import InputError, RefusedError
from skillwinnow.library import Library, SkillSpec, read_skill
from skillwinnow.library.paths import resolve_path
from skillwinnow.library.versions import (
    format_skill_version,
    get_version_key,
    parse_deprecation,
    satisfies,
    split_dependency,
)


@dataclass(frozen=True)
class FetchedSkill:
    """A skill version, copied out of its source."""

    entry: LockedSkill
    spec: SkillSpec  # its `path` is the private copy


def resolve_requests(
    library: Library,
    requests: Mapping[str, Request],
    sources: SourceCache,
    upgradable: set[str],
) -> list[FetchedSkill]:
    """Fetch the newest version in each requested range, with its transitive dependencies.

    Args:
        library: The target. A dependency that it satisfies is not fetched unless `upgradable`.
        requests: The requests, by skill name.
        sources: Provides the checkouts.
        upgradable: The installed skills that may change as dependencies.

    Raises:
        InputError: A source has no version in a requested range.
    """
    queue = []
    for name, request in requests.items():
        checkout = sources.check_out(request.source)
        requirement = f"{name}@{request.range}" if request.range else name
        queue.append((checkout, find_in_source(checkout, requirement)))
    fetched: dict[tuple[str, Path], FetchedSkill] = {}
    for checkout, spec in queue:
        if (checkout.source, spec.path) in fetched:
            continue
        fetched[checkout.source, spec.path] = fetch_skill(checkout, spec, sources)
        for requirement in spec.dependencies:
            installed = _find_version(library, requirement)
            if installed and installed.name not in upgradable:
                continue
            # A dependency that neither side has is reported when the result is validated.
            if dependency := _find_version(checkout.library, requirement, spec):
                queue.append((checkout, dependency))
    return list(fetched.values())


def find_in_source(checkout: Checkout, requirement: str) -> SkillSpec:
    try:
        return checkout.library.find(requirement)
    except InputError as error:
        raise InputError(str(error), checkout.source) from None


def fetch_skill(checkout: Checkout, spec: SkillSpec, sources: SourceCache) -> FetchedSkill:
    """Copy `spec` out of `checkout`, and describe it for the lock file."""
    directory = sources.export_skill(spec.path)
    copy = read_skill(directory)[0]
    source_path = spec.path.relative_to(checkout.directory)
    path = spec.path.name  # hosts load a SKILL.md one level below their root
    if spec.kind == "package":
        namespace = source_path.parts[-3:-2]
        path = "/".join([*namespace, copy.name, copy.version or ""])
    if is_unsafe_path(path):
        raise InputError(f"{path!r} is not a valid directory for a skill", checkout.source)
    entry = LockedSkill(
        name=copy.name if spec.kind == "package" else path,
        version=spec.version,
        path=path,
        source=checkout.source,
        commit=checkout.commit,
        source_path=source_path.as_posix(),
        digest=compute_skill_digest(directory),
    )
    return FetchedSkill(entry, copy)


def fetch_locked_skill(entry: LockedSkill, sources: SourceCache) -> FetchedSkill:
    """Fetch exactly the content that `entry` records, or raise `RefusedError`."""
    checkout = sources.check_out(entry.source, entry.commit)
    source_directory = checkout.directory / entry.source_path
    directory = sources.export_skill(source_directory) if source_directory.is_dir() else None
    if not directory or compute_skill_digest(directory) != entry.digest:
        raise RefusedError(
            f"{entry.name} in {entry.source} does not match its digest in the lock file; "
            "run `update` to accept the source's current content"
        )
    return FetchedSkill(entry, read_skill(directory)[0])


def refresh_version(entry: LockedSkill, sources: SourceCache) -> FetchedSkill | None:
    """Fetch an installed version again, since its manifest may have gained `deprecated`."""
    checkout = sources.check_out(entry.source)
    spec = _find_version(checkout.library, f"{entry.name}@{entry.version}")
    return fetch_skill(checkout, spec, sources) if spec else None


def select_retained_versions(
    library: Library, fetched: Iterable[FetchedSkill], superseded: Iterable[FetchedSkill]
) -> list[FetchedSkill]:
    """Return the superseded versions that a dependent or a migration window still needs."""
    new_specs = [skill.spec for skill in fetched]
    candidates = list(superseded)
    replaced = {(spec.name, spec.version) for spec in new_specs}
    replaced |= {(skill.entry.name, skill.entry.version) for skill in candidates}
    retained = [skill for skill in candidates if _is_in_migration_window(skill.spec, new_specs)]
    present = [
        spec
        for newest in library
        for spec in library.versions(newest.name)
        if (spec.name, spec.version) not in replaced
    ]
    present += [*new_specs, *(skill.spec for skill in retained)]
    for dependent in present:  # grows while it is iterated
        for requirement in dependent.dependencies:
            matches = [skill for skill in candidates if _satisfies(skill.spec, requirement)]
            if matches and not any(_satisfies(spec, requirement) for spec in present):
                retained.append(max(matches, key=lambda skill: get_version_key(skill.spec)))
                present.append(retained[-1].spec)
    return retained


def check_collisions(
    library: Library, locked: Iterable[LockedSkill], fetched: Iterable[FetchedSkill]
) -> None:
    """Refuse skills that would replace or shadow one that was not installed from a source."""
    root = resolve_path(library.path)
    locked_names = {entry.name for entry in locked}
    digests: dict[str, str] = {}
    for skill in fetched:
        entry = skill.entry
        label = format_skill_version(skill.spec)
        if digests.setdefault(entry.path, entry.digest) != entry.digest:
            raise RefusedError(
                f"two different skills are named {entry.name}; list the skills to install, "
                f"and name one of these by its path, such as {entry.source_path}"
            )
        if resolve_path((root / entry.path).parent) != (root / entry.path).parent:
            raise RefusedError(f"{label} would be installed through a symlink, at {entry.path}")
        is_identical = compute_skill_digest(root / entry.path) == entry.digest
        if entry.name in library and entry.name not in locked_names and not is_identical:
            raise RefusedError(
                f"{label} from {entry.source} conflicts with the library's own "
                f"{entry.name}, in {library[entry.name].path}"
            )


def _find_version(
    library: Library, requirement: str, caller: SkillSpec | None = None
) -> SkillSpec | None:
    with suppress(InputError):
        return library.find(requirement, caller)
    return None


def _satisfies(spec: SkillSpec, requirement: str) -> bool:
    name, version_range = split_dependency(requirement)
    with suppress(ValueError):
        return spec.name == name and satisfies(spec.version, version_range)
    return False


def _is_in_migration_window(spec: SkillSpec, new_specs: list[SkillSpec]) -> bool:
    has_successor = any(
        new.name == spec.name and get_version_key(new) > get_version_key(spec) for new in new_specs
    )
    with suppress(ValueError):
        window = parse_deprecation(spec)
        return has_successor and window is not None and not window.has_ended()
    return False
