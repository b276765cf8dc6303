"""What each skill version requires of other skills. `apply` and the HTML report share this data."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Literal

from msgspec import Struct

from skillwinnow.core.errors import InputError
from skillwinnow.curation.plan import Decision
from skillwinnow.library import Library, SkillSpec
from skillwinnow.library.files import read_text
from skillwinnow.library.paths import resolve_parent, resolve_path
from skillwinnow.library.versions import satisfies, split_dependency


class Requirement(Struct, frozen=True, kw_only=True):
    """While a version of `dependent` stays in the library, one of `provider_versions` must too.

    Attributes:
        kind: A declared dependency, or a directory of the provider that contains the dependent.
        dependent: The name of the skill that has the requirement.
        dependent_version: The version of it that has the requirement.
        provider: The name of the required skill.
        provider_versions: The installed versions that satisfy the requirement.
        specifier: The dependency as declared, or the provider's name for a directory.
        outlives_merge: Merging the dependent passes the requirement on to its survivor.
        allows_provider_merge: `apply` can redirect the requirement to the provider's survivor.
    """

    kind: Literal["dependency", "directory"]
    dependent: str
    dependent_version: str | None
    provider: str
    provider_versions: list[str | None]
    specifier: str
    outlives_merge: bool = False
    allows_provider_merge: bool = False


def list_requirements(library: Library) -> list[Requirement]:
    """Return the requirements of every version in `library`, omitting those already unmet."""
    skills = [version for skill in library for version in library.versions(skill.name)]
    dependencies = [item for skill in skills for item in _list_dependencies(library, skill)]
    return dependencies + list(_list_enclosing_directories(skills))


def is_dropped_by_edits(requirement: Requirement, decision: Decision) -> bool:
    """Return whether the edits in the dependent's `decision` delete this declared dependency."""
    specifier = requirement.specifier
    return requirement.kind == "dependency" and any(
        specifier in edit.old and specifier not in edit.new for edit in decision.edits
    )


def _list_dependencies(library: Library, skill: SkillSpec) -> Iterator[Requirement]:
    for specifier in skill.dependencies:
        try:
            provider = library.find(specifier, skill).name
        except InputError:
            continue
        version_range = "" if specifier in library else split_dependency(specifier)[1]
        yield Requirement(
            kind="dependency",
            dependent=skill.name,
            dependent_version=skill.version,
            provider=provider,
            provider_versions=[
                candidate.version
                for candidate in library.versions(provider)
                if satisfies(candidate.version, version_range)
            ],
            specifier=specifier,
            outlives_merge=skill is library[skill.name],
            allows_provider_merge=not version_range or _can_unpin(skill, specifier, version_range),
        )


def _can_unpin(skill: SkillSpec, specifier: str, version_range: str) -> bool:
    """A merge removes the range from `name@range`, but not a range under a separate key."""
    if skill.kind == "tool":
        return True
    text = read_text(skill.file)
    return specifier in text or version_range not in text


def _list_enclosing_directories(skills: list[SkillSpec]) -> Iterator[Requirement]:
    resolve_parent_cached = cache(resolve_parent)
    skills_by_directory: dict[Path, list[SkillSpec]] = defaultdict(list)
    for skill in skills:
        if skill.kind != "tool":
            for directory in {resolve_parent_cached(path) for path in (skill.path, *skill.links)}:
                skills_by_directory[directory].append(skill)
    for skill in skills if skills_by_directory else ():
        ancestors = {
            *map(resolve_parent_cached, skill.path.parents),
            *resolve_path(skill.file).parents,
        }
        for directory in sorted(skills_by_directory.keys() & ancestors):
            for provider in skills_by_directory[directory]:
                if provider is not skill:
                    yield Requirement(
                        kind="directory",
                        dependent=skill.name,
                        dependent_version=skill.version,
                        provider=provider.name,
                        provider_versions=[provider.version],
                        specifier=provider.name,
                    )
