"""Stage edits to individual skills of any kind."""

import json
import os
from pathlib import Path
from typing import Any

import yaml

from skillwinnow.changes.change_set import ChangeSet
from skillwinnow.changes.settings import ConfigEditor
from skillwinnow.changes.validation import is_unsafe_path
from skillwinnow.core.errors import InputError
from skillwinnow.core.paths import get_data_directory
from skillwinnow.curation.plan import Decision, Edit
from skillwinnow.estimation.results import format_name_list
from skillwinnow.library import Library, SkillSpec, read_skill, tool_list, yaml_text
from skillwinnow.library.files import parse_yaml
from skillwinnow.library.mcp_config import is_mcp_config
from skillwinnow.library.paths import resolve_path

_MAX_SEPARATE_LINES = 3


def get_main_file(skill: SkillSpec) -> Path:
    """Return the skill's file in its resolved directory. An edit replaces a symlinked file."""
    return (
        resolve_path(skill.file)
        if skill.kind == "tool"
        else resolve_path(skill.path) / skill.file.name
    )


class SkillEditor:
    """A library's change set, with the change descriptions and warnings for the user."""

    def __init__(self, library: Library):
        self.library = library
        self.change_set = ChangeSet()
        self.settings = ConfigEditor(library, self.change_set)
        self.changes: list[str] = []  # lines, or templates from `describe_change`
        self._names_by_template: dict[str, list[str]] = {}
        self.notes: list[str] = []
        self.added_skills: list[SkillSpec] = []
        self._tools: dict[Path, dict[str, Any]] = {}
        self._edited_tools: set[str] = set()

    def describe_change(self, template: str, name: str) -> None:
        """Describe a change that many skills may share. `template` has `{}` for their names."""
        self.changes.append(template)
        self._names_by_template.setdefault(template, []).append(name)

    def summarize_changes(self) -> list[str]:
        """Return a line for each change, or a single line for one that many skills share."""
        lines = []
        for template in dict.fromkeys(self.changes):
            names = list(dict.fromkeys(self._names_by_template.get(template, [])))
            if len(names) > _MAX_SEPARATE_LINES:
                names = [f"{len(names):,} skills ({format_name_list(names, _MAX_SEPARATE_LINES)})"]
            lines += [template.replace("{}", name, 1) for name in names] or [template]
        return lines

    def get_tool_entries(self, path: Path) -> list[Any]:
        entries: list[Any] = tool_list.get_entries(self.change_set.load_document(path))
        return entries

    def get_tool_entry(self, skill: SkillSpec) -> dict[str, Any]:
        """Return the mutable tool list entry of `skill`."""
        if skill.file not in self._tools:
            self._tools[skill.file] = tool_list.index_by_name(self.get_tool_entries(skill.file))
        entry: dict[str, Any] = self._tools[skill.file][skill.name]
        edit = self.library.config.descriptions.get(skill.name)
        fields = tool_list.get_fields(entry)
        key = tool_list.find_key(fields, "description")
        if edit and skill.name not in self._edited_tools and skill.description == edit.edited:
            fields[key] = edit.edited  # a later export may have restored the original
        return entry

    def get_description(self, skill: SkillSpec) -> str:
        """Return the description of `skill`, including staged edits."""
        if skill.kind == "instructions":
            return read_skill(skill.path, self.read_text(skill))[0].description
        if skill.kind == "tool":
            fields = tool_list.get_fields(self.get_tool_entry(skill))
        else:
            fields = self._parse_manifest(skill)
            fields = fields.get(tool_list.find_key(fields, "skill"), fields)
        return str(fields.get(tool_list.find_key(fields, "description")) or "").strip()

    def set_description(self, skill: SkillSpec, description: str) -> None:
        if skill.kind == "tool":
            fields = tool_list.get_fields(self.get_tool_entry(skill))
            fields[tool_list.find_key(fields, "description")] = description
            self._edited_tools.add(skill.name)
            self.settings.set_description(skill, description)
            return
        if skill.kind == "instructions":
            text = yaml_text.set_description(self.read_text(skill), skill.path.name, description)
        else:
            try:
                quoted = yaml_text.quote_string(description)
                text = yaml_text.set_in_manifest(self.read_text(skill), "description", quoted)
            except yaml.YAMLError:
                text = ""
        self.change_set.write_text(get_main_file(skill), text)
        if self.get_description(skill) != description:
            raise InputError("its description cannot be rewritten safely", skill.file)

    def read_text(self, skill: SkillSpec) -> str:
        return self.change_set.read_text(get_main_file(skill)) or ""

    def apply_edits(self, skill: SkillSpec, edits: list[Edit]) -> None:
        if skill.kind == "tool":
            for edit in edits:
                text = self.get_description(skill) if edit.old else None
                self.set_description(
                    skill, _apply_edit(text, edit, f"{skill.name}: its description")
                )
            return
        directory = resolve_path(skill.path)
        for edit in edits:
            location = f"{skill.name}: {edit.file}"
            if is_unsafe_path(edit.file):
                raise InputError(f"{location} is not a path inside the skill")
            path = directory / edit.file.replace("\\", "/")
            path = path if path == get_main_file(skill) else resolve_path(path)
            if directory not in path.parents:
                raise InputError(f"{location} is a link that leads out of the skill")
            self.change_set.write_text(
                path, _apply_edit(self.change_set.read_text(path), edit, location)
            )
        if get_main_file(skill) not in self.change_set.entries:
            return
        if skill.kind == "package":
            self._parse_manifest(skill)
            return
        previous_findings = read_skill(skill.path)[1] if skill.file.exists() else []
        if not previous_findings and (findings := read_skill(skill.path, self.read_text(skill))[1]):
            raise InputError(f"{skill.name}: the edits would break it: {findings[0].message}")

    def add_skill(self, decision: Decision, root: Path) -> SkillSpec:
        """Stage a new skill under `root`, and return a spec that suffices as a merge target."""
        return (
            self._add_tool(decision, root)
            if root.is_file()
            else self._add_directory(decision, root)
        )

    def _add_tool(self, decision: Decision, root: Path) -> SkillSpec:
        if decision.source:
            raise InputError(f"{decision.skill}: a directory cannot be added to a tool list")
        if is_mcp_config(root):
            raise InputError(f"{decision.skill}: a tool cannot be added to MCP servers")
        skill = SkillSpec(name=decision.skill, kind="tool", path=root, file=root, root=root)
        try:
            entry = json.loads(decision.edits[0].new)
            (name,) = tool_list.index_by_name([entry])
        except ValueError, AttributeError, RecursionError:
            name = None
        if name != decision.skill:
            raise InputError(
                f"{decision.skill}: the first edit must be a JSON entry with that name"
            )
        self.get_tool_entries(root).append(entry)
        self._tools.setdefault(root, tool_list.index_by_name(self.get_tool_entries(root)))[name] = (
            entry
        )
        self.apply_edits(skill, decision.edits[1:])
        return skill

    def _add_directory(self, decision: Decision, root: Path) -> SkillSpec:
        files = [edit.file for edit in decision.edits if edit.file in ("SKILL.md", "manifest.yaml")]
        source = read_skill(decision.source)[0] if decision.source else None
        if not files and not source:
            raise InputError(f"{decision.skill}: its edits must make a SKILL.md or a manifest.yaml")
        directory = root / (decision.folder or decision.skill)
        is_package = source.kind == "package" if source else "manifest.yaml" in files
        if not is_package and directory.name != decision.skill:
            directory /= decision.skill
        if os.path.lexists(directory) or resolve_path(root) not in resolve_path(directory).parents:
            raise InputError(f"{decision.skill}: {directory} is taken, or lies outside the library")
        skill = SkillSpec(
            name=decision.skill,
            kind="package" if is_package else "instructions",
            path=directory,
            file=directory / ("manifest.yaml" if is_package else "SKILL.md"),
            root=root,
        )
        if source:
            self.change_set.entries[resolve_path(directory)] = resolve_path(source.path)
        else:
            self.apply_edits(skill, decision.edits)
        self.added_skills.append(skill)
        return skill

    def select_root(self, merged: list[SkillSpec]) -> Path:
        """Return the root of the `merged` skills, or else the first root that hosts read."""
        roots = [root for root in self.library.roots if root != get_data_directory() / "hosts"]
        return merged[0].root if merged else (roots or [self.library.path])[0]

    def _parse_manifest(self, skill: SkillSpec) -> dict[str, Any]:
        fields = parse_yaml(self.read_text(skill), skill.file)
        if not isinstance(fields, dict):
            raise InputError("a manifest must be a list of `key: value` lines", skill.file)
        return fields


def _apply_edit(text: str | None, edit: Edit, location: str) -> str:
    old, new = edit.old, edit.new
    if not old:
        if text:
            raise InputError(f"{location} exists already; give the text to replace as `old`")
        return new
    if text is None:
        raise InputError(f"{location} does not exist")
    if old not in text:  # the change set normalizes CRLF unless line endings are mixed
        text, old, new = (part.replace("\r\n", "\n") for part in (text, old, new))
    if (count := text.count(old)) != 1:
        raise InputError(
            f"{location} holds the text to replace {count} times, not once: {old[:60]!r}"
        )
    return text.replace(old, new)
