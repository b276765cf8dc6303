"""Read text and YAML files, with limits on size and nesting."""

import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from skillwinnow.core.errors import InputError

MAX_BYTES = 2 << 20
MAX_DEPTH = 64
MAX_VALUES = 100_000  # in one YAML document, counting what each alias stands for
DEPTH_LIMIT_MESSAGE = f"nested deeper than the limit of {MAX_DEPTH}"

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_CONSTANTS = {"": None, "~": None, "null": None, "true": True, "false": False}
_NUMBER = re.compile(r"[-+]?(?=\.?\d)(0|[1-9]\d{0,17})?(\.\d*)?([eE][-+]?\d{1,2})?", re.ASCII)
_FLAGS = dict.fromkeys(["true", "yes", "y", "on", "1"], True)
_FLAGS |= dict.fromkeys(["false", "no", "n", "off", "0"], False)
_PASTE_ARTIFACTS = {
    r"^```": "a Markdown fence",
    r"(?:^ *|[:=])[\xa0\u3000]|\xa0=": "a no-break or full-width space",
    r"^ *\t(?=[\w-]+:)": "a tab, where YAML needs spaces",
    r"^ *//": "a // comment",
    r",(?=\s*[\]}])": "a comma before a closing bracket",
    r"[:=] *[“‘]": "curly quotes",
}


class LimitExceededError(InputError):
    """A YAML document exceeds `MAX_DEPTH` or `MAX_VALUES`."""


class _YamlLimitError(yaml.MarkedYAMLError):
    pass


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    """Read UTF-8 text without its BOM, normalizing line endings. Raises InputError."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):  # reading a pipe or a device might never end
            raise InputError("not a regular file", path)
        if status.st_size > limit:
            raise InputError(f"larger than the limit of {limit >> 20} MB", path)
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError("not UTF-8 text; save it as UTF-8", path, line) from None
    except OSError as error:
        raise InputError(error.strerror or str(error), path) from None


def describe_paste_artifact(text: str, first_line: int = 1) -> str:
    """Return a suffix for a syntax error that names a copy-and-paste artifact in `text`."""
    for pattern, cause in _PASTE_ARTIFACTS.items():
        if match := re.search(pattern, text, re.MULTILINE):
            line = text.count("\n", 0, match.end()) + first_line
            return f"; line {line} has {cause}"
    return ""


def parse_bool(value: object) -> bool | None:
    """Parse a boolean such as `yes`, `off` or `1`. Return None for any other value."""
    return _FLAGS.get(str(value).strip().casefold())


def read_yaml(path: Path | str) -> Any:
    return parse_yaml(read_text(Path(path)), path)


def parse_yaml(text: str, path: Path | str | None = None, first_line: int = 1) -> Any:
    """One YAML document as JSON values, or an InputError with the line.

    As in YAML 1.2, `no` and dates stay text. So does `version: 1.10`, which is not 1.1.
    """
    try:
        documents = [d for d in _YamlValueBuilder(text).iter_documents() if d is not None]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + first_line if error.problem_mark else None
        exceeds_libyaml_depth = "nesting depth" in str(error.problem)  # it has no error code
        problem = DEPTH_LIMIT_MESSAGE if exceeds_libyaml_depth else error.problem
        exceeds_limit = exceeds_libyaml_depth or isinstance(error, _YamlLimitError)
        error_type = LimitExceededError if exceeds_limit else InputError
        raise error_type(
            f"invalid YAML: {problem}{describe_paste_artifact(text, first_line)}",
            path or "YAML",
            line,
        ) from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise InputError(f"invalid YAML: {str(error).splitlines()[0]}", path) from None
    if len(documents) > 1:
        raise InputError("holds several YAML documents, where one is expected", path)
    return documents[0] if documents else None


class _YamlValueBuilder:
    """Builds values from the parser's events, so that limits hold before any work is done."""

    def __init__(self, text: str):
        self._events: Iterator[Any] = yaml.parse(text, _LOADER)
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # a value, its size and its height
        self._values = 0
        self._deepest = 0

    def iter_documents(self) -> Iterator[Any]:
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                yield self._build_value(next(self._events), 0, "", "")

    def _build_value(self, event: Any, depth: int, key: str, parent: str) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _make_yaml_error(f"the alias *{event.anchor} names nothing before it", event)
            value, size, height = self._anchors[event.anchor]
            self._enforce_limits(event, size, depth + height)
            return value
        values = self._values
        deepest = self._deepest
        self._deepest = depth
        self._enforce_limits(event, 1 + len(getattr(event, "value", "")) // 64, depth)
        if isinstance(event, yaml.ScalarEvent):
            value = _parse_scalar(event, verbatim=key == "version" or parent == "dependencies")
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [
                self._build_value(item, depth + 1, "", key) for item in self._iter_child_events()
            ]
        else:
            value = self._build_mapping(depth + 1, key)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._values - values, self._deepest - depth)
        self._deepest = max(deepest, self._deepest)
        return value

    def _build_mapping(self, depth: int, parent: str) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for event in self._iter_child_events():
            if not isinstance(event, yaml.ScalarEvent):
                raise _make_yaml_error("a key must be plain text", event)
            if event.value in mapping:
                raise _make_yaml_error(f"the key {event.value!r} is given twice", event)
            mapping[event.value] = self._build_value(next(self._events), depth, event.value, parent)
        bases = mapping.pop("<<", [])
        for base in bases if isinstance(bases, list) else [bases]:
            mapping = base | mapping if isinstance(base, dict) else mapping
        return mapping

    def _iter_child_events(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _enforce_limits(self, event: Any, values: int, depth: int) -> None:
        self._values += values
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise _YamlLimitError(problem=DEPTH_LIMIT_MESSAGE, problem_mark=event.start_mark)
        if self._values > MAX_VALUES:
            problem = f"more than the limit of {MAX_VALUES:,} values, aliases included"
            raise _YamlLimitError(problem=problem, problem_mark=event.start_mark)


def _parse_scalar(event: Any, verbatim: bool) -> Any:
    text = event.value
    if event.style or event.tag == "tag:yaml.org,2002:str" or len(text) > 40:
        return text
    if text.lower() in _CONSTANTS:
        return _CONSTANTS[text.lower()]
    if not (number := _NUMBER.fullmatch(text)):
        return text
    value = float(text) if number[2] or number[3] else int(text)
    return text if verbatim and str(value) != text else value


def _make_yaml_error(problem: str, event: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
