"""Change entries of a JSON, TOML or YAML file, keeping its comments, order and layout."""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit

from skillwinnow.core.errors import InputError
from skillwinnow.library import yaml_text
from skillwinnow.library.hosts.settings import parse_settings, strip_json_comments

_ABSENT: Any = object()
_SEPARATORS = re.compile(r"[\s,:]*")
_decode_json = json.JSONDecoder().raw_decode


def rewrite_document(text: str, data: Any, path: Path) -> str:
    """Return `text` with the minimal edits that make it parse to `data`."""
    if path.suffix == ".toml":
        result = _rewrite_toml(text, data)
    elif path.suffix == ".yaml":
        result = _rewrite_yaml(text, parse_settings(text, path), data)
    elif not (plain_text := strip_json_comments(text)).strip():
        result = text + json.dumps(data, indent=2, ensure_ascii=False) + "\n"
    else:
        start = len(plain_text) - len(plain_text.lstrip())
        old, end = _decode_json(plain_text, start)
        result = (
            text[:start]
            + _JsonRewriter(text, plain_text).render(start, end, old, data)
            + text[end:]
        )
    if parse_settings(result, path) != data:
        raise InputError("cannot be edited without altering its other entries", path)
    return result


def revert_changes(old: Any, new: Any, current: Any, conflicts: list[object]) -> Any:
    """Revert the change from `old` to `new` in `current`, by a three-way merge.

    An entry that was changed again keeps its current value, which is appended to `conflicts`.
    """
    if current == new:
        return old
    if old in (new, current):
        return current
    has_same_type = all(side is _ABSENT or type(side) is type(current) for side in (old, new))
    # A value that was added after a removal is unrelated, however similar.
    if not (has_same_type and isinstance(current, dict | list)) or new is _ABSENT:
        conflicts.append(current)
        return current
    before, after, current_items = (_index_by_key(side) for side in (old, new, current))
    keys = list(current_items)
    for index, key in enumerate(before):
        if key not in current_items:
            keys.insert(index, key)
    result = {}
    for key in keys:
        old_value = before.get(key, _ABSENT)
        new_value = after.get(key, _ABSENT)
        value = revert_changes(old_value, new_value, current_items.get(key, _ABSENT), conflicts)
        if value is not _ABSENT:
            result[key] = value
    return result if isinstance(current, dict) else list(result.values())


def _index_by_key(container: Any) -> dict[Any, Any]:
    """Return a mapping unchanged, or key a list's items by name (else content) and occurrence."""
    if not isinstance(container, list):
        return {} if container is _ABSENT else container
    label_counts: Counter[str] = Counter()
    items = {}
    for item in container:
        fields = (
            item.get("function", item.get("toolSpec", item)) if isinstance(item, dict) else None
        )
        label = str(
            fields.get("name", fields.get("path", item)) if isinstance(fields, dict) else item
        )
        label_counts[label] += 1
        items[label, label_counts[label]] = item
    return items


def _rewrite_yaml(text: str, old: Any, new: Any, keys: tuple[str, ...] = ()) -> str:
    """Rewrite the value under `keys`. Changed values are written in flow style."""
    if old == new:
        return text
    if keys and not (old and new and isinstance(old, dict) and isinstance(new, dict)):
        # A block list may start at its key's margin, where a value of any other form may not.
        head, tail = yaml_text.set_value(text, keys, "\0").split("\0")
        return f"{head.rstrip()} {json.dumps(new, ensure_ascii=False)}{tail}"
    for key in old.keys() - new.keys():
        head, tail = yaml_text.set_value(text, (*keys, key), "\0").split("\0")
        text = head[: head.rstrip().rfind("\n") + 1] + tail.partition("\n")[2]
    for key, value in new.items():
        text = _rewrite_yaml(text, old.get(key), value, (*keys, key))
    return text


def _rewrite_toml(text: str, data: dict[str, Any]) -> str:
    # Under a dotted key, a new table header would capture the following keys, so retry inline.
    for inline in (False, True):
        document = tomlkit.parse(text)
        _sync_toml(document, data, inline)
        with suppress(ValueError):
            if tomllib.loads(document.as_string()) == data:
                break
    # tomlkit deletes the comments below a deleted table, which describe the next one.
    old = text.splitlines(True)
    new = document.as_string().splitlines(True)
    lines = []
    for tag, start, end, first, last in SequenceMatcher(None, old, new).get_opcodes():
        deleted_lines = old[start:end] if tag != "equal" else []
        lines += [
            line for line in deleted_lines if line.lstrip().startswith("#") and line not in new
        ]
        lines += new[first:last]
    return "".join(lines)


