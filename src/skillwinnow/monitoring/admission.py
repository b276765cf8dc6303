"""`admit`: accept a new skill on probation, merge it into an existing one, or reject it."""

import json
import re
from functools import partial
from pathlib import Path
from typing import Literal

from msgspec import Struct

from skillwinnow import changes
from skillwinnow.core.errors import InputError
from skillwinnow.curation import Decision, Edit, Plan
from skillwinnow.curation.removal_policy import find_mergeable_pairs
from skillwinnow.estimation.results import format_count
from skillwinnow.library import Finding, Library, SkillSpec, read_skill
from skillwinnow.library.files import read_text
from skillwinnow.library.lint import lint_skill
from skillwinnow.library.parsers import ParsedSkill, read_tools
from skillwinnow.library.spec import StrictHostFinding
from skillwinnow.monitoring import probation
from skillwinnow.monitoring.routing_impact import (
    MIN_DIVERTED_REQUESTS,
    RoutingLoss,
    estimate_routing_losses,
)
from skillwinnow.monitoring.shortlist import select_comparison_skills
from skillwinnow.runs import Runs, read_runs
from skillwinnow.similarity import Overlap, find_overlap_with

MAX_REPORTED_SKILLS = 3
_STANDALONE_FILE = re.compile(r"(?!skill\.md$).+\.md", re.IGNORECASE)
_DIRECTORY_NAME = re.compile(r"\w[\w.-]{0,63}")


class Admission(Struct, kw_only=True):
    """The result of `admit`.

    Attributes:
        skill: The candidate's name.
        verdict: The decision.
        into: For a merge, the existing skill that the candidate duplicates.
        reasons: The deciding reason, followed by warnings.
        takes: The logged requests that the candidate would divert from other skills.
        changes: The changes made to the library, if `apply` was true.
    """

    skill: str
    verdict: Literal["probation", "merge", "reject"]
    into: str | None = None
    reasons: list[str]
    takes: list[RoutingLoss] = []
    changes: list[str] = []


def admit(
    library: Library | Path | str,
    candidate: Path | str | None = None,
    *,
    text: str | None = None,
    runs: Runs | None = None,
    run_tests: bool = False,
    apply: bool = False,
) -> Admission:
    """Evaluate a new skill: accept it on probation, merge it, or reject it.

    Args:
        library: The library, or its path.
        candidate: A skill's directory or file, or the name of a skill in the library.
        text: The text of a SKILL.md, as an alternative to `candidate`.
        runs: The logged runs, by default the ingested ones.
        run_tests: Run the skill's tests, which executes its code.
        apply: Change the library according to the verdict.

    Returns:
        The verdict and its reasons.

    Raises:
        InputError: Not exactly one of `candidate` and `text` is given, or `candidate` is not a
            single skill.
    """
    if (candidate is None) == (text is None):
        raise InputError("pass exactly one of a skill's path and the text of a SKILL.md")
    library = library if isinstance(library, Library) else Library.open(library)
    runs = read_runs(library=library) if runs is None else runs
    if candidate is not None and _STANDALONE_FILE.fullmatch(Path(candidate).name):
        text, candidate = read_text(Path(candidate)), None
    if text is None:
        skill, findings = _read_candidate(library, candidate)
    else:
        text = text.removeprefix("\ufeff")
        skill, findings = _parse_candidate(library, text)
    versions = library.versions(skill.name) if skill.name in library else []
    other_versions = [version for version in versions if version is not skill]
    is_installed = len(other_versions) < len(versions)
    result = _evaluate_candidate(library, skill, findings, other_versions, runs, run_tests)
    if result.verdict == "probation" and not other_versions:
        probation.start_probation(library, skill.name)
    # Removing a skill because of one invalid version would also remove its other versions.
    if apply and not (is_installed and other_versions):
        result.changes = _apply_admission(library, skill, result, is_installed, text)
    return result


def _read_candidate(library: Library, candidate: Path | str | None) -> ParsedSkill:
    """Read a skill by name or path. For an installed skill, return the library's instance."""
    path, name = Path(candidate or ""), str(candidate)
    if name in library and not path.exists():
        return library[name], [finding for finding in library.findings if finding.skill == name]
    if path.suffix.lower() == ".json":
        if len(tools := read_tools(path, lone=True)) != 1:
            raise InputError(f"contains {len(tools)} tools; `admit` evaluates exactly one", path)
        return tools[0]
    if path.is_file() and path.stem.lower() not in ("skill", "manifest"):
        raise InputError("not a skill; pass a skill directory, a .md file or a .json tool", path)
    skill, findings = read_skill(path)
    for newest in library:
        for installed in library.versions(newest.name):
            if installed.description == skill.description and installed.file.samefile(skill.file):
                return installed, findings
    return skill, findings


def _parse_candidate(library: Library, text: str) -> ParsedSkill:
    skill, findings = read_skill(library.path / "unnamed", text)
    if _DIRECTORY_NAME.fullmatch(skill.declared_name):
        return read_skill(library.path / skill.declared_name, text)
    error = Finding(skill.name, "error", "it has no `name` that is valid as a directory name")
    return skill, [*findings, error]


