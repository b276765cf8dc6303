"""Statically check a chain's references and literals against its skills' schemas."""

import re
from collections.abc import Iterator
from typing import Any

from jsonschema_rs import ValidationError
from msgspec import json

from skillwinnow.core.errors import InputError
from skillwinnow.library.schemas import expand_schema
from skillwinnow.runtime.chains.steps import ChainStep
from skillwinnow.runtime.execution import protocol
from skillwinnow.runtime.execution.executor import Executor
from skillwinnow.runtime.execution.schema import CompiledSchema, format_validation_error
from skillwinnow.runtime.references import find_references, parse_whole_reference
from skillwinnow.runtime.result import CallError

# A JSON Schema subset without `$ref`; empty if the type is unknown. The shape of an object literal
# also has `is_literal`, and that of a list literal has `prefixItems`.
type Shape = dict[str, Any]

_STEP_ID = re.compile(r"[^\W\d]\w*")
_MAX_SHAPE_DEPTH = 6  # `$ref` may be recursive


def compile_input_schema(declared_schema: Any) -> CompiledSchema:
    """Compile a chain's `input_schema`, or raise `InputError`."""
    try:
        return CompiledSchema(None if declared_schema is None else expand_schema(declared_schema))
    except ValueError as error:
        raise InputError(f"input_schema: {str(error).splitlines()[0]}") from None


def find_chain_errors(
    input_schema: Any, steps: list[ChainStep], output_template: Any, executor: Executor
) -> list[str]:
    """Return the errors that are certain to occur. Value constraints are checked at run time."""
    scope = {"input": _build_shape(compile_input_schema(input_schema))}
    errors = [] if steps else ["there are no steps"]
    for step in steps:
        step_errors: list[str] = []
        scope[step.id] = _check_step(step, scope, executor, step_errors)
        errors += [f"step {step.id}: {error}" for error in dict.fromkeys(step_errors)]
    output_errors: list[str] = []
    _infer_shape(output_template, scope, output_errors)
    return errors + [f"output: {error}" for error in output_errors]


def _check_step(
    step: ChainStep, scope: dict[str, Shape], executor: Executor, errors: list[str]
) -> Shape:
    """Append the errors of `step` to `errors`, and return the shape of its output."""
    if step.id in (*scope, "item") or not _STEP_ID.fullmatch(step.id):
        errors.append("id must be a unique identifier other than `input` and `item`")
    errors += [f"after: {name} is not an earlier step" for name in step.after if name not in scope]
    if step.for_each is not None:
        list_shape = _infer_shape(step.for_each, scope, errors)
        errors += _find_mismatches(list_shape, {"type": "array"}, "for_each")
        scope = scope | {"item": list_shape.get("items", {})}
    input_shape = _infer_shape(step.input, scope, errors)
    output_shape = {}
    try:
        skill = executor.prepare_skill(step.skill)
        errors += _find_literal_errors(step.input, skill.input_schema)
        errors += _find_mismatches(input_shape, _build_shape(skill.input_schema), "input")
        output_shape = _build_shape(skill.output_schema)
    except CallError as error:
        errors += [error.failure.message, *error.failure.details]
    return output_shape if step.for_each is None else {"type": "array", "items": output_shape}


def _build_shape(schema: CompiledSchema, subschema: Any = None, depth: int = 0) -> Shape:
    if depth > _MAX_SHAPE_DEPTH:
        return {}
    node = schema.resolve_reference(subschema if depth else schema.document)
    copied_keys = ("type", "required", "additionalProperties")
    shape: Shape = {key: node[key] for key in copied_keys if key in node}
    if node.keys() & {"patternProperties", "allOf", "anyOf", "oneOf"}:
        shape["additionalProperties"] = True
    if "items" in node:
        shape["items"] = _build_shape(schema, node["items"], depth + 1)
    if properties := node.get("properties"):
        shape["properties"] = {
            name: _build_shape(schema, field, depth + 1) for name, field in properties.items()
        }
        shape["required"] = [
            name
            for name in shape.get("required", ())
            if "default" not in schema.resolve_reference(properties.get(name))
        ]
    return shape


