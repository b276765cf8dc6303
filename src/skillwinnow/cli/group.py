"""The top-level command group, which imports only the module of the invoked command."""

from importlib import import_module
from typing import TYPE_CHECKING, override

from typer.core import TyperCommand, TyperGroup

from skillwinnow.cli.conversion import enable_fast_conversion
from skillwinnow.cli.registry import COMMAND_MODULES, COMMANDS_BY_TASK

if TYPE_CHECKING:
    from typer._click import Context, HelpFormatter


class LazyCommandGroup(TyperGroup):
    """Lists the commands of the registry by task, and builds each one on demand."""

    def __init__(self) -> None:
        super().__init__(
            # The placeholders let Typer list the commands and suggest one for a typing error.
            commands=[TyperCommand(name) for name in COMMAND_MODULES],
            help="Curate an LLM agent's skill library from its logs. Start with `demo`.",
            context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
            rich_markup_mode=None,  # importing Rich would triple the start-up time of --help
        )

    @override
    def parse_args(self, ctx: Context, args: list[str]) -> list[str]:
        enable_fast_conversion(self.get_params(ctx))
        return super().parse_args(ctx, args)

    @override
    def get_command(self, ctx: Context, cmd_name: str) -> TyperCommand | None:
        if cmd_name not in COMMAND_MODULES:
            return None
        from skillwinnow.cli.command import build_command

        module = import_module(f"skillwinnow.cli.commands.{COMMAND_MODULES[cmd_name]}")
        return build_command(cmd_name, getattr(module, f"{cmd_name}_command"))

    @override
    def format_commands(self, ctx: Context, formatter: HelpFormatter) -> None:
        name_width = max(map(len, COMMAND_MODULES))
        for task, commands in COMMANDS_BY_TASK.items():
            with formatter.section(task):
                formatter.write_dl(
                    [(name.ljust(name_width), summary) for name, (_, summary) in commands.items()]
                )
