"""Merge executable skills without a model, into one package with a `mode` for each."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import yaml
from msgspec.structs import replace

from skillwinnow.curation.rewrites.context import RewriteContext, get_example_requests
from skillwinnow.curation.rewrites.edits import RewriteRejectedError
from skillwinnow.curation.rewrites.instruction_merge import MAX_NAME_LENGTH, build_description
from skillwinnow.library import SkillSpec
from skillwinnow.library.registry import iter_schema_errors
from skillwinnow.library.schemas import Schema
from skillwinnow.library.versions import get_version_key

_MIN_NAME_LENGTH = 4
_SHARED_SETTINGS = (
    "timeout_seconds",
    "retries",
    "idempotent",
    "output_summary",
    "should_not_trigger",
)
_MAIN_SOURCE = '''"""Each mode's code and tests are under merged/, as they were."""

from skillwinnow.runtime.modes import by_mode

execute = by_mode(__file__)
'''


def merge_packages(context: RewriteContext, originals: Sequence[SkillSpec]) -> None:
    """Record a new package that replaces the originals, or raise RewriteRejectedError."""
    context.check_replaceable(originals)
    _check_mergeable(context, originals)
    manifest = _build_manifest(context, originals)
    name = manifest["name"]
    merged = replace(
        originals[0],
        name=name,
        declared_name=name,
        path=_get_namespace_directory(originals[0]) / name / str(manifest.get("version")),
        not_suitable_for=(),
        description=manifest["description"],
        input_schema=manifest["input_schema"],
        output_schema=manifest.get("output_schema"),
    )
    if error := next(iter_schema_errors(merged), None):
        raise RewriteRejectedError(error)
    context.check_routing_preserved(originals, merged)
    manifest_text = yaml.dump(
        manifest, Dumper=_NoAliasDumper, sort_keys=False, allow_unicode=True, width=100
    )
    files = {"manifest.yaml": manifest_text, "main.py": _MAIN_SOURCE}
    names = " and ".join(skill.name for skill in originals)
    reason = f"One package for {names}, each of which is a mode of it."
    context.record_combined_skill(originals, merged, files, reason)


def _get_namespace_directory(skill: SkillSpec) -> Path:
    """Return the directory that contains the package and its versions."""
    parent = skill.path.parent
    directory = parent.parent if parent.name == skill.name else parent
    return directory if directory.is_relative_to(skill.root) else skill.root


def _build_manifest(context: RewriteContext, originals: Sequence[SkillSpec]) -> dict[str, Any]:
    name, version = _derive_name(context, originals), max(originals, key=get_version_key).version
    triggers = [_build_trigger(context, skill, originals) for skill in originals]
    manifest = {
        "name": name,
        "version": version,
        "description": build_description(originals, triggers),
        "modes": {skill.name: f"merged/{skill.name}" for skill in originals},
        "input_schema": _build_input_schema(originals),
        "output_schema": _build_output_schema(originals),
        "dependencies": [
            *dict.fromkeys(dependency for skill in originals for dependency in skill.dependencies)
        ],
        "tags": [*dict.fromkeys(tag for skill in originals for tag in skill.tags)],
        "should_trigger": [
            request for skill in originals for request in get_example_requests(skill)[1:]
        ],
        **_merge_settings(context, originals),
    }
    return {key: value for key, value in manifest.items() if value not in (None, [])}


class _NoAliasDumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _check_mergeable(context: RewriteContext, originals: Sequence[SkillSpec]) -> None:
    library, names = context.library, {skill.name for skill in originals}
    required_versions = library.get_required_versions()
    versions: dict[str, str | None] = {}
    for skill in originals:
        if errors := library.find_errors(skill):
            raise RewriteRejectedError(f"{skill.name} has an error: {errors[0].message}")
        if not re.fullmatch(r"\w[\w.-]*", skill.name):
            raise RewriteRejectedError(f"{skill.name} shares its name with another skill")
        if "mode" in _get_input_fields(skill):
            raise RewriteRejectedError(f"{skill.name} has an input called mode already")
        if (skill.input_schema or {}).get("type", "object") != "object":
            raise RewriteRejectedError(f"the input of {skill.name} is not an object")
        if skill.name in required_versions:
            raise RewriteRejectedError(f"an older version of {skill.name} is still needed")
        for dependency in library.dependencies(skill):
            if versions.setdefault(dependency.name, dependency.version) != dependency.version:
                raise RewriteRejectedError(f"they need different versions of {dependency.name}")
    transitive_names = list(versions)
    for name in transitive_names:
        if name in names:
            raise RewriteRejectedError(
                f"one of them depends on {name}, so the merge would depend on itself"
            )
        transitive_names += [
            dependency.name
            for dependency in library.dependencies(library[name])
            if dependency.name not in transitive_names
        ]


def _derive_name(context: RewriteContext, originals: Sequence[SkillSpec]) -> str:
    """Return an unused name: the words that the names share, or else a combination of them."""
    separator = "-" if "-" in originals[0].name else "_"
    first, *others = (re.split(r"[-_.]+", skill.name) for skill in originals)
    shared_name = separator.join(word for word in first if all(word in words for words in others))
    combined_name = f"{separator}or{separator}".join(skill.name for skill in originals)
    for name in shared_name, combined_name, f"{originals[0].name}{separator}modes":
        if (
            _MIN_NAME_LENGTH <= len(name) <= MAX_NAME_LENGTH
            and not context.library.resolve(name)
            and name not in context.decisions
        ):
            return name
    raise RewriteRejectedError("no unused name is available for the merged package")


def _build_trigger(
    context: RewriteContext, skill: SkillSpec, originals: Sequence[SkillSpec]
) -> str:
    """Return the trigger of a mode, without the exclusions that mention a merged skill."""
    names = {other.name for other in originals}
    lines = [
        line
        for line in skill.not_suitable_for
        if not context.library.find_mentioned_skills(line) & names
    ]
    boundaries = (f"Not for: {line.rstrip('.。')}." for line in lines)
    return " ".join([f"{skill.description.rstrip('.。')} (mode {skill.name}).", *boundaries])


def _get_input_fields(skill: SkillSpec) -> Schema:
    fields: Schema = (skill.input_schema or {}).get("properties", {})
    return fields


def _build_input_schema(originals: Sequence[SkillSpec]) -> Schema:
    """List every field for the model, and enforce each original schema under its mode.

    Defaults may differ by mode, so they appear only in the conditional schemas.
    """
    properties: Schema = {"mode": {"type": "string", "enum": [skill.name for skill in originals]}}
    rules = []
    for skill in originals:
        fields = {
            name: field if isinstance(field, dict) else {}
            for name, field in _get_input_fields(skill).items()
        }
        for name, field in fields.items():
            summary = {key: field[key] for key in ("type", "description") if key in field}
            if properties.setdefault(name, summary).get("type") != summary.get("type"):
                properties[name].pop("type", None)
        schema = {
            key: value for key, value in (skill.input_schema or {}).items() if key != "$schema"
        }
        required = [
            name for name in schema.get("required", ()) if "default" not in fields.get(name, {})
        ]
        schema |= {"properties": {"mode": {}, **_get_input_fields(skill)}, "required": required}
        condition = {"properties": {"mode": {"const": skill.name}}, "required": ["mode"]}
        rules.append({"if": condition, "then": _scope_schema(schema, skill)})
    return {"type": "object", "properties": properties, "required": ["mode"], "allOf": rules}


def _build_output_schema(originals: Sequence[SkillSpec]) -> Schema | None:
    schemas = [skill.output_schema for skill in originals]
    if None in schemas:
        return None
    if all(schema == schemas[0] for schema in schemas):
        return schemas[0]
    return {"anyOf": [_scope_schema(skill.output_schema or {}, skill) for skill in originals]}


def _scope_schema(schema: Schema, skill: SkillSpec) -> Schema:
    """Add an `$id` if needed, so that the nested schema's `$ref`s resolve within it."""
    return {"$id": f"urn:mode:{quote(skill.name)}", **schema} if "$ref" in str(schema) else schema


def _merge_settings(context: RewriteContext, originals: Sequence[SkillSpec]) -> dict[str, Any]:
    """Return the settings that all skills share, the longest timeout and the fewest retries."""
    settings = {
        key: originals[0].fields.get(key)
        for key in _SHARED_SETTINGS
        if all(skill.fields.get(key) == originals[0].fields.get(key) for skill in originals)
    }
    defaults = context.library.config.runtime
    if "timeout_seconds" not in settings:
        timeouts = (
            float(skill.fields.get("timeout_seconds") or defaults.timeout_seconds)
            for skill in originals
        )
        settings["timeout_seconds"] = max(timeouts)
    if "retries" not in settings:
        settings["retries"] = min(
            int(skill.fields.get("retries", defaults.retries)) for skill in originals
        )
    return settings