def _evaluate_candidate(
    library: Library,
    skill: SkillSpec,
    findings: list[Finding],
    other_versions: list[SkillSpec],
    runs: Runs,
    run_tests: bool,
) -> Admission:
    other_skills = [other for other in library if other.name != skill.name]
    extended_library = library.replace(skills=[*other_skills, *other_versions, skill])
    findings = list(dict.fromkeys([*findings, *lint_skill(extended_library, skill)]))
    errors = _list_errors(skill, findings, other_versions)
    if run_tests and not errors:
        errors = _list_test_failures(extended_library, skill)
    if errors:
        result = Admission(skill=skill.name, verdict="reject", reasons=errors)
    elif other_versions:
        reason = "a valid new version; `curate` compares it with the previous one, and can revert"
        result = Admission(skill=skill.name, verdict="probation", reasons=[reason])
    else:
        result = _compare_with_library(skill, library, extended_library, runs)
    if skill.kind == "package" and not run_tests and not errors:
        result.reasons.append("its tests were not run")
    warnings = [finding.message for finding in findings if finding.severity == "warning"]
    result.reasons = list(dict.fromkeys(result.reasons + warnings))
    return result


def _list_errors(
    skill: SkillSpec, findings: list[Finding], other_versions: list[SkillSpec]
) -> list[str]:
    errors = [
        finding.message
        for finding in findings
        if finding.severity == "error" or isinstance(finding, StrictHostFinding)
    ]
    if not skill.fields.get("description"):
        errors.append("it has no description, so an agent would never select it")
    is_new_version = skill.kind == "package" and all(
        other.version not in (None, skill.version) for other in other_versions
    )
    if other_versions and not is_new_version:
        errors.append(f"the library already has a skill of this name, in {other_versions[-1].path}")
    return errors


def _list_test_failures(library: Library, skill: SkillSpec) -> list[str]:
    from skillwinnow.runtime import run_tests

    failures = [outcome for outcome in run_tests(library, [skill.name]) if not outcome.passed]
    return [f"{outcome.test} of {outcome.skill} fails: {outcome.message}" for outcome in failures]


def _compare_with_library(
    skill: SkillSpec, library: Library, extended_library: Library, runs: Runs
) -> Admission:
    """Check whether a valid skill duplicates an existing one or diverts its requests."""
    shortlist = [library[name] for name in select_comparison_skills(library, skill)]
    overlaps = find_overlap_with(library.replace(skills=shortlist), skill)
    if merge := _propose_merge(skill, extended_library, overlaps):
        return merge
    losses = estimate_routing_losses(library, skill, runs)
    max_fraction = library.config.admit.max_taken
    severe_losses = [
        loss
        for loss in losses
        if loss.requests >= max(MIN_DIVERTED_REQUESTS, max_fraction * loss.of)
    ]
    loss_reasons = [
        f"it would take {loss.requests} of {format_count(loss.of, 'logged request')} from "
        f"{loss.skill}, whose success rate is {loss.success:.0%}"
        for loss in (severe_losses or losses)[:MAX_REPORTED_SKILLS]
    ]
    if severe_losses:
        reasons = [*loss_reasons, "narrow its description, or state what it is not for"]
        return Admission(skill=skill.name, verdict="reject", reasons=reasons, takes=losses)
    summary = "it is valid and not a duplicate"
    if not runs.has_query.any():
        summary += "; the logs have no requests to test its effect on routing"
    reasons = [summary, *loss_reasons]
    if overlaps:
        first, second = overlaps[0].skills
        neighbor = second if first == skill.name else first
        reasons.append(f"it is similar to {neighbor}: {overlaps[0].reason}")
    return Admission(skill=skill.name, verdict="probation", reasons=reasons, takes=losses)


def _propose_merge(skill: SkillSpec, library: Library, overlaps: list[Overlap]) -> Admission | None:
    # Only these skills affect mergeability, and finding each skill's owner reads the disk.
    paired_names = {name for overlap in overlaps for name in overlap.skills}
    relevant = [other for other in library if other.name in paired_names or other.dependencies]
    thresholds = library.config.get_thresholds(None)
    for overlap in find_mergeable_pairs(library.replace(skills=relevant), overlaps, thresholds):
        if target := next((name for name in overlap.survivors if name != skill.name), None):
            reason = f"it duplicates {target}: {overlap.reason}"
            return Admission(skill=skill.name, verdict="merge", into=target, reasons=[reason])
    return None


def _apply_admission(
    library: Library, skill: SkillSpec, result: Admission, is_installed: bool, text: str | None
) -> list[str]:
    """Apply the verdict. A skill is added before it is merged, which preserves its files."""
    decisions = []
    decide = partial(Decision, skill=skill.name, finding="admission", reason=result.reasons[0])
    if not is_installed and result.verdict != "reject":
        directory = f"{skill.name}/{skill.version}" if skill.kind == "package" else None
        content = json.dumps(skill.fields) if skill.kind == "tool" else text
        edits = [] if content is None else [Edit("SKILL.md", "", content)]
        source = str(skill.path) if content is None else None
        decisions.append(decide(action="add", folder=directory, edits=edits, source=source))
    if result.verdict == "merge":
        decisions.append(decide(action="merge", into=result.into, evidence="content"))
    elif result.verdict == "reject" and is_installed:
        decisions.append(decide(action="remove", evidence="content"))
    roots = [str(root) for root in library.roots]
    descriptions = []
    for decision in decisions:
        plan = Plan(library=roots[0], roots=roots, decisions=[decision])
        descriptions += changes.apply(plan, library=plan.library).changes
    return descriptions
