"""Load the skills of all roots, and assign unique names."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import cache, partial
from pathlib import Path

from msgspec.structs import replace

from skillwinnow.library.hosts.discovery import scan_hosts
from skillwinnow.library.mcp_config import read_root_tools
from skillwinnow.library.parsers import VERSION_DIRECTORY, ParsedSkill, read_skill_file
from skillwinnow.library.paths import resolve_path
from skillwinnow.library.scanner import scan_roots
from skillwinnow.library.spec import Finding, SkillSpec, replace_surrogates
from skillwinnow.library.versions import get_version_key


def load_skills(
    roots: Sequence[Path], disabled: Collection[str]
) -> tuple[list[SkillSpec], list[SkillSpec], list[Finding]]:
    """Return all skill versions, the skills shadowed by an earlier root, and the findings."""
    findings: list[Finding] = []
    reads = [read for root in roots if root.is_file() for read in read_root_tools(root)]
    for location in scan_roots([root for root in roots if not root.is_file()], findings):
        spec, skill_findings = read_skill_file(location.file, location.root)
        if _is_unrelated_manifest(spec):
            findings.append(Finding("", "info", f"{spec.file}: not a skill's manifest; skipped"))
        else:
            reads.append((replace(spec, links=tuple(location.links)), skill_findings))
    by_name: dict[str, list[ParsedSkill]] = defaultdict(list)
    for read in reads:
        by_name[read[0].name].append(read)
    skills, shadowed, taken = [], [], set(by_name)
    get_host_roots = cache(partial(_find_host_roots, roots))
    for name, namesakes in by_name.items():
        copies: list[ParsedSkill] = []
        if len(namesakes) > 1:
            namesakes, copies, hidden = _partition_by_precedence(namesakes, roots, get_host_roots)
            first = namesakes[0][0].path
            for spec in hidden:
                message = f"a namesake is hidden: {spec.path}. Only {first} is checked and curated"
                findings.append(Finding(name, "warning", message))
            shadowed += hidden
        names = _assign_unique_names(namesakes, taken)
        names += [_allocate_path_name(spec, taken) for spec, _ in copies]
        for (spec, skill_findings), unique_name in zip(namesakes + copies, names, strict=True):
            named = replace(spec, name=unique_name)
            if disabled and (unique_name in disabled or get_stable_name(named) in disabled):
                findings.append(Finding(unique_name, "info", "disabled in skillwinnow.toml"))
                continue
            skills.append(named)
            version = spec.version if spec.kind == "package" else None
            findings += [
                replace(finding, skill=unique_name, version=version) for finding in skill_findings
            ]
    return skills, shadowed, findings


def _is_unrelated_manifest(spec: SkillSpec) -> bool:
    """Return whether the manifest.yaml belongs to another tool, such as Kubernetes."""
    skill_keys = {"name", "description", "version", "input_schema"} & spec.fields.keys()
    return (
        spec.kind == "package"
        and bool(spec.fields)
        and not skill_keys
        and not (spec.path / "main.py").exists()
    )


def get_plugin_name(spec: SkillSpec) -> str | None:
    """Return the name of the plugin that holds the skill, which is its `plugin:name` prefix."""
    for directory in spec.path.parents[:4] if spec.kind == "instructions" else ():
        if (directory / ".claude-plugin" / "plugin.json").exists():
            is_version = VERSION_DIRECTORY.fullmatch(directory.name)
            return directory.parent.name if is_version else directory.name
        # plugins/cache/MARKETPLACE/PLUGIN/VERSION need not have a manifest.
        if directory.parts[-5:-3] == ("plugins", "cache"):
            return directory.parent.name
    return None


def get_stable_name(spec: SkillSpec) -> str:
    """Return a plugin skill's `plugin:name`, which is unaffected by name collisions."""
    return f"{plugin}:{spec.path.name}" if (plugin := get_plugin_name(spec)) else spec.name


def _find_host_roots(roots: Sequence[Path]) -> list[tuple[str, Path]]:
    """Return the host's name and the resolved path for each root of a host."""
    return [(root.host.name, resolve_path(root.path)) for root in scan_hosts(roots).roots]


