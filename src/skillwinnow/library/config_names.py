"""Validate the names in skillwinnow.toml against the library and its logs."""

from collections.abc import Collection
from difflib import get_close_matches

from skillwinnow.core.errors import InputError
from skillwinnow.library.config import FILE_NAME
from skillwinnow.library.library import Library
from skillwinnow.library.names import normalize_name

MIN_TYPO_SIMILARITY = 0.85


def check_pins(library: Library) -> None:
    """Raise InputError if a pin matches no skill, and so may leave its skill unprotected.

    With several roots, a pin may name a skill of another project or of an uninstalled plugin.
    Such a pin is an error only if it resembles the name of an unpinned skill.
    """
    errors = []
    for pin in filter(None, library.config.pins):
        if library.resolve(pin) or pin in library.config.disabled:
            continue
        unpinned = {normalize_name(s.name): s.name for s in library if s.name not in library.pinned}
        if len(library.roots) == 1 or get_close_matches(
            normalize_name(pin), unpinned, 1, MIN_TYPO_SIMILARITY
        ):
            errors.append(_describe_unmatched_name(library, "pin", pin))
    if errors:
        raise InputError("\n".join([*errors, "Correct or delete each pin that matches no skill."]))


def check_task_types(configured: Collection[str], logged: Collection[str]) -> None:
    """Raise InputError if a `configured` task type is a misspelling of a `logged` one."""
    unconfigured = {normalize_name(name): name for name in logged if name not in configured}
    for name in configured:
        similar = get_close_matches(normalize_name(name), unconfigured, 1, MIN_TYPO_SIMILARITY)
        if name not in logged and similar:
            raise InputError(
                f"{FILE_NAME}: [thresholds.by_type.{name}] matches no logged task type; "
                f"did you mean {unconfigured[similar[0]]}?"
            )


def describe_unmatched_names(library: Library) -> list[str]:
    """Return a message for each pin, weight, alias target or disabled name that has no effect."""
    config = library.config
    names = [("pin", name) for name in config.pins]
    names += [("weight", name) for name in config.weights]
    names += [(f"alias {old} of", new) for old, new in config.aliases.items()]
    messages = [
        _describe_unmatched_name(library, setting, name)
        for setting, name in names
        if not library.resolve(name) and name not in config.disabled
    ]
    # A disabled skill is absent from the library, so only a similar loaded name reveals a typo.
    disabled_names = {f.skill for f in library.findings if f.skill not in library}
    # `apply` disables the tools that it deletes from a list, and these often have similar names.
    loaded_names = [normalize_name(skill.name) for skill in library if skill.kind != "tool"]
    messages += [
        _describe_unmatched_name(library, "disabled name", name)
        for name in config.disabled
        if disabled_names.isdisjoint((name, name.rpartition(":")[2]))
        and get_close_matches(normalize_name(name), loaded_names, 1, MIN_TYPO_SIMILARITY)
    ]
    return messages


def _describe_unmatched_name(library: Library, setting: str, name: str) -> str:
    nearest = library.suggest_name(name)
    hint = f"; did you mean {nearest}?" if nearest else ""
    return f"{FILE_NAME}: the {setting} {name} matches no skill{hint}"
