"""The report accepts an edit exactly when `apply` does."""

import json
import random
from collections import Counter
from itertools import combinations

import msgspec
import pytest
from report_page import get_decision_select, get_downloaded_plan

from skillwinnow import Decision, InputError, Library, Plan, RefusedError
from skillwinnow.changes import validate_decisions
from skillwinnow.curation import Edit
from skillwinnow.similarity import Overlap

VERSIONS = ["1.0.0", "2.0.0"]
PACKAGES = ["alpha", "beta", "gamma", "delta", "epsilon"]
INSTRUCTION_SKILLS = ["outer", "inner", "other"]

# Selects a random option of a random row, if it is enabled, and reports the plan before and after.
TRY_RANDOM_OPTION = """([rowFraction, optionFraction]) => {
    const getRandom = (list, fraction) => list[Math.floor(fraction * list.length)];
    const select = getRandom(document.querySelectorAll("#decisions tbody select"), rowFraction);
    const option = getRandom(select.options, optionFraction);
    const skill = select.closest("tr").querySelector(".name").textContent;
    const edit = review.getOptions(skill)[option.index] ?? review.current.get(skill);
    const before = review.buildPlan().decisions;
    if (!option.disabled) {
        option.selected = true;
        select.dispatchEvent(new Event("change"));
    }
    const after = review.buildPlan().decisions;
    return JSON.stringify({ edit, before, after, isEnabled: !option.disabled });
}"""


@pytest.fixture
def write_package(tmp_path):
    def write(name, version="1.0.0", dependencies=()):
        directory = tmp_path / "skills" / "team" / name / version
        directory.mkdir(parents=True)
        manifest = {"name": name, "version": version, "description": f"Use to {name}."}
        manifest["dependencies"] = dependencies
        (directory / "manifest.yaml").write_text(json.dumps(manifest))
        (directory / "main.py").write_text("def execute(payload, context): return {}\n")

    return write


def build_plan(library, decisions, similar_pairs=()):
    proposals = {skill.name: Decision(skill=skill.name, action="keep") for skill in library}
    proposals |= {decision.skill: decision for decision in decisions}
    overlaps = [Overlap(pair, 0.9, (), "they read alike") for pair in similar_pairs]
    return Plan(library=str(library.path), decisions=list(proposals.values()), overlaps=overlaps)


def is_accepted_by_apply(library, decisions):
    try:
        validate_decisions(library, msgspec.convert(decisions, list[Decision]))
    except InputError, RefusedError:
        return False
    return True


def get_changes(decisions):
    """Return the decisions by skill, without the fields that do not affect the library."""
    keys = ["action", "into", "weight", "version", "archive_versions", "edits"]
    return {decision["skill"]: [decision.get(key) for key in keys] for decision in decisions}


def generate_dependencies(rng, providers):
    ranges = {name: rng.choice(["", "1.0.0", "2.0.0", ">=1.0"]) for name in providers}
    ranges = {name: version for name, version in ranges.items() if rng.random() < 0.3}
    if rng.random() < 0.2:
        return {name: version or "1.0.0" for name, version in ranges.items()}
    return [f"{name}@{version}" if version else name for name, version in ranges.items()]


def generate_proposal(rng, skill):
    choices = [{"action": "remove"}, {"action": "downweight", "weight": 0.3}]
    if skill.kind == "package":
        choices += [
            {"action": "merge", "into": rng.choice([n for n in PACKAGES if n != skill.name])},
            {"action": "keep", "version": "1.0.0"},
            {"action": "keep", "archive_versions": ["1.0.0"]},
        ]
    else:
        choices.append({"action": "merge", "into": "new"})
    return Decision(skill=skill.name, **rng.choice(choices))


@pytest.mark.parametrize("seed", range(4))
def test_page_accepts_random_edits_exactly_when_apply_does(
    open_report, tmp_path, write_package, write_skill, seed
):
    rng = random.Random(seed)
    for index, name in enumerate(PACKAGES):
        for version in VERSIONS:
            write_package(name, version, generate_dependencies(rng, PACKAGES[:index]))
    for path in ("outer", "outer/inner", "other"):
        write_skill(path)
    pinned = rng.choice(PACKAGES + INSTRUCTION_SKILLS)
    (tmp_path / "skills" / "skillwinnow.toml").write_text(f'pins = ["{pinned}"]')
    library = Library.open(tmp_path / "skills")
    new_file = Edit("SKILL.md", "", "---\nname: new\ndescription: Fly a kite.\n---\n")
    proposals = [generate_proposal(rng, skill) for skill in library]
    proposals.append(Decision(skill="new", action="add", edits=[new_file]))
    pairs = rng.sample(list(combinations(PACKAGES + INSTRUCTION_SKILLS, 2)), 16)
    page = open_report(build_plan(library, proposals, pairs))

    outcomes = Counter()
    for _ in range(40):
        result = json.loads(page.evaluate(TRY_RANDOM_OPTION, [rng.random(), rng.random()]))
        edit, skill = result["edit"], result["edit"]["skill"]
        edited = [decision for decision in result["before"] if decision["skill"] != skill]
        if edit["action"] != "skip":
            edited.append(edit)
        assert is_accepted_by_apply(library, result["after"]), result
        if result["isEnabled"]:
            # The page may keep other skills that the edit requires, but never drops the edit.
            assert get_changes(result["after"]).get(skill) == get_changes(edited).get(skill), result
        else:
            assert not is_accepted_by_apply(library, edited), result
        outcomes[result["isEnabled"]] += 1
    assert outcomes[True] and outcomes[False]


def test_dependency_of_merged_skill_cannot_be_removed(open_report, tmp_path, write_package):
    write_package("fetch")
    write_package("summarize", dependencies=["fetch"])
    write_package("digest")
    library = Library.open(tmp_path / "skills")
    page = open_report(
        build_plan(library, [Decision(skill="summarize", action="merge", into="digest")])
    )
    disabled = get_decision_select(page, "fetch").locator("option:disabled")
    assert disabled.all_text_contents() == ["Remove (no: summarize needs it)"]


def test_keeping_a_skill_keeps_its_transitive_dependencies(open_report, tmp_path, write_package):
    write_package("fetch")
    write_package("summarize", dependencies=["fetch"])
    write_package("digest", dependencies=["summarize"])
    library = Library.open(tmp_path / "skills")
    page = open_report(
        build_plan(library, [Decision(skill=s.name, action="remove") for s in library])
    )
    get_decision_select(page, "digest").select_option("Keep")
    reasons = {d.skill: d.reason for d in get_downloaded_plan(page).decisions}
    assert reasons["fetch"] == "Kept in review, as summarize needs it."


def test_rejecting_an_edit_keeps_the_dependency_that_it_dropped(
    open_report, tmp_path, write_package
):
    write_package("fetch")
    write_package("digest", dependencies=["fetch"])
    drop_dependency = Edit("manifest.yaml", '["fetch"]', "[]")
    decisions = [
        Decision(skill="digest", action="keep", edits=[drop_dependency]),
        Decision(skill="fetch", action="remove"),
    ]
    library = Library.open(tmp_path / "skills")
    validate_decisions(library, decisions)
    page = open_report(build_plan(library, decisions))
    assert get_decision_select(page, "fetch").input_value() == "Remove"
    get_decision_select(page, "digest").select_option("Keep")
    assert get_decision_select(page, "fetch").input_value() == "Keep"
