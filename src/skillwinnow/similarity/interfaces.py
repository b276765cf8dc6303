"""Compare the frontmatter, manifests and schemas that determine how skills are called and run."""

import json
import re
from collections.abc import Iterator
from typing import Any

from skillwinnow.library import SkillSpec
from skillwinnow.library.schemas import find_breaking_changes
from skillwinnow.similarity.instructions import compare_instructions
from skillwinnow.similarity.naming import rename_skill
from skillwinnow.similarity.results import Difference, DifferenceKind

# Keys that are documentation or are compared by another clause. Every other key, known or not,
# is assumed to change behavior.
_EXEMPT_KEYS = {
    *("name", "description", "when_to_use", "triggers", "not_suitable_for", "deprecated"),
    *("input_schema", "output_schema", "parameters", "metadata", "type", "title", "version"),
    *("tags", "keywords", "category", "license", "author", "authors", "homepage", "repository"),
    *("created", "updated", "created_at", "updated_at", "last_updated"),
}
_DEFAULTS = {"user-invocable": True}
_UNORDERED_KEYS = ("allowed-tools", "disallowed-tools", "dependencies")
_LIST_ENTRY = re.compile(r"(?:[^\s,()]|\([^()]*\))+")


def compare_settings(source: SkillSpec, survivor: SkillSpec) -> Difference | None:
    """Return a behavior-changing key that differs. A key that only the survivor sets counts."""
    if survivor.fields.get("deprecated") and not source.fields.get("deprecated"):
        return Difference(DifferenceKind.FRONTMATTER, f"{survivor.name} is deprecated")
    required, available = _serialize_settings(source), _serialize_settings(survivor)
    for key in sorted(required.keys() | available.keys()):
        value = required.get(key, "")
        if available.get(key, "") not in (value, rename_skill(value, source, survivor)):
            return Difference(DifferenceKind.FRONTMATTER, f"they differ in {key}")
    return None


def _serialize_settings(skill: SkillSpec) -> dict[str, str]:
    metadata = skill.fields.get("metadata")
    fields = (metadata if isinstance(metadata, dict) else {}) | skill.fields
    settings = {}
    for key, value in fields.items():
        is_default = value is None or value is _DEFAULTS.get(key, False) or value in ("", [], {})
        if key in _EXEMPT_KEYS or is_default:
            continue
        if key in _UNORDERED_KEYS:
            text = " ".join(map(str, value)) if isinstance(value, list) else str(value)
            value = sorted(_LIST_ENTRY.findall(text))
        settings[key] = json.dumps(value, sort_keys=True, ensure_ascii=False)
    return settings


def compare_schemas(source: SkillSpec, survivor: SkillSpec) -> Difference | None:
    """Return a schema change that would break a caller of `source` or change a call's meaning."""
    changes = [
        *find_breaking_changes(source, survivor),
        *_find_semantic_changes(source.input_schema, survivor.input_schema, "input"),
        *_find_semantic_changes(source.output_schema, survivor.output_schema, "output"),
    ]
    if changes:
        return Difference(DifferenceKind.SCHEMA, f"their schemas differ ({changes[0]})")
    return None


def _find_semantic_changes(source: Any, survivor: Any, path: str) -> Iterator[str]:
    """Yield the changed defaults and parameter descriptions, such as another unit."""
    if not isinstance(source, dict) or not isinstance(survivor, dict):
        return
    if "default" in source and source["default"] != survivor.get("default"):
        yield f"the default of {path} changes"
    description = source.get("description")
    if isinstance(description, str) and compare_instructions(
        description, str(survivor.get("description", ""))
    ):
        yield f"the description of {path} changes"
    for key, value in source.items():
        child_path = path if key == "properties" else f"{path}.{key}"
        yield from _find_semantic_changes(value, survivor.get(key), child_path)
