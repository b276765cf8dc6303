"""Validate manifests, version compatibility and dependencies before execution."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Protocol

import msgspec
from msgspec import Meta

from skillwinnow.core.errors import InputError
from skillwinnow.library.schemas import find_breaking_changes
from skillwinnow.library.spec import Finding, SkillSpec
from skillwinnow.library.versions import (
    format_skill_version,
    get_version_key,
    parse_deprecation,
    parse_version,
    split_dependency,
)

if TYPE_CHECKING:
    from jsonschema_rs import Validator


class SkillResolver(Protocol):
    """The methods of `Library` that validation uses. `Library` imports this module."""

    def __iter__(self) -> Iterator[SkillSpec]: ...
    def versions(self, name: str) -> list[SkillSpec]: ...
    def resolve(self, name: str) -> list[SkillSpec]: ...
    def find(self, requirement: str, caller: SkillSpec, /) -> SkillSpec: ...
    def dependencies(self, skill: SkillSpec) -> list[SkillSpec]: ...


class UnmetVersionError(InputError):
    """The skill exists, but none of its versions satisfies the range."""


VersionKey = tuple[str, str | None]  # a name and a version
MANIFEST_SETTINGS: dict[str, tuple[Any, str]] = {
    "timeout_seconds": (Annotated[float, Meta(gt=0, le=1e7)], "a number of seconds above 0"),
    "retries": (Annotated[int, Meta(ge=0)], "a whole number from 0"),
    "idempotent": (bool, "true or false"),
    "requirements": (str | list[str], "a list of Python requirements"),
    "modes": (dict[str, str], "a directory for each old name"),
    "output_summary": (str | list[str], "text or a list of fields"),
    "should_trigger": (str | list[str], "a list of requests"),
    "should_not_trigger": (str | list[str], "a list of requests"),
}
_MAX_CYCLE_LABELS = 8  # skills of a cycle


def iter_errors(library: SkillResolver, skill: SkillSpec) -> Iterator[str]:
    if skill.kind == "package":
        yield from _iter_manifest_errors(skill)
    # Some authors of SKILL.md list software there, as in `python>=3.8, pandas`.
    elif any(re.match(r"[^@]+?[<>=]", requirement) for requirement in skill.dependencies):
        return
    for dependency in skill.dependencies:
        if is_free_text_dependency(library, skill, dependency):
            continue
        try:
            library.find(dependency, skill)
        except InputError as error:
            kind = "unmet" if isinstance(error, UnmetVersionError) else "missing"
            yield f"{kind} dependency {dependency}: {error}"


def is_free_text_dependency(library: SkillResolver, skill: SkillSpec, dependency: str) -> bool:
    """Return whether a SKILL.md's entry describes a prerequisite instead of naming a skill.

    That holds for an entry that matches no skill, and is either a phrase or unversioned text
    under `metadata`, which the Agent Skills spec leaves free.
    """
    name, version_range = split_dependency(dependency)
    if skill.kind != "instructions" or library.resolve(name):
        return False
    return " " in name or ("dependencies" not in skill.fields and not version_range)


def find_breaking_versions(library: SkillResolver) -> dict[VersionKey, Finding]:
    """Find the package versions that break callers without a major version bump.

    Each version is compared with the last accepted release before it. So a patch on top of a
    rejected version is rejected too, and one that restores the schemas is accepted.
    """
    findings: dict[VersionKey, Finding] = {}
    for newest in library:
        baseline: SkillSpec | None = None
        for skill in library.versions(newest.name):
            if skill.kind != "package" or (version := parse_version(skill.version)) is None:
                continue
            finding = _check_compatibility(baseline, skill) if baseline else None
            if finding:
                findings[skill.name, skill.version] = finding
            if not version.is_prerelease and not (finding and finding.severity == "error"):
                baseline = skill
    return findings


def _check_compatibility(old: SkillSpec, new: SkillSpec) -> Finding | None:
    old_major, old_minor, _ = get_version_key(old).release
    major, minor, _ = get_version_key(new).release
    if major != old_major or not (changes := find_breaking_changes(old, new)):
        return None
    message = (
        f"a breaking change from {format_skill_version(old)} needs a major version bump, to "
        f"{major + 1}.0.0: {'; '.join(changes[:5])}"
    )
    # Before 1.0, semantic versioning lets a minor version break its callers.
    is_allowed = major == 0 and minor > old_minor
    return Finding(new.name, "warning" if is_allowed else "error", message, new.version)


def parse_requirements(skill: SkillSpec) -> list[str]:
    """Return the manifest's Python requirements in normalized form, or raise `ValueError`."""
    value = skill.fields.get("requirements")
    if not value:
        return []
    from packaging.requirements import Requirement

    lines = value if isinstance(value, list) else str(value).splitlines()
    return [str(Requirement(str(line))) for line in lines if str(line).strip()]


