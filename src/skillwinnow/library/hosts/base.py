"""The interface that each agent host implements.

To add a host, subclass `Host` in a new module and add an instance to `registry.HOSTS`. Only `name`
and `directory_name` are required; project roots also need `search_directories`. A host never
writes: `changes` commits its planned edits.
"""

# The `os.path` predicates return False for a directory that cannot be read.
# ruff: noqa: PTH111, PTH112

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from pathlib import Path
from typing import Any, Literal

from skillwinnow.library.hosts.entries import ListingEntry, build_xml_entry
from skillwinnow.library.hosts.plugins import Plugin
from skillwinnow.library.hosts.settings import ensure_container, get_setting, read_settings
from skillwinnow.library.hosts.transcripts import RecordedListing
from skillwinnow.library.spec import SkillSpec


@dataclass(frozen=True)
class Root:
    """A directory from which a host loads skills."""

    host: Host
    path: Path
    plugin: str = ""  # the plugin or extension that provides it
    is_plugin_enabled: bool = True  # False for a plugin whose skills are loaded on demand
    skill_name: str = ""  # of a skill at the top of a plugin, whose directory names a version

    @property
    def project(self) -> Path | None:
        """PROJECT, for a root of the form PROJECT/DIRECTORY/skills that the host searches."""
        directories = (self.host.directory_name, *self.host.search_directories)
        is_standard = self.path.name == "skills" and self.path.parent.name in directories
        return self.path.parent.parent if is_standard else None

    @property
    def personal(self) -> bool:
        """Whether the host loads this root in every project."""
        return self.host.home in self.path.parents or self.path.parent.parent == Path.home()


@dataclass(frozen=True)
class SkillInstallation:
    """A skill directory as one host loads it from one root."""

    root: Root
    path: Path

    @property
    def host(self) -> str:
        return self.root.host.name

    @property
    def in_use(self) -> bool:
        """False for a shared root, such as `.agents/skills`, of a host that is not installed."""
        host = self.root.host
        return os.path.isdir(host.home) or not host.own_directories.isdisjoint(self.root.path.parts)

    @property
    def name(self) -> str:
        """The invocation name, with the plugin's prefix if there is one."""
        name = (self.root.skill_name if self.path == self.root.path else "") or self.path.name
        return f"{self.root.plugin}:{name}" if self.root.plugin else name


@dataclass(frozen=True)
class HostScan:
    """The project directories around a library, and the roots that the hosts load in them."""

    projects: list[Path]
    roots: list[Root]
    plugins: list[Plugin] = field(default_factory=list)  # enabled or not

    def find_plugin(self, root: Root) -> Plugin | None:
        """Return the plugin that provides `root`, if there is one."""
        for plugin in self.plugins if root.plugin else ():
            if plugin.host == root.host.name and root.path in plugin.skill_paths:
                return plugin
        return None


class Demotion(StrEnum):
    """How a host takes a down-weighted skill out of its listing. The values are stored."""

    UNSUPPORTED = auto()
    NAME_ONLY = auto()  # the listing omits the description
    EXPLICIT_ONLY = auto()  # unlisted, but the user can still invoke it by name
    DISABLED = auto()  # switched off in the host's settings
    PLUGIN_DISABLED = auto()  # its whole plugin is switched off


@dataclass(frozen=True)
class DemotionRequest:
    """The facts from which a host chooses a `Demotion`."""

    skill: SkillSpec
    installation: SkillInstallation
    settings: Any  # from `Host.load_settings`
    is_managed: bool  # another tool owns its files
    keeps_name: bool  # the model must still be able to call it by name


@dataclass(frozen=True)
class Switch:
    """A requested state of one installation in its host's settings."""

    skill: str
    installation: SkillInstallation
    state: Literal["off", "on", "demoted", "undemoted"]
    demotion: Demotion = Demotion.UNSUPPORTED  # the one to set or to revert, if known
    projects: tuple[Path, ...] = ()  # those that list a demoted skill


@dataclass(frozen=True)
class SwitchContext:
    """The in-memory files against which a switch is planned."""

    projects: list[Path]
    get_document: Callable[[Path], Any]  # parsed JSON or TOML, which the host mutates
    get_text: Callable[[Path], str | None]


@dataclass(frozen=True)
class SwitchResult:
    """The outcome of planning a switch. The default means that nothing changes."""

    summary: str = ""  # with `{}` for the names of the skills
    warning: str = ""
    texts: dict[Path, str] = field(default_factory=dict)  # new contents of text files


@dataclass(frozen=True)
class HookSetup:
    """The hooks and permissions that on-demand loading needs. An empty command removes its hook."""

    marker: str  # identifies the commands of earlier setups
    prompt_command: str
    end_command: str
    readable_directories: list[Path]
    previous_rules: list[str]  # `HookResult.read_rules` of the previous setup


@dataclass(frozen=True)
class HookResult:
    summaries: list[str]  # one for each change
    read_rules: list[str]  # the permission rules that belong to the setup


