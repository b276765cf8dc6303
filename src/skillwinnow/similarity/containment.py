"""The rule for an automatic merge: the survivor contains the skill that is merged away."""

import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from skillwinnow.library import Library, SkillSpec
from skillwinnow.library.parsers import read_skill_file
from skillwinnow.routing.entries import Trigger, parse_triggers
from skillwinnow.similarity.descriptions import (
    compare_descriptions,
    find_template_terms,
    parse_description,
)
from skillwinnow.similarity.files import compare_file, hash_files
from skillwinnow.similarity.instructions import compare_instructions
from skillwinnow.similarity.interfaces import compare_schemas, compare_settings
from skillwinnow.similarity.naming import (
    are_names_equivalent,
    get_names,
    mentions_skill,
    rename_skill,
    split_name,
)
from skillwinnow.similarity.results import Difference, DifferenceKind
from skillwinnow.similarity.vocabulary import KNOWN_VERBS

MIN_BODY_BYTES = 16  # a shorter body, such as "Do it." or "TODO", does not identify a job
MIN_BOILERPLATE_JOBS = 3  # nor does a body that this many different jobs share
_TITLE = re.compile(r"\A# +(.*)\n?")


def get_own_entries(library: Library) -> dict[str, Trigger]:
    """Return each skill's own routing entry by name, without those of skills merged into it."""
    entries = {entry.skill_index: entry for entry in reversed(parse_triggers(library))}
    return {skill.name: entries[index] for index, skill in enumerate(library)}


class ContainmentRule:
    """Decides whether one skill of a library contains another.

    Args:
        library: The skills to compare. Their wording also shows what is boilerplate.

    Attributes:
        entries: Each skill's own routing entry, by name.
    """

    def __init__(self, library: Library):
        self._library = library
        self.entries = get_own_entries(library)
        self._descriptions = {
            name: parse_description(entry.description, entry.exclusions)
            for name, entry in self.entries.items()
        }
        self._template_terms = find_template_terms(list(self._descriptions.values()), self.entries)
        self._digests: dict[str, dict[str, bytes]] = {}

    def get_job_key(self, skill: SkillSpec) -> frozenset[str]:
        """Return a key that is equal for any two skills whose descriptions claim the same job."""
        return self._descriptions[skill.name].job_terms - KNOWN_VERBS - self._template_terms

    def find_difference(self, source: SkillSpec, survivor: SkillSpec) -> Difference | None:
        """Check whether `source` can be merged into `survivor` without loss.

        Args:
            source: The skill of the library that would be merged away.
            survivor: The skill of the library that would remain.

        Returns:
            The first difference, or None if `survivor` contains `source`.
        """
        if source.kind != survivor.kind:
            return Difference(DifferenceKind.STRUCTURE, "they are skills of different kinds")
        return (
            self._compare_descriptions(source, survivor)
            or self._compare_names(source, survivor)
            or compare_bodies(source, survivor)
            or compare_settings(source, survivor)
            or compare_schemas(source, survivor)
            or _find_reference(source, survivor)
            or self._compare_loading(source, survivor)
            or self._compare_files(source, survivor)
        )

    def _compare_descriptions(self, source: SkillSpec, survivor: SkillSpec) -> Difference | None:
        required, available = self._descriptions[source.name], self._descriptions[survivor.name]
        difference = compare_descriptions(required, available, self._template_terms)
        if not difference:
            return None
        renamed_text = rename_skill(required.text, source, survivor, is_prose=True)
        if renamed_text == required.text:
            return difference
        renamed = parse_description(renamed_text, self.entries[source.name].exclusions)
        return compare_descriptions(renamed, available, self._template_terms)

    def _compare_names(self, source: SkillSpec, survivor: SkillSpec) -> Difference | None:
        """Without instructions of its own, a skill's name is part of its job: `github.search`."""
        if source.kind == "package":
            return None
        is_stub = len(_strip_title(source).encode(errors="replace")) < MIN_BODY_BYTES
        if not is_stub and source.body not in self._boilerplate_bodies:
            return None
        if self._descriptions[source.name].all_terms and are_names_equivalent(source, survivor):
            return None
        message = "their names differ, and no instructions show that they do the same"
        return Difference(DifferenceKind.NAME, message)

    def _compare_loading(self, source: SkillSpec, survivor: SkillSpec) -> Difference | None:
        if source.kind != "tool":
            if source.path in self._parent_directories or survivor.path in source.path.parents:
                return Difference(DifferenceKind.STRUCTURE, "one directory contains another skill")
            if source.file.name == "SKILL.md" != survivor.file.name:
                message = f"some hosts do not load the {survivor.file.name} of {survivor.name}"
                return Difference(DifferenceKind.LOADING, message)
        if self._has_load_errors(survivor) and not self._has_load_errors(source):
            return Difference(DifferenceKind.LOADING, f"{survivor.name} does not load cleanly")
        return None

    def _compare_files(self, source: SkillSpec, survivor: SkillSpec) -> Difference | None:
        for skill in source, survivor:
            if skill.name not in self._digests:
                self._digests[skill.name] = hash_files(skill)
        available = self._digests[survivor.name]
        for path, digest in sorted(self._digests[source.name].items()):
            if path not in available:
                return Difference(DifferenceKind.FILE, f"only {source.name} has {path}")
            if available[path] != digest and (difference := compare_file(path, source, survivor)):
                return difference
        return None

    def _has_load_errors(self, skill: SkillSpec) -> bool:
        if skill.kind == "package":
            return bool(self._library.find_errors(skill))
        if skill.kind == "instructions" and not skill.declared_name:
            return True
        # The library's findings include name clashes; those of the file alone do not.
        is_suspect = skill.kind == "instructions" and skill.name in self._names_with_findings
        return is_suspect and bool(read_skill_file(skill.file, skill.root)[1])

    @cached_property
    def _names_with_findings(self) -> set[str]:
        return {finding.skill for finding in self._library.findings if finding.severity != "info"}

    @cached_property
    def _parent_directories(self) -> set[Path]:
        parents = {skill.path.parent for skill in self._library}
        return parents.union(*(directory.parents for directory in parents))

    @cached_property
    def _boilerplate_bodies(self) -> set[str]:
        jobs = defaultdict(set)
        for skill in self._library:
            jobs[skill.body].add(self.get_job_key(skill))
        return {body for body, keys in jobs.items() if len(keys) >= MIN_BOILERPLATE_JOBS}


