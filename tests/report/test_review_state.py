"""The report downloads what it shows, also after a reload or a history navigation."""

import pytest
from report_page import get_decision_select, get_downloaded_plan

from skillwinnow import Decision, Plan, curate, write_report
from skillwinnow.runs import from_records


def get_downloaded_decision(page, skill):
    return next(d for d in get_downloaded_plan(page).decisions if d.skill == skill)


def reload_page(page):
    page.reload()


def leave_and_go_back(page):
    page.goto("about:blank")
    page.go_back()


def follow_anchor_and_reload(page):
    page.click("nav a[href='#overlap']")
    page.reload()
    page.go_back()


@pytest.mark.parametrize("navigate", [reload_page, leave_and_go_back, follow_anchor_and_reload])
def test_edits_and_candidate_survive_navigation(curated_shop, open_report, navigate):
    page = open_report(curated_shop[2])
    page.click("#front .dot[data-candidate='1']")
    get_decision_select(page, "constructor").select_option("Remove")
    get_decision_select(page, "guess-date").select_option("Keep")
    get_decision_select(page, "track").select_option("Down-weight")
    page.get_by_label("Weight for track").fill("0.3")
    headline, expected = page.inner_text("h1"), get_downloaded_plan(page)
    assert expected.selected == 1

    navigate(page)
    assert page.inner_text("h1") == headline
    assert page.locator("#front tr[data-candidate='1'] input").is_checked()
    assert get_decision_select(page, "constructor").input_value() == "Remove"
    assert get_decision_select(page, "guess-date").input_value() == "Keep"
    assert page.get_by_label("Weight for track").input_value() == "0.3"
    assert get_downloaded_plan(page) == expected

    page.click("#reset")
    navigate(page)
    assert get_downloaded_plan(page) == curated_shop[2].select(1)


def test_rows_match_the_download_after_back_without_storage(curated_shop, open_report):
    page = open_report(curated_shop[2])
    page.add_init_script("Storage.prototype.getItem = () => { throw new Error('blocked'); };")
    get_decision_select(page, "guess-date").select_option("Keep")
    leave_and_go_back(page)
    assert get_decision_select(page, "guess-date").input_value() == "Remove"
    assert get_downloaded_plan(page) == curated_shop[2]


def test_regenerated_report_does_not_inherit_edits(library_of, open_report, tmp_path):
    page = open_report(curate(library_of("bake", "sing")))
    get_decision_select(page, "bake").select_option("Remove")
    plan = curate(library_of("paint"))
    write_report(plan, tmp_path / "report.html")
    page.reload()
    assert get_downloaded_plan(page) == plan


@pytest.mark.parametrize(
    ("typed", "expected"), [("0.25", 0.25), (".3", 0.3), ("7", 1), ("0.001", 0.1), ("", 0.5)]
)
def test_weight_typed_just_before_download_is_saved(library_of, open_report, typed, expected):
    page = open_report(curate(library_of("bake")))
    get_decision_select(page, "bake").select_option("Down-weight")
    weight_input = page.get_by_label("Weight for bake")
    weight_input.clear()
    weight_input.press_sequentially(typed)
    assert get_downloaded_decision(page, "bake").weight == expected
    assert float(weight_input.input_value()) == expected


def test_weight_still_being_typed_survives_reload(library_of, open_report):
    page = open_report(curate(library_of("bake")))
    get_decision_select(page, "bake").select_option("Down-weight")
    page.get_by_label("Weight for bake").fill("0.2")
    page.reload()
    assert get_downloaded_decision(page, "bake").weight == 0.2


def test_weight_of_pinned_skill_cannot_be_lowered(library_of, open_report):
    library = library_of("bake", config='pins = ["bake"]\n[weights]\nbake = 0.4')
    page = open_report(curate(library))
    get_decision_select(page, "bake").select_option("Down-weight")
    page.get_by_label("Weight for bake").fill("0.2")
    assert get_downloaded_decision(page, "bake").weight == 0.4
    assert page.get_by_label("Weight for bake").input_value() == "0.4"


def test_skill_pinned_after_curation_is_kept(library_of, open_report):
    library = library_of("bake", config='pins = ["bake"]')
    page = open_report(
        Plan(library=str(library.path), decisions=[Decision(skill="bake", action="remove")])
    )
    assert get_decision_select(page, "bake").input_value() == "Keep"
    assert get_downloaded_decision(page, "bake").reason == "Kept in review, as it is pinned."


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        ([], "no runs were read"),
        ([{"steps": ["bake", "sing"]}] * 50, "too few runs have an outcome"),
    ],
)
def test_conflicts_are_not_ruled_out_without_outcomes(library_of, open_report, records, cause):
    page = open_report(curate(library_of("bake", "sing"), from_records(records)))
    assert page.inner_text("#conflicts .empty") == f"Conflicts could not be checked: {cause}."
