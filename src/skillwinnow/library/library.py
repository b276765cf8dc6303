"""The library: every skill under some roots, with its versions, names and settings."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date
from functools import cached_property
from pathlib import Path

from msgspec import structs

from skillwinnow.core.config import Config
from skillwinnow.core.errors import InputError
from skillwinnow.library import registry
from skillwinnow.library.config import read_config
from skillwinnow.library.hosts.base import HostScan, SkillInstallation
from skillwinnow.library.hosts.discovery import match_installations, scan_hosts
from skillwinnow.library.hosts.state import read_host_pins
from skillwinnow.library.loader import load_skills
from skillwinnow.library.names import NameIndex
from skillwinnow.library.scanner import iter_file_hashes
from skillwinnow.library.spec import Finding, SkillSpec
from skillwinnow.library.versions import (
    get_version_key,
    parse_deprecation,
    satisfies,
    split_dependency,
)
from skillwinnow.models.text import count_tokens


class Library:
    """An immutable, read-only snapshot of the skills under a sequence of roots."""

    def __init__(
        self,
        roots: Sequence[Path],
        skills: Iterable[SkillSpec],
        config: Config,
        findings: Sequence[Finding] = (),
        shadowed: Sequence[SkillSpec] = (),
    ):
        self.roots = tuple(roots)
        self.path = self.roots[0]
        self.config = config
        self.findings = list(findings)  # from loading only; `check` reports more
        versions = defaultdict(list)
        for skill in skills:
            versions[skill.name].append(skill)
        self._versions = {
            name: sorted(specs, key=get_version_key) if len(specs) > 1 else specs
            for name, specs in sorted(versions.items())
        }
        self.skills = [specs[-1] for specs in self._versions.values()]
        # Hidden by the skill of that name, which is in an earlier root.
        self.shadowed = [skill for skill in shadowed if skill.name in versions]
        self._required_skills: dict[str, set[str]] = {}

    @classmethod
    def open(cls, *paths: Path | str) -> Library:
        """Load a library.

        Args:
            *paths: Skill directories and JSON tool lists. Earlier paths take precedence.

        Returns:
            The library. Defects of individual skills are recorded in `findings`.

        Raises:
            InputError: A path is missing, or a tool list or skillwinnow.toml is invalid.
        """
        if not paths:
            raise InputError("name a directory of skills, or a JSON list of tools")
        roots = list(dict.fromkeys(map(_normalize_root, paths)))
        config = read_config(roots)
        skills, shadowed, findings = load_skills(roots, set(config.disabled))
        skills = [apply_description_edit(skill, config) for skill in skills]
        return cls(roots, skills, config, findings, shadowed)

    def replace(
        self, *, skills: Iterable[SkillSpec] | None = None, config: Config | None = None
    ) -> Library:
        """Return a modified copy in memory.

        Args:
            skills: The new skills, each of which keeps its older versions.
            config: The new configuration.
        """
        given = self.skills if skills is None else list(skills)
        listed = {(skill.name, skill.version) for skill in given}
        older = {
            (old.name, old.version): old
            for skill in given
            for old in self._versions.get(skill.name, ())[:-1]
            if (old.name, old.version) not in listed
            and get_version_key(old) < get_version_key(skill)
        }
        return Library(self.roots, [*older.values(), *given], config or self.config, self.findings)

    def __len__(self) -> int:
        return len(self.skills)

    def __iter__(self) -> Iterator[SkillSpec]:
        return iter(self.skills)

    def __contains__(self, name: object) -> bool:
        return name in self._versions

    def __getitem__(self, name: str) -> SkillSpec:
        return self._versions[name][-1]

    def __repr__(self) -> str:
        return f"<Library of {len(self)} skills in {self.path}>"

    def versions(self, name: str) -> list[SkillSpec]:
        """Return the versions of the skill `name`, oldest first."""
        return list(self._versions[name])

    def resolve(self, name: str) -> list[SkillSpec]:
        """Return the skills that a logged `name` matches; several if it is ambiguous."""
        return self._names.resolve(name)

    def find_namesakes(self, name: str) -> list[SkillSpec]:
        """Return the skills that `name` may mean in any host, including separate copies."""
        return self._names.find_namesakes(name)

    def is_known_name(self, name: str) -> bool:
        """Return whether `name` is a skill's name or alias without any prefix being removed."""
        return self._names.is_known(name)

    def suggest_name(self, name: str) -> str | None:
        """Return the skill name most similar to `name`, for use in a suggestion."""
        return self._names.suggest_name(name)

    def find(self, requirement: str, caller: SkillSpec | None = None) -> SkillSpec:
        """Find the newest version that satisfies a requirement.

        Args:
            requirement: `name` or `name@range`.
            caller: Disambiguates equal names in favor of the nearest namespace.

        Raises:
            InputError: The name is unknown or ambiguous, or no version satisfies the range.
        """
        name, versions = (requirement, "") if requirement in self else split_dependency(requirement)
        candidates = self.resolve(name)
        if caller and len(candidates) > 1:
            shared_depths = [
                len(Path(os.path.commonpath([s.path, caller.path])).parts) for s in candidates
            ]
            candidates = [
                s for s, n in zip(candidates, shared_depths, strict=True) if n == max(shared_depths)
            ]
        if not candidates:
            suggestion = self.suggest_name(name)
            raise InputError(
                f"no skill is called {name}"
                + (f"; the nearest is {suggestion}" if suggestion else "")
            )
        if len(candidates) > 1:
            raise InputError(
                f"{name} is ambiguous: {', '.join(skill.name for skill in candidates)}"
            )
        available = self._versions[candidates[0].name]
        try:
            matching = [skill for skill in available if satisfies(skill.version, versions)]
        except ValueError as error:
            raise InputError(f"{requirement}: {error}") from None
        if not matching:
            version_list = ", ".join(skill.version or "no version" for skill in available)
            raise registry.UnmetVersionError(
                f"no version fits {requirement}; the library has {version_list}"
            )
        return matching[-1]

    def dependencies(self, skill: SkillSpec) -> list[SkillSpec]:
        """Resolve the declared dependencies of `skill`, omitting unmet ones."""
        resolved = []
        for requirement in skill.dependencies:
            with suppress(InputError):
                resolved.append(self.find(requirement, skill))
        return resolved

    def find_errors(self, skill: SkillSpec) -> list[Finding]:
        """Return the errors that prevent `skill` from running, excluding its dependencies'."""
        loaded = self._load_errors.get(skill.name, [])
        errors = [error for error in loaded if error.version in (None, skill.version)]
        breaking = self.breaking_versions.get((skill.name, skill.version))
        if breaking and breaking.severity == "error":
            errors.append(breaking)
        cycle = self._cycles.get((skill.name, skill.version))
        messages = [
            *registry.iter_errors(self, skill),
            *([f"dependency cycle: {cycle}"] if cycle else []),
        ]
        version = skill.version if skill.kind == "package" else None
        return errors + [Finding(skill.name, "error", message, version) for message in messages]

    def find_mentioned_skills(self, text: str) -> set[str]:
        """Return the names of the skills that `text` refers to."""
        return {skill.name for group in self._names.find_mentions(text) for skill in group}

    def get_required_skills(self, name: str) -> set[str]:
        """Return the skills that any version of `name` depends on, mentions or is nested in."""
        if name not in self._required_skills:
            skill = self[name]
            text = "\n".join([skill.description, *skill.not_suitable_for, skill.body])
            groups = self._names.find_mentions(text)
            for version in self._versions[name]:
                groups += [self.resolve(split_dependency(d)[0]) for d in version.dependencies]
            # A name that may mean the skill itself does not refer to its namesakes.
            needed = [{other.name for other in group} for group in groups]
            directory = str(skill.path).rpartition(os.sep)[0]
            while directory and directory not in self._names_by_directory:
                directory = directory.rpartition(os.sep)[0]
            needed.append({self._names_by_directory[directory]} if directory else set())
            self._required_skills[name] = set().union(
                *(names for names in needed if name not in names)
            )
        return set(self._required_skills[name])

    def get_required_versions(self, today: date | None = None) -> dict[str, dict[str, str]]:
        """Return the older versions that must be retained, as {name: {version: reason}}.

        These are in a migration window on `today`, or are dependencies of a retained version.
        """
        needed: dict[str, dict[str, str]] = defaultdict(dict)
        retained = list(self.skills)

        def retain_version(old: SkillSpec, reason: str) -> None:
            if old is not self[old.name] and old.version not in needed[old.name]:
                needed[old.name][old.version or ""] = reason
                retained.append(old)

        for old in (old for specs in self._versions.values() for old in specs[:-1]):
            try:
                if (window := parse_deprecation(old)) and not window.has_ended(today):
                    retain_version(
                        old,
                        f"its migration window is open until {window.until or 'further notice'}",
                    )
            except ValueError:
                retain_version(old, "the end of its migration window cannot be read")
        for skill in retained:
            for old in self.dependencies(skill):
                if old.version:
                    retain_version(old, f"{skill.name} depends on it")
        return dict(needed)

    def fingerprint(self, name: str) -> str:
        """Hash the files of all versions of `name`, independently of their location."""
        digest = hashlib.sha256()
        for skill in self._versions[name]:
            if skill.kind == "tool":
                digest.update(json.dumps(skill.fields, sort_keys=True).encode())
                continue
            for file, content in sorted(iter_file_hashes(str(skill.path))):
                digest.update(os.fsencode(file) + b"\0" + content)
        return digest.hexdigest()[:32]

    @cached_property
    def pinned(self) -> set[str]:
        """The skills that are pinned in skillwinnow.toml or in a host."""
        pins = {skill.name for pin in self.config.pins for skill in self.find_namesakes(pin)}
        return pins | read_host_pins(self)

    @cached_property
    def host_scan(self) -> HostScan:
        """The hosts' projects and roots, scanned on first access."""
        return scan_hosts(self.roots)

    @cached_property
    def installations(self) -> dict[str, list[SkillInstallation]]:
        """The installations of each skill that a host loads, computed on first access."""
        return match_installations(self, self.skills)

    def weight(self, name: str) -> float:
        return self._weights.get(name, 1.0)

    @cached_property
    def _weights(self) -> dict[str, float]:
        # Not through aliases: the weight of a skill that was merged away is not its survivor's.
        weights = self.config.weights
        resolved = {s.name: w for n, w in weights.items() for s in self._names.resolve(n, False)}
        return resolved | {name: weight for name, weight in weights.items() if name in self}

    @cached_property
    def _load_errors(self) -> dict[str, list[Finding]]:
        errors = defaultdict(list)
        for finding in self.findings:
            if finding.severity == "error":
                errors[finding.skill].append(finding)
        return errors

    @cached_property
    def breaking_versions(self) -> dict[registry.VersionKey, Finding]:
        """The versions that break callers without a major version bump."""
        return registry.find_breaking_versions(self)

    @cached_property
    def _cycles(self) -> dict[registry.VersionKey, str]:
        return registry.find_cycles(self)

    @cached_property
    def _names(self) -> NameIndex:
        return NameIndex(self.skills, self.config.aliases)

    @cached_property
    def _names_by_directory(self) -> dict[str, str]:
        return {str(skill.path): skill.name for skill in self.skills}


def apply_description_edit(skill: SkillSpec, config: Config) -> SkillSpec:
    """Return `skill` with the description that `[descriptions]` gives it, if it is a tool."""
    description = config.get_tool_description(skill.name, skill.description)
    if skill.kind != "tool" or description == skill.description:
        return skill
    fields = skill.fields | {"description": description}
    return structs.replace(skill, description=description, fields=fields)


def count_listing_tokens(skill: SkillSpec) -> int:
    """Count the prompt tokens of the listing entry for `skill`."""
    parts = [skill.name, skill.description, str(skill.fields.get("when_to_use") or "")]
    if skill.kind != "instructions":
        parts += [*skill.not_suitable_for, json.dumps(skill.input_schema or "", ensure_ascii=False)]
    return count_tokens(" ".join(parts))


def _normalize_root(path: Path | str) -> Path:
    root = Path(os.path.abspath(os.path.expanduser(path)))  # noqa: PTH100, PTH111
    if not str(path) or not root.exists():
        raise InputError("no such directory of skills or list of tools", path or '""')
    return root.parent if root.name.lower() in ("skill.md", "manifest.yaml") else root