def compare_bodies(source: SkillSpec, survivor: SkillSpec) -> Difference | None:
    """Compare the instructions of two skills, apart from formatting and their own names.

    Args:
        source: The skill whose instructions would be discarded.
        survivor: The skill that would remain.

    Returns:
        The first difference, or None if `survivor` has every instruction of `source`.
    """
    body = _strip_title(source)
    difference = compare_instructions(body, survivor.body)
    if difference and (renamed := rename_skill(body, source, survivor)) != body:
        return compare_instructions(renamed, survivor.body)
    return difference


def _strip_title(skill: SkillSpec) -> str:
    """Return the body without a title that only repeats the skill's name."""
    match = _TITLE.match(skill.body)
    if match and split_name(match[1]) in map(split_name, get_names(skill)):
        return skill.body[match.end() :].lstrip("\n")
    return skill.body


def _find_reference(source: SkillSpec, survivor: SkillSpec) -> Difference | None:
    """Find where either skill names the other, as in "for scans, use ocr"."""
    source_text, survivor_text = _get_text(source), _get_text(survivor)
    # A Chinese name is often an ordinary phrase, which both texts use for their subject.
    is_phrase = not source.path.name.isascii() and source.path.name in source_text
    if not is_phrase and mentions_skill(survivor_text, source, survivor):
        return Difference(DifferenceKind.REFERENCE, f"{survivor.name} refers to {source.name}")
    # A renamed copy still has the name wherever its original refers to itself.
    is_inherited = mentions_skill(survivor_text, survivor, source)
    if mentions_skill(source_text, survivor, source) and not is_inherited:
        return Difference(DifferenceKind.REFERENCE, f"{source.name} refers to {survivor.name}")
    return None


def _get_text(skill: SkillSpec) -> str:
    return "\n".join([skill.description, *skill.not_suitable_for, *skill.dependencies, skill.body])