def _excludes_field(shape: Shape, name: str) -> bool:
    properties = shape.get("properties")
    if properties is None or shape.get("additionalProperties"):
        return False
    return name not in properties


def _get_types(shape: Shape) -> set[str]:
    types = shape.get("type", [])
    return {types} if isinstance(types, str) else set(types)


def _format_types(types: set[str]) -> str:
    return " or ".join(sorted(types))


def _infer_shape(template: Any, scope: dict[str, Shape], errors: list[str]) -> Shape:
    """Return the shape of the rendered `template`, and append invalid references to `errors`."""
    if isinstance(template, dict):
        properties = {key: _infer_shape(child, scope, errors) for key, child in template.items()}
        return {"type": "object", "properties": properties, "is_literal": True}
    if isinstance(template, list | tuple):
        items = [_infer_shape(child, scope, errors) for child in template]
        is_homogeneous = items and items.count(items[0]) == len(items)
        return {"type": "array", "items": items[0] if is_homogeneous else {}, "prefixItems": items}
    shape: Shape = {}
    for path in find_references(template):
        try:
            if path[0] not in scope:
                raise LookupError(f"{path[0]} is not an earlier step; write $$ for a dollar sign")
            shape = _resolve_shape(scope[path[0]], path[1:])
        except LookupError as error:
            errors.append(f"${'.'.join(path)}: {error}")
    return shape if parse_whole_reference(template) else {}


def _resolve_shape(shape: Shape, path: list[str]) -> Shape:
    if not path or not shape:
        return shape
    key = path[0]
    types = _get_types(shape) or {"array", "object"}
    if "array" in types and (key == "*" or key.isdecimal()):
        item_shape = _resolve_shape(shape.get("items", {}), path[1:])
        return {"type": "array", "items": item_shape} if key == "*" else item_shape
    if "object" not in types:
        hint = f"; write .*.{key} for the field of each item" if "array" in types else ""
        raise LookupError(f"a value of type {_format_types(types)} has no {key}{hint}")
    if _excludes_field(shape, key):
        raise LookupError(f"unknown field {key}; expected {', '.join(shape['properties'])}")
    return _resolve_shape(shape.get("properties", {}).get(key, {}), path[1:])


def _find_mismatches(actual: Shape, expected: Shape, path: str) -> Iterator[str]:
    actual_types = _get_types(actual)
    expected_types = _get_types(expected)
    accepted_types = expected_types | {"integer"} if "number" in expected_types else expected_types
    if actual_types and accepted_types and actual_types.isdisjoint(accepted_types):
        yield f"{path} must be {_format_types(expected_types)}, got {_format_types(actual_types)}"
        return
    for item in actual.get("prefixItems", [actual["items"]] if "items" in actual else []):
        yield from _find_mismatches(item, expected.get("items", {}), f"{path}.*")
    for name in expected.get("required", ()):
        if _excludes_field(actual, name):
            yield f"{path} requires {name}"
    expected_fields = expected.get("properties", {})
    for name, field in actual.get("properties", {}).items():
        if actual.get("is_literal") and _excludes_field(expected, name):
            yield f"{path} has unknown field {name}; expected {', '.join(expected_fields)}"
        yield from _find_mismatches(field, expected_fields.get(name, {}), f"{path}.{name}")


def _find_literal_errors(template: Any, schema: CompiledSchema) -> list[str]:
    try:
        errors = schema.validator.iter_errors(json.decode(protocol.encode_value(template)))
    except protocol.ENCODING_ERRORS as error:
        return [f"input: {error}"]
    return [format_validation_error(error) for error in errors if _persists_after_rendering(error)]


def _persists_after_rendering(error: ValidationError) -> bool:
    if error.schema_path[-1:] in (["required"], ["additionalProperties"]):
        return False  # `_find_mismatches` reports these, and accounts for defaults
    if not any(find_references(error.instance)):
        return True
    stays_string = isinstance(error.instance, str) and not parse_whole_reference(error.instance)
    return stays_string and error.schema_path[-1] == "type"
