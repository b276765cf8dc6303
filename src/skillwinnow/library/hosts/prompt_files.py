"""Read commands and agents, which are single Markdown files with optional frontmatter."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skillwinnow.core.errors import InputError
from skillwinnow.library.files import parse_bool, read_text
from skillwinnow.library.frontmatter import parse_frontmatter
from skillwinnow.library.spec import replace_surrogates

_MAX_DERIVED_DESCRIPTION_LENGTH = 100


@dataclass(frozen=True)
class PromptFile:
    """A command or an agent."""

    name: str  # with its plugin and subdirectories, as in `plugin:directory:name`
    path: Path
    description: str
    is_listed: bool  # whether the model is offered it


def read_prompt_files(paths: Iterable[Path], plugin_name: str = "") -> list[PromptFile]:
    """Read the Markdown files in `paths`, which are files or directories. Skip unreadable ones."""
    prompt_files = []
    for path in paths:
        is_file = path.suffix == ".md"
        for file in [path] if is_file else sorted(path.glob("**/*.md")):
            parts = file.relative_to(path.parent if is_file else path).with_suffix("").parts
            name = replace_surrogates(":".join(filter(None, [plugin_name, *parts])))
            with suppress(InputError):
                fields, body, *_ = parse_frontmatter(read_text(file), file)
                is_manual_only = parse_bool(fields.get("disable-model-invocation"))
                is_listed = not is_manual_only and (has_description(fields) or not plugin_name)
                description = get_listed_description(fields, body)
                prompt_files.append(PromptFile(name, file, description, is_listed))
    return prompt_files


def has_description(fields: dict[str, Any]) -> bool:
    """Return whether the frontmatter describes the file, as Claude Code requires in a plugin."""
    return bool(fields.get("description") or fields.get("when_to_use"))


def get_listed_description(fields: dict[str, Any], body: str) -> str:
    """Return the description of a skill or command as Claude Code lists it, before truncation."""
    first_line = body.partition("\n")[0].lstrip("# ")[:_MAX_DERIVED_DESCRIPTION_LENGTH]
    parts = [fields.get("description") or first_line, fields.get("when_to_use")]
    text = " - ".join(str(part).strip() for part in parts if part)
    return replace_surrogates(text.replace("\n", " "))
