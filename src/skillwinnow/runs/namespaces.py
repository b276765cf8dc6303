"""Separate a library's skills from skills of the same name in other plugins and MCP servers."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property, partial

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from skillwinnow.library import Library, SkillSpec
from skillwinnow.library.hosts import SkillInstallation, get_installations
from skillwinnow.library.hosts.settings import get_setting, read_settings
from skillwinnow.library.loader import get_plugin_name
from skillwinnow.library.names import mark_external, normalize_name, split_namespace
from skillwinnow.library.paths import resolve_path
from skillwinnow.runs.record import Run
from skillwinnow.runs.table import RecordLoader, Runs
from skillwinnow.runs.table_builder import encode_categories


class NamespaceIndex:
    """The plugin, server and directory names under which a library's skills can be logged."""

    def __init__(self, library: Library):
        self._library = library
        self._get_namespaces = cache(self._find_namespaces)

    def contains(self, namespace: str, skill: SkillSpec) -> bool:
        """Return whether `namespace` names the plugin, the server or a directory of `skill`."""
        return normalize_name(namespace).rpartition("/")[2] in self._get_namespaces(skill.name)

    def is_complete(self, skill: SkillSpec) -> bool:
        """Return whether every namespace of `skill` is known, so that any other is external."""
        return skill.name in self._installations or get_plugin_name(skill) is not None

    @cached_property
    def _installations(self) -> dict[str, list[SkillInstallation]]:
        return get_installations(self._library)

    def _find_namespaces(self, name: str) -> set[str]:
        skill = self._library[name]
        if skill.kind == "tool":
            return {normalize_name(skill.file.stem), normalize_name(skill.file.parent.name)}
        installations = self._installations.get(name, [])
        namespaces = [entry.root.plugin for entry in installations]
        # A directory above a host's personal root, such as the user's home, is no namespace.
        is_personal = any(entry.root.personal for entry in installations)
        namespaces += skill.path.relative_to(skill.root).parts[:-1]
        namespaces += () if is_personal else skill.path.parts[-5:-1]
        for directory in resolve_path(skill.path).parents[:4]:
            manifest = read_settings(directory / ".claude-plugin" / "plugin.json")
            namespaces.append(get_setting(manifest, "name", default=""))
        return {normalize_name(namespace) for namespace in namespaces if namespace}


def exclude_foreign_namespaces(runs: Runs, library: Library) -> Runs:
    """Mark as external each logged name whose plugin or MCP server is not the matching skill's."""
    new_names = {name: mark_external(name) for name in _find_foreign_names(runs, library)}
    if not new_names:
        return runs
    names, codes = encode_categories([new_names.get(name, name) for name in runs.names])
    return replace(
        runs,
        names=names,
        skill=codes[runs.skill],
        offers=[np.unique(codes[offer]) for offer in runs.offers],
        records=partial(_rename_records, runs.records, new_names),
    )


def _find_foreign_names(runs: Runs, library: Library) -> Iterator[str]:
    index = NamespaceIndex(library)
    codes_by_skill: dict[str, dict[int, str]] = defaultdict(dict)  # name code to namespace
    explicit_codes = set()  # names that a skill or an alias has in full
    # For each namespace, the number of names that match a skill minus those that do not.
    match_scores: Counter[str] = Counter()
    for code, name in enumerate(runs.names):
        namespace, _ = split_namespace(name)
        skills = library.resolve(name)
        match_scores[namespace] += 1 if skills else -1
        if library.is_known_name(name):
            explicit_codes.add(code)
        for skill in skills:
            codes_by_skill[skill.name][code] = namespace
    internal_codes, foreign_codes = set(), set()
    for name, namespaces in codes_by_skill.items():
        if any(namespaces.values()):
            codes = _select_internal_codes(
                library[name], namespaces, explicit_codes, index, runs, match_scores
            )
            internal_codes |= codes
            foreign_codes |= namespaces.keys() - codes
    return (runs.names[code] for code in foreign_codes - internal_codes)


def _select_internal_codes(
    skill: SkillSpec,
    namespaces: dict[int, str],
    explicit_codes: set[int],
    index: NamespaceIndex,
    runs: Runs,
    match_scores: Counter[str],
) -> set[int]:
    """Return the codes that refer to `skill`. `namespaces` maps each candidate to its own or ""."""
    bare_codes = {code for code, namespace in namespaces.items() if not namespace}
    matching_codes = {code for code in namespaces if index.contains(namespaces[code], skill)}
    matching_codes |= (explicit_codes & namespaces.keys()) - bare_codes
    if matching_codes or index.is_complete(skill):
        return bare_codes | matching_codes
    # Two names in one listing are two skills.
    offers = [offer for code in bare_codes for offer in runs.offers if code in offer]
    scores = {
        code: match_scores[namespace]
        for code, namespace in namespaces.items()
        if namespace and not any(code in offer for offer in offers)
    }
    # Of several servers with a tool of this name, select the best match for the library.
    best_score = max(scores.values(), default=0)
    best_codes = {code for code, score in scores.items() if score == best_score}
    # Tied servers are all external, unless the skill is also logged under its bare name.
    if len({normalize_name(namespaces[code]) for code in best_codes}) > 1 and not bare_codes:
        return set()
    return bare_codes | best_codes


def _rename_records(
    records: RecordLoader, new_names: dict[str, str], rows: NDArray[np.integer]
) -> Iterator[Run]:
    for run in records(rows):
        steps = [structs.replace(s, skill=new_names.get(s.skill, s.skill)) for s in run.steps]
        available = run.available and [new_names.get(name, name) for name in run.available]
        yield structs.replace(run, steps=steps, available=available)