def _sync_toml(node: Any, data: dict[str, Any], inline: bool) -> None:
    for key in [key for key in node if key not in data]:
        del node[key]
    for key, value in data.items():
        existing = node.get(key)
        if isinstance(existing, dict) and isinstance(value, dict):
            _sync_toml(existing, value, inline)
        elif isinstance(existing, list) and isinstance(value, list) and value:
            for index in reversed([n for n, item in enumerate(existing) if item not in value]):
                del existing[index]
            for index, item in enumerate(value):
                if index >= len(existing):
                    existing.append(item)
                elif existing[index] != item:
                    existing.insert(index, item)
        elif existing != value and inline and isinstance(value, list):
            node[key] = tomlkit.array()
            node[key].extend(value)
        elif existing != value:
            node[key] = value


class _JsonMember(NamedTuple):
    leading_trivia: str  # whitespace and comments before the member
    key_text: str  # the key and colon as written; empty in a list
    start: int
    end: int
    value: Any


class _JsonRewriter:
    """Rewrites JSON `text`, given `plain_text`: the same text with its comments blanked."""

    def __init__(self, text: str, plain_text: str):
        self.text, self.plain = text, plain_text
        indent = re.search(r"\n([ \t]+)\S", plain_text)
        self.indent = indent[1] if indent else "  "

    def render(self, start: int, end: int, old: Any, new: Any) -> str:
        """Return the source range of the value `old`, rewritten to hold `new`."""
        if old == new:
            return self.text[start:end]
        if not (old and new and type(old) is type(new) and isinstance(old, dict | list)):
            line = self.plain[self.plain.rfind("\n", 0, start) + 1 : start]
            margin = "\n" + line[: len(line) - len(line.lstrip())]
            serialized = self._dump(new, margin)
            comments = self.text[start + 1 : end - 1].rstrip() if old in ({}, []) else ""
            return serialized[0] + comments + serialized[1:]  # comments in an empty container stay
        member_list = list(self._iter_members(start, end))
        if isinstance(old, dict):
            members = {_decode_json(member.key_text)[0]: member for member in member_list}
        else:
            members = dict(zip(_index_by_key(old), member_list, strict=True))
        last, new_items = member_list[-1], _index_by_key(new)
        margin = (
            "\n" + last.leading_trivia.rpartition("\n")[2] if "\n" in last.leading_trivia else " "
        )
        tail = self._get_trivia(last.end, end - 1)
        # Keep the comments before a deleted member: they may describe its neighbour.
        leading_trivia, pending_comments = {}, ""
        for key, member in members.items():
            if key in new_items:
                leading_trivia[key] = _join_trivia(pending_comments, member.leading_trivia)
                pending_comments = ""
            elif member.leading_trivia.strip():
                pending_comments = _join_trivia(pending_comments, member.leading_trivia)
        tail = _join_trivia(pending_comments, tail)
        parts = []
        for key, value in new_items.items():
            if key in members:
                _, label, first, after, existing = members[key]
                parts.append(
                    leading_trivia[key] + label + self.render(first, after, existing, value)
                )
                continue
            leading = margin
            # A comment after the last member stays on that member's line.
            if len(parts) >= len(leading_trivia) and tail.strip():
                leading = _join_trivia(tail, margin)
                tail = tail[len(tail.rstrip()) :]
            label = f"{json.dumps(key, ensure_ascii=False)}: " if isinstance(new, dict) else ""
            parts.append(leading + label + self._dump(value, margin))
        return self.text[start] + ",".join(parts) + tail + self.text[end - 1]

    def _iter_members(self, start: int, end: int) -> Iterator[_JsonMember]:
        position = start + 1
        while (first := self._skip_separators(position)) < end - 1:
            leading = self._get_trivia(position, first)
            value_start = first
            if self.text[start] == "{":
                value_start = self._skip_separators(_decode_json(self.plain, first)[1])
            value, position = _decode_json(self.plain, value_start)
            yield _JsonMember(leading, self.text[first:value_start], value_start, position, value)

    def _skip_separators(self, position: int) -> int:
        gap = _SEPARATORS.match(self.plain, position)
        return gap.end() if gap else position

    def _get_trivia(self, start: int, end: int) -> str:
        """Return the text between two values, without the comma."""
        return re.sub(r"(//[^\n]*|/\*.*?\*/)|,", r"\1", self.text[start:end], flags=re.DOTALL)

    def _dump(self, value: Any, margin: str) -> str:
        indent = self.indent if "\n" in margin else None
        return json.dumps(value, indent=indent, ensure_ascii=False).replace("\n", margin)


def _join_trivia(comments: str, following: str) -> str:
    """Concatenate `comments` and `following`, so that a `//` comment still ends at a newline."""
    if comments.strip() and not following.lstrip(" \t").startswith(("\n", "\r")):
        return comments + following.lstrip(" \t")
    return comments.rstrip() + following
