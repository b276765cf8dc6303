"""Measure the false alarms and the detection delay of `watch` on simulated stationary agents."""

from dataclasses import replace
from functools import partial
from typing import Annotated

import numpy as np
import time_machine
import typer

from skillwinnow import Decision, Library, Plan, apply, history
from skillwinnow.core.config import WatchSettings
from skillwinnow.monitoring.post_apply_checks import detect_regression
from skillwinnow.monitoring.state import WatchState
from skillwinnow.monitoring.triggers import RunStream, detect_log_triggers
from skillwinnow.runs import from_records

from .files import format_skill, write_skill
from .harness import format_fraction, open_workspace, print_table
from .simulators.retrieval_world import LOG_START_TIME, SECONDS_PER_DAY

# Runs per day, mean success rate, and the standard deviation of the daily rate.
AGENTS = (30, 0.6, 0.0), (300, 0.6, 0.0), (300, 0.95, 0.0), (300, 0.6, 0.03)
SETTINGS = WatchSettings()
BASELINE_DAYS = 60
TOTAL_DAYS = 120
TYPE_COUNT = 8


def has_trigger(stream):
    return any(detect_log_triggers(stream, WatchState(min_skill_count=0), SETTINGS))


def create_regression_check(root):
    """Remove a skill at the end of the baseline period, and return the check of that change."""
    write_skill(root, "spare", format_skill("spare", "Does nothing."))
    with time_machine.travel(LOG_START_TIME + BASELINE_DAYS * SECONDS_PER_DAY):
        apply(Plan(library=str(root), decisions=[Decision(skill="spare", action="remove")]))
    return partial(detect_regression, Library.open(root), history(root)[-1], settings=SETTINGS)


def simulate_alarm_delay(check, template, rng, mean_rate, daily_sd, drop, max_days):
    """Return the days from a drop in the success rate to the first alarm, or infinity."""
    day = np.arange(len(template)) * TOTAL_DAYS / len(template)
    types = rng.integers(TYPE_COUNT, size=len(template), dtype=np.int32)
    rate = mean_rate + min(mean_rate, 1 - mean_rate) * np.linspace(-0.5, 0.5, TYPE_COUNT)[types]
    rate += rng.normal(0, daily_sd, TOTAL_DAYS)[day.astype(int)] - drop * (day >= BASELINE_DAYS)
    outcome = (rng.random(len(template)) < rate).astype(np.float32)
    time = LOG_START_TIME + day * SECONDS_PER_DAY
    runs = replace(template, time=time, type=types, outcome=outcome)
    for delay in range(1, max_days + 1):
        if check(RunStream(runs.take(day < BASELINE_DAYS + delay), SETTINGS.lookback_days)):
            return delay
    return np.inf


def measure_agent(check, month_count, daily_runs, mean_rate, daily_sd):
    template = from_records(
        {"steps": [], "task_type": f"t{index % TYPE_COUNT}"}
        for index in range(daily_runs * TOTAL_DAYS)
    )
    rng = np.random.default_rng(daily_runs)
    simulate = partial(simulate_alarm_delay, check, template, rng, mean_rate, daily_sd)
    false_alarm_count = sum(simulate(0, 30) <= 30 for _ in range(month_count))
    row = {
        "Runs per day": daily_runs,
        "Success": f"{mean_rate:.0%}",
        "Daily SD": f"{daily_sd:.0%}",
        "Months with a false alarm": format_fraction(false_alarm_count, month_count),
    }
    for drop in 0.05, 0.1, 0.2:
        delay = np.median([simulate(drop, 60) for _ in range(15)])
        row[f"Days to detect -{drop:.0%}"] = f"{delay:.0f}" if delay <= 60 else "over 60"
    return row


def main(
    months: int = 120,
    after_apply: Annotated[bool, typer.Option(help="Measure the regression check.")] = False,
):
    """Check each simulated month daily, after 60 days of baseline."""
    with open_workspace() as workspace:
        check = create_regression_check(workspace / "skills") if after_apply else has_trigger
        print_table(measure_agent(check, months, *agent) for agent in AGENTS)
