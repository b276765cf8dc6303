"""Convert text changes into a plan's edits, and edits into diffs."""

from collections.abc import Sequence
from difflib import unified_diff

import yaml
from msgspec.structs import replace
from rapidfuzz.distance import Postfix, Prefix

from skillwinnow.core.errors import InputError
from skillwinnow.curation.plan import Decision, Edit
from skillwinnow.library import SkillSpec, read_skill, yaml_text
from skillwinnow.library.files import parse_yaml, read_text
from skillwinnow.library.frontmatter import FRONTMATTER
from skillwinnow.library.spec import MAX_DESCRIPTION_LENGTH


class RewriteRejectedError(Exception):
    """A rewrite failed validation. The message is shown to the model and to the user."""


def compute_edit(file: str, before: str, after: str) -> Edit:
    """Return an edit of the changed lines, with enough context to be unique in `before`."""
    old_lines, new_lines = before.splitlines(keepends=True), after.splitlines(keepends=True)
    prefix = Prefix.similarity(old_lines, new_lines)
    suffix = Postfix.similarity(old_lines[prefix:], new_lines[prefix:])
    while True:
        old_text = "".join(old_lines[prefix : len(old_lines) - suffix])
        # `str.count` misses overlapping occurrences, so compare the first and last index.
        is_unique = old_text and before.find(old_text) == before.rfind(old_text)
        if is_unique or prefix == suffix == 0:
            return Edit(file, old_text, "".join(new_lines[prefix : len(new_lines) - suffix]))
        prefix, suffix = max(0, prefix - 1), max(0, suffix - 1)


def reword_skill(
    skill: SkillSpec, description: str, boundaries: Sequence[str] = (), body: str | None = None
) -> tuple[SkillSpec, Edit]:
    """Return the skill with a new description, added `boundaries` or a new body, and the edit."""
    if len(description) > max(MAX_DESCRIPTION_LENGTH, len(skill.description)):
        raise RewriteRejectedError(
            f"the description would exceed {MAX_DESCRIPTION_LENGTH:,} characters"
        )
    lines = (*skill.not_suitable_for, *boundaries)
    new = replace(skill, description=description, not_suitable_for=lines, body=body or skill.body)
    if skill.kind == "tool":
        return new, Edit(skill.file.name, skill.description, description)
    try:
        before = read_text(skill.file)
        if skill.kind == "package":
            after = _edit_manifest(before, skill, new)
        else:
            after = _edit_instructions(before, skill, description, body)
    except (InputError, yaml.YAMLError, TypeError) as error:
        raise RewriteRejectedError(f"its file cannot be rewritten safely: {error}") from None
    return new, compute_edit(skill.file.name, before, after)


def _edit_manifest(text: str, original: SkillSpec, reworded: SkillSpec) -> str:
    if reworded.description != original.description:
        description = yaml_text.quote_string(reworded.description)
        text = yaml_text.set_in_manifest(text, "description", description)
    if len(reworded.not_suitable_for) > len(original.not_suitable_for):
        items = ", ".join(map(yaml_text.quote_string, reworded.not_suitable_for))
        text = yaml_text.set_in_manifest(text, "not_suitable_for", f"[{items}]")
    parse_yaml(text)  # raises if the edit broke the syntax
    return text


def _edit_instructions(text: str, skill: SkillSpec, description: str, body: str | None) -> str:
    text = yaml_text.set_description(text, skill.path.name, description)
    if body and (frontmatter := FRONTMATTER.match(text)):
        text = f"{frontmatter[0]}\n{body.strip()}\n"
    parsed_skill, _ = read_skill(skill.path, text)
    if parsed_skill.description != description:
        raise RewriteRejectedError("its description cannot be rewritten safely")
    return text


def diff(decision: Decision) -> str:
    """Format a decision's edits as a unified diff.

    Args:
        decision: A decision of a plan.

    Returns:
        The diff, or "" if there are no edits. Line numbers are relative to each edit.
    """
    lines: list[str] = []
    for edit in decision.edits:
        name = f"{decision.skill}/{edit.file}"
        lines += unified_diff(edit.old.splitlines(), edit.new.splitlines(), name, name, lineterm="")
    return "\n".join(lines)
