"""The cached description of the on-demand skills, which accompanies their routing index."""

import json
import os
from pathlib import Path
from typing import NamedTuple

_FORMAT = 1


class CatalogEntry(NamedTuple):
    """One skill as one host loads it."""

    host: str
    name: str  # the invocation name in that host
    file: str  # the path of its SKILL.md
    project: str  # the only project that loads it; "" for all
    listed_in: list[str]  # the projects whose listing has it
    has_listed_name: bool  # whether the host's skill tool loads it
    plugin_directory: str
    references: dict[str, str]  # the SKILL.md path of each unlisted skill that it names

    def is_offered_in(self, directory: Path) -> bool:
        """Return whether a session in the resolved `directory` loads it without listing it."""
        if any(map(directory.is_relative_to, self.listed_in)):
            return False
        is_loaded = not self.project or directory.is_relative_to(self.project)
        return is_loaded and Path(self.file).is_file()


class Catalog(NamedTuple):
    """The entries by their name in the routing index, and the state of their source files."""

    entries: dict[str, list[CatalogEntry]]
    file_states: dict[str, str]

    def is_stale(self) -> bool:
        return any(read_file_state(path) != state for path, state in self.file_states.items())

    def serialize(self) -> bytes:
        return json.dumps({"format": _FORMAT, **self._asdict()}).encode()


class CachePaths(NamedTuple):
    """The files of the on-demand cache under one SKILLWINNOW_HOME."""

    data_directory: Path

    @property
    def record(self) -> Path:
        return self.data_directory / "on-demand.json"

    @property
    def directory(self) -> Path:
        return self.data_directory / "on-demand-cache"

    @property
    def catalog(self) -> Path:
        return self.directory / "catalog.json"

    @property
    def routing_index(self) -> Path:
        return self.directory / "index.safetensors"

    @property
    def log(self) -> Path:
        return self.data_directory / "on-demand.log"


def read_catalog(path: Path) -> Catalog | None:
    """Return the catalog at `path`, or None if it is missing, damaged or in another format."""
    try:
        document = json.loads(path.read_bytes())
        entries = {
            name: [CatalogEntry(*row) for row in rows] for name, rows in document["entries"].items()
        }
        return Catalog(entries, document["file_states"]) if document["format"] == _FORMAT else None
    except OSError, ValueError, KeyError, TypeError:
        return None


def read_file_state(path: str) -> str:
    """Return a value that changes when the file at `path` is edited, replaced or deleted."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return ""
    return f"{status.st_mtime_ns}:{status.st_size}"
