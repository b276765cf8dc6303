"""Stage weights, aliases, descriptions and disabled skills in each root's skillwinnow.toml."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from skillwinnow.changes.change_set import ChangeSet
from skillwinnow.library import Library, SkillSpec
from skillwinnow.library.config import get_config_path, split_names
from skillwinnow.library.loader import get_stable_name
from skillwinnow.library.names import normalize_name
from skillwinnow.library.tool_list import find_key


class ConfigEditor:
    def __init__(self, library: Library, change_set: ChangeSet):
        self._change_set = change_set
        self._description_edits = library.config.descriptions
        paths = {root: get_config_path(root) for root in library.roots}
        self._files = {
            root: change_set.load_document(path) for root, path in paths.items() if path.exists()
        }
        # The configured spellings of each name, except exact names of skills.
        self._spellings: dict[str, set[str]] = defaultdict(set)
        for key in {*library.config.weights, *library.config.aliases}:
            if key not in library:
                self._spellings[normalize_name(key)].add(key)

    def set_entry(self, root: Path, table: str, name: str, value: object) -> None:
        """Set a name under [weights] or [aliases] in one root, and clear it in the others."""
        config = self._get_config(root)
        entries = config.setdefault(find_key(config, table), {})
        self.clear_entry(table, name)
        entries[name] = value

    def clear_entry(self, table: str, name: str) -> None:
        for config in self._files.values():
            for key in {name, *self._spellings[normalize_name(name)]}:
                _delete_key(config.get(find_key(config, table), {}), key)

    def set_description(self, tool: SkillSpec, description: str) -> None:
        """Record a tool's edited description, so that it survives a new export of the list."""
        previous = self._description_edits.get(tool.name)
        is_edited = previous is not None and previous.edited == tool.description
        original = previous.original if previous and is_edited else tool.description
        edit = {"original": original, "edited": description.strip()}
        config = self._get_config(tool.root)
        config.setdefault(find_key(config, "descriptions"), {})[tool.name] = edit

    def disable_skill(self, root: Path, skill: SkillSpec) -> None:
        config = self._get_config(root)
        key = find_key(config, "disabled")
        config[key] = [*split_names(config.get(key, [])), get_stable_name(skill)]

    def enable_skill(self, skill: SkillSpec) -> None:
        for config in self._files.values():
            names = split_names(config.get(key := find_key(config, "disabled"), []))
            if skill_names := {skill.name, get_stable_name(skill)}.intersection(names):
                config[key] = [name for name in names if name not in skill_names]

    def _get_config(self, root: Path) -> Any:
        if root not in self._files:
            self._files[root] = self._change_set.load_document(get_config_path(root))
        return self._files[root]


def _delete_key(table: dict[str, Any], name: str) -> None:
    if not isinstance(table.get(name), dict):
        table.pop(name, None)
    first, dot, rest = name.partition(".")  # TOML reads `email.send = 0.5` as a nested table
    if dot and isinstance(table.get(first), dict):
        _delete_key(table[first], rest)
        if not table[first]:
            del table[first]
