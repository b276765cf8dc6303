"""The `@skill` decorator, which derives a manifest from a function's signature."""

import inspect
from collections.abc import Callable
from functools import cached_property, partial, update_wrapper
from pathlib import Path
from typing import Any, get_type_hints, overload

import msgspec

from skillwinnow.core.errors import InputError
from skillwinnow.library.registry import MANIFEST_SETTINGS
from skillwinnow.library.spec import SkillSpec
from skillwinnow.runtime.authoring import Context, Skill
from skillwinnow.runtime.execution import protocol
from skillwinnow.runtime.result import CallError
from skillwinnow.runtime.type_hints import build_converter, build_schemas

_METADATA_KEYS = ("name", "version", "description", "tags", "not_suitable_for", "dependencies")


class FunctionSkill[**P, R](Skill):
    """A skill that wraps a function, and can still be called as that function."""

    def __init__(self, function: Callable[P, R], **manifest: Any):
        if not hasattr(inspect.unwrap(function), "__code__"):
            raise InputError(
                f"{function!r:.80} is not a Python function; call it from a typed `def`"
            )
        update_wrapper(self, function, updated=())
        self._function = function
        self._manifest = manifest
        self._signature = inspect.signature(function)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    def execute(self, payload: dict[str, Any], context: Context) -> Any:
        args = []
        kwargs = {}
        for name, parameter in self._signature.parameters.items():
            value = context if self._type_hints.get(name) is Context else parameter.default
            if name in payload and not self._is_default(name, payload[name]):
                value = self._convert_argument(name, payload[name])
            if parameter.kind is parameter.POSITIONAL_ONLY:
                args.append(value)
            elif value is not parameter.empty:
                kwargs[name] = value
        function: Callable[..., R] = self._function
        return function(*args, **kwargs)

    def build_spec(self) -> SkillSpec:
        """Derive the skill's specification from the function and the decorator's keywords.

        Raises:
            InputError: A type has no JSON Schema, the description is missing, or a keyword is
                invalid.
        """
        name = self._manifest.get("name", self._function.__name__)
        try:
            return_hint = self._type_hints.get("return", Any)
            (output_schema,), definitions = build_schemas([return_hint], "serialization")
            input_schema = self._build_input_schema()
        except (TypeError, NameError, RuntimeError) as error:
            raise InputError(f"{name} has a type that is not JSON serializable: {error}") from None
        docstring = inspect.getdoc(self._function) or ""
        fields = {"name": name, "version": "1.0.0", "description": docstring, **self._manifest}
        if not fields["description"]:
            raise InputError(f"{name} needs a docstring or a description for routing")
        self._validate_settings(name)
        source_file = Path(inspect.unwrap(self._function).__code__.co_filename)
        return SkillSpec(
            name=name,
            declared_name=name,
            kind="tool",
            path=source_file,
            file=source_file,
            root=source_file.parent,
            description=fields["description"],
            version=fields["version"],
            tags=_to_tuple(fields.get("tags", ())),
            not_suitable_for=_to_tuple(fields.get("not_suitable_for", ())),
            dependencies=_to_tuple(fields.get("dependencies", ())),
            input_schema=input_schema,
            output_schema=output_schema | definitions,
            fields=fields,
        )

    @cached_property
    def _type_hints(self) -> dict[str, Any]:
        """Evaluated lazily, because an annotation may be a forward reference."""
        return get_type_hints(self._function, include_extras=True)

    @cached_property
    def _converters(self) -> dict[str, Callable[[Any], Any]]:
        """A converter from JSON for each parameter that the payload supplies."""
        return {
            name: build_converter(self._type_hints.get(name, Any))
            for name, parameter in self._signature.parameters.items()
            if self._type_hints.get(name) is not Context
            and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        }

    @cached_property
    def _json_defaults(self) -> dict[str, Any]:
        defaults = {
            name: parameter.default
            for name, parameter in self._signature.parameters.items()
            if name in self._converters and parameter.default is not parameter.empty
        }
        return dict(msgspec.json.decode(protocol.encode_value(defaults)))

    def _is_default(self, name: str, value: Any) -> bool:
        """A default is not converted, because it may violate its hint, as in `name: str = None`."""
        default = self._json_defaults.get(name, ...)
        return type(value) is type(default) and bool(value == default)

    def _convert_argument(self, name: str, value: Any) -> Any:
        try:
            return self._converters[name](value)
        except (ValueError, msgspec.ValidationError) as error:
            # pydantic appends a link to its documentation.
            detail = f"{name}: {error}".partition("For further information")[0]
            message = "the input does not match the function's type hints"
            raise CallError("invalid_input", message, [" ".join(detail.split())]) from None

    def _validate_settings(self, skill_name: str) -> None:
        for key in self._manifest.keys() - _METADATA_KEYS:
            if key not in MANIFEST_SETTINGS:
                expected_keys = ", ".join([*_METADATA_KEYS, *MANIFEST_SETTINGS])
                raise InputError(f"{skill_name}: unknown keyword {key}; expected {expected_keys}")
            expected_type, type_description = MANIFEST_SETTINGS[key]
            try:
                msgspec.convert(self._manifest[key], expected_type)
            except msgspec.ValidationError:
                raise InputError(f"{skill_name}: {key} must be {type_description}") from None

    def _build_input_schema(self) -> dict[str, Any]:
        hints = [self._type_hints.get(name, Any) for name in self._converters]
        schemas, definitions = build_schemas(hints)
        properties = dict(zip(self._converters, schemas, strict=True))
        for name, default in self._json_defaults.items():
            properties[name]["default"] = default
        return {
            "type": "object",
            "properties": properties,
            "required": [name for name in properties if name not in self._json_defaults],
            "additionalProperties": False,
        } | definitions


def _to_tuple(value: Any) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(value)


@overload
def skill[**P, R](function: Callable[P, R], /, **manifest: Any) -> FunctionSkill[P, R]: ...
@overload
def skill[**P, R](**manifest: Any) -> Callable[[Callable[P, R]], FunctionSkill[P, R]]: ...
def skill(function: Any = None, /, **manifest: Any) -> Any:
    """Make a typed function a skill. Use it as `@skill` or `@skill(...)`.

    Args:
        function: The function. Its signature gives the schemas, and its docstring the description.
        **manifest: Other manifest keys, such as `idempotent=True`.

    Returns:
        A skill to pass to `Runtime`, which is still callable as `function`.

    Raises:
        InputError: `function` is not defined in Python.
    """
    return FunctionSkill(function, **manifest) if function else partial(FunctionSkill, **manifest)
