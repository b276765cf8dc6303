"""The stored form of an apply: a numbered directory with `snapshot.json` and the old files."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec import Struct

from skillwinnow.changes import file_trees
from skillwinnow.core.atomic import write_atomically
from skillwinnow.core.errors import InputError
from skillwinnow.core.paths import LibraryMove, get_data_directory, read_moves
from skillwinnow.curation.plan import Decision
from skillwinnow.library.spec import SkillKind

FORMAT = 1


class SnapshotStep(Struct, omit_defaults=True):
    """One replaced path. The states of step N are stored as `N.old` and `N.new`."""

    path: str  # no parent is a symlink
    old: str | None  # the digest; None if the path did not exist
    new: str | None
    shared: bool = False  # a settings file, in which rollback reverts single entries


class ArchivedSkill(Struct, kw_only=True):
    """A skill, or one version of it, that an apply removed from the library."""

    name: str
    kind: SkillKind
    version: str | None
    weight: float
    root: str
    file: str  # the resolved path of its SKILL.md, manifest or tool list
    places: list[str]  # the archived directories and symlinks; empty if only disabled


class Snapshot(Struct, kw_only=True, dict=True):
    """The record of one apply."""

    format: int = FORMAT
    id: int
    time: str
    roots: list[str]  # the library, and each further root in which something changed
    digest: str  # of the plan; empty for an install or update
    verdict: str | None  # of the plan's verification
    decisions: list[Decision]  # those that change something
    changes: list[str]  # a description of each change, including host switches
    notes: list[str]
    steps: list[SnapshotStep] = []
    archived: list[ArchivedSkill] = []
    undone: str | None = None  # when it was rolled back
    left: list[str] = []  # the paths that the rollback skipped, with reasons
    move_count: int = 0  # the number of library moves that the paths above account for

    def apply_moves(self, moves: list[LibraryMove]) -> None:
        """Update the stored paths for each of `moves` that happened after the snapshot."""
        for move in moves[self.move_count :]:
            if move.library not in self.roots:
                continue
            self.roots = list(map(move.translate_path, self.roots))
            for step in self.steps:
                step.path = move.translate_path(step.path)
            for record in self.archived:
                record.root = move.translate_path(record.root)
                record.file = move.translate_path(record.file)
                record.places = list(map(move.translate_path, record.places))
        self.move_count = len(moves)

    @property
    def directory(self) -> Path:
        return get_data_directory("snapshots") / str(self.id)

    def find_saved_path(self, path: Path) -> Path | None:
        """Return the stored copy of `path` from before the apply, or None."""
        for top_path in (path, *path.parents):
            if (index := self._step_indexes.get(str(top_path))) is not None:
                return self.directory / f"{index}.old" / path.relative_to(top_path)
        return None

    @cached_property
    def _step_indexes(self) -> dict[str, int]:
        return {step.path: index for index, step in enumerate(self.steps) if step.old}


def list_snapshot_files() -> dict[int, Path]:
    """Map the `id` of each completed apply to its record's path, oldest first."""
    files = get_data_directory("snapshots").glob("*/snapshot.json")
    return dict(
        sorted((int(file.parent.name), file) for file in files if file.parent.name.isdigit())
    )


def create_snapshot(
    *,
    roots: Sequence[Path],
    decisions: list[Decision],
    changes: list[str],
    notes: list[str],
    digest: str = "",
    verdict: str | None = None,
    archived: Sequence[ArchivedSkill] = (),
) -> Snapshot:
    """Return an unsaved snapshot with the next id. The caller must hold the write lock."""
    return Snapshot(
        id=max(list_snapshot_files(), default=0) + 1,
        time=get_timestamp(),
        roots=list(map(str, roots)),
        digest=digest,
        verdict=verdict,
        decisions=decisions,
        changes=changes,
        notes=notes,
        archived=list(archived),
        move_count=len(read_moves()),
    )


def get_timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def write_record(path: Path, record: Struct) -> None:
    """Write `record` atomically. Unlike msgspec, `json` accepts non-UTF-8 file names."""
    write_atomically(path, json.dumps(msgspec.to_builtins(record), indent=1).encode())
    file_trees.fsync_tree(path.parent, deep=False)


def read_record[T](path: Path, record_type: type[T]) -> T:
    try:
        data = json.loads(path.read_bytes())
        if data["format"] != FORMAT:
            raise InputError(f"format {data['format']} needs a newer skillwinnow", path)
        return msgspec.convert(data, record_type)
    except (ValueError, LookupError, TypeError, msgspec.ValidationError) as error:
        raise InputError(f"damaged record: {error}", path) from None
