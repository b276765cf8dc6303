"""Replay logged calls on WorkBench's own tools, which this module executes.

Upstream stores no outcomes. By its rule, a run succeeds if it has no error and leaves the tables
in the same state as the reference calls.
"""

import ast
import importlib
import inspect
import re
import sys
from contextlib import chdir, contextmanager
from types import SimpleNamespace
from unittest import mock

import pandas as pd

CASE_SENSITIVE_COLUMNS = ("status", "list_name", "board")
TABLE_NAMES = ("CALENDAR_EVENTS", "EMAILS", "PLOTS_DATA", "PROJECT_TASKS", "CRM_DATA")
ERROR_RESULT = re.compile(
    r"not (provided|found|valid)|must be one of|^(Invalid|Missing|Please provide|No search param)"
)


def get_tool_name(call):
    return call.partition(".func(")[0]


def parse_arguments(call):
    """Parse the arguments of `name.func(key="value", ...)` as literals."""
    source = "call(" + call.partition(".func(")[2].replace("\n", "\\n")
    keywords = ast.parse(source, mode="eval").body.keywords
    return {keyword.arg: ast.literal_eval(keyword.value) for keyword in keywords}


def lower_table(table):
    return table.apply(
        lambda column: column if column.name in CASE_SENSITIVE_COLUMNS else column.str.lower()
    )


def are_states_equal(first, second):
    return all(
        left.equals(right) or lower_table(left).equals(lower_table(right))
        for left, right in zip(first, second, strict=True)
    )


class Sandbox:
    """The tools, and the module-level tables that they change."""

    def __init__(self, tools):
        self.tools = {tool.name: tool for tool in tools}
        modules = dict.fromkeys(inspect.getmodule(tool.func) for tool in tools)
        self._initial_tables = [
            (module, name, value.copy())
            for module in modules
            for name, value in vars(module).items()
            if isinstance(value, pd.DataFrame)
        ]

    def replay(self, calls):
        """Run `calls` from the initial state. Return their steps and the final tables."""
        for module, name, table in self._initial_tables:
            setattr(module, name, table.copy())
        steps = [self._run_call(call) for call in calls]
        state = [
            getattr(module, name) for module, name, _ in self._initial_tables if name in TABLE_NAMES
        ]
        return steps, state

    def _run_call(self, call):
        name = get_tool_name(call)
        failure = {"skill": name, "status": "failure"}
        if name not in self.tools:
            return failure | {"note": "unknown_tool"}
        try:
            arguments = parse_arguments(call)
        except SyntaxError, ValueError:
            return failure | {"note": "unparsed"}
        try:
            result = self.tools[name].func(**arguments)
        except Exception:  # The model chose the arguments, so any exception is a failed call.
            return failure | {"note": "exception"}
        if isinstance(result, str) and ERROR_RESULT.search(result):
            return failure | {"note": "tool_error"}
        return {"skill": name, "status": "success"}


def create_tool_decorator(name, **_):
    """Replace `langchain.tools.tool`, keeping only the attributes that upstream reads."""

    def decorate(function):
        description = inspect.getdoc(function)
        vars(function).update(name=name, func=function, args={}, description=description)
        return function

    return decorate


@contextmanager
def open_sandbox(source_directory):
    """Import the tools from an export of the repository, and unload them afterwards."""
    langchain = SimpleNamespace(tool=create_tool_decorator)
    with (
        chdir(source_directory),
        mock.patch.object(sys, "path", [str(source_directory), *sys.path]),
        mock.patch.dict(sys.modules, {"langchain": langchain, "langchain.tools": langchain}),
    ):
        yield Sandbox(importlib.import_module("src.tools.toolkits").all_tools)
