"""Time the report, `explain` and `health` on a large simulated library."""

import shutil
from functools import partial
from statistics import median

from playwright.sync_api import sync_playwright

from skillwinnow import Library, curate, explain, health, read_runs, write_report

from .harness import format_milliseconds, open_workspace, print_table, time_call
from .simulators import RetrievalWorld

BROWSER_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
# Each is timed up to the end of the layout that it causes.
PAGE_ACTIONS = {
    "select a candidate": "document.querySelectorAll('#front input')[round % 2].click()",
    "sort the table": "document.querySelector('th.skill button').click()",
    "search": "$('#search').value = 'aeiou'[round]; $('#search').dispatchEvent(new Event('input'))",
    "override a decision": """const select = $('#decisions tbody select');
        select.selectedIndex = (round + 1) % 2; select.dispatchEvent(new Event('change'))""",
}


def measure_calls(directory, report_path):
    library = Library.open(directory / "skills")
    runs = read_runs(directory / "logs.jsonl", library=library)
    plan = curate(library, runs)
    calls = {
        "write the report": partial(write_report, plan, report_path, library),
        "explain a skill": partial(explain, plan, library.skills[0].name, runs=runs),
        "explain the plan": partial(explain, plan, runs=runs),
        "health": partial(health, library, runs),
    }
    for label, call in calls.items():
        timing = time_call(call)
        yield {
            "Call": label,
            "ms": format_milliseconds(timing.wall_seconds),
            "CPU ms": format_milliseconds(timing.cpu_seconds),
        }


def measure_page(report_path):
    with sync_playwright() as playwright:
        executable = shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=executable, args=BROWSER_FLAGS)
        page = browser.new_page(offline=True)
        seconds = time_call(page.goto, report_path.as_uri()).wall_seconds
        label = f"open ({report_path.stat().st_size / 1e6:.1f} MB)"
        yield {"In the browser": label, "ms": format_milliseconds(seconds)}
        for label, action in PAGE_ACTIONS.items():
            script = f"""round => {{ const start = performance.now(); {action};
                document.body.offsetHeight; return performance.now() - start }}"""
            milliseconds = median(page.evaluate(script, index) for index in range(5))
            yield {"In the browser": label, "ms": f"{milliseconds:,.1f}"}


def main(skills: int = 2000, runs: int = 60_000):
    """Time the report in Python and in Chromium."""
    with open_workspace() as workspace:
        directory = RetrievalWorld(skills=skills).write_cached(workspace, runs)
        print_table(measure_calls(directory, workspace / "report.html"))
        print_table(measure_page(workspace / "report.html"))
