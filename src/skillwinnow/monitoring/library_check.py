"""`check`: the static analysis of a library, which needs no logs."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from skillwinnow.library import Finding, Library, SkillSpec, count_listing_tokens
from skillwinnow.library.hosts import Listing, estimate_listings
from skillwinnow.library.lint import lint_library
from skillwinnow.library.spec import replace_surrogates
from skillwinnow.similarity import find_similar_descriptions
from skillwinnow.similarity.containment import get_own_entries

MIN_DESCRIPTION_SIMILARITY = 0.4  # cosine similarity of the term vectors
_SEVERITIES = ("error", "warning", "info")


class SkillSummary(Struct):
    """One skill in a `CheckReport`."""

    name: str
    kind: str
    versions: list[str]  # oldest first
    path: str
    tokens: int  # the size of its listing entry


class CheckReport(Struct):
    """The result of `check`."""

    skills: list[SkillSummary]
    findings: list[Finding]  # most severe first
    tokens: int  # the size of the listing, which every request includes
    hosts: list[Listing]  # the listing against the budget of each host that loads it
    passed: bool  # no finding has severity "error"


def check(library: Library | Path | str, *, run_tests: bool = False) -> CheckReport:
    """Lint a library and measure its listing, without logs or a model.

    Args:
        library: The library, or its path.
        run_tests: Also run the skills' tests, which executes their code.

    Returns:
        The skills, the findings by severity, and the listing size for each host.
    """
    if not isinstance(library, Library):
        library = Library.open(library)
    findings = [*lint_library(library), *_find_missing_boundaries(library)]
    hosts = estimate_listings(library)
    for host in hosts:
        if host.over:
            message = f"the listing for {host.host} has {host.full_characters:,} characters"
            findings.append(Finding("", "warning", f"{message}, over its budget ({host.limit})"))
    if run_tests:
        from skillwinnow.runtime import collect_test_findings

        findings += collect_test_findings(library)
    findings.sort(key=lambda finding: (_SEVERITIES.index(finding.severity), finding.skill))
    skills = [_summarize_skill(library, skill) for skill in library]
    passed = all(finding.severity != "error" for finding in findings)
    return CheckReport(skills, findings, sum(skill.tokens for skill in skills), hosts, passed)


def _summarize_skill(library: Library, skill: SkillSpec) -> SkillSummary:
    versions = [entry.version for entry in library.versions(skill.name) if entry.version]
    path = replace_surrogates(str(skill.path))
    return SkillSummary(skill.name, skill.kind, versions, path, count_listing_tokens(skill))


def _find_missing_boundaries(library: Library) -> Iterator[Finding]:
    """Warn about similar descriptions without an exclusion; an agent selects by description."""
    neighbors = find_similar_descriptions(library, MIN_DESCRIPTION_SIMILARITY)
    entries = get_own_entries(library) if neighbors else {}
    for name, neighbor in neighbors.items():
        if entries[name].exclusions:
            continue
        if neighbor in library.find_mentioned_skills(library[name].description):
            continue
        message = f'reads like {neighbor}, and its description has no "not for" boundary'
        yield Finding(name, "warning", message)
