"""Read skillwinnow.toml and validate it against the schema in `skillwinnow.core.config`."""

import tomllib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from skillwinnow.core.config import TABLE_SCHEMAS, Config
from skillwinnow.core.errors import InputError
from skillwinnow.library.files import describe_paste_artifact, read_text

FILE_NAME = "skillwinnow.toml"
MIN_WEIGHT = 0.1
_SKILL_TABLES = ("aliases", "weights")  # keyed by skill name
_TOP_LEVEL_KEYS = (
    "preset",
    "pins",
    "disabled",
    "embeddings",
    "model",
    "descriptions",
    *_SKILL_TABLES,
)


def get_config_path(root: Path) -> Path:
    """Return the config file's path: inside a skill directory tree, or beside a tool list."""
    return (root.parent if root.is_file() else root) / FILE_NAME


def read_config(roots: Sequence[Path]) -> Config:
    """Read the first root's config, extended by the per-skill entries of the other roots.

    Raises:
        InputError: A file has invalid syntax, an unknown key or an invalid value.
    """
    paths = dict.fromkeys(map(get_config_path, roots))
    config, *other_configs = map(_read_config_file, paths)
    for other in other_configs:
        config = replace(
            config,
            pins=config.pins + other.pins,
            disabled=config.disabled + other.disabled,
            aliases=other.aliases | config.aliases,
            weights=other.weights | config.weights,
            descriptions=other.descriptions | config.descriptions,
        )
    return config


def split_names(value: Any) -> Any:
    """Split a comma-separated string of names. Return any other value unchanged."""
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


def _read_config_file(path: Path) -> Config:
    if not path.exists() and not path.is_symlink():
        return Config(path=path)
    text = read_text(path)
    try:
        return replace(_parse_config(text), path=path)
    except (InputError, msgspec.ValidationError) as error:
        raise InputError(str(error), path) from None
    except RecursionError:
        raise InputError("nested too deeply", path) from None
    except ValueError as error:
        raise InputError(f"invalid TOML: {error}{describe_paste_artifact(text)}", path) from None


def _parse_config(text: str) -> Config:
    document = _normalize_keys(tomllib.loads(text), (*_TOP_LEVEL_KEYS, *TABLE_SCHEMAS))
    for key in (*_SKILL_TABLES, *TABLE_SCHEMAS):
        if not isinstance(document.setdefault(key, {}), dict):
            raise InputError(f"{key} must be a table: start it with a line [{key}]")
    for key in _SKILL_TABLES:
        document[key] = dict(_flatten_dotted_keys(document[key]))
    for key, value in (document["aliases"] | document["weights"]).items():
        if key == "pins" or (key in _TOP_LEVEL_KEYS and isinstance(value, list)):
            raise InputError(f"{key} must be above the first [table]")
    for key in ("pins", "disabled"):
        document[key] = split_names(document.get(key, []))
    weights = document["weights"]
    document["weights"] = {name: _parse_weight(name, value) for name, value in weights.items()}
    tables = {name: _parse_table(name, document.pop(name)) for name in TABLE_SCHEMAS}
    config = replace(msgspec.convert(document, Config), **tables)
    config.get_thresholds()  # validates the preset
    if (embeddings := config.routing.embeddings) is None:
        return config
    if config.embeddings not in (None, embeddings):
        raise InputError("embeddings has different values at the top level and in [routing]")
    return replace(config, embeddings=embeddings)


def _parse_table(name: str, table: dict[str, Any]) -> Any:
    schema = TABLE_SCHEMAS[name]
    table = _normalize_keys(table, schema.__struct_fields__, name)
    try:
        settings = msgspec.convert(table, schema, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"[{name}]: {error}") from None
    if name == "thresholds":  # the preset supplies the other keys
        return {key: getattr(settings, key) for key in table}
    return settings


def _normalize_keys(
    table: dict[str, Any], valid_keys: Collection[str], table_name: str = ""
) -> dict[str, Any]:
    """Normalize the case and separators of keys, and reject unknown or repeated ones."""
    location = f" in [{table_name}]" if table_name else ""
    normalized = {}
    for raw_key, value in table.items():
        key = raw_key.casefold().replace("-", "_")
        if key not in valid_keys:
            if table_name and key in _TOP_LEVEL_KEYS:
                hint = "it must be above the first [table]"
            elif suggestions := get_close_matches(key, valid_keys, 1):
                hint = f"did you mean {suggestions[0]!r}?"
            else:
                hint = f"the keys are {', '.join(valid_keys)}"
            raise InputError(f"unknown key {raw_key!r}{location}; {hint}")
        if key in normalized:
            raise InputError(f"the key {key!r} is given twice{location}")
        normalized[key] = value
    return normalized


def _flatten_dotted_keys(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Rejoin a tool name such as `email.send`, which TOML parses as nested tables."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten_dotted_keys(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _parse_weight(name: str, value: object) -> float:
    with suppress(ValueError):
        if MIN_WEIGHT <= (weight := float(str(value))) <= 1:
            return weight
    raise InputError(f"the weight of {name} is {value!r}; it must be from {MIN_WEIGHT} to 1")
