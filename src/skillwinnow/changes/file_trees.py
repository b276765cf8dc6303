"""Exact operations on a file, symlink or directory tree. None of them follows a symlink."""

import hashlib
import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

_IGNORED_NAMES = ("__pycache__", ".DS_Store")  # generated files, which are not user edits


def is_real_directory(path: Path) -> bool:
    return not path.is_symlink() and path.is_dir()


def compute_digest(path: Path) -> str | None:
    """Hash names, content, modes and symlink targets. Return None if `path` does not exist."""
    if not os.path.lexists(path):
        return None
    mode = path.lstat().st_mode
    content = b""
    if stat.S_ISLNK(mode):
        mode, content = stat.S_IFLNK, os.fsencode(path.readlink())
    elif stat.S_ISDIR(mode):
        children = [
            (p.name, compute_digest(p))
            for p in sorted(path.iterdir())
            if p.name not in _IGNORED_NAMES
        ]
        content = ascii(children).encode()
    elif stat.S_ISREG(mode):
        with path.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").digest()
    return hashlib.sha256(b"%d " % mode + content).hexdigest()


def copy_tree(source: Path, target: Path) -> None:
    status = source.lstat()
    if stat.S_ISDIR(status.st_mode):
        target.mkdir()
        for child in source.iterdir():
            copy_tree(child, target / child.name)
    elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
        shutil.copyfile(source, target, follow_symlinks=False)
    else:
        os.mknod(target, status.st_mode)
    copy_owner(source, target)
    shutil.copystat(source, target, follow_symlinks=False)


def copy_owner(source: Path, target: Path) -> None:
    status = source.lstat()
    with suppress(OSError, AttributeError):  # requires root, and is absent on Windows
        os.lchown(target, status.st_uid, status.st_gid)


def remove_tree(path: Path) -> None:
    """Delete `path` if it exists, including read-only directories."""
    if is_real_directory(path):
        path.chmod(0o700)
        for child in list(path.iterdir()):
            remove_tree(child)
        path.rmdir()
    elif os.path.lexists(path):
        path.unlink()


def fsync_tree(path: Path, deep: bool = True) -> None:
    """Flush `path` to disk. Some file systems report a full disk only at this point."""
    if is_real_directory(path) and deep:
        for child in path.iterdir():
            fsync_tree(child)
    if os.name == "posix" and not path.is_symlink() and (path.is_file() or path.is_dir()):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