def _get_loading_hosts(spec: SkillSpec, host_roots: list[tuple[str, Path]]) -> set[str]:
    directories = [resolve_path(path.parent) for path in (spec.path, *spec.links)]
    return {host for host, root in host_roots if any(d.is_relative_to(root) for d in directories)}


def _allocate_path_name(spec: SkillSpec, taken: set[str]) -> str:
    """Name a host's separate copy by its path from the home directory or from its project."""
    path = spec.path
    if spec.root.parent.parent == Path.home():
        path = "~" / path.relative_to(Path.home())
    elif len(spec.root.parents) > 1:
        path = path.relative_to(spec.root.parents[1])
    name = replace_surrogates((spec.path if path.as_posix() in taken else path).as_posix())
    taken.add(name)
    return name


def _partition_by_precedence(
    reads: list[ParsedSkill],
    roots: Sequence[Path],
    get_host_roots: Callable[[], list[tuple[str, Path]]],
) -> tuple[list[ParsedSkill], list[ParsedSkill], list[SkillSpec]]:
    """Split namesakes into those that are kept, other hosts' separate copies and hidden skills.

    An earlier root hides namesakes in later ones, except a plugin's, which have a prefix, and
    those that some host loads in place of the earlier one.
    """
    if len({spec.root for spec, _ in reads}) == 1:
        return reads, [], []
    reads = sorted(reads, key=lambda read: roots.index(read[0].root))
    first: dict[str | None, Path] = {}
    served_hosts: dict[str | None, set[str]] = defaultdict(set)
    primary, copies, hidden = [], [], []
    for spec, findings in reads:
        plugin = get_plugin_name(spec)
        hosts = _get_loading_hosts(spec, get_host_roots()) if spec.kind == "instructions" else set()
        if first.setdefault(plugin, spec.root) == spec.root:
            primary.append((spec, findings))
        elif served_hosts[plugin] and not hosts <= served_hosts[plugin]:
            copies.append((spec, findings))
        else:
            hidden.append(spec)
            continue
        served_hosts[plugin] |= hosts
    return primary, copies, hidden


def _assign_unique_names(reads: list[ParsedSkill], taken: set[str]) -> list[str]:
    """Assign names: versions of a package share one, and other collisions use paths."""
    name = reads[0][0].name
    if len(reads) == 1:
        return [name]
    specs = [spec for spec, _ in reads]
    families = [_get_package_family(spec) for spec in specs]
    several_roots = len({spec.root for spec in specs}) > 1
    used: Counter[tuple[str, object]] = Counter()
    first: dict[object, SkillSpec] = {}
    names = []
    for (spec, findings), family in zip(reads, families, strict=True):
        unique_name = name
        if len(set(families)) > 1:
            unique_name = replace_surrogates(Path(os.path.relpath(family, spec.root)).as_posix())
            if several_roots and (plugin := get_plugin_name(spec)):
                unique_name = f"{plugin}:{name}"
            if unique_name == ".":
                unique_name = name
            elif unique_name in taken and unique_name != name:
                unique_name = f"./{unique_name}"
        version = get_version_key(spec) if spec.kind == "package" else None
        used[unique_name, version] += 1
        if used[unique_name, version] > 1:
            unique_name += f"#{used[unique_name, version]}"
        if spec.kind != "instructions" and first.setdefault(version, spec) is not spec:
            identity = f"name and version {name}@{spec.version}" if version else f"name {name}"
            files = " and ".join(dict.fromkeys([str(first[version].file), str(spec.file)]))
            findings.append(Finding(name, "error", f"duplicate {identity}, repeated in {files}"))
        elif len(set(families)) > 1:
            message = (
                f"the name {name} is used in {len(set(families))} places; logs may be ambiguous"
            )
            findings.append(Finding(name, "warning", message))
        names.append(unique_name)
    return names


def _get_package_family(spec: SkillSpec) -> Path:
    """Return the `NAMESPACE/NAME` path that all versions of a package share."""
    if spec.kind != "package" or spec.path == spec.root:
        return spec.path
    versioned = VERSION_DIRECTORY.fullmatch(spec.path.name) or spec.path.parent.name == spec.name
    return (spec.path.parent if versioned else spec.path).parent / spec.name
