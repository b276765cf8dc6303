"""Read skills from a source, which is a directory or a git repository."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp

from skillwinnow.core.errors import InputError, RefusedError
from skillwinnow.library import Library
from skillwinnow.library.paths import resolve_path
from skillwinnow.library.scanner import SKIPPED_DIRECTORIES

GIT_TIMEOUT_SECONDS = 600
_GIT_URL = re.compile(r"(git\+)?(https?|ssh|git|file)://|[\w.-]+@[\w.-]+:")
_HTTP_CREDENTIALS = re.compile(r"(?<=http://)[^/@]*@|(?<=https://)[^/@]*@")
_UNNAMED_REPOSITORY = "skill"


@dataclass
class Checkout:
    """The files of a source at one revision."""

    source: str  # as stored in the lock file
    directory: Path
    commit: str | None

    @cached_property
    def library(self) -> Library:
        return Library.open(self.directory)


class SourceCache:
    """Checks out each revision of a source once, under `work_directory`."""

    def __init__(self, root: Path, work_directory: Path):
        self._root = root
        self._work_directory = work_directory
        self._checkouts: dict[tuple[str, str | None], Checkout] = {}
        self._authenticated_urls: dict[str, str] = {}

    def register_source(self, argument: str | Path) -> str:
        """Return the lock file's form of a source: without credentials, or library-relative."""
        text = str(argument)
        if _GIT_URL.match(text):
            source = _HTTP_CREDENTIALS.sub("", text)
            self._authenticated_urls[source] = text
            return source
        path = Path(text).expanduser()
        if path.is_absolute():
            return str(path)
        return os.path.relpath(resolve_path(path), self._root)

    def check_out(self, source: str, commit: str | None = None) -> Checkout:
        """Return `source` at `commit`, or at its latest revision."""
        if (source, commit) not in self._checkouts:
            fetch = self._fetch_repository if _GIT_URL.match(source) else self._open_directory
            self._checkouts[source, commit] = fetch(source, commit)
        return self._checkouts[source, commit]

    def export_skill(self, directory: Path) -> Path:
        """Return a private copy of a skill's files. Refuse symlinks that leave the skill."""
        directory = resolve_path(directory)
        copy = Path(mkdtemp(dir=self._work_directory)) / directory.name
        ignored = shutil.ignore_patterns(*SKIPPED_DIRECTORIES)
        shutil.copytree(directory, copy, symlinks=True, ignore=ignored)
        for path in copy.rglob("*"):
            if path.is_symlink() and not resolve_path(path).is_relative_to(resolve_path(copy)):
                link = directory.name / path.relative_to(copy)
                raise RefusedError(f"{link} is a symlink to a path outside its skill")
        return copy

    def _open_directory(self, source: str, _commit: str | None) -> Checkout:
        directory = resolve_path(self._root / source)
        if not directory.is_dir():
            raise InputError("the source is neither a directory nor a git URL", directory)
        return Checkout(source, directory, None)

    def _fetch_repository(self, source: str, commit: str | None) -> Checkout:
        url, _, ref = self._authenticated_urls.get(source, source).partition("#")
        # A SKILL.md at the top of a repository is named after this directory.
        name = re.findall(r"[\w.-]+", url.removesuffix("/").removesuffix(".git"))[-1].strip(".")
        directory = resolve_path(Path(mkdtemp(dir=self._work_directory)))
        directory /= name or _UNNAMED_REPOSITORY
        directory.mkdir()
        revision = commit or ref or "HEAD"
        for arguments in (
            ["init", "--quiet"],
            ["fetch", "--quiet", "--depth=1", "--", url.removeprefix("git+"), revision],
            ["-c", "core.autocrlf=false", "checkout", "--quiet", "--detach", "FETCH_HEAD"],
        ):
            _run_git(arguments, directory, source)
        return Checkout(source, directory, _run_git(["rev-parse", "HEAD"], directory, source))


def _run_git(arguments: list[str], directory: Path, source: str) -> str:
    # A git hook that runs skillwinnow exports these for its own repository.
    inherited = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    environment = {name: value for name, value in os.environ.items() if name not in inherited}
    try:
        process = subprocess.run(
            ["git", *arguments],
            cwd=directory,
            env=environment,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=GIT_TIMEOUT_SECONDS,
        )
    except FileNotFoundError:
        raise InputError("a git URL requires git on PATH", source) from None
    except subprocess.TimeoutExpired:
        raise InputError(f"git timed out after {GIT_TIMEOUT_SECONDS} s", source) from None
    if process.returncode:
        message = _HTTP_CREDENTIALS.sub("", process.stderr.strip().partition("\n")[0])
        raise InputError(f"git failed: {message}", source)
    return process.stdout.strip()
