"""`profile`, `health` and probation apply the same `[thresholds]` as `curate`."""

import time

import pytest
from logs import by_lot, simulate

from skillwinnow import InputError, Plan, admit, health, profile, watch
from skillwinnow.runs import from_records

HIGH_MIN_RUNS = "[thresholds]\nmin_runs = 100000"


def test_profile_estimates_no_effect_below_min_runs(library_of):
    runs = from_records(simulate(by_lot({"ocr": 0.3})))
    assert profile(library_of("ocr"), runs).skills[0].effect.low > 0
    assert profile(library_of(config=HIGH_MIN_RUNS), runs).skills[0].effect is None


def test_health_reports_no_misfire_below_min_runs(library_of):
    helped = simulate(by_lot({"ocr": 0.3}), task_type="forms")
    harmed = simulate(by_lot({"ocr": -0.3}), task_type="letters", seed=1)
    runs = from_records(helped + harmed)
    assert [finding.kind for finding in health(library_of("ocr"), runs).findings] == ["misfiring"]
    assert not health(library_of(config=HIGH_MIN_RUNS), runs).findings


def test_invalid_thresholds_are_reported_when_the_library_is_opened(library_of):
    directory = library_of("ocr").path
    (directory / "skillwinnow.toml").write_text("[thresholds]\nmin_run = 5")
    with pytest.raises(InputError, match="did you mean 'min_runs'"):
        health(directory, from_records([{"steps": ["ocr"]}]))


def run_probation(library, write_skill, effect):
    """Admit a skill with this effect, and return the decision that ends its probation."""
    admit(library.path, write_skill("photo-sorter", "Sort photos by date."))
    fields = {"available": ["photo-sorter"], "timestamp": time.time()}
    records = [record | fields for record in simulate(by_lot({"photo-sorter": effect}))]
    plan = Plan.load(watch(library.path, from_records(records)).plan)
    return next(decision for decision in plan.decisions if decision.skill == "photo-sorter")


@pytest.mark.parametrize(("config", "action"), [("", "remove"), (HIGH_MIN_RUNS, "keep")])
def test_probation_applies_min_runs(library_of, write_skill, config, action):
    assert run_probation(library_of("ocr", config=config), write_skill, -0.3).action == action


@pytest.mark.parametrize(("confidence", "needs_verification"), [(0.5, False), (0.9999, True)])
def test_probation_applies_remove_confidence(
    library_of, write_skill, confidence, needs_verification
):
    library = library_of("ocr", config=f"[thresholds]\nremove_confidence = {confidence}")
    decision = run_probation(library, write_skill, -0.04)
    assert (decision.action, decision.needs_verification) == ("remove", needs_verification)


def test_probation_downweights_when_removals_are_disabled(library_of, write_skill):
    decision = run_probation(library_of("ocr", config='preset = "exploratory"'), write_skill, 0)
    assert (decision.action, decision.weight, decision.finding) == ("downweight", 0.5, "probation")
