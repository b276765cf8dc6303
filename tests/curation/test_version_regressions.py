"""A bad release leads to a revert, and never to the removal of the whole skill."""

import json

import pytest
from logs import simulate

from skillwinnow import apply, curate, health, profile
from skillwinnow.runs import from_records

BASE_RATE = 0.55


@pytest.fixture
def write_versions(tmp_path):
    def write(name, *versions, **fields):
        for version in versions:
            directory = tmp_path / "skills" / "team" / name / version
            directory.mkdir(parents=True)
            manifest = {"name": name, "version": version, "description": f"Use to {name}."}
            (directory / "manifest.yaml").write_text(json.dumps(manifest | fields))
            (directory / "main.py").write_text("def execute(payload, context): return {}\n")

    return write


def simulate_versions(success_rates, run_count=2000):
    """Each run calls one logged version of `calc`, or no skill."""

    def play(rng, task):
        version = rng.choice([None, *success_rates])
        if version is None:
            return [], BASE_RATE
        return [{"skill": "calc", "version": version}], success_rates[version]

    return from_records(simulate(play, runs=run_count))


def get_decision(plan, name="calc"):
    return next(decision for decision in plan.decisions if decision.skill == name)


@pytest.mark.parametrize(
    "success_rates",
    [
        {"1.0.0": 0.9, "2.0.0": 0.2},
        {"v1.0.0": 0.9, "v2.0.0": 0.2},
        {"1.0": 0.9, "V1.0.0": 0.9, "2": 0.2, "v2.0.0": 0.2},
    ],
)
def test_harmful_release_is_reverted_in_any_spelling(write_versions, library_of, success_rates):
    write_versions("calc", "1.0.0", "2.0.0")
    library, runs = library_of(), simulate_versions(success_rates)
    plan = curate(library, runs)
    assert (get_decision(plan).action, get_decision(plan).version) == ("keep", "1.0.0")
    assert all(d.action != "remove" for c in plan.candidates for d in c.decisions)
    assert set(profile(library, runs).skills[0].versions) == {"1.0.0", "2.0.0"}
    assert health(library, runs).findings[0].next_step.startswith("Revert to 1.0.0")


def test_reverted_release_does_not_count_against_the_older_version(write_versions, library_of):
    write_versions("calc", "1.0.0", "2.0.0")
    runs = simulate_versions({"1.0.0": 0.7, "2.0.0": 0.1, "v2.0.0": 0.1})
    apply(curate(library_of(), runs))
    plan = curate(library_of(), runs)
    assert not get_decision(plan).changes
    assert plan.scores["calc"].utility.low > 0


def test_two_bad_releases_revert_to_the_last_good_one(write_versions, library_of):
    write_versions("calc", "1.0.0", "2.0.0", "2.0.1")
    runs = simulate_versions({"1.0.0": 0.9, "2.0.0": 0.2, "2.0.1": 0.2})
    assert get_decision(curate(library_of(), runs)).version == "1.0.0"


@pytest.mark.parametrize(
    ("installed", "success_rates", "action"),
    [
        (["2.0.0"], {"1.0.0": 0.9, "2.0.0": 0.2}, "downweight"),
        (["1.0.0", "2.0.0"], {"2.0.0": 0.2}, "downweight"),
        (["1.0.0", "2.0.0"], {"1.0.0": 0.2, "2.0.0": 0.2}, "remove"),
        (["2.0.0"], {"2.0.0": 0.2}, "remove"),
    ],
)
def test_removal_requires_evidence_against_the_previous_version(
    write_versions, library_of, installed, success_rates, action
):
    write_versions("calc", *installed)
    decision = get_decision(curate(library_of(), simulate_versions(success_rates)))
    assert (decision.action, decision.archive_versions) == (action, [])


def test_revert_keeps_the_dependencies_of_the_older_version(write_versions, library_of):
    write_versions("parse", "1.0.0", "2.0.0")
    write_versions("calc", "1.0.0", dependencies=["parse@1.0.0"])
    write_versions("calc", "2.0.0", dependencies=["parse@2.0.0"])
    apply(curate(library_of(), simulate_versions({"1.0.0": 0.9, "2.0.0": 0.2})))
    library = library_of()
    assert library["calc"].version == "1.0.0"
    assert [skill.version for skill in library.dependencies(library["calc"])] == ["1.0.0"]


def test_regression_requires_min_runs(write_versions, library_of):
    write_versions("calc", "1.0.0", "2.0.0")
    runs = simulate_versions({"1.0.0": 0.9, "2.0.0": 0.2}, run_count=150)
    assert get_decision(curate(library_of(), runs)).version == "1.0.0"
    strict_library = library_of(config="[thresholds]\nmin_runs = 500")
    assert get_decision(curate(strict_library, runs)).version is None
