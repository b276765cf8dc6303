"""Time whole processes that ingest or read simulated logs, against a loop of `json.loads`."""

import sys
from contextlib import contextmanager

from .files import write_json
from .harness import SKILLWINNOW_COMMAND, open_workspace, print_table, time_process
from .simulators.transcripts import (
    RECORD_VARIANTS,
    SKILLS,
    TRANSCRIPT_VARIANTS,
    write_runs,
    write_transcripts,
)

BASELINE_SCRIPT = """
import gzip, json, pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*.jsonl*"):
    for line in (gzip.open if path.suffix == ".gz" else open)(path, "rb"):
        json.loads(line)
"""
READ_SCRIPT = "import sys; from skillwinnow import read_runs; read_runs(sys.argv[1])"


@contextmanager
def open_log_directory():
    """Yield an empty directory for logs, and the command that ingests it."""
    with open_workspace() as workspace:
        logs, library = workspace / "logs", workspace / "tools.json"
        write_json(library, [{"name": name, "description": name} for name in SKILLS])
        logs.mkdir()
        yield logs, (*SKILLWINNOW_COMMAND, "ingest", library, "--logs", logs)


def compare_command(label, command, baseline):
    timing = time_process(*command)
    return {
        "Work": label,
        "Seconds": f"{timing.wall_seconds:.2f}",
        "CPU seconds": f"{timing.cpu_seconds:.2f}",
        "Peak MB": round(timing.peak_megabytes),
        "Baseline, s": f"{baseline.wall_seconds:.2f}",
        "Speedup": f"{baseline.wall_seconds / timing.wall_seconds:.1f}",
        "CPU speedup": f"{baseline.cpu_seconds / timing.cpu_seconds:.1f}",
    }


def measure_transcripts(megabytes):
    for variant in TRANSCRIPT_VARIANTS:
        is_slow = "gzip" in variant or "short" in variant
        size = megabytes // 2 if is_slow else megabytes
        with open_log_directory() as (logs, command):
            write_transcripts(logs, size, variant)
            baseline = time_process(sys.executable, "-c", BASELINE_SCRIPT, logs)
            yield compare_command(f"ingest {size:,} MB: {variant}", command, baseline)
            yield compare_command("second pass", command, baseline)


def measure_records(run_count):
    for variant in RECORD_VARIANTS:
        count = run_count // 10 if "offer" in variant else run_count  # An offer has 200 names.
        with open_log_directory() as (logs, command):
            write_runs(logs / "runs.jsonl", count, variant)
            baseline = time_process(sys.executable, "-c", BASELINE_SCRIPT, logs)
            read_command = (sys.executable, "-c", READ_SCRIPT, logs)
            yield compare_command(f"read {count:,} runs, {variant}", read_command, baseline)
            if variant == RECORD_VARIANTS[0]:
                yield compare_command(f"ingest {count:,} runs", command, baseline)


def main(megabytes: int = 1000, runs: int = 1_000_000):
    """Time transcripts and run records. A size of 0 skips that part."""
    if megabytes:
        print_table(measure_transcripts(megabytes))
    if runs:
        print_table(measure_records(runs))
