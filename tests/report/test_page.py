"""The HTML report, in a real browser."""

from report_page import get_decision_select, get_downloaded_plan, get_row_names

from skillwinnow import Decision, Library, Plan, apply


def test_page_shows_all_sections_and_escapes_user_text(
    curated_shop, open_report, markup, private_text
):
    plan = curated_shop[2]
    page = open_report(plan)
    assert page.inner_text("h1") == plan.summary
    assert page.locator("#front .dot").count() == len(plan.candidates) > 2
    assert "guess-date" in page.inner_text("#effects")
    assert "credit with refund" in page.inner_text("#conflicts")
    assert markup in page.text_content("#types")
    assert page.locator("#timeline .point").count() == 2 * len(plan.timeline) > 0
    page.click("#overlap summary")
    assert [page.inner_text(f"#overlap pre {tag}") for tag in ("del", "ins")] == ["将", "把"]
    page.click("#decisions .name:text-is('constructor')")
    assert markup in page.text_content(".skill-details")
    assert page.evaluate("[window.ran, document.images.length]") == [None, 0]
    assert private_text not in page.content()

    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) != light
    page.click("#theme")
    assert page.evaluate(background) == light


def test_candidate_selection_search_and_overrides_reach_the_download(
    curated_shop, open_report, tmp_path
):
    plan = curated_shop[2]
    page = open_report(plan)
    assert get_downloaded_plan(page) == plan
    page.click("#front .dot[data-candidate='1']")
    assert page.inner_text("h1") == plan.candidates[1].summary
    assert get_downloaded_plan(page) == plan.select(1)
    page.locator("#front input:checked").press("ArrowUp")
    assert page.inner_text("h1") == plan.summary

    page.fill("#search", "报销")
    assert sorted(get_row_names(page)) == ["开发票", "电子发票"]
    page.fill("#search", "")
    page.get_by_role("button", name="Calls", exact=True).press("Enter")
    assert get_row_names(page) == sorted(
        get_row_names(page), key=lambda name: plan.scores[name].calls
    )

    get_decision_select(page, "guess-date").press("ArrowDown")  # from Remove to Keep
    assert page.evaluate("document.activeElement.ariaLabel") == "Decision for guess-date"
    get_decision_select(page, "track").select_option("Down-weight")
    page.get_by_label("Weight for track").fill("0.001")
    page.get_by_label("Weight for track").press("Tab")
    page.wait_for_selector("[aria-label='Weight for track'][value='0.1']")
    assert "2 decisions overruled, success is not predicted" in page.inner_text("h1")
    edited = get_downloaded_plan(page)
    decisions_by_skill = {d.skill: (d.action, d.weight, d.evidence) for d in edited.decisions}
    assert decisions_by_skill["guess-date"] == ("keep", None, None)
    assert decisions_by_skill["track"] == ("downweight", 0.1, None)
    assert decisions_by_skill["电子发票"] == ("merge", None, "content")
    apply(edited)
    after = Library.open(tmp_path / "skills")
    assert ("guess-date" in after, "电子发票" in after, after.weight("track")) == (True, False, 0.1)


def test_large_plan_without_library_renders_one_page_of_rows(open_report):
    decisions = [Decision(skill=f"skill-{n}", action="keep") for n in range(2000)]
    page = open_report(Plan(library="elsewhere", decisions=decisions))
    assert "The library cannot be read" in page.inner_text("#notes")
    assert len(get_row_names(page)) < 100
    page.fill("#search", "SKILL-1999")
    assert get_row_names(page) == ["skill-1999"]
