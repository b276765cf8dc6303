"""Codex."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, override

import yaml

from skillwinnow.core.errors import InputError
from skillwinnow.library.hosts.base import (
    Demotion,
    DemotionRequest,
    Host,
    Root,
    SkillInstallation,
    Switch,
    SwitchContext,
    SwitchResult,
)
from skillwinnow.library.hosts.entries import CHARACTERS_PER_TOKEN, ListingEntry
from skillwinnow.library.hosts.plugins import Plugin, find_cached_plugins, read_manifest
from skillwinnow.library.hosts.settings import (
    ensure_container,
    get_setting,
    parse_settings,
    read_settings,
)
from skillwinnow.library.hosts.transcripts import (
    RecordedListing,
    find_recorded_listing,
    parse_codex_transcript,
)
from skillwinnow.library.hosts.truncation import fit_codex_listing
from skillwinnow.library.paths import resolve_path
from skillwinnow.library.spec import MAX_DESCRIPTION_LENGTH, SkillSpec
from skillwinnow.library.yaml_text import set_value

CODEX = "Codex"
# Stored in users' files, where it distinguishes a demotion from the author's policy.
_MARKER = "# skillwinnow lowered this skill's weight, and switched off implicit invocation.\n"
_DEFAULT_BUDGET_TOKENS = 5_440  # 2% of a context window of 272,000
_POLICY_FILE = "agents/openai.yaml"
_POLICY_KEYS = ("policy", "allow_implicit_invocation")


class Codex(Host):
    name = CODEX
    directory_name = ".codex"
    home_variable = "CODEX_HOME"
    search_directories = (".agents", ".codex")
    search_depth = 6
    skill_file_names = ("SKILL.md",)
    loads_nested_skills = True
    always_present = True
    log_directories = ("sessions", "archived_sessions")
    settings_file = "config.toml"
    job_file_pattern = "automations/*/automation.toml"
    lists_namesakes = True
    has_switches = True

    @override
    def find_extra_roots(self, projects: Sequence[Path]) -> list[Root]:
        return [Root(self, self.home / "skills" / ".system")]

    @override
    def find_plugins(self, projects: Sequence[Path]) -> Iterator[Plugin]:
        settings = self.load_settings(projects)
        switches = get_setting(settings, "plugins", default={})
        has_plugins = get_setting(settings, "features", "plugins", default=True)
        for key, versions in find_cached_plugins(self.home / "plugins" / "cache").items():
            directory = max(versions, key=_get_version_order)
            is_enabled = key in switches and get_setting(switches, key, "enabled", default=True)
            yield Plugin(
                host=self.name,
                key=key,
                directory=directory,
                enabled=has_plugins and is_enabled,
                disable_command="",
                manifest=read_manifest(directory, ".codex-plugin", ".claude-plugin"),
            )

    @override
    def is_hidden(self, skill: SkillSpec, installation: SkillInstallation, settings: Any) -> bool:
        is_enabled = get_setting(
            _find_effective_rule(settings, skill, installation), "enabled", default=True
        )
        is_implicit = get_setting(
            read_settings(skill.path / _POLICY_FILE), *_POLICY_KEYS, default=True
        )
        return not (is_enabled and is_implicit)

    @override
    def build_listing_entry(
        self, skill: SkillSpec, installation: SkillInstallation, settings: Any
    ) -> ListingEntry | None:
        if not skill.fields.get("description"):
            return None
        # The listing abbreviates each root, or a plugin's marketplace, as `r0`, `r1` and so on.
        root, cache = installation.root.path, self.home / "plugins" / "cache"
        if root.is_relative_to(cache):
            root = cache / root.relative_to(cache).parts[0]
        path = (installation.path / skill.file.name).relative_to(root).as_posix()
        is_omitted = get_setting(settings, "features", "omit_skill_descriptions", default=True)
        description = "" if is_omitted else " ".join(skill.description.split())
        name = _get_listed_name(skill, installation)
        return ListingEntry(
            name=name,
            prefix=f"- {name}:",
            separator=" ",
            description=description[:MAX_DESCRIPTION_LENGTH],
            suffix=f" (file: r0/{path})",
            origin="bundled" if root.name == ".system" else "other",
        )

    @override
    def get_listing_budget(self, settings: Any, recorded_model: str) -> int:
        token_count: int = get_setting(settings, "skills", "max_context_tokens", default=0)
        return (max(token_count, 0) or _DEFAULT_BUDGET_TOKENS) * CHARACTERS_PER_TOKEN

    @override
    def fit_listing(self, entries: Sequence[ListingEntry], budget: int) -> list[ListingEntry]:
        return fit_codex_listing(entries, budget)

    @override
    def find_recorded_listing(self, projects: Sequence[Path]) -> RecordedListing | None:
        paths = self.home.glob("sessions/**/*.jsonl")
        return find_recorded_listing(paths, parse_codex_transcript, projects)

    @override
    def get_managed_directories(self) -> dict[Path, str]:
        return {
            resolve_path(self.home / "skills" / ".system"): CODEX,
            resolve_path(self.home / "plugins"): "a Codex plugin",
            Path("/etc/codex"): "an administrator",
        }

    @override
    def accepts_settings(self) -> bool:
        return self.home.is_dir()

    @override
    def get_demotion(self, request: DemotionRequest) -> Demotion:
        if request.keeps_name:
            return Demotion.UNSUPPORTED
        # A policy file keeps `$name` working, but would reach everyone who shares the directory.
        installation = request.installation
        is_linked = installation.path.is_symlink() or (installation.path / "agents").is_symlink()
        is_private = installation.root.personal and not (request.is_managed or is_linked)
        return Demotion.EXPLICIT_ONLY if is_private else Demotion.DISABLED

    @override
    def plan_switch(self, switch: Switch, skill: SkillSpec, context: SwitchContext) -> SwitchResult:
        if switch.state in ("on", "off") or switch.demotion is Demotion.DISABLED:
            return self._plan_rule(switch, skill, context)
        return _plan_policy(switch, skill, context)

    def _plan_rule(self, switch: Switch, skill: SkillSpec, context: SwitchContext) -> SwitchResult:
        path = self.home / self.settings_file
        config = context.get_document(path)
        is_disabling = switch.state in ("off", "demoted")
        disabling_rule = {"path": str(resolve_path(skill.file)), "enabled": False}
        rules = get_setting(config, "skills", "config", default=[])
        effective_rule = _find_effective_rule(config, skill, switch.installation)
        if is_disabling and effective_rule.get("enabled") is not False:
            if "path" in effective_rule:
                effective_rule["enabled"] = False
            else:
                skills_table = ensure_container(config, "skills", {}, path)
                ensure_container(skills_table, "config", [], path).append(disabling_rule)
        elif not is_disabling and disabling_rule in rules:
            rules.remove(disabling_rule)
            if not rules:
                del config["skills"]["config"]
            if not config["skills"]:
                del config["skills"]
        elif not is_disabling and "path" in effective_rule:
            effective_rule["enabled"] = True
        else:
            return SwitchResult()
        return SwitchResult(f"switch {{}} {'off' if is_disabling else 'on'} in {path}")


def _get_version_order(directory: Path) -> tuple[bool, list[int]]:
    """Order a plugin's cached versions as Codex does: `local` is preferred, then the highest."""
    return directory.name == "local", [int(part) for part in re.findall(r"\d+", directory.name)]


