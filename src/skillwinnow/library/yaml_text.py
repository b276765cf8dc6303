"""Set one value in YAML text, leaving every other line as it was written."""

import json
import re
from collections.abc import Sequence
from typing import Any

import yaml

from skillwinnow.library.files import parse_yaml
from skillwinnow.library.frontmatter import FRONTMATTER


def quote_string(text: str) -> str:
    """Quote `text` as a single-line string that is valid in both JSON and YAML."""
    unsafe = "[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]"
    return re.sub(unsafe, lambda c: f"\\u{ord(c[0]):04x}", json.dumps(text, ensure_ascii=False))


def set_value(text: str, keys: Sequence[str], value: str) -> str:
    """Set the path `keys` to the YAML source `value`. Invalid `text` raises `yaml.YAMLError`."""
    node: Any = yaml.compose(text, yaml.SafeLoader)
    for depth, name in enumerate(keys):
        if not isinstance(node, yaml.MappingNode):
            if depth:
                return _replace_node(text, node, " " + _format_flow_mapping(keys[depth:], value))
            return _ensure_trailing_newline(text) + _format_block_mapping(keys, value, 0)
        inner = [child for key, child in node.value if str(key.value).lower() == name]
        if not inner and node.flow_style:
            index = node.start_mark.index + 1
            entry = _format_flow_mapping(keys[depth:], value)[1:-1]
            separator = ", " if node.value else ""
            return text[:index] + entry + separator + text[index:]
        if not inner:
            first = node.value[0][0].start_mark
            index = first.index - first.column if depth else len(text)
            return (
                _ensure_trailing_newline(text[:index])
                + _format_block_mapping(keys[depth:], value, first.column)
                + text[index:]
            )
        node = inner[-1]
    return _replace_node(text, node, value)


def set_in_manifest(text: str, key: str, value: str) -> str:
    """Set `key` in a manifest, whose fields may be nested under `skill:`."""
    keys = ["skill", key] if "skill" in map(str.lower, parse_yaml(text)) else [key]
    # A block list may start at its key's margin, where a value of any other form may not.
    head, tail = set_value(text, keys, "\0").split("\0")
    return f"{head.rstrip()} {value}{tail}"


def set_description(text: str, name: str, description: str) -> str:
    """Set the description in a SKILL.md, whose frontmatter may be missing or invalid."""
    value = quote_string(description)
    if not (match := FRONTMATTER.match(text)):
        return f"---\nname: {quote_string(name)}\ndescription: {value}\n---\n\n{text}"
    try:
        frontmatter = set_value(match[1], ["description"], value)
    except yaml.YAMLError:
        entry = r"(?im)^description[ \t]*[:：].*\n(?:(?![\w.-]+[ \t]*[:：]).*\n)*"
        line = f"description: {value}\n"
        frontmatter, replacement_count = re.subn(entry, lambda _: line, match[1], count=1)
        frontmatter += "" if replacement_count else line
    return text[: match.start(1)] + frontmatter + text[match.end(1) :]


def _replace_node(text: str, node: yaml.Node, value: str) -> str:
    start = node.start_mark.index
    written = text[start : node.end_mark.index].rstrip()
    separator = " " if text[start - 1] == ":" else ""
    return text[:start] + separator + value + text[start + len(written) :]


def _format_flow_mapping(keys: Sequence[str], value: str) -> str:
    return "".join(f"{{{key}: " for key in keys) + value + "}" * len(keys)


def _format_block_mapping(keys: Sequence[str], value: str, margin: int) -> str:
    lines = [" " * (margin + 2 * depth) + f"{key}:" for depth, key in enumerate(keys)]
    return "\n".join(lines) + f" {value}\n"


def _ensure_trailing_newline(text: str) -> str:
    return text + "\n" if text and not text.endswith("\n") else text
