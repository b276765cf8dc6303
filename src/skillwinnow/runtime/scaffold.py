"""Scaffold a package that runs and passes its tests."""

import json
import re
from pathlib import Path

from skillwinnow.core.atomic import write_atomically
from skillwinnow.core.errors import InputError
from skillwinnow.library import Library

_NAME_PATTERN = re.compile(r"[^\W\d][\w-]{0,63}")
_FILE_TEMPLATES = {
    "manifest.yaml": """\
name: {name}
version: {version}
description: {description}
not_suitable_for: []    # similar tasks that it does not handle, and the skill for them
tags: []
input_schema:
  text: {{type: string, description: The text to work on}}
output_schema:
  text: string
  length: integer
output_summary: [length]    # the fields shown to a model; it can fetch the others
dependencies: []            # name, name@1.0.0 or "name@>=1.0,<2"
timeout_seconds: 30
idempotent: false           # true allows a retry after any error or timeout
should_trigger: []          # requests that must be routed here, and
should_not_trigger: []      # requests that must not
""",
    "main.py": """\
from skillwinnow import SkillError


def execute(payload, context):
    text = payload["text"].strip()
    if not text:
        raise SkillError("the text is empty")
    return {{"text": text, "length": len(text)}}
""",
    "examples/basic.yaml": 'input: {{text: " hello "}}\noutput: {{text: hello, length: 5}}\n',
    "tests/empty.yaml": 'input: {{text: ""}}\nerror: the text is empty\n',
}


def new_skill(
    library: Path | str, name: str, description: str | None = None, version: str = "0.1.0"
) -> Path:
    """Create a package in `NAMESPACE/NAME/VERSION/`.

    Args:
        library: The library's directory, which is created if it is missing.
        name: `name` or `namespace/name`. The default namespace is `local`.
        description: The manifest's description; by default that of the template.
        version: A version such as 1.0.0.

    Returns:
        The package's directory.

    Raises:
        InputError: `name` or `version` is invalid, or the library already has the skill.
    """
    root = Path(library).expanduser()
    namespace, _, name = name.rpartition("/")
    for part in (namespace or "local", name):
        if not _NAME_PATTERN.fullmatch(part):
            raise InputError(f"{part!r} is not a valid name: use up to 64 letters, digits, _ and -")
    if not re.fullmatch(r"\d+\.\d+\.\d+", version):
        raise InputError(f"{version!r} is not a version such as 1.0.0")
    if root.is_file():
        raise InputError("a package needs a directory of skills", root)
    if root.exists() and (existing := Library.open(root).resolve(name)):
        hint = "for a new version, copy that directory and change `version` in the copy"
        raise InputError(f"the library already has {name}, in {existing[0].path}; {hint}")
    directory = root / (namespace or "local") / name / version
    description = description or "Trims a text and counts its characters."
    values = {"name": name, "version": version, "description": description}
    quoted = {key: json.dumps(value, ensure_ascii=False) for key, value in values.items()}
    directory.mkdir(parents=True)
    for relative_path, template in _FILE_TEMPLATES.items():
        (directory / relative_path).parent.mkdir(exist_ok=True)
        write_atomically(
            directory / relative_path, template.format(**quoted).encode(errors="replace")
        )
    return directory
