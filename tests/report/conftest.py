import os
import random
import shutil

import pytest
from playwright.sync_api import sync_playwright

from skillwinnow import Library, curate, read_runs, write_report

MARKUP = "</script><script>window.ran=1</script><img src=x onerror='window.ran=1'> **b** |x| $y"
PRIVATE_TEXT = "my private request"
CHROMIUM_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
]


@pytest.fixture(autouse=True)
def configure_environment(monkeypatch):
    monkeypatch.setenv("SKILLWINNOW_EMBEDDINGS", "none")
    monkeypatch.setenv("COLUMNS", "80")


@pytest.fixture
def curated_shop(tmp_path, write_skill, write_log):
    """A small library and its logs: a harmful skill, a conflict, and Chinese duplicates."""
    steps = "1. 确认订单已付款。\n2. 向客户索取发票抬头。\n3. 按实付金额开具电子发票。"
    invoice = "为订单开具电子发票。客户要求开发票或需要报销凭证时使用。"
    write_skill("开发票", invoice + "将发票发送到邮箱。", steps)
    write_skill("电子发票", invoice + "把发票发送到邮箱。", steps)
    write_skill("refund", "Refund an order to the card that paid for it.")
    write_skill("credit", "Offer store credit with a bonus.")
    write_skill("guess-date", "Guess a delivery date for a parcel.")
    write_skill("track", "Track a parcel with its carrier.")
    write_skill("constructor", MARKUP, MARKUP)
    rng, records = random.Random(1), []
    for index in range(2400):
        task_type, pair = [("refunds", ("refund", "credit")), (MARKUP, ("track", "guess-date"))][
            index % 2
        ]
        request = "guess the delivery date" if index % 2 else "refund my order"
        called = [name for name in pair if rng.random() < 0.5]
        success_probability = 0.55 + 0.3 * (pair[0] in called) - 0.4 * ("guess-date" in called)
        success_probability -= 0.65 * (called == ["refund", "credit"])
        called += [rng.choice(["开发票", "开发票", "电子发票"])] * (rng.random() < 0.1)
        records.append(
            {
                "run_id": f"run-{index}",
                "task_id": f"task-{index % 40}",
                "task_type": task_type,
                "query": f"{PRIVATE_TEXT}: {request}",
                "timestamp": f"2026-09-{1 + index // 100:02}T10:00:00Z",
                "steps": [{"skill": name} for name in called],
                "task_success": rng.random() < success_probability,
            }
        )
    library = Library.open(tmp_path / "skills")
    runs = read_runs(write_log(records), library=library)
    plan = curate(library, runs)
    plan.save(tmp_path / "plan.json", generated=True)
    return library, runs, plan


@pytest.fixture
def markup():
    return MARKUP


@pytest.fixture
def private_text():
    return PRIVATE_TEXT


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    chromium = shutil.which("chromium")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("there is no chromium on PATH; install it to test the report in a browser")
    assert chromium, "CI must install chromium"
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path_factory.mktemp("browser"))}
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS, env=env)


@pytest.fixture
def open_report(browser, tmp_path):
    """Open a plan's report. Fail if the page logs a message or requests another URL."""
    page, errors, path = browser.new_page(offline=True), [], tmp_path / "report.html"
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.on("request", lambda request: request.url == path.as_uri() or errors.append(request.url))

    def write_and_open(plan):
        write_report(plan, path)
        page.goto(path.as_uri())
        return page

    yield write_and_open
    page.close()
    assert not errors
