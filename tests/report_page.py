"""Helpers that read the HTML report in a browser page."""

from skillwinnow import Plan


def get_downloaded_plan(page):
    with page.expect_download() as download:
        page.click("#download")
    return Plan.load(download.value.path())


def get_row_names(page):
    return page.locator("#decisions .name").all_text_contents()


def get_decision_select(page, skill):
    return page.get_by_label(f"Decision for {skill}", exact=True)
