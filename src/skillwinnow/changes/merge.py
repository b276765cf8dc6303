"""Merge a skill's trigger and files into a survivor, and redirect references to it."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from skillwinnow.changes import file_trees
from skillwinnow.changes.change_set import Entry, Symlink
from skillwinnow.changes.editor import SkillEditor, get_main_file
from skillwinnow.library import SkillSpec
from skillwinnow.library.paths import resolve_path
from skillwinnow.library.scanner import SKIPPED_DIRECTORIES
from skillwinnow.library.spec import MAX_DESCRIPTION_LENGTH
from skillwinnow.library.versions import split_dependency

# Hosts do not load a copy with these file names as a separate skill.
_INERT_FILE_NAMES = {
    "skill.md": "INSTRUCTIONS.md",
    "manifest.yaml": "manifest.merged.yaml",
    "manifest.yml": "manifest.merged.yml",
    ".claude-plugin": "claude-plugin",
}
_MAX_TRIGGER_SENTENCES = 50
_BOUNDARY = re.compile(
    r"\b(not|never|don't|except|instead|only|unless|avoid|skip)\b|[不勿仅只]", re.I
)


def merge_into_survivor(
    editor: SkillEditor, survivor: SkillSpec, source: SkillSpec, has_trigger: bool
) -> Path:
    """Add the trigger and files of `source` to `survivor`, and return the files' relative path.

    `has_trigger` means that the plan's own description already covers both skills.
    """
    label = _format_label(source)
    trigger = _get_trigger(source)
    description = editor.get_description(survivor)
    if not has_trigger and _normalize_text(trigger) not in _normalize_text(description):
        period = "." if description[-1:].isalnum() else ""
        candidates = [
            f"{description}{period} Also ({label}): {form}" for form in _iter_trigger_forms(trigger)
        ]
        if fitting := [text for text in candidates if len(text) <= MAX_DESCRIPTION_LENGTH]:
            editor.set_description(survivor, fitting[0])
        if candidates[0] not in fitting:
            editor.notes.append(
                f"the description of {survivor.name} has room for "
                f"{'only part' if fitting else 'none'} of the trigger of {source.name}"
            )
    if source.kind == "tool" or survivor.kind == "tool":
        return Path()
    directory = resolve_path(survivor.path)
    relative_path = Path("merged", _get_directory_name(source))
    if (
        resolve_path(directory / "merged") != directory / "merged"
        or (directory / "merged").is_file()
    ):
        relative_path = Path("merged-skills", relative_path.name)
    while os.path.lexists(directory / relative_path):
        relative_path = relative_path.with_name(f"{relative_path.name}-again")
    editor.change_set.entries.update(
        _iter_copy_entries(
            resolve_path(source.path), resolve_path(source.path), directory / relative_path
        )
    )
    if survivor.kind == "instructions":
        text = editor.read_text(survivor).removesuffix("\n") + "\n"
        editor.change_set.write_text(
            get_main_file(survivor), text + _format_section(source, relative_path)
        )
    return relative_path


def unmerge_skill(editor: SkillEditor, survivor: SkillSpec, source: SkillSpec) -> bool:
    """Remove the trigger and files of `source`. Return False if `survivor` keeps a trigger."""
    label = _format_label(source)
    description = editor.get_description(survivor)
    entries = [f" Also ({label}): {form}" for form in _iter_trigger_forms(_get_trigger(source))]
    if entry := next((entry for entry in entries if entry in description), None):
        editor.set_description(survivor, description.replace(entry, "", 1))
    relative_path = Path("merged", _get_directory_name(source))
    text = editor.read_text(survivor) if survivor.kind == source.kind == "instructions" else ""
    if text and _format_section(source, relative_path) in text:
        editor.change_set.write_text(
            get_main_file(survivor), text.replace(_format_section(source, relative_path), "")
        )
        directory = resolve_path(survivor.path) / relative_path
        other_skills = [skill for skill in editor.library if skill.name != survivor.name]
        if file_trees.is_real_directory(directory) and not any(
            f"{relative_path.as_posix()}/" in skill.body for skill in other_skills
        ):
            editor.change_set.entries[directory] = None
    return f"Also ({label})" not in editor.get_description(survivor)


def redirect_references(
    editor: SkillEditor, skill: SkillSpec, merged: Mapping[str, tuple[SkillSpec, Path]]
) -> None:
    """Redirect the references in `skill`. `merged` maps each name to its survivor and path."""
    if skill.kind == "tool":
        return
    library, text = editor.library, editor.read_text(skill)
    original_text = text
    for dependency in skill.dependencies:
        name, versions = split_dependency(dependency)
        if versions and any(provider.name in merged for provider in library.resolve(name)):
            # Drop the range: the survivor's versions differ, and the name resolves as an alias.
            text = re.sub(rf"(?<![\w-]){re.escape(dependency)}(?![\w.]|,[<>=!~])", name, text)
    for old_name in (
        library.get_required_skills(skill.name) & merged.keys()
        if skill.kind == "instructions"
        else ()
    ):
        survivor, relative_path = merged[old_name]
        old_pattern = re.escape(library[old_name].path.name)
        new_name = survivor.path.name
        if library[old_name].path.parent == survivor.path.parent:
            new_prefix = f"{Path(new_name, relative_path).as_posix()}/"
            main_name = _INERT_FILE_NAMES["skill.md"] if relative_path.parts else survivor.file.name
            prefix_pattern = rf"(?:(?<=\.\./)|(?<=skills/)){old_pattern}/"
            text = re.sub(prefix_pattern + r"SKILL\.md", new_prefix + main_name, text)
            text = re.sub(prefix_pattern, new_prefix, text)
        # Replace only multi-word names: `pdf` may be a file format.
        if survivor.name != skill.name and re.search(r"\w[-_]\w", old_name):
            call_name = survivor.name if survivor.name.endswith(f":{new_name}") else new_name
            text = re.sub(rf"`([/$]?){old_pattern}`", rf"`\g<1>{call_name}`", text)
    if text != original_text:
        editor.change_set.write_text(get_main_file(skill), text)
        editor.changes.append(f"update the references in {skill.name}")


def _format_label(skill: SkillSpec) -> str:
    return re.sub(r"[()\s]+", " ", skill.name).strip()


def _get_directory_name(skill: SkillSpec) -> str:
    return re.sub(r"[^\w.-]+", "-", skill.name).strip(".-") or "skill"


def _format_section(skill: SkillSpec, relative_path: Path) -> str:
    link = (relative_path / _INERT_FILE_NAMES[skill.file.name.lower()]).as_posix()
    return (
        f"\n## Also ({_format_label(skill)})\n\n{_get_trigger(skill)}\n\n"
        # `unmerge_skill` matches this text in stored libraries, so it must not change.
        f"For that, see [{link}]({link}). Paths in it start from its own folder.\n"
    )


def _get_trigger(skill: SkillSpec) -> str:
    parts = [skill.description, str(skill.fields.get("when_to_use") or "")]
    if skill.not_suitable_for:
        parts.append("Not for: " + "; ".join(skill.not_suitable_for))
    return " ".join(" ".join(parts).split())


def _iter_trigger_forms(trigger: str) -> Iterator[str]:
    """Yield `trigger`, then successively shorter forms that keep every boundary sentence."""
    sentences = re.split(r"(?<=[.!?])\s+|(?<=[。！？])", trigger)
    yield trigger
    for count in range(min(len(sentences) - 1, _MAX_TRIGGER_SENTENCES), 0, -1):
        boundaries = filter(_BOUNDARY.search, sentences[count:])
        yield " ".join([*sentences[:count], *boundaries])


def _normalize_text(text: str) -> str:
    return " ".join(text.casefold().split())


def _iter_copy_entries(
    top_path: Path, directory: Path, target: Path
) -> Iterator[tuple[Path, Entry]]:
    for path in sorted(directory.iterdir()):
        name = _INERT_FILE_NAMES.get(path.name.lower(), path.name)
        while name != path.name and os.path.lexists(directory / name):
            name = f"merged-{name}"
        if path.name in SKIPPED_DIRECTORIES:
            continue
        if file_trees.is_real_directory(path):
            yield from _iter_copy_entries(top_path, path, target / name)
        elif not path.is_symlink():
            yield target / name, path
        elif path.is_file() and (
            name != path.name or resolve_path(path).name.lower() in _INERT_FILE_NAMES
        ):
            yield target / name, resolve_path(path)
        elif top_path in resolve_path(path).parents:
            yield target / name, Symlink(Path(os.path.relpath(resolve_path(path), directory)))
        else:
            yield target / name, Symlink(resolve_path(path))
