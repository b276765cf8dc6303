"""Read the files of a Git repository at a commit, without changing its working tree."""

import io
import subprocess
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path


class GitError(Exception):
    """A Git command failed, for example because the clone lacks the pinned commit."""


@dataclass(frozen=True)
class Repository:
    path: Path
    commit: str
    scratch_directory: Path

    def run_git(self, *arguments) -> bytes:
        result = subprocess.run(["git", "-C", self.path, *arguments], capture_output=True)
        if result.returncode:
            message = result.stderr.decode().strip()
            raise GitError(f"git {' '.join(arguments)} failed in {self.path}: {message}")
        return result.stdout

    def export(self, *pathspecs, commit=None) -> Path:
        """Extract the files that match `pathspecs` into a new directory, and return it."""
        directory = Path(tempfile.mkdtemp(dir=self.scratch_directory))
        content = self.run_git("archive", commit or self.commit, "--", *pathspecs)
        with tarfile.open(fileobj=io.BytesIO(content)) as archive:
            archive.extractall(directory, filter="data")
        return directory


def write_archive(path, directory, root_name):
    """Write `directory` to a .tar.gz file, under `root_name`."""
    with tarfile.open(path, "w:gz") as archive:
        archive.add(directory, root_name)
