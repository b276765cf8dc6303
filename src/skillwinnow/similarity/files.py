"""Compare the scripts, reference files and other files of two skills."""

import ast
import warnings
from pathlib import PurePosixPath

from skillwinnow.core.errors import InputError
from skillwinnow.library import SkillSpec
from skillwinnow.library.files import read_text
from skillwinnow.library.scanner import iter_file_hashes
from skillwinnow.similarity.instructions import compare_instructions
from skillwinnow.similarity.naming import rename_skill
from skillwinnow.similarity.results import Difference, DifferenceKind

_PACKAGE_TEST_DIRECTORIES = ("tests/", "examples/")


def hash_files(skill: SkillSpec) -> dict[str, bytes]:
    """Return the digest of each file that `skill` can use when it runs, by relative path."""
    if skill.kind == "tool":
        return {}
    excluded = _PACKAGE_TEST_DIRECTORIES if skill.kind == "package" else ()
    return {
        path: digest
        for path, digest in iter_file_hashes(str(skill.path))
        if path != skill.file.name and not path.startswith(excluded)
    }


def compare_file(path: str, source: SkillSpec, survivor: SkillSpec) -> Difference | None:
    """Compare a file that both skills have, with different bytes.

    Markdown must be contained, Python must have the same syntax tree, and other text must be
    equal apart from line endings and the skill's own name.

    Args:
        path: The file's path inside both skills.
        source: The skill that would be merged away.
        survivor: The skill that would remain.

    Returns:
        The difference, or None if the survivor's file can replace the other.
    """
    difference = Difference(DifferenceKind.FILE, f"they differ in {path}")
    try:
        source_text, survivor_text = read_text(source.path / path), read_text(survivor.path / path)
    except InputError:  # binary or oversized, so the digests decide
        return difference
    suffix = PurePosixPath(path).suffix.lower()
    for text in {source_text, rename_skill(source_text, source, survivor)}:
        if suffix == ".md":
            if compare_instructions(text, survivor_text) is None:
                return None
        elif _normalize_file(text, suffix) == _normalize_file(survivor_text, suffix):
            return None
    return difference


def _normalize_file(text: str, suffix: str) -> str:
    if suffix != ".py":
        return text.rstrip("\n")
    # A shebang and inline script metadata are comments that change how the script runs.
    directives = [line for line in text.splitlines() if line.startswith("#!")]
    directives += text.split("# ///")[1:-1]
    try:
        with warnings.catch_warnings(action="ignore"):
            return "\n".join([*directives, ast.dump(ast.parse(text))])
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return text