@dataclass(frozen=True)
class UsageRecord:
    """A host's own record of a skill."""

    last_used: float | None = None  # POSIX time
    pinned: bool = False


class Host:
    """An agent that loads skill directories. The defaults describe a host without switches."""

    name: str
    directory_name: str  # of its configuration directory in the user's home
    project_directory_name = ""  # of its directory in a project, if that differs
    home_variable = ""  # the environment variable that relocates that directory
    search_directories: tuple[str, ...] = ()  # loads DIRECTORY/skills, at home and in projects
    search_depth = 1  # directory levels below a root
    skill_file_names: tuple[str, ...] = ("SKILL.md", "skill.md")
    loads_nested_skills = False  # those inside another skill's directory
    personal_roots_first = False
    always_present = False  # whether its shared roots count even if it is not installed
    log_directories: tuple[str, ...] = ()  # relative to `home`
    settings_file = "settings.json"  # relative to `home`
    job_file_pattern = ""  # a glob relative to `home`
    listing_budget: int | None = None  # characters
    max_listed_skills: int | None = None
    max_description_length: int | None = None
    has_xml_listing = False
    lists_namesakes = False  # whether skills of one name in several roots are all listed
    has_switches = False
    has_project_switches = False  # whether `Switch.projects` is supported
    has_plugin_switches = False  # whether a plugin's skills are switched only together
    has_prompt_hook = False  # otherwise a search skill offers the unlisted skills
    disabled_list_keys: tuple[str, ...] = ()  # the setting that lists disabled skills by name
    has_pins = False  # whether `read_usage` reports pins

    @property
    def home(self) -> Path:
        """The configuration directory."""
        path = os.environ.get(self.home_variable) or f"~/{self.directory_name}"
        return Path(path).expanduser().absolute()

    @property
    def own_directories(self) -> set[str]:
        """The names of the directories whose skills are meant for this host."""
        return {self.directory_name, self.project_directory_name or self.directory_name}

    def load_settings(self, projects: Sequence[Path]) -> Any:
        """Return the effective settings in `projects`, which the listing methods receive."""
        return read_settings(self.home / self.settings_file)

    # Roots

    def list_standard_roots(self, projects: Sequence[Path]) -> list[Path]:
        """Return the personal and project roots by precedence, whether or not they exist."""
        is_present = self.always_present or os.path.isdir(self.home)
        names = [n for n in self.search_directories if is_present or n in self.own_directories]
        local = [project / name / "skills" for project in projects for name in names]
        shared = [Path.home() / name for name in names if name not in self.own_directories]
        personal = [directory / "skills" for directory in (self.home, *shared)]
        return personal + local if self.personal_roots_first else local + personal

    def find_extra_roots(self, projects: Sequence[Path]) -> Iterable[Root]:
        """Return the roots that settings add, apart from those of `find_plugins`."""
        return ()

    def find_plugins(self, projects: Sequence[Path]) -> Iterable[Plugin]:
        """Return the installed plugins, whether or not they are enabled."""
        return ()

    def get_plugin_roots(self, plugin: Plugin) -> list[Root]:
        """Return the roots of the skills of `plugin`."""
        return [
            Root(self, path, plugin.name, plugin.enabled, plugin.get_top_level_skill_name(path))
            for path in plugin.skill_paths
        ]

    def expand_roots(self, entries: Iterable[object]) -> list[Root]:
        """Convert configured paths to roots, expanding `~` and variables, relative to `home`."""
        paths = (os.path.expanduser(os.path.expandvars(str(entry))) for entry in entries)
        return [Root(self, self.home / path) for path in paths]

    # Listing

    def is_hidden(self, skill: SkillSpec, installation: SkillInstallation, settings: Any) -> bool:
        """Return whether the host omits `installation` from the model's listing."""
        name = skill.declared_name or installation.path.name
        return name in get_setting(settings, "skills", "disabled", default=[])

    def is_name_only(self, installation: SkillInstallation, settings: Any) -> bool:
        """Return whether a setting removes the description of `installation` from the listing."""
        return False

    def build_listing_entry(
        self, skill: SkillSpec, installation: SkillInstallation, settings: Any
    ) -> ListingEntry | None:
        """Return the entry of a skill that is not hidden, or None if sessions start without it."""
        name, description = installation.name, skill.description
        if self.has_xml_listing:
            return build_xml_entry(name, description, installation.path / skill.file.name)
        entry = ListingEntry(name=name, prefix=f"- {name}", description=description)
        return entry.with_description(description[: self.max_description_length])

    def build_command_entries(
        self, projects: Sequence[Path], plugins: Sequence[Plugin], settings: Any
    ) -> list[ListingEntry]:
        """Return the entries of the commands that are listed with the skills."""
        return []

    def build_bundled_entries(
        self, recorded_entries: Sequence[ListingEntry], settings: Any
    ) -> list[ListingEntry]:
        """Return the entries of skills without files, given the unmatched `recorded_entries`."""
        return []

    def get_listing_budget(self, settings: Any, recorded_model: str) -> int | None:
        """Return the listing's budget in characters, or None if the host documents none."""
        return self.listing_budget

    def fit_listing(self, entries: Sequence[ListingEntry], budget: int) -> list[ListingEntry]:
        """Return `entries` as the model gets them under `budget`."""
        return list(entries)

    def find_recorded_listing(self, projects: Sequence[Path]) -> RecordedListing | None:
        """Return the latest listing in the host's transcripts."""
        return None

    def count_plugin_calls(self) -> Mapping[str, int] | None:
        """Count the recent calls of plugins' MCP tools and agents, or return None if unknown."""
        return None

    # Ownership

    def get_managed_directories(self) -> Mapping[Path, str]:
        """Map each resolved directory that the host or an administrator updates to its owner."""
        return {}

    def find_directory_owner(self, directory: Path) -> str | None:
        """Return the owner that a marker file in `directory` declares for its whole tree."""
        return None

    def find_skill_owner(self, skill: SkillSpec) -> str | None:
        """Return the owner that a marker file in the skill's directory declares."""
        return None

    def read_installed_skills(self, root: Path) -> Mapping[str, str]:
        """Map each skill name that the host's lock files claim in `root` to its installer."""
        return {}

    # State

    def find_logs(self) -> list[Path]:
        """Return the existing directories or files that hold the host's transcripts."""
        return [self.home / name for name in self.log_directories if (self.home / name).is_dir()]

    def read_usage(self) -> Mapping[str, UsageRecord]:
        """Return the host's usage records, by the name under which it stores them."""
        return {}

    def get_usage_key(self, installation: SkillInstallation) -> str | None:
        """Return the installation's key in `read_usage`, or None if any of its names matches."""
        return None

    def list_hook_files(self, projects: Sequence[Path]) -> list[Path]:
        """Return the settings files whose `hooks` may run a skill's scripts."""
        return []

    def list_job_files(self, projects: Sequence[Path]) -> list[Path]:
        """Return the files that may define scheduled jobs."""
        return list(self.home.glob(self.job_file_pattern)) if self.job_file_pattern else []

    # Switches, used only if `has_switches` is set

    def accepts_settings(self) -> bool:
        """Return whether disabling a skill may create or edit the host's settings."""
        return True

    def get_demotion(self, request: DemotionRequest) -> Demotion:
        """Return the effect of the state "demoted"."""
        is_supported = self.has_switches and not request.keeps_name
        return Demotion.DISABLED if is_supported else Demotion.UNSUPPORTED

    def is_switched_off(self, installation: SkillInstallation, settings: Any) -> bool:
        """Return whether the user turned off a demoted skill, in a way that no demotion does."""
        return False

    def list_state_files(self, projects: Sequence[Path]) -> list[Path]:
        """Return the files whose edits may change the roots or the switches."""
        return [self.home / self.settings_file]

    def plan_switch(self, switch: Switch, skill: SkillSpec, context: SwitchContext) -> SwitchResult:
        """Plan the edits for `switch` in memory, preserving all other settings.

        Raises:
            InputError: A settings file does not have the documented structure.
        """
        if switch.state == "undemoted" and switch.demotion is Demotion.UNSUPPORTED:
            return SwitchResult()
        path = self.home / self.settings_file
        name = skill.declared_name or switch.installation.path.name
        is_disabled = switch.state in ("off", "demoted")
        self.set_disabled(context.get_document(path), name, is_disabled, path)
        return SwitchResult(f"switch {{}} {'off' if is_disabled else 'on'} in {path}")

    def set_disabled(self, settings: Any, name: str, is_disabled: bool, path: Path) -> None:
        """Edit `settings`, the document at `path`, for the default `plan_switch`."""
        *parent_keys, list_key = self.disabled_list_keys
        for key in parent_keys:
            settings = ensure_container(settings, key, {}, path)
        names = ensure_container(settings, list_key, [], path)
        if is_disabled != (name in names):
            names[:] = [*names, name] if is_disabled else [n for n in names if n != name]

    def can_switch_plugin(self, plugin: Plugin, projects: Sequence[Path]) -> bool:
        """Return whether `plan_plugin_switch` takes effect, and the plugin's skills get offered."""
        return False

    def plan_plugin_switch(self, plugin: Plugin, is_enabled: bool, context: SwitchContext) -> Path:
        """Plan to enable or disable `plugin`, and return the settings file that changes."""
        raise NotImplementedError

    def list_prompt_commands(self, marker: str) -> list[str]:
        """Return the commands of the user's prompt hooks that contain `marker`."""
        return []

    def plan_hooks(self, setup: HookSetup, context: SwitchContext) -> HookResult:
        """Plan the edits for `setup`. It is required if `has_prompt_hook` is set."""
        raise NotImplementedError


def is_manual_or_disabled(skill: SkillSpec, installation: SkillInstallation, settings: Any) -> bool:
    """Implement `Host.is_hidden` by the frontmatter and `skills.entries.NAME.enabled`."""
    name = skill.declared_name or installation.path.name
    is_enabled = get_setting(settings, "skills", "entries", name, "enabled", default=True)
    return skill.is_manual_only or not is_enabled
