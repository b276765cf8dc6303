"""Plan edits to Claude Code's personal settings. A project's shared file is never edited."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from skillwinnow.library.hosts.base import (
    Demotion,
    HookResult,
    HookSetup,
    Switch,
    SwitchContext,
    SwitchResult,
)
from skillwinnow.library.hosts.settings import ensure_container, get_setting, read_settings
from skillwinnow.library.spec import SkillSpec

_OVERRIDES = "skillOverrides"
_LOCAL_SETTINGS = ".claude/settings.local.json"
_SHARED_SETTINGS = ".claude/settings.json"
_DEMOTION_VALUES = {Demotion.NAME_ONLY: "name-only", Demotion.EXPLICIT_ONLY: "user-invocable-only"}
# The Skill tool interprets these frontmatter keys and inline commands; the Read tool does not.
_SKILL_TOOL_KEYS = {"agent", "allowed-tools", "context", "effort", "hooks", "model"}
_INLINE_COMMAND = re.compile(r"(?m)(?:^|\s)!`[^`\n]+`|^```!")
_HOOK_TIMEOUT_SECONDS = 5


def requires_skill_tool(skill: SkillSpec) -> bool:
    """Return whether `skill` behaves differently when the model reads its file."""
    return bool(_SKILL_TOOL_KEYS & skill.fields.keys() or _INLINE_COMMAND.search(skill.body))


def plan_override(switch: Switch, user_path: Path, context: SwitchContext) -> SwitchResult:
    """Set or clear the `skillOverrides` entry of a skill that belongs to no plugin."""
    name, root = switch.installation.name, switch.installation.root
    own_path = user_path if root.personal else root.path.parent.parent / _LOCAL_SETTINGS
    if switch.state == "demoted":
        value = _DEMOTION_VALUES[switch.demotion]
        _set_override(context, own_path, name, value)
        for project in switch.projects:
            _set_override(context, project / _LOCAL_SETTINGS, name, "on")
        new_files = [own_path, *(project / _LOCAL_SETTINGS for project in switch.projects)]
        verb = "list only the name of" if switch.demotion is Demotion.NAME_ONLY else "unlist"
        summary = f'{verb} {{}} ("{value}" in {own_path})'
        if switch.projects:
            summary += f", except in {', '.join(map(str, switch.projects))}"
        return SwitchResult(summary, texts=_exclude_from_git(new_files, context))
    if switch.state == "off":
        # A project's entry takes precedence over the user's.
        paths = [own_path, *_find_overriding_files(context.projects, name, user_path)]
        for path in paths:
            _set_override(context, path, name, "off")
        return SwitchResult(
            f"switch {{}} off in {own_path}", texts=_exclude_from_git(paths, context)
        )
    return _lift_override(switch, own_path, user_path, context)


def _lift_override(
    switch: Switch, own_path: Path, user_path: Path, context: SwitchContext
) -> SwitchResult:
    name = switch.installation.name
    # Without a recorded demotion, only the value that release 0.1.0 wrote is lifted.
    value = "off" if switch.state == "on" else _DEMOTION_VALUES.get(switch.demotion, "name-only")
    for project in switch.projects:
        _clear_override(context, project / _LOCAL_SETTINGS, name, "on")
    local_paths = [project / _LOCAL_SETTINGS for project in context.projects]
    changed = [
        path
        for path in dict.fromkeys([own_path, *local_paths])
        if _clear_override(context, path, name, value)
    ]
    for project in context.projects:
        shared_path = project / _SHARED_SETTINGS
        if shared_path != user_path and _read_override(shared_path, name) == value:
            _set_override(context, project / _LOCAL_SETTINGS, name, "on")
            changed.append(project / _LOCAL_SETTINGS)
    if not changed:
        return SwitchResult()
    return SwitchResult(
        f"list {{}} again in {changed[0]}", texts=_exclude_from_git(changed, context)
    )


def plan_deny_rule_removal(switch: Switch, user_path: Path, context: SwitchContext) -> SwitchResult:
    """Remove the rules with which release 0.1.0 blocked a plugin's skill."""
    name = switch.installation.name
    rules = [f"Skill({name})", f"Skill({name} *)"]
    denied = get_setting(context.get_document(user_path), "permissions", "deny", default=[])
    if not any(rule in denied for rule in rules):
        return SwitchResult()
    denied[:] = [rule for rule in denied if rule not in rules]
    return SwitchResult(f"allow {{}} again in {user_path}")


