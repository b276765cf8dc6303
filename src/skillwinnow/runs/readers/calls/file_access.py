"""Find the skills that a file read or a shell command accesses."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

_FILE_READERS = {"read", "read_file", "readfile", "read_text_file", "file_read", "view", "open"}
_PRINT_COMMANDS = {
    "cat",
    "sed",
    "head",
    "tail",
    "less",
    "more",
    "bat",
    "nl",
    "awk",
    "type",
    "get-content",
}
_INTERPRETER = re.compile(
    r"python[\d.]*|(ba|z)?sh|node|deno|bun|ruby|perl|pwsh|powershell|uvx?|npx|tsx"
)
# Both capture the skill's directory.
_SKILL_FILE = re.compile(r"^((?:.*/)?[^/*?${}]+)/SKILL\.md$", re.IGNORECASE)
_SCRIPT = re.compile(r"^(.*?skills/(?:[^/]+/)*?[^/*?${}]+)/scripts/.")
_HEREDOC = re.compile(r"<<-? ?['\"]?(\w+)['\"]?([^\n]*)\n.*?(?:^\s*\1$|\Z)", re.S | re.M)
_ARGUMENT_IN_CODE = re.compile(
    r"""\b(cmd|command|workdir)["']?\s*:\s*(["'`])((?:\\.|(?!\2)[^\\])*+)"""
)
_MAX_COMMAND_LENGTH = 20_000  # longer commands write files, and `shlex` is slow on them


def get_first_string(arguments: dict[str, Any], *keys: str) -> str:
    """Return the first string under one of `keys`, or an empty string."""
    for key in keys:
        if key in arguments and isinstance(value := arguments[key], str):
            return value
    return ""


def find_accessed_skills(tool: str, arguments: Any, directory: str) -> Iterator[str]:
    """Yield the directory of each skill whose SKILL.md the call reads, or whose script it runs."""
    if isinstance(arguments, str):
        if tool in ("bash", "shell"):
            yield from _find_skills_in_command(arguments, directory)
            return
        # The source code of a program that calls the shell tool.
        matches = [
            (key, text)
            for key, _, text in _ARGUMENT_IN_CODE.findall(arguments[:_MAX_COMMAND_LENGTH])
        ]
        directory = next((text for key, text in matches if key == "workdir"), directory)
        for key, text in matches:
            if key != "workdir":
                yield from _find_skills_in_command(
                    re.sub(r"\\(.)", r"\1", text.replace("\\n", "\n")), directory
                )
    elif isinstance(arguments, dict):
        directory = _resolve_path(
            directory, get_first_string(arguments, "workdir", "cwd", "dir_path")
        )
        command = arguments.get("cmd") or arguments.get("command") or arguments.get("keystrokes")
        if tool in _FILE_READERS or command == "view":
            path = get_first_string(
                arguments, "file_path", "path", "absolute_path", "target_file", "filePath"
            )
            yield from _SKILL_FILE.findall(_resolve_path(directory, path))
        elif isinstance(commands := arguments.get("commands"), list):
            yield from _find_skills_in_command("\n".join(map(str, commands)), directory)
        elif isinstance(command, list):
            yield from _find_skills_in_command(shlex.join(map(str, command)), directory)
        elif isinstance(command, str):
            yield from _find_skills_in_command(command, directory)


def _resolve_path(directory: str, path: str) -> str:
    directory = "" if path.startswith("~/") else directory
    return posixpath.normpath(posixpath.join(directory, path).replace("\\", "/"))


def _find_skills_in_command(command: str, directory: str, depth: int = 3) -> Iterator[str]:
    lowercase_text = f"{directory}/{command}".lower()
    may_run_script = "skills" in lowercase_text and "scripts" in lowercase_text
    if not depth or not ("skill.md" in lowercase_text or may_run_script):
        return
    for words in _split_commands(command[:_MAX_COMMAND_LENGTH]):
        while words and re.fullmatch(r"\w+=.*|sudo|env|time|timeout|\d+s?|then|do|exec", words[0]):
            words = words[1:]
        if not words:
            continue
        program = posixpath.basename(words[0]).lower().removesuffix(".exe")
        flags = [word for word in words[1:] if word.startswith("-")]
        operands = [word for word in words[1:] if not word.startswith("-")]
        if program == "cd" and operands:
            directory = _resolve_path(directory, operands[0])
        elif program.endswith(("sh", "shell")) and {"-c", "-lc", "-Command"} & {*flags}:
            yield from _find_skills_in_command(" ".join(operands), directory, depth - 1)
        elif program in _PRINT_COMMANDS and not any(
            flag.startswith(("-i", "--in-place")) for flag in flags
        ):
            for operand in operands:
                yield from _SKILL_FILE.findall(_resolve_path(directory, operand))
        else:
            scripts = [
                word for word in operands if not _INTERPRETER.fullmatch(word) and word != "run"
            ]
            script = scripts[0] if scripts and _INTERPRETER.fullmatch(program) else words[0]
            if re.search(r"[./\\]", script):
                yield from _SCRIPT.findall(_resolve_path(directory, script))


def _split_commands(line: str) -> list[list[str]]:
    """Return the words of each simple command, without the targets of output redirections."""
    line = _HEREDOC.sub(r"\2", line).replace("\\\n", " ")
    lexer = shlex.shlex(line + "\n", posix=True, punctuation_chars=";&|()<>\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    lexer.escape = "" if "\\SKILL.md" in line else "\\"  # a Windows path
    commands: list[list[str]] = [[]]
    with suppress(ValueError):  # an unclosed quote
        for word in lexer:
            if word.strip(";&|()<>\n") or not word:
                commands[-1].append(word)
            elif ">" in word:
                lexer.get_token()
            elif "<" not in word:
                commands.append([])
    return commands[:-1]
