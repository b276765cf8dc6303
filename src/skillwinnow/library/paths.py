"""Resolve symbolic links in paths."""

# ruff: noqa: PTH114, PTH118

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path


def resolve_path(path: Path) -> Path:
    """Resolve every symbolic link in `path`, tolerating loops."""
    return Path(os.path.realpath(path))


def resolve_paths(paths: Iterable[Path]) -> list[Path]:
    """Resolve many paths, caching their shared parent directories."""
    resolve_directory = cache(os.path.realpath)
    split = (os.path.split(path) for path in paths)
    joined = (os.path.join(resolve_directory(parent), name) for parent, name in split)
    return [Path(os.path.realpath(path) if os.path.islink(path) else path) for path in joined]


def resolve_parent(path: Path) -> Path:
    """Resolve the parent of `path`, but not its last component."""
    return resolve_path(path.parent) / path.name
