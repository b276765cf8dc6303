"""Lint skills against the Agent Skills spec, their other versions and conventions."""

import re
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches

from skillwinnow.library.config_names import describe_unmatched_names
from skillwinnow.library.library import Library
from skillwinnow.library.parsers import VERSION_DIRECTORY
from skillwinnow.library.registry import (
    MANIFEST_SETTINGS,
    is_free_text_dependency,
    iter_schema_errors,
)
from skillwinnow.library.spec import MAX_DESCRIPTION_LENGTH, Finding, Severity, SkillSpec
from skillwinnow.library.versions import (
    format_deprecation_warning,
    parse_deprecation,
    parse_version,
)
from skillwinnow.models.text import terms

LintMessages = Iterator[tuple[Severity, str]]
_SPEC_KEYS = {"name", "description", "license", "compatibility", "metadata", "allowed-tools"}
_CLAUDE_KEYS = {"when_to_use", "disable-model-invocation", "user-invocable", "argument-hint"}
_CLAUDE_KEYS |= {"arguments", "disallowed-tools", "model", "effort", "context", "agent"}
_CLAUDE_KEYS |= {"background", "hooks", "paths", "shell"}
_MANIFEST_KEYS = {"name", "version", "description", "not_suitable_for", "input_schema", "tags"}
_MANIFEST_KEYS |= {"output_schema", "dependencies", "deprecated", *MANIFEST_SETTINGS}
_GENERIC_TERMS = frozenset(
    terms(
        "all any anything assist ask data deal everything general generic handle help helper "
        "helpful kind many misc miscellaneous need other process provide purpose related request "
        "skill something stuff task thing todo tbd tool use useful user util utility various work"
    )
)
_GENERIC_CHINESE_TERMS = re.compile(
    "处理|各种|一些|通用|工具|技能|帮助|用户|任务|相关|数据|事情|使用|用于"
)


def lint_library(library: Library) -> list[Finding]:
    """Return all findings that need no text comparison or code execution."""
    versions = [version for skill in library for version in library.versions(skill.name)]
    findings = library.findings + [f for version in versions for f in lint_skill(library, version)]
    findings += [Finding("", severity, message) for severity, message in _lint_config(library)]
    return list(dict.fromkeys(findings))


def lint_skill(library: Library, skill: SkillSpec) -> list[Finding]:
    """Return the findings for `skill`, which need not be in `library`."""
    linters = {"instructions": _lint_instructions, "package": _lint_package, "tool": _lint_tool}
    notes = [*linters[skill.kind](skill), *_lint_versions(skill, library)]
    if skill.description and len(_get_specific_terms(skill.description)) < 3:
        advice = "say what it does, and when to use it"
        notes.append(("warning", f"vague description {skill.description[:60]!r}: {advice}"))
    version = skill.version if skill.kind == "package" else None
    return library.find_errors(skill) + [Finding(skill.name, *note, version) for note in notes]


def _get_specific_terms(description: str) -> set[str]:
    specific_terms = set(terms(_GENERIC_CHINESE_TERMS.sub(" ", description[:400]))) - _GENERIC_TERMS
    return {term for term in specific_terms if len(term) > 1}


def _lint_instructions(skill: SkillSpec) -> LintMessages:
    name, fields = skill.declared_name, skill.fields
    if not fields:
        return
    if not name:
        yield "warning", "the frontmatter has no name, which the spec requires"
    elif name != skill.path.name:
        yield (
            "warning",
            f"the declared name {name!r} differs from the directory's, {skill.path.name!r}",
        )
    if name and (
        len(name) > 64 or name != name.lower() or not all(map(str.isalnum, name.split("-")))
    ):
        yield (
            "warning",
            f"a name must be up to 64 lowercase letters, digits and single hyphens, not {name!r}",
        )
    for key, limit in ("description", MAX_DESCRIPTION_LENGTH), ("compatibility", 500):
        if not isinstance(value := fields.get(key) or "", str):
            yield "warning", f"{key} is not text to YAML; put it in quotes"
        elif len(value) > limit:
            yield "warning", f"{key} has {len(value):,} characters; the spec allows {limit:,}"
    metadata = fields.get("metadata") or {}
    if not isinstance(metadata, dict) or not all(isinstance(v, str) for v in metadata.values()):
        yield "info", "the spec requires metadata to map text to text"
    if extra := [key for key in fields if key not in _SPEC_KEYS]:
        qualifier = (
            "only Claude Code knows" if _CLAUDE_KEYS.issuperset(extra) else "are outside the spec"
        )
        yield "info", f"keys that {qualifier}, which strict validators reject: {', '.join(extra)}"
    if (lines := skill.body.count("\n") + 1) > 500:
        yield "info", f"the body has {lines:,} lines; the spec advises under 500"
    if not skill.body:
        yield "warning", "there are no instructions after the frontmatter"


def _lint_package(skill: SkillSpec) -> LintMessages:
    if not skill.fields:
        return
    directory_name = skill.path.name
    is_versioned = VERSION_DIRECTORY.fullmatch(directory_name)
    if is_versioned and parse_version(directory_name) != parse_version(skill.version):
        yield (
            "warning",
            f"the manifest says version {skill.version}, but its directory is {directory_name}",
        )
    if missing := [key for key in ("input_schema", "output_schema") if key not in skill.fields]:
        yield "warning", f"the manifest has no {' and no '.join(missing)}, so nothing is validated"
    for key in sorted(skill.fields.keys() - _MANIFEST_KEYS):
        if suggestions := get_close_matches(key, _MANIFEST_KEYS, 1, 0.6):
            yield "warning", f"the key {key!r} is ignored; did you mean {suggestions[0]!r}?"


def _lint_tool(skill: SkillSpec) -> LintMessages:
    if not skill.description:
        yield "warning", "no description, so a model has only the name to go by"
    for message in iter_schema_errors(skill):
        yield "warning", message


def _lint_versions(skill: SkillSpec, library: Library) -> LintMessages:
    with suppress(ValueError):  # a `deprecated` that cannot be read is in `Library.find_errors`
        if warning := format_deprecation_warning(skill):
            yield "warning", warning
    for dependency in skill.dependencies:
        if is_free_text_dependency(library, skill, dependency):
            yield "info", f"the dependency {dependency!r} matches no skill and is not checked"
    for needed in library.dependencies(skill):
        with suppress(ValueError):
            if window := parse_deprecation(needed):
                severity: Severity = "error" if window.has_ended() else "warning"
                yield severity, f"its dependency {format_deprecation_warning(needed)}"
    breaking = library.breaking_versions.get((skill.name, skill.version))
    if breaking and breaking.severity == "warning":  # an error is in `Library.find_errors`
        yield "warning", breaking.message


def _lint_config(library: Library) -> LintMessages:
    if not library.skills:
        yield "warning", f"there is no SKILL.md or manifest.yaml under {library.path}"
    config = library.config
    for message in describe_unmatched_names(library):
        yield "warning", message
    for old in sorted(config.aliases.keys() & {skill.name for skill in library}):
        yield (
            "warning",
            f"skillwinnow.toml: the alias {old} has no effect, as a skill has that name",
        )
