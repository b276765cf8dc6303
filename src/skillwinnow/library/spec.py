"""The parsed representation of a skill, and of its lint findings."""

from pathlib import Path
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import force_setattr

MAX_DESCRIPTION_LENGTH = 1024  # characters, by the Agent Skills spec
SkillKind = Literal["instructions", "package", "tool"]
Severity = Literal["error", "warning", "info"]


class SkillSpec(Struct, frozen=True, kw_only=True):
    name: str  # unique in its library, and what a plan calls it
    kind: (
        SkillKind  # a SKILL.md directory, a manifest.yaml package, or an entry of a JSON tool list
    )
    path: Path  # the directory (for a tool, the list) as found under its root; may be a link
    file: Path  # its SKILL.md, manifest.yaml or tool list, inside `path`
    root: Path
    links: tuple[Path, ...] = ()  # other paths where the same resolved directory was found
    declared_name: str = ""
    description: str = ""
    body: str = ""  # the instructions after the frontmatter
    version: str | None = None
    tags: tuple[str, ...] = ()
    not_suitable_for: tuple[str, ...] = ()
    dependencies: tuple[str, ...] = ()  # as written: name, name@1.0.0 or name@>=1.0,<2
    input_schema: dict[str, Any] | None = None  # full JSON Schema, short forms expanded
    output_schema: dict[str, Any] | None = None
    fields: dict[str, Any] = {}  # the whole frontmatter, manifest or tool entry

    @property
    def is_manual_only(self) -> bool:
        """Whether the frontmatter forbids invocation by the model."""
        return self.fields.get("disable-model-invocation") is True


class Finding(Struct, frozen=True, omit_defaults=True):
    """A defect of a skill, or of the library if `skill` is empty."""

    skill: str
    severity: Severity
    message: str
    version: str | None = None  # where it concerns one version of a package

    def __post_init__(self) -> None:
        force_setattr(self, "message", replace_surrogates(self.message))


class StrictHostFinding(Finding, frozen=True):
    """A defect that skillwinnow tolerates, but for which strict hosts skip the skill."""


def replace_surrogates(text: str) -> str:
    """Replace lone surrogates, as in a file name that is not UTF-8, with `?`."""
    return text if text.isascii() else text.encode(errors="replace").decode()
