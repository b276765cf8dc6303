"""Parse each skill format into a SkillSpec, reporting defects as findings."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from skillwinnow.core.errors import InputError
from skillwinnow.library import frontmatter, tool_list
from skillwinnow.library.files import (
    DEPTH_LIMIT_MESSAGE,
    MAX_DEPTH,
    describe_paste_artifact,
    parse_bool,
    read_text,
    read_yaml,
)
from skillwinnow.library.registry import MANIFEST_SETTINGS
from skillwinnow.library.scanner import find_skill_file
from skillwinnow.library.schemas import Schema, expand_schema
from skillwinnow.library.spec import (
    Finding,
    Severity,
    SkillSpec,
    StrictHostFinding,
    replace_surrogates,
)

ParsedSkill = tuple[SkillSpec, list[Finding]]
MAX_LIST_BYTES = 256 << 20
VERSION_DIRECTORY = re.compile(r"[vV]?\d+(\.\d+)*([-+.]?[a-zA-Z][\w.+-]*)?")
_REQUIRED_KEYS = ("name", "version", "description")
_FLAG_KEYS = ("idempotent", "disable-model-invocation", "user-invocable")
_KEYS = {"skill", "name", "description", "version", "tags", "dependencies", "not_suitable_for"}
_KEYS |= {"input_schema", "output_schema", "deprecated", "metadata", "when_to_use"}
_KEYS |= {"parameters", "function", "tools", *_FLAG_KEYS, *MANIFEST_SETTINGS}
_CANONICAL_KEYS = {tool_list.normalize_key(key): key for key in _KEYS}
_NO_DEPENDENCIES = re.compile(r"(none|n/a|nil|no dependencies|无|无依赖)($|[\s.,;:(（。，])", re.I)
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def read_skill(path: Path | str, text: str | None = None) -> ParsedSkill:
    """Read one skill outside a library.

    Args:
        path: The skill's directory or main file.
        text: The content of a SKILL.md to parse as if it were in `path`.

    Returns:
        The skill and the findings from parsing it.

    Raises:
        InputError: `path` does not exist or contains no skill.
    """
    path = Path(path).absolute()
    if text is not None:
        return read_instructions(path / "SKILL.md", path.parent, text.replace("\r\n", "\n"))
    if not path.exists():
        raise InputError("no such file or directory", path)
    file = find_skill_file(str(path), [p.name for p in path.iterdir()]) if path.is_dir() else path
    if not file:
        raise InputError("holds neither a SKILL.md nor a manifest.yaml", path)
    return read_skill_file(Path(file), Path(file).parent.parent)


def read_skill_file(file: Path, root: Path) -> ParsedSkill:
    return (read_instructions if file.suffix.lower() == ".md" else read_package)(file, root)


def read_instructions(file: Path, root: Path, text: str | None = None) -> ParsedSkill:
    directory = file.parent
    name = replace_surrogates(directory.name)
    findings: list[Finding] = []
    try:
        text = read_text(file) if text is None else text
        fields, body, issue, message = frontmatter.parse_frontmatter(text, file)
        if issue is frontmatter.FrontmatterIssue.INVALID_YAML:
            message += "; strict hosts skip this skill"
            findings.append(StrictHostFinding(name, "warning", message))
        elif issue:
            findings.append(Finding(name, "warning", message))
        if not (fields := _normalize_keys(fields)).get("description"):
            what = "no description" if fields else "no frontmatter, so no description"
            findings.append(Finding(name, "error", f"{what}; strict hosts skip this skill"))
    except InputError as error:
        fields, body = {}, ""
        findings.append(Finding(name, "error", str(error)))
    # The spec keeps other keys under `metadata`; many authors put them at the top.
    metadata = fields["metadata"] if isinstance(fields.get("metadata"), dict) else {}
    common = _parse_common_fields(_normalize_keys(metadata) | fields, name, findings, "warning")
    common["description"] = common["description"] or _get_first_paragraph(body)
    common |= {"fields": fields, "path": directory, "file": file, "root": root, "body": body}
    return SkillSpec(name=name, kind="instructions", **common), findings


def read_package(file: Path, root: Path) -> ParsedSkill:
    directory = file.parent
    versioned = directory != root and VERSION_DIRECTORY.fullmatch(directory.name)
    name = replace_surrogates((directory.parent if versioned else directory).name)
    try:
        fields = read_yaml(file)
        if not isinstance(fields, dict):
            raise InputError("a manifest must be a list of `key: value` lines", file)
        fields, errors = _normalize_keys(fields), []
        if isinstance(fields.get("skill"), dict):
            fields |= _normalize_keys(fields.pop("skill"))
        if missing := [key for key in _REQUIRED_KEYS if not _to_text(fields.get(key))]:
            errors.append(f"{file}: incomplete manifest, with no {', '.join(missing)}")
    except InputError as error:
        fields, errors = {}, [str(error)]
    name = _to_text(fields.get("name")) or name
    findings = [Finding(name, "error", message) for message in errors]
    common = _parse_common_fields(fields, name, findings, "error")
    common["version"] = common["version"] or (directory.name if versioned else None)
    spec = SkillSpec(name=name, kind="package", path=directory, file=file, root=root, **common)
    return spec, findings


def read_tools(file: Path, lone: bool = False) -> list[ParsedSkill]:
    """Parse a JSON tool list, or with `lone` also a file that holds a single tool."""
    text = read_text(file, MAX_LIST_BYTES)
    try:
        entries = json.loads(text)
        if _SURROGATE.search(text):  # a lone surrogate cannot be encoded as UTF-8
            entries = json.loads(replace_surrogates(json.dumps(entries, ensure_ascii=False)))
    except json.JSONDecodeError as error:
        message = f"not a directory of skills, nor a JSON list of tools ({error.msg})"
        message += describe_paste_artifact(text)
        raise InputError(message, file, error.lineno) from None
    except ValueError as error:
        raise InputError(str(error), file) from None
    except RecursionError:
        raise InputError(DEPTH_LIMIT_MESSAGE, file) from None
    level = [entries]
    for _ in range(MAX_DEPTH + 1):
        level = [inner for outer in level for inner in _iter_containers(outer)]
    if level:
        raise InputError(DEPTH_LIMIT_MESSAGE, file)
    is_partial = tool_list.has_next_page(entries)
    entries = tool_list.get_entries(entries)
    if isinstance(entries, dict) and lone:
        entries = [entries]
    if not isinstance(entries, list):
        raise InputError('expected a list of tools, or {"tools": [...]}', file)
    tools = [_parse_tool(entry, number, file) for number, entry in enumerate(entries, 1)]
    if is_partial and tools:
        message = f"{file} is one page of tools/list (it has a nextCursor); add the other pages"
        tools[0][1].append(Finding("", "warning", message))
    return tools


def _iter_containers(value: Any) -> Iterator[Any]:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return (item for item in inner if isinstance(item, dict | list))


def _parse_tool(entry: Any, number: int, file: Path) -> ParsedSkill:
    name = tool_list.get_tool_name(entry) if isinstance(entry, dict) else ""
    if not name:
        raise InputError(f"entry {number} is not a tool with a name", file)
    fields = _normalize_keys(entry)
    for key in ("function", "custom"):
        if isinstance(fields.get(key), dict):
            fields |= _normalize_keys(fields.pop(key))
    findings: list[Finding] = []
    common = _parse_common_fields(
        {"input_schema": fields.get("parameters")} | fields, name, findings, "warning"
    )
    common["fields"] = fields
    return SkillSpec(name=name, kind="tool", path=file, file=file, root=file, **common), findings


def _parse_common_fields(
    fields: Schema, name: str, findings: list[Finding], severity: Severity
) -> Schema:
    """Parse the SkillSpec fields that all formats share."""
    common: Schema = {
        "declared_name": _to_text(fields.get("name")),
        "description": _to_text(fields.get("description")),
        "version": _to_text(fields.get("version")) or None,
        "tags": _to_text_tuple(fields.get("tags"), r"[,，]"),
        "not_suitable_for": _to_text_tuple(fields.get("not_suitable_for"), r"\n"),
        "dependencies": _parse_dependencies(fields.get("dependencies")),
        "fields": fields,
    }
    for key in ("input_schema", "output_schema"):
        try:
            common[key] = None if fields.get(key) is None else expand_schema(fields[key])
        except ValueError as error:
            findings.append(Finding(name, severity, f"{key}: {error}"))
            common[key] = fields[key] if isinstance(fields[key], dict) else None
    return common


def _normalize_keys(fields: Schema) -> Schema:
    """Canonicalize known keys (`inputSchema`, `Name`), and convert flags to booleans."""
    normalized = {}
    for key, value in fields.items():
        if key not in _KEYS:
            key = _CANONICAL_KEYS.get(tool_list.normalize_key(key), key)
        flag = parse_bool(value) if key in _FLAG_KEYS else None
        normalized[key] = value if flag is None else flag
    return normalized


def _to_text(value: Any) -> str:
    """Convert a value to text, such as the list that YAML parses from `[Beta]`."""
    if isinstance(value, dict):
        return "; ".join(f"{key}: {_to_text(inner)}".rstrip(": ") for key, inner in value.items())
    if isinstance(value, list):
        return ", ".join(map(_to_text, value))
    return "" if value is None else str(value).strip()


def _to_text_tuple(value: Any, separator: str) -> tuple[str, ...]:
    if not value:
        return ()
    items = value if isinstance(value, list) else re.split(separator, _to_text(value))
    return tuple(filter(None, map(_to_text, items)))


def _parse_dependencies(value: Any) -> tuple[str, ...]:
    """Parse requirements as `name@range`. A comma inside a range is not a separator."""
    requirements: list[str] = []
    for item in value if isinstance(value, list) else [value] if value else ():
        if isinstance(item, dict):
            pairs = [(item["name"], item.get("version"))] if "name" in item else item.items()
            requirements += [
                f"{_to_text(name)}@{_to_text(spec)}".rstrip("@") for name, spec in pairs
            ]
        elif _NO_DEPENDENCIES.match(_to_text(item)):
            continue
        elif requirements and _to_text(item)[:1] in tuple("<>=!~"):
            requirements[-1] += f",{_to_text(item)}"
        else:
            requirements += _to_text_tuple(item, r"[,\n](?!\s*[<>=!~])")
    return tuple(requirements)


def _get_first_paragraph(body: str) -> str:
    paragraphs = re.sub(r"(?m)^(#.*|---\s*)$", "", body[:4000]).split("\n\n")
    return next((" ".join(p.split())[:1024] for p in paragraphs if p.strip()), "")
