"""Split a SKILL.md into its fields and its body, as leniently as the hosts do."""

import re
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple

from skillwinnow.core.errors import InputError
from skillwinnow.library.files import LimitExceededError, parse_yaml

# The closing delimiter must be a whole line, because a description may contain `---`.
FRONTMATTER = re.compile(
    r"\A\ufeff?\s*---[ \t]*\r?\n(.*?)^(?:---|\.\.\.)[ \t]*(?:\r?\n|\Z)", re.DOTALL | re.MULTILINE
)
_ENTRY = re.compile(r"^([\w.-]+)[ \t]*[:：](.*(?:\n(?![\w.-]+[ \t]*[:：]).*)*)", re.MULTILINE)
_COMMENT_IN_DESCRIPTION = re.compile(r"^description: +[^\s'\">|#].* #\S", re.MULTILINE)
_MAX_ENTRIES = 200


class FrontmatterIssue(Enum):
    UNCLOSED = auto()
    TRUNCATED_DESCRIPTION = auto()
    INVALID_YAML = auto()  # the fields were recovered entry by entry


class ParsedSkillFile(NamedTuple):
    fields: dict[str, Any]
    body: str
    issue: FrontmatterIssue | None = None
    message: str = ""  # describes `issue`


def parse_frontmatter(text: str, path: Path) -> ParsedSkillFile:
    """Split the `text` of the SKILL.md at `path` into its fields and body.

    Raises:
        LimitExceededError: The YAML is too large or too deeply nested.
    """
    if not (match := FRONTMATTER.match(text)):
        body = text.strip()
        if not body.startswith("---"):
            return ParsedSkillFile({}, body)
        message = "the frontmatter has no closing ---"
        return ParsedSkillFile({}, body, FrontmatterIssue.UNCLOSED, message)
    source = match[1]
    body = text[match.end() :].strip()
    try:
        fields = parse_yaml(source, path, text.count("\n", 0, match.start(1)) + 1)
        if not isinstance(fields, dict | None):
            raise InputError("the frontmatter is not a list of `key: value` lines")
    except LimitExceededError:
        raise
    except InputError as error:
        entries = _ENTRY.findall(source)[:_MAX_ENTRIES]
        fields = {key: _recover_value(key, raw_value) for key, raw_value in entries}
        return ParsedSkillFile(fields, body, FrontmatterIssue.INVALID_YAML, str(error))
    if _COMMENT_IN_DESCRIPTION.search(source):
        message = "YAML drops what follows ` #` in the description; put it in quotes"
        return ParsedSkillFile(fields or {}, body, FrontmatterIssue.TRUNCATED_DESCRIPTION, message)
    return ParsedSkillFile(fields or {}, body)


def _recover_value(key: str, raw_value: str) -> Any:
    """Parse one entry as YAML, or else as plain text."""
    if "*" not in raw_value:  # an alias would get a separate `MAX_VALUES` budget in each entry
        with suppress(InputError, KeyError, TypeError):
            return parse_yaml(f"{key}: {raw_value}")[key]
    text = re.sub(r"^[>|][-+]? ", "", " ".join(raw_value.split()))
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return text[1:-1] if is_quoted else text
