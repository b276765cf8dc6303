"""Validate values against a JSON Schema, and apply the schema's defaults."""

from copy import deepcopy
from difflib import get_close_matches
from itertools import islice
from typing import Any

from jsonschema_rs import ValidationError

from skillwinnow.library.registry import compile_schema
from skillwinnow.runtime.result import CallError

_MAX_ERRORS = 20
_MAX_FIELD_NAME_LENGTH = 100
_MIN_MISSPELLING_SIMILARITY = 0.85
_MESSAGE_HEAD_LENGTH = 100
_MESSAGE_TAIL_LENGTH = 200
_NORMALIZED_TYPES = {dict, list, float}  # the types whose values `_apply_defaults` may change
_OPEN_KEYWORDS = {"additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "$ref"}


class CompiledSchema:
    """A JSON Schema document with its validator. `None` accepts every value."""

    def __init__(self, document: dict[str, Any] | None):
        self.document = document or {}
        self.validator = compile_schema(self.document)

    def find_errors(self, value: Any) -> list[str]:
        """Return a message for each violation in `value`."""
        if self.validator.is_valid(value):
            return []
        try:
            errors = islice(self.validator.iter_errors(value), _MAX_ERRORS)
            return [format_validation_error(error) for error in errors]
        except ValueError as error:  # `value` is nested too deeply to quote
            return [str(error)]

    def validate_input(self, payload: Any, target_name: str) -> Any:
        """Return `payload` with defaults applied in place.

        Raises:
            CallError: `payload` is invalid. The message names `target_name`.
        """
        # A default may violate its own schema (`default: null`) and still satisfy `required`.
        # Null defaults are therefore applied only after validation.
        is_valid = self.validator.is_valid(payload)
        errors = self._find_misspelled_fields(payload)
        payload = self._apply_defaults(payload, self.document, include_nulls=is_valid)
        if not is_valid:
            errors += self.find_errors(payload)
        if errors:
            raise CallError("invalid_input", f"invalid input for {target_name}", errors)
        if is_valid:
            return payload
        return self._apply_defaults(payload, self.document, include_nulls=True)

    def resolve_reference(self, subschema: Any) -> dict[str, Any]:
        """Return `subschema` merged with the target of its local `$ref`, if it has one."""
        if not isinstance(subschema, dict):
            return {}
        if "$ref" not in subschema:
            return subschema
        target: Any = self.document
        for key in str(subschema["$ref"]).split("/")[1:]:
            target = target.get(key) if isinstance(target, dict) else None
        return {**target, **subschema} if isinstance(target, dict) else subschema

    def _find_misspelled_fields(self, payload: Any) -> list[str]:
        """JSON Schema allows unknown fields, so a default would silently replace a typo."""
        properties = self.document.get("properties", {})
        if not isinstance(payload, dict) or payload.keys() <= properties.keys():
            return []
        if self.document.keys() & _OPEN_KEYWORDS:
            return []
        missing_names = properties.keys() - payload.keys()
        unknown_names = (name for name in payload if name not in properties)
        errors = []
        for name in islice(unknown_names, _MAX_ERRORS):
            normalized = name[:_MAX_FIELD_NAME_LENGTH].lower()
            matches = get_close_matches(normalized, missing_names, 1, _MIN_MISSPELLING_SIMILARITY)
            if matches:
                errors.append(f"{name}: unknown field; the nearest is {matches[0]}")
        return errors

    def _apply_defaults(self, value: Any, subschema: Any, include_nulls: bool) -> Any:
        schema = self.resolve_reference(subschema)
        if isinstance(value, dict):
            for name, field_schema in schema.get("properties", {}).items():
                if name not in value:
                    default = self.resolve_reference(field_schema).get("default", ...)
                    if default is not ... and (include_nulls or default is not None):
                        value[name] = deepcopy(default)
                elif type(value[name]) in _NORMALIZED_TYPES:
                    value[name] = self._apply_defaults(value[name], field_schema, include_nulls)
        elif isinstance(value, list) and not _NORMALIZED_TYPES.isdisjoint(map(type, value)):
            item_schema = schema.get("items")
            return [self._apply_defaults(item, item_schema, include_nulls) for item in value]
        elif isinstance(value, float) and schema.get("type") == "integer" and value.is_integer():
            return int(value)  # JSON Schema accepts 5.0 as an integer, and `range` does not
        return value


def format_validation_error(error: ValidationError) -> str:
    """Return the error's field path and message, with a long quoted value shortened."""
    message = error.message
    if len(message) > _MESSAGE_HEAD_LENGTH + _MESSAGE_TAIL_LENGTH:
        message = f"{message[:_MESSAGE_HEAD_LENGTH]}…{message[-_MESSAGE_TAIL_LENGTH:]}"
    field_path = ".".join(map(str, error.instance_path))
    return f"{field_path}: {message}" if field_path else message
