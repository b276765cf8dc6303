"""Atomic file replacement: a failed or interrupted write leaves the previous content intact."""

import os
import stat
from contextlib import suppress
from pathlib import Path


def write_atomically(
    path: Path | str, content: bytes, *, mode: int = 0o666, durable: bool = True
) -> None:
    """Write `content` to a temporary file beside `path`, then rename it to `path`.

    An existing file keeps its mode and owner, and a symlink keeps pointing to its target. A device
    or pipe, such as `/dev/stdout`, cannot be replaced and is written directly.

    Args:
        path: The file to create or replace.
        content: The complete new content.
        mode: The permission bits of a new file, before the umask.
        durable: Whether to `fsync`, so that the content survives a power failure.

    Raises:
        OSError: If the write fails. The error names `path`.
    """
    path = Path(path)
    previous = path.stat() if path.exists() else None
    if previous and not stat.S_ISREG(previous.st_mode):
        path.write_bytes(content)
        return
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".skillwinnow-{os.urandom(8).hex()}.partial")
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if previous:
                with suppress(OSError, AttributeError):  # requires root, and is absent on Windows
                    os.chown(temporary, previous.st_uid, previous.st_gid)
                temporary.chmod(stat.S_IMODE(previous.st_mode))
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        temporary.unlink(missing_ok=True)
