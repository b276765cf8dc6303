"""Stage the edits that a host plans for a switch."""

from skillwinnow.changes.editor import SkillEditor
from skillwinnow.library import SkillSpec
from skillwinnow.library.hosts.base import Switch, SwitchContext


def create_switch_context(editor: SkillEditor) -> SwitchContext:
    change_set = editor.change_set
    projects = editor.library.host_scan.projects
    return SwitchContext(projects, change_set.load_document, change_set.read_text)


def set_switch(editor: SkillEditor, switch: Switch, skill: SkillSpec) -> bool:
    """Add the edits for `switch`, and their description, to `editor`. Return False on a warning."""
    host = switch.installation.root.host
    result = host.plan_switch(switch, skill, create_switch_context(editor))
    for path, text in result.texts.items():
        editor.change_set.write_text(path, text)
    if result.summary:
        editor.describe_change(f"{host.name}: {result.summary}", switch.skill)
    if result.warning and result.warning not in editor.notes:
        editor.notes.append(result.warning)
    return not result.warning