def _iter_manifest_errors(skill: SkillSpec) -> Iterator[str]:
    if not (skill.path / "main.py").is_file():
        yield f"{skill.path} has no main.py"
    if skill.version and not parse_version(skill.version):
        yield f"{skill.file}: the version {skill.version!r} is not one such as 1.2.0"
    for key, (kind, expected) in MANIFEST_SETTINGS.items():
        try:
            msgspec.convert(skill.fields.get(key), kind | None, strict=False)
        except msgspec.ValidationError:
            yield f"{skill.file}: {key} is {skill.fields[key]!r}; it must be {expected}"
    try:
        parse_deprecation(skill)
    except ValueError as error:
        yield f"{skill.file}: deprecated: {error}"
    try:
        parse_requirements(skill)
    except ValueError as error:
        yield f"{skill.file}: requirements: {error}"
    for message in iter_schema_errors(skill):
        yield f"{skill.file}: {message}"


def iter_schema_errors(skill: SkillSpec) -> Iterator[str]:
    for key, schema in ("input_schema", skill.input_schema), ("output_schema", skill.output_schema):
        if schema:
            import jsonschema_rs

            # Under a draft that the validator has built in, so that it fetches nothing.
            offline_schema = {
                keyword: value for keyword, value in schema.items() if keyword != "$schema"
            }
            if re.match(
                r"https?://json-schema\.org/draft-0[467]/schema#?$", str(schema.get("$schema"))
            ):
                offline_schema = schema
            try:
                jsonschema_rs.meta.validate(offline_schema)
            except ValueError as error:
                location = "".join(f".{part}" for part in getattr(error, "instance_path", ()))
                reason = str(error).splitlines()[0][:200]
                yield f"{key}{location} is not valid JSON Schema: {reason}"
                continue
            if skill.kind == "package":
                try:
                    compile_schema(schema)
                except (ValueError, jsonschema_rs.ReferencingError) as error:
                    yield f"{key} cannot be compiled: {str(error).splitlines()[0][:200]}"


def compile_schema(schema: dict[str, Any]) -> Validator:
    """Build a validator offline: a `$ref` in a manifest must not cause a fetch."""
    import jsonschema_rs

    return jsonschema_rs.validator_for(schema, offline=True)


def find_cycles(library: SkillResolver) -> dict[VersionKey, str]:
    """Map each version in a dependency cycle to a description of that cycle."""
    specs = {
        (v.name, v.version): v for s in library for v in library.versions(s.name) if v.dependencies
    }
    edges = {
        node: [n for d in library.dependencies(spec) if (n := (d.name, d.version)) in specs]
        for node, spec in specs.items()
    }
    descriptions: dict[VersionKey, str] = {}
    for start in (cyclic_graph := _prune_and_reverse(_prune_and_reverse(edges))):
        if start not in descriptions and (cycle := _find_shortest_cycle(start, cyclic_graph)):
            for i, node in enumerate(cycle):
                names = [
                    format_skill_version(specs[cycle[(i + j) % len(cycle)]])
                    for j in range(min(len(cycle), _MAX_CYCLE_LABELS))
                ]
                if len(cycle) > _MAX_CYCLE_LABELS:
                    names.append("...")
                descriptions[node] = " -> ".join([*names, names[0]])
    return descriptions


def _prune_and_reverse(
    edges: dict[VersionKey, list[VersionKey]],
) -> dict[VersionKey, list[VersionKey]]:
    """Return the reversed graph, without the nodes that cannot reach a cycle."""
    sources: dict[VersionKey, list[VersionKey]] = {node: [] for node in edges}
    for node, targets in edges.items():
        for target in targets:
            sources[target].append(node)
    out_degrees = {node: len(targets) for node, targets in edges.items()}
    sinks = [node for node, count in out_degrees.items() if not count]
    for end in sinks:
        for source in sources[end]:
            out_degrees[source] -= 1
            if not out_degrees[source]:
                sinks.append(source)
    return {node: nodes for node, nodes in sources.items() if out_degrees[node]}


def _find_shortest_cycle(
    start: VersionKey, edges: dict[VersionKey, list[VersionKey]]
) -> list[VersionKey]:
    predecessors: dict[VersionKey, VersionKey] = {}
    queue = deque([start])
    while queue and start not in predecessors:
        node = queue.popleft()
        for target in edges[node]:
            if target not in predecessors:
                predecessors[target] = node
                queue.append(target)
    if start not in predecessors:
        return []
    cycle = [predecessors[start]]
    while cycle[-1] != start:
        cycle.append(predecessors[cycle[-1]])
    return cycle[::-1]
