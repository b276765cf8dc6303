"""Build a Typer command from a function, and turn its errors into exit statuses."""

import inspect
import os
import re
import sys
from collections.abc import Callable
from itertools import islice
from typing import TYPE_CHECKING, Any, override

from typer import Typer
from typer.core import TyperArgument, TyperCommand, TyperOption
from typer.main import get_command

from skillwinnow.cli.conversion import enable_fast_conversion
from skillwinnow.cli.output import forward_log_warnings, print_diagnostic, print_json
from skillwinnow.core.errors import SkillwinnowError

if TYPE_CHECKING:
    from typer._click import Context

type CommandFunction = Callable[..., int | None]

# A negative number, or text such as "- list item", is a value and not an option.
_OPTION_PATTERN = re.compile(r"-(?!\.?\d)[^ =]+(=|\Z)")


def build_command(name: str, function: CommandFunction) -> TyperCommand:
    """Build the command `name`, which calls `function`."""
    app = Typer(add_completion=False, rich_markup_mode=None)
    app.command(name, cls=_Command, help=function.__doc__)(_expand_option_groups(function))
    command = get_command(app)
    assert isinstance(command, TyperCommand)
    return command


def _expand_option_groups(function: CommandFunction) -> CommandFunction:
    """Replace each parameter whose type is a `NamedTuple` with one option for each field."""
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for parameter in inspect.signature(function).parameters.values():
        group = parameter.annotation
        if not (isinstance(group, type) and issubclass(group, tuple)):
            parameters.append(parameter)
            continue
        groups[parameter.name] = group
        for field in inspect.signature(group).parameters.values():
            parameters.append(field.replace(kind=parameter.kind))

    def call_function(**values: Any) -> int | None:
        for name, group in groups.items():
            values[name] = group(*(values.pop(field) for field in group._fields))
        return function(**values)

    call_function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call_function.__annotations__ = {p.name: p.annotation for p in parameters}
    return call_function


class _Command(TyperCommand):
    """A command whose first argument may be optional, as in `restore [LIBRARY] NAME`."""

    @override
    def parse_args(self, ctx: Context, args: list[str]) -> list[str]:
        options, positionals = self._split_tokens(ctx, args)
        arguments = [p for p in self.params if isinstance(p, TyperArgument)]
        has_optional_first = arguments and not arguments[0].required and arguments[-1].required
        requests_help = any(name in options for name in ctx.help_option_names)
        if has_optional_first and len(positionals) < len(arguments) and not requests_help:
            self.params.remove(arguments[0])  # it takes its default
        enable_fast_conversion(self.get_params(ctx))
        return super().parse_args(ctx, [*options, "--", *positionals])

    def _split_tokens(self, ctx: Context, tokens: list[str]) -> tuple[list[str], list[str]]:
        """Split `tokens` into options with their values, and positional arguments."""
        value_counts = {
            flag: parameter.nargs
            for parameter in self.params
            if isinstance(parameter, TyperOption) and not parameter.is_flag
            for flag in parameter.opts
        }
        options: list[str] = []
        positionals: list[str] = []
        remaining = iter(tokens)
        for token in remaining:
            if token == "--":
                positionals.extend(remaining)
            elif _OPTION_PATTERN.match(token):
                value_count = value_counts.get(token, 0)
                values = list(islice(remaining, value_count))
                # Typer would read `--out --json` as an output file named "--json".
                if len(values) < value_count or any(map(_OPTION_PATTERN.match, values)):
                    expected = "a value" if value_count == 1 else f"{value_count} values"
                    ctx.fail(f"Option '{token}' requires {expected}.")
                options += [token, *values]
            else:
                positionals.append(token)
        return options, positionals

    @override
    def invoke(self, ctx: Context) -> Any:
        forward_log_warnings()
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            # The reader closed the pipe, as `head` does. Silence the flush at exit too.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 0
        except (SkillwinnowError, OSError) as error:
            print_diagnostic(str(error), "error")
            if ctx.params.get("as_json"):
                print_json({"error": str(error)})
            return getattr(error, "exit_status", SkillwinnowError.exit_status)
