"""Expand schema shorthand, and find breaking changes between schemas."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from skillwinnow.library.files import parse_bool
from skillwinnow.library.spec import SkillSpec

Schema = dict[str, Any]

_MAX_COMPARISON_DEPTH = 6  # references may be cyclic
_TYPES = {name: name for name in ("string", "integer", "number", "boolean", "array", "object")}
_TYPES |= {"str": "string", "int": "integer", "float": "number", "bool": "boolean", "null": "null"}
_TYPES |= {"list": "array", "tuple": "array", "dict": "object", "any": ""}
_LIST_OF = re.compile(r"(?:list|array)\[(\w+)\]|(\w+)\[\]", re.IGNORECASE)
_COMBINERS = ("anyOf", "oneOf", "allOf", "enum")
_NESTING = {"properties", "items", "additionalProperties", "default", "const", "not", "if", "then"}
# Keywords that take a mapping and are implausible as field names.
_STRUCTURAL = {"patternProperties", "additionalProperties", "unevaluatedProperties", "not", "if"}
_STRUCTURAL |= {"propertyNames", "dependentRequired", "dependentSchemas", "unevaluatedItems"}
_LOWER = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
_UPPER = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
_KEYWORDS = {*_COMBINERS, *_NESTING, *_STRUCTURAL, *_LOWER, *_UPPER, "type", "required", "else"}
_KEYWORDS |= {"title", "description", "examples", "deprecated", "readOnly", "writeOnly", "format"}
_KEYWORDS |= {"pattern", "multipleOf", "uniqueItems", "prefixItems", "additionalItems", "contains"}
_KEYWORDS |= {"minContains", "maxContains", "definitions", "dependencies", "nullable"}
_KEYWORDS |= {"contentEncoding", "contentMediaType", "contentSchema"}


def expand_schema(source: Any) -> Schema:
    """Convert any accepted schema form to JSON Schema, or raise `ValueError`."""
    if isinstance(source, dict) and "type" in source and not _is_schema(source, top=True):
        return _expand_object(source)  # one of its fields is called `type`
    return _expand(source) if source != {} else {"type": "object", "properties": {}}


def _is_schema(source: Schema, top: bool = False) -> bool:
    """Return whether the keys are JSON Schema keywords rather than field names."""
    if any(key.startswith("$") for key in source):
        return True
    if any(isinstance(source.get(key), list) for key in (*_COMBINERS, "type", "required")):
        return True
    if source.get("type") == "object" and isinstance(source.get("properties"), dict):
        return True
    if (isinstance(source.get("type"), str) and not top) or _has_only_keywords(source):
        return True
    if isinstance(inner := source.get("properties"), dict) and len(source) == 1:
        return not isinstance(inner.get("type"), str)
    fields = [key for key, value in source.items() if _is_field(value)]
    if isinstance(source.get("type"), str):
        return set(fields) <= {"type", "else", *_NESTING}
    return not fields and source.keys() <= {"description", "title", "default", "const", "required"}


def _has_only_keywords(source: Schema) -> bool:
    """Return whether all keys are JSON Schema keywords, and one is implausible as a field."""
    entries = {key: value for key, value in source.items() if not key.startswith("x-")}
    if not entries.keys() <= _KEYWORDS:
        return False
    values = [value for key, value in entries.items() if key != "type"]
    if any(isinstance(value, str) and _is_field(value.casefold()) for value in values):
        return False  # such as `format: string`
    return (
        entries.get("type") in ("object", "array")
        or not _STRUCTURAL.isdisjoint(entries)
        or any(not isinstance(value, dict | list) for value in values)
    )


def _is_field(value: Any) -> bool:
    if isinstance(value, str):
        return value.rstrip("?") in _TYPES or bool(_LIST_OF.fullmatch(value))
    return isinstance(value, dict)


def _expand_object(fields: Schema) -> Schema:
    """In the short form a field is required unless it has a default or says otherwise."""
    properties = {name: _expand(field) for name, field in fields.items()}
    required = [name for name, field in fields.items() if _is_required(field)]
    return {"type": "object", "properties": properties, "required": required}


def _is_required(field: Any) -> bool:
    if isinstance(field, dict):
        optional = parse_bool(field.get("optional")) or parse_bool(field.get("required")) is False
        return not (optional or "default" in field)
    return not str(field).endswith("?")


def _expand(source: Any) -> Schema:
    if isinstance(source, str):
        return _expand_type_name(source.strip().rstrip("?"))
    if isinstance(source, list) and len(source) == 1:
        return {"type": "array", "items": _expand(source[0])}
    if not isinstance(source, dict):
        raise ValueError(f"{json.dumps(source, ensure_ascii=False)[:60]} is not a type or a schema")
    if not _is_schema(source):
        return _expand_object(source)
    schema = {
        k: v for k, v in source.items() if k not in ("required", "optional") or type(v) is list
    }
    if isinstance(schema.get("type"), str):
        schema = _expand_type_name(schema.pop("type")) | schema
    elif isinstance(schema.get("type"), list):
        schema["type"] = [
            _expand_type_name("null" if t is None else str(t)).get("type") for t in schema["type"]
        ]
    if isinstance(schema.get("items"), str | dict):
        schema["items"] = _expand(schema["items"])
    if isinstance(fields := schema.get("properties"), dict):
        schema["properties"] = {name: _expand_property(field) for name, field in fields.items()}
        marked = [
            n for n, f in fields.items() if isinstance(f, dict) and parse_bool(f.get("required"))
        ]
        if marked:
            schema["required"] = [*dict.fromkeys(schema.get("required", []) + marked)]
    if schema.get("type") == "boolean" and parse_bool(schema.get("default")) is not None:
        schema["default"] = parse_bool(schema["default"])
    if schema.get("type") in ("integer", "number") and isinstance(schema.get("default"), str):
        with suppress(msgspec.DecodeError):
            schema["default"] = msgspec.json.decode(schema["default"], type=int | float)
    return schema


def _expand_property(field: Any) -> Any:
    """Inside full JSON Schema, a mapping is a schema whatever its keys."""
    plain = isinstance(field, bool) or (isinstance(field, dict) and not _is_schema(field))
    return field if plain else _expand(field)


def _expand_type_name(name: str) -> Schema:
    if inner := _LIST_OF.fullmatch(name):
        return {"type": "array", "items": _expand_type_name(inner[1] or inner[2])}
    if (kind := _TYPES.get(name.casefold())) is None:
        raise ValueError(
            f"{name!r} is not a type; use string, integer, number, boolean, array or object"
        )
    return {"type": kind} if kind else {}


def find_breaking_changes(old: SkillSpec, new: SkillSpec) -> list[str]:
    """Describe the schema changes from `old` to `new` that break callers."""
    changes = []
    for side, before, after in (
        ("input", old.input_schema or {}, new.input_schema or {}),
        ("output", old.output_schema or {}, new.output_schema or {}),
    ):
        changes += [
            f"{side} {n} is gone"
            for n in _get_properties(before)
            if n not in _get_properties(after)
        ]
        producer, consumer = (before, after) if side == "input" else (after, before)
        changes += [
            f"{side}: {change}"
            for change in _iter_incompatibilities(producer, consumer, "", producer, consumer)
        ]
    return changes


def _get_properties(schema: Schema) -> Schema:
    fields = schema.get("properties")
    return fields if isinstance(fields, dict) else {}


def _to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _resolve_reference(schema: Any, root: Schema) -> Schema:
    """Return the target of a local `$ref`, or else `schema`."""
    if not isinstance(schema, dict):
        return {}
    if not (reference := str(schema.get("$ref"))).startswith("#/"):
        return schema
    target: Any = root
    for part in reference.split("/")[1:]:
        target = target.get(part) if isinstance(target, dict) else None
    return target if isinstance(target, dict) else schema


def _iter_incompatibilities(
    producer: Any, consumer: Any, path: str, *roots: Schema
) -> Iterator[str]:
    """Describe how a value that is valid for `producer` can be invalid for `consumer`."""
    if path.count(".") > _MAX_COMPARISON_DEPTH:
        return
    if producer == consumer and "$ref" not in str(producer):
        return
    producer = _resolve_reference(producer, roots[0])
    consumer = _resolve_reference(consumer, roots[1])
    location = path[1:] or "the value"
    given = _to_list(producer.get("type"))
    allowed = _to_list(consumer.get("type"))
    if "number" in allowed:
        allowed = [*allowed, "integer"]
    is_subset = bool(given) and all(type_name in allowed for type_name in given)
    if allowed and (given or path) and not is_subset:
        yield f"{location} changes type"
        return
    if "enum" in consumer and not all(
        v in _to_list(consumer["enum"]) for v in _to_list(producer.get("enum", ...))
    ):
        yield f"the values allowed for {location} change"
    for key in _LOWER + _UPPER:
        producer_bound = producer.get(key)
        consumer_bound = consumer.get(key)
        sign = 1 if key in _LOWER else -1
        if isinstance(consumer_bound, int | float) and not (
            isinstance(producer_bound, int | float)
            and sign * producer_bound >= sign * consumer_bound
        ):
            yield f"the {key} of {location} changes"
    for key in ("pattern", "const", "format", "anyOf", "oneOf", "allOf"):
        if key in consumer and producer.get(key) != consumer[key]:
            yield f"the {key} of {location} changes"
    for name in _to_list(consumer.get("required")):
        field = _resolve_reference(_get_properties(consumer).get(str(name)), roots[1])
        if name not in _to_list(producer.get("required")) and "default" not in field:
            yield f"{f'{path}.{name}'[1:]} is required but may be missing"
    for name, field in _get_properties(producer).items():
        if name in _get_properties(consumer):
            yield from _iter_incompatibilities(
                field, _get_properties(consumer)[name], f"{path}.{name}", *roots
            )
    if "items" in consumer:
        yield from _iter_incompatibilities(
            producer.get("items"), consumer["items"], f"{path}.items", *roots
        )
