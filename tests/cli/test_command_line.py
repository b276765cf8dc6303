"""Argument parsing, help, exit statuses and start-up imports."""

import json
import os
import subprocess
import sys

import pytest

from skillwinnow.cli.command import build_command
from skillwinnow.cli.commands.changes import restore_command
from skillwinnow.cli.commands.rewrite import rewrite_command
from skillwinnow.cli.commands.route import route_command
from skillwinnow.cli.main import main
from skillwinnow.cli.registry import COMMAND_MODULES, COMMANDS_BY_TASK


def parse_arguments(function, *arguments):
    return build_command("command", function).make_context("command", list(arguments)).params


def list_imported_modules(*arguments):
    script = "import sys; from skillwinnow.cli.main import main; main(); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script, *arguments], text=True)
    return set(output.splitlines()[-1].split())


def test_help_lists_commands_by_task(capsys):
    assert main(["--help"]) == 0
    output = capsys.readouterr().out
    for task, commands in COMMANDS_BY_TASK.items():
        section = output.split(f"{task}:\n")[1].split("\n\n")[0]
        assert all(f"  {name} " in section for name in commands)


@pytest.mark.parametrize("name", COMMAND_MODULES)
def test_command_has_help_and_json_option(name, capsys):
    assert main([name, "-h"]) == 0
    output = capsys.readouterr().out
    assert f"skillwinnow {name}" in output
    assert "--json" in output


def test_help_imports_no_command_module():
    modules = list_imported_modules("--help")
    assert not modules & {"skillwinnow.cli.commands", "rich", "pydantic", "numpy"}


def test_command_imports_only_its_module(write_skill):
    library_path = write_skill("greet").parent
    modules = list_imported_modules("route", library_path, " ", "--top", "2", "--logs", "x")
    command_modules = {name for name in modules if name.startswith("skillwinnow.cli.commands.")}
    assert command_modules == {"skillwinnow.cli.commands.route"}
    assert "pydantic" not in modules


@pytest.mark.parametrize(
    ("arguments", "expected_library"),
    [(["pdf"], None), (["--yes", "pdf"], None), (["skills", "--yes", "pdf"], "skills")],
)
def test_library_is_optional_before_required_argument(arguments, expected_library):
    values = parse_arguments(restore_command, *arguments)
    assert (values.get("library_path"), values["name"]) == (expected_library, "pdf")


def test_repeated_options_accumulate():
    arguments = ["--merge", "a", "b", "--logs=x", "--merge", "c", "d", "--logs", "y"]
    values = parse_arguments(rewrite_command, *arguments)
    assert values["merge"] == [("a", "b"), ("c", "d")]
    assert values["logs"] == ["x", "y"]


@pytest.mark.parametrize("arguments", [["- fix the build"], ["-5"], ["-"], ["--", "--force"]])
def test_request_may_start_with_hyphen(arguments):
    assert parse_arguments(route_command, "skills", *arguments)["request"] == arguments[-1]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ([], "Missing command"),
        (["curat"], "Did you mean 'curate'?"),
        (["curate", "--out", "--json"], "'--out' requires a value"),
        (["route", "--top", "many"], "--top"),
        (["profile", "--executor", "[red]x"], "--executor"),
        (["restore"], "NAME"),
        (["verify", "plan.json"], "--runner"),
        (["chain", "--check", "--resume", "id"], "mutually exclusive"),
        (["hosts", "a", "[bold]b"], "[bold]b"),
    ],
)
def test_usage_error_exits_with_status_2(arguments, expected_message, capsys):
    assert main(arguments) == 2
    captured = capsys.readouterr()
    assert expected_message in captured.err
    assert not captured.out


def test_input_error_is_printed_as_json(cli):
    assert "missing" in json.loads(cli("check", "missing", "--json", status=2).stdout)["error"]


def test_closed_pipe_exits_quietly(write_skill):
    read_end, write_end = os.pipe()
    os.close(read_end)
    command = [sys.executable, "-m", "skillwinnow", "hosts", write_skill("greet").parent, "--json"]
    with os.fdopen(write_end, "wb") as stdout:
        process = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE)
    assert (process.returncode, process.stderr) == (0, b"")
