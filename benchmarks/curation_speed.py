"""Time whole processes with a warm embedding cache, against the published recipe."""

import sys
from statistics import median

from .harness import SKILLWINNOW_COMMAND, CacheOption, open_workspace, print_table, time_process
from .simulators import World

# Run count, skill count, and whether the recipe is timed too.
SIZES = [
    (20_000, 200, True),
    (1_000_000, 200, True),
    (1_000_000, 2_000, True),
    (10_000_000, 200, False),
    (1_000_000, 20_000, False),
]
RECIPE_COMMAND = (sys.executable, "-m", "benchmarks", "baselines", "thresholds")


def compare_commands(label, command, baseline_command=None, repeat_count=5):
    """Return median times. The commands alternate, so that both see the same load."""
    timings, baseline_seconds = [], []
    for _ in range(repeat_count):
        timings.append(time_process(*command))
        if baseline_command:
            baseline_seconds.append(time_process(*baseline_command).wall_seconds)
    seconds = median(timing.wall_seconds for timing in timings)
    peak_gigabytes = max(timing.peak_megabytes for timing in timings) / 1024
    row = {"Work": label, "Seconds": f"{seconds:.2f}", "Peak GB": f"{peak_gigabytes:.2f}"}
    if baseline_command:
        row["Recipe, s"] = f"{median(baseline_seconds):.2f}"
        row["Speedup"] = f"{median(baseline_seconds) / seconds:.1f}"
    return row


def measure_commands(workspace, seed, max_runs):
    for run_count, skill_count, is_compared in SIZES:
        if run_count > max_runs:
            continue
        directory = World(seed=seed, skills=skill_count).write_cached(workspace, run_count)
        library, logs = directory / "skills", directory / "logs.jsonl"
        command = [*SKILLWINNOW_COMMAND, "curate", library, "--out", directory / "plan.json"]
        time_process(*command)  # Fills the embedding cache.
        yield compare_commands(
            f"`curate`, {run_count:,} runs, {skill_count:,} skills",
            [*command, "--logs", logs],
            [*RECIPE_COMMAND, library, logs] if is_compared else None,
            repeat_count=5 if is_compared else 1,
        )
    library = World(seed=seed, skills=400).write_cached(workspace, 100) / "skills"
    yield compare_commands("`--help`", [*SKILLWINNOW_COMMAND, "--help"])
    yield compare_commands("`check`, 400 skills", [*SKILLWINNOW_COMMAND, "check", library])


def main(seed: int = 101, max_runs: int = 10_000_000, cache: CacheOption = None):
    """Time `curate` on simulated logs of up to --max-runs runs."""
    with open_workspace(cache) as workspace:
        print_table(measure_commands(workspace, seed, max_runs))
