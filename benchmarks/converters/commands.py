"""The `convert` command."""

import pkgutil
import shutil
import tempfile
from pathlib import Path
from typing import Annotated, Literal

import typer

from benchmarks.harness import DEFAULT_DATA_DIRECTORY, DataOption

from .repository import GitError, Repository
from .sources import SOURCES


def build_data_set(source, checkout, data_directory):
    """Convert one `Source`, and add upstream's licence and a note of its origin."""
    output_directory = (data_directory / source.directory).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        repository = Repository(checkout.resolve(), source.commit, Path(scratch))
        licenses = repository.export("LICENSE*", commit=source.license_commit)
        shutil.copytree(licenses, output_directory, dirs_exist_ok=True)
        pkgutil.resolve_name(f"{__package__}.{source.converter}")(repository, output_directory)
    origin = f"Converted from github.com/{source.repository} at {source.commit}.\n"
    (output_directory / "SOURCE.md").write_text(origin, encoding="utf-8")
    return output_directory


def main(
    name: Literal[*SOURCES],
    checkout: Annotated[
        Path, typer.Argument(exists=True, help="A full clone of the upstream repository.")
    ],
    data: DataOption = DEFAULT_DATA_DIRECTORY,
):
    """Build a data set from the pinned commit in CHECKOUT, whichever branch is checked out."""
    source = SOURCES[name]
    try:
        print(build_data_set(source, checkout, data))
    except GitError as error:
        expected = f"expected a full clone of github.com/{source.repository}"
        raise typer.BadParameter(f"{expected}; {error}") from error