def plan_hook_setup(setup: HookSetup, user_path: Path, context: SwitchContext) -> HookResult:
    """Implement `Host.plan_hooks`."""
    settings = context.get_document(user_path)
    summaries = []
    for event, command, purpose in [
        ("UserPromptSubmit", setup.prompt_command, "offers unlisted skills that fit a prompt"),
        ("SessionEnd", setup.end_command, "ingests transcripts when a conversation ends"),
    ]:
        if list_hook_commands(settings, event, setup.marker) != ([command] if command else []):
            verb = "install" if command else "remove"
            summaries.append(f"{verb} the {event} hook in {user_path}, which {purpose}")
            _remove_hooks(settings, event, setup.marker)
            if command:
                hooks = ensure_container(settings, "hooks", {}, user_path)
                hook = {"type": "command", "command": command, "timeout": _HOOK_TIMEOUT_SECONDS}
                ensure_container(hooks, event, [], user_path).append({"hooks": [hook]})
    rules = [_format_read_rule(directory) for directory in setup.readable_directories]
    allowed = list(get_setting(settings, "permissions", "allow", default=[]))
    user_rules = [rule for rule in allowed if rule not in setup.previous_rules]
    own_rules = [rule for rule in rules if rule not in user_rules]
    new_allowed = [rule for rule in allowed if rule in user_rules or rule in own_rules]
    new_allowed += [rule for rule in own_rules if rule not in allowed]
    if new_allowed != allowed:
        permissions = ensure_container(settings, "permissions", {}, user_path)
        ensure_container(permissions, "allow", [], user_path)[:] = new_allowed
    for verb, changed_rules in [
        ("allow", [rule for rule in own_rules if rule not in allowed]),
        ("stop allowing", [rule for rule in allowed if rule not in new_allowed]),
    ]:
        if changed_rules:
            summaries.append(f"{verb} {', '.join(changed_rules)}")
    return HookResult(summaries, own_rules)


def list_hook_commands(settings: Any, event: str, marker: str) -> list[str]:
    """Return the commands of the hooks for `event` that contain `marker`."""
    return [
        command
        for group in get_setting(settings, "hooks", event, default=[])
        for hook in get_setting(group, "hooks", default=[])
        if marker in (command := get_setting(hook, "command", default=""))
    ]


def _remove_hooks(settings: Any, event: str, marker: str) -> None:
    groups = get_setting(settings, "hooks", event, default=[])
    for group in list(groups):
        hooks = get_setting(group, "hooks", default=[])
        kept = [hook for hook in hooks if marker not in get_setting(hook, "command", default="")]
        if kept != hooks:
            hooks[:] = kept
            if not kept:
                groups.remove(group)
            if not groups:
                del settings["hooks"][event]


def _format_read_rule(directory: Path) -> str:
    """Format a rule in gitignore syntax, where `//` starts an absolute path."""
    path = re.sub(r"^(\w):", lambda drive: f"/{drive[1].lower()}", directory.as_posix())
    return f"Read(/{re.sub(r'[][*?\\]', r'\\\g<0>', path)}/**)"


def _read_override(path: Path, name: str) -> str:
    value: str = get_setting(read_settings(path), _OVERRIDES, name, default="")
    return value


def _set_override(context: SwitchContext, path: Path, name: str, value: str) -> None:
    ensure_container(context.get_document(path), _OVERRIDES, {}, path)[name] = value


def _clear_override(context: SwitchContext, path: Path, name: str, value: str) -> bool:
    """Delete the entry `name` if it equals `value`, and return whether it did."""
    overrides = get_setting(context.get_document(path), _OVERRIDES, default={})
    if overrides.get(name) != value:
        return False
    del overrides[name]
    return True


def _find_overriding_files(projects: Sequence[Path], name: str, user_path: Path) -> list[Path]:
    """Return the personal settings file of each project that has an entry for `name`."""
    return [
        project / _LOCAL_SETTINGS
        for project in projects
        if any(
            project / file != user_path and _read_override(project / file, name)
            for file in (_SHARED_SETTINGS, _LOCAL_SETTINGS)
        )
    ]


def _exclude_from_git(paths: Sequence[Path], context: SwitchContext) -> dict[Path, str]:
    """Return the texts that hide each new personal settings file among `paths` from git."""
    texts = {}
    for path in paths:
        exclude_path = path.parent.parent.resolve() / ".git/info/exclude"
        if path.match(_LOCAL_SETTINGS) and not path.exists() and exclude_path.parent.is_dir():
            lines = (context.get_text(exclude_path) or "").splitlines()
            if _LOCAL_SETTINGS not in lines:
                texts[exclude_path] = "\n".join([*lines, _LOCAL_SETTINGS, ""])
    return texts
