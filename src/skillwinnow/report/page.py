"""Render the HTML report: one file that contains its data, style sheet and scripts."""

import base64
import hashlib
import html
import json
from importlib.resources import files
from string import Template

import msgspec
from msgspec import Struct

from skillwinnow.curation.plan import Decision, Plan
from skillwinnow.library import Library
from skillwinnow.report.constraints import Constraints, build_constraints
from skillwinnow.report.overlaps import build_overlap_groups
from skillwinnow.report.plan_loading import select_candidate
from skillwinnow.report.plan_summary import (
    GRADE_DESCRIPTIONS,
    format_headline,
    get_matching_candidate,
    get_merge_targets,
    rank_notable_decisions,
)
from skillwinnow.report.sections import REPORT_MARKER, truncate_text

MAX_DESCRIPTION_LENGTH = 2000
# The scripts are concatenated in this order, and share one scope.
SCRIPT_NAMES = (
    "data.js",
    "format.js",
    "dom.js",
    "storage.js",
    "constraints.js",
    "review.js",
    "charts.js",
    "skill_details.js",
    "decisions.js",
    "sections.js",
    "summary.js",
    "page.js",
)


class SkillDetails(Struct):
    """What the page shows of a skill, beyond what the plan contains."""

    description: str
    weight: float


class PlanView(Struct):
    """The plan or one of its candidates. The indexes refer to the page's list of proposals."""

    summary: str
    notes: list[str]
    decision_indexes: list[int]
    notable_indexes: list[int]


def render_page(plan: Plan, library: Library | None) -> str:
    """Return the page. Without `library`, it has no skill texts and no constraints."""
    assets = files(__package__) / "assets"
    script = "".join((assets / name).read_text("utf-8") for name in SCRIPT_NAMES)
    style = (assets / "page.css").read_text("utf-8")
    script_hash = _hash_for_csp(script)
    style_hash = _hash_for_csp(style)
    data = msgspec.to_builtins(_build_page_data(plan, library))
    encoded_data = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    return Template((assets / "page.html").read_text("utf-8")).substitute(
        mark=REPORT_MARKER,
        policy=f"default-src 'none'; script-src {script_hash}; style-src {style_hash}",
        headline=html.escape(format_headline(plan)),
        style=style,
        digest=hashlib.sha256(encoded_data.encode("utf-8", "backslashreplace")).hexdigest(),
        data=encoded_data.replace("<", "\\u003c"),  # so that no text can close the element
        script=script,
    )


def _build_page_data(plan: Plan, library: Library | None) -> dict[str, object]:
    views, proposals = _build_views(plan, library)
    skills = {}
    constraints = Constraints()
    if library is not None:
        constraints = build_constraints(library, plan, proposals)
        for skill in library:
            description = truncate_text(skill.description, MAX_DESCRIPTION_LENGTH)
            skills[skill.name] = SkillDetails(description, library.weight(skill.name))
    return {
        "plan": plan,
        "matches_candidate": get_matching_candidate(plan) is not None,
        "grades": GRADE_DESCRIPTIONS,
        "skills": skills,
        "constraints": constraints,
        "merges": list(get_merge_targets(plan).items()),
        "overlap_groups": build_overlap_groups(plan, library),
        "views": views,
        "proposals": proposals,
    }


def _build_views(plan: Plan, library: Library | None) -> tuple[list[PlanView], list[Decision]]:
    """Return a view of the plan and of each candidate, and their deduplicated decisions."""
    proposals: list[Decision] = []
    indexes_by_content: dict[bytes, int] = {}
    views = []
    candidates = [select_candidate(plan, index, library) for index in range(len(plan.candidates))]
    for variant in (plan, *candidates):
        indexes_by_id = {}
        for decision in variant.decisions:
            index = indexes_by_content.setdefault(msgspec.json.encode(decision), len(proposals))
            if index == len(proposals):
                proposals.append(decision)
            indexes_by_id[id(decision)] = index
        views.append(
            PlanView(
                summary=format_headline(variant),
                notes=variant.notes,
                decision_indexes=[indexes_by_id[id(d)] for d in variant.decisions],
                notable_indexes=[indexes_by_id[id(d)] for d in rank_notable_decisions(variant)],
            )
        )
    return views, proposals


def _hash_for_csp(source: str) -> str:
    """Return the Content-Security-Policy source expression that allows this inline text."""
    digest = hashlib.sha256(source.encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"
