"""Convert type hints to JSON Schema, and JSON values to the hinted types."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec

from skillwinnow.library.schemas import Schema


def build_schemas(
    hints: list[Any], mode: Literal["validation", "serialization"] = "validation"
) -> tuple[tuple[Schema, ...], Schema]:
    """Return a schema for each hint, and a fragment with their shared `$defs`.

    Raises:
        TypeError: A type has no JSON Schema, or two different types have the same name.
    """
    shared_definitions: Schema = {}

    def add_definitions(definitions: Schema) -> None:
        for name, definition in definitions.items():
            if shared_definitions.setdefault(name, definition) != definition:
                raise TypeError(f"two different types are named {name}")

    def build_custom_schema(hint: Any) -> Schema:
        if _needs_pydantic(hint):
            from pydantic import TypeAdapter

            schema = TypeAdapter(hint).json_schema(mode=mode)
            add_definitions(schema.pop("$defs", {}))  # providers resolve only top-level `$defs`
            return schema
        if issubclass(hint, Path):
            return {"type": "string"}
        raise NotImplementedError

    def annotate_for_msgspec(hint: Any) -> Any:
        metadata = getattr(hint, "__metadata__", ())
        description = next((item for item in metadata if isinstance(item, str)), None)
        if _needs_pydantic(hint):
            hint = Annotated[Any, msgspec.Meta(extra_json_schema=build_custom_schema(hint))]
        if description is None:
            return hint
        return Annotated[hint, msgspec.Meta(description=description)]

    schemas, definitions = msgspec.json.schema_components(
        map(annotate_for_msgspec, hints), schema_hook=build_custom_schema
    )
    add_definitions(definitions)
    return schemas, {"$defs": shared_definitions} if shared_definitions else {}


def build_converter(hint: Any) -> Callable[[Any], Any]:
    """Return a function from a JSON value to the type `hint`.

    The function raises `ValueError` or `msgspec.ValidationError` for an invalid value.
    """
    if _needs_pydantic(hint):
        from pydantic import TypeAdapter

        adapter = TypeAdapter(hint)
        return lambda value: adapter.validate_json(msgspec.json.encode(value))
    return partial(msgspec.convert, type=hint, dec_hook=_convert_custom_type)


def _needs_pydantic(hint: Any) -> bool:
    """Return whether `hint` has pydantic types or constraints, which msgspec would ignore."""
    return (
        hasattr(hint, "__get_pydantic_core_schema__")
        or type(hint).__module__.startswith(("pydantic", "annotated_types"))
        or any(map(_needs_pydantic, get_args(hint)))
    )


def _convert_custom_type(target_type: Any, value: Any) -> Any:
    if issubclass(target_type, Path):
        return target_type(value)
    return build_converter(target_type)(value)
