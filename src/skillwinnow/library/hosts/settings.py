"""Read the settings and lock files of other tools."""

import json
import logging
import re
import tomllib
from pathlib import Path
from typing import Any

from skillwinnow.core.errors import InputError
from skillwinnow.library.files import parse_yaml

_STRING = r'"(?:[^"\\]|\\.)*"'
_COMMENT = re.compile(rf"{_STRING}|'[^'\n]*'|(//[^\r\n]*|/\*.*?\*/)", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*[\]}}])")


def strip_json_comments(text: str) -> str:
    """Blank out comments and trailing commas, leaving all else at its offset."""
    for pattern in (_COMMENT, _LAST_COMMA):
        text = pattern.sub(lambda found: " " * len(found[0]) if found[1] else found[0], text)
    return text


def parse_settings(text: str, path: Path) -> Any:
    try:
        if path.suffix == ".toml":
            return tomllib.loads(text)
        if path.suffix == ".yaml":
            return parse_yaml(text, path) or {}
        if path.name == "openclaw.json":  # JSON5, whose bare keys YAML reads
            return parse_yaml(strip_json_comments(text).expandtabs(), path)
        return json.loads(strip_json_comments(text).strip() or "{}")
    except (ValueError, RecursionError) as error:
        raise InputError(f"cannot be read: {error}", path) from None


def read_settings(path: Path) -> Any:
    """Parse a settings file. Return {} if it is missing, or invalid (with a warning)."""
    try:
        return parse_settings(path.read_text("utf-8-sig"), path)
    except FileNotFoundError, NotADirectoryError:
        return {}
    except (InputError, OSError, UnicodeError) as error:
        logging.getLogger(__name__).warning("skipped %s (%s)", path.name, error)
        return {}


def get_setting(data: Any, *keys: str, default: object) -> Any:
    """Return the value at `keys` if it has the type of `default`, or else `default`."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, type(default)) else default


def ensure_container(parent: Any, key: str, empty: object, path: Path) -> Any:
    """Return `parent[key]`, inserting `empty` if absent. Raise InputError for another type."""
    if isinstance(parent, dict) and isinstance(value := parent.setdefault(key, empty), type(empty)):
        return value
    raise InputError(f"`{key}` cannot be set: the file is not as the host documents it", path)


def read_lock_file(path: Path, installer: str) -> dict[str, str]:
    """Map each skill name in an installer's lock file to `installer`."""
    lock = read_settings(path)
    names = [*get_setting(lock, "skills", default={}), *get_setting(lock, "installed", default={})]
    return dict.fromkeys(names, installer)
