"""Version numbers, the ranges that dependencies ask for, and migration windows."""

import operator
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, timedelta
from functools import lru_cache
from typing import NamedTuple

import semver
from msgspec import Struct

from skillwinnow.library.files import parse_bool
from skillwinnow.library.spec import SkillSpec

DEFAULT_MIGRATION_WINDOW = timedelta(days=30)  # where `deprecated` has `since` but no `until`
_DATE = re.compile(r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)(?!\d)")
_CONSTRAINT = re.compile(r"(===?|[<>!~]=|[<>=^~]|)(.+?)((?:\.[xX*])*)")
_COMPARISONS: dict[str, Callable[[Version, Version], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class Version(NamedTuple):
    """A version, ordered by Semantic Versioning precedence."""

    semantic: semver.Version
    revision: tuple[int, ...] = ()  # numbers that SemVer lacks: the 4 of 1.2.3.4 or 1.2.3.post4

    @property
    def release(self) -> tuple[int, int, int]:
        return self.semantic.major, self.semantic.minor, self.semantic.patch

    @property
    def is_prerelease(self) -> bool:
        return self.semantic.prerelease is not None


LOWEST_VERSION = Version(semver.Version(0, prerelease="0"))


class Deprecation(Struct, frozen=True):
    until: date | None  # the last day of the migration window; None leaves it open
    use: str = ""  # what to call instead
    reason: str = ""

    def has_ended(self, today: date | None = None) -> bool:
        return self.until is not None and self.until < (today or date.today())


@lru_cache(maxsize=4096)
def parse_version(text: str | None) -> Version | None:
    """Parse SemVer, with optional `v`, minor and patch, or else PEP 440. None if it is neither."""
    text = (text or "").strip().lower().removeprefix("v")
    with suppress(ValueError):
        return Version(semver.Version.parse(text, optional_minor_and_patch=True))
    with suppress(ValueError):
        return _parse_python_version(text)
    return None


def _parse_python_version(text: str) -> Version:
    """Convert spellings such as 1.0rc1, 2027.01.05 and 1.2.3.4. Raises ValueError."""
    from packaging.version import Version as PythonVersion

    parsed = PythonVersion(text)
    identifiers = parsed.pre or (() if parsed.dev is None else (0, "dev", parsed.dev))
    prerelease = ".".join(map(str, identifiers)) or None
    revision = parsed.release[3:] if any(parsed.release[3:]) else ()
    if parsed.post is not None:
        revision = (*revision, 0, parsed.post)
    return Version(semver.Version(parsed.major, parsed.minor, parsed.micro, prerelease), revision)


def get_version_key(skill: SkillSpec) -> Version:
    return parse_version(skill.version) or LOWEST_VERSION


def split_dependency(requirement: str) -> tuple[str, str]:
    """Split `name`, `name@1.0.0` or `name@>=1.0,<2` into a name and a version range."""
    name, version_range = re.split(r"(?<=.)(?:@|(?=[<>=!~^])|\Z)", requirement + " ", maxsplit=1)
    return name.strip(), version_range.strip()


def satisfies(version: str | None, version_range: str) -> bool:
    """Return whether `version` meets every constraint of `version_range`.

    As in npm, a pre-release matches only a range that names a pre-release of the same release.

    Raises:
        ValueError: `version_range` is neither a version nor a range.
    """
    if version_range in ("", "*", "latest", version):
        return True
    compact_range = re.sub(r"(?<=[<>=^~])\s+", "", version_range)
    constraints = [
        _parse_constraint(text) for text in re.split(r"[,\s]+", compact_range.strip(", "))
    ]
    if (parsed := parse_version(version)) is None:
        return False
    if parsed.is_prerelease and not any(
        bound.is_prerelease and bound.release == parsed.release for _, bound, _ in constraints
    ):
        return False
    return all(constraint.allows(parsed) for constraint in constraints)


class _Constraint(NamedTuple):
    symbol: str
    bound: Version
    prefix_length: int  # leading numbers that must equal the bound's; 0 requires the whole version

    def allows(self, version: Version) -> bool:
        if self.symbol in _COMPARISONS:
            return _COMPARISONS[self.symbol](version, self.bound)
        length = self.prefix_length
        same_prefix = version.release[:length] == self.bound.release[:length]
        matches = same_prefix and version >= self.bound if length else version == self.bound
        return not matches if self.symbol == "!=" else matches


def _parse_constraint(text: str) -> _Constraint:
    match = _CONSTRAINT.fullmatch(text)
    if not match or (bound := parse_version(match[2])) is None:
        raise ValueError("not a version or a range such as 1.2.0 or >=1.0,<2")
    symbol, written, wildcard = match.groups()
    number_count = re.split(r"[-+]", written)[0].count(".") + 1
    if symbol == "^":
        first_nonzero = next((index for index, number in enumerate(bound.release) if number), 2)
        prefix_length = min(first_nonzero + 1, number_count)
    elif symbol == "~":
        prefix_length = min(2, number_count)
    elif symbol == "~=":
        prefix_length = max(1, number_count - 1)
    else:
        prefix_length = number_count if wildcard else 0
    return _Constraint(symbol, bound, prefix_length)


def parse_deprecation(skill: SkillSpec) -> Deprecation | None:
    """Parse the `deprecated` field. Raises ValueError if it is invalid."""
    value = skill.fields.get("deprecated")
    if value is None or parse_bool(value) is False:
        return None
    if not isinstance(value, dict):
        key = "until" if re.match(r"\d+[-/.年]\d", str(value)) else "reason"
        value = {} if parse_bool(value) else {key: value}
    if unknown := sorted(value.keys() - {"since", "until", "use", "reason"}):
        raise ValueError(f"unknown key {unknown[0]!r}; the keys are since, until, use and reason")
    since, until = (_parse_date(value.get(key)) for key in ("since", "until"))
    use, reason = (str(value.get(key) or "") for key in ("use", "reason"))
    return Deprecation(until or (since + DEFAULT_MIGRATION_WINDOW if since else None), use, reason)


def format_deprecation_warning(skill: SkillSpec, today: date | None = None) -> str | None:
    """Return the warning for callers of `skill`, or None if it is not deprecated."""
    if not (window := parse_deprecation(skill)):
        return None
    parts = [
        f"{format_skill_version(skill)} is deprecated"
        + (f" ({window.reason})" if window.reason else "")
    ]
    if window.until:
        verb = "ended" if window.has_ended(today) else "ends"
        parts.append(f"its migration window {verb} on {window.until}")
    return "; ".join(parts + ([f"use {window.use}"] if window.use else []))


def format_skill_version(skill: SkillSpec) -> str:
    return f"{skill.name}@{skill.version}" if skill.version else skill.name


def _parse_date(value: object) -> date | None:
    if value is None:
        return None
    if not (match := _DATE.match(str(value))) or match[1] == "9999":
        raise ValueError(f"{value!r} is not a date with the year first, such as 2027-03-31")
    return date(*map(int, match.groups()))