def _plan_policy(switch: Switch, skill: SkillSpec, context: SwitchContext) -> SwitchResult:
    path = resolve_path(skill.path) / _POLICY_FILE
    if resolve_path(path.parent) != path.parent:
        return SwitchResult(
            warning=f"No effect in Codex for {skill.name}: {path.parent} is a link."
        )
    text = context.get_text(path) or ""
    allow = switch.state == "undemoted"
    is_allowed = get_setting(parse_settings(text, path), *_POLICY_KEYS, default=True)
    if is_allowed == allow or (allow and _MARKER not in text):
        return SwitchResult()
    try:
        text = set_value(text.replace(_MARKER, ""), _POLICY_KEYS, str(allow).lower())
    except yaml.YAMLError:
        text = ""
    if get_setting(parse_settings(text, path), *_POLICY_KEYS, default=not allow) != allow:
        raise InputError("its policy cannot be changed safely", path)
    if allow:
        return SwitchResult(f"list {{}} again ({_POLICY_FILE})", texts={path: text})
    summary = f"unlist {{}} ({_POLICY_FILE} in each; `$name` still works)"
    return SwitchResult(summary, texts={path: _MARKER + text})


def _get_listed_name(skill: SkillSpec, installation: SkillInstallation) -> str:
    name = skill.declared_name or installation.path.name
    return f"{installation.root.plugin}:{name}" if installation.root.plugin else name


def _find_effective_rule(config: Any, skill: SkillSpec, installation: SkillInstallation) -> Any:
    """Return the last `[[skills.config]]` entry that matches `skill`, or an empty one."""
    rules = get_setting(config, "skills", "config", default=[])
    name = _get_listed_name(skill, installation)
    return next((rule for rule in reversed(rules) if _matches_rule(rule, skill, name)), {})


def _matches_rule(rule: object, skill: SkillSpec, listed_name: str) -> bool:
    if path := get_setting(rule, "path", default=""):
        return resolve_path(Path(path).expanduser()) == resolve_path(skill.file)
    name: str = get_setting(rule, "name", default="")
    return name == listed_name
