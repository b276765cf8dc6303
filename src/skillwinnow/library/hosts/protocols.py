"""The interface of `Library` for this package, which `Library` imports."""

from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from skillwinnow.library.hosts.base import HostScan, SkillInstallation
from skillwinnow.library.spec import SkillSpec


class LibraryView(Protocol):
    """Read-only access to a library. `Library` documents each member."""

    roots: tuple[Path, ...]
    shadowed: list[SkillSpec]

    @property
    def host_scan(self) -> HostScan: ...
    @property
    def installations(self) -> dict[str, list[SkillInstallation]]: ...
    def __iter__(self) -> Iterator[SkillSpec]: ...
    def __getitem__(self, name: str) -> SkillSpec: ...
    def find_namesakes(self, name: str) -> list[SkillSpec]: ...
    def find_mentioned_skills(self, text: str) -> set[str]: ...
