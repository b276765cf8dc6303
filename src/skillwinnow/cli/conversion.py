"""A fast path for argument conversion.

Typer converts values with pydantic, whose import would double the start-up time of a command.
Valid strings, numbers and choices are converted here; Typer handles the rest, and every error.
"""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from typer.core import TyperArgument, TyperOption

if TYPE_CHECKING:
    from typer._click import Context, Parameter


def enable_fast_conversion(parameters: Iterable[Parameter]) -> None:
    for parameter in parameters:
        assert isinstance(parameter, TyperArgument | TyperOption)
        vars(parameter)["process_value"] = partial(_convert_value, parameter)


def _convert_value(parameter: TyperArgument | TyperOption, ctx: Context, value: Any) -> Any:
    descriptor = parameter.type_descriptor
    if value is None and not parameter.required:
        return None
    if value is not None and parameter.callback is None:
        if descriptor.item_type in (str, tuple[str, str]):
            return list(value) if descriptor.is_variadic else value
        if value in (descriptor.choices or ()):
            return value
        if descriptor.annotation in (int, float):
            with suppress(ValueError):
                return descriptor.annotation(value)
    return type(parameter).process_value(parameter, ctx, value)
