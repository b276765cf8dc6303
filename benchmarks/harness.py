"""Options, isolation, timing and output that the benchmarks share."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, NamedTuple
from unittest import mock

import typer

SKILLWINNOW_COMMAND = (sys.executable, "-m", "skillwinnow")
PROJECT_ROOT = Path(__file__).parents[1]
DEFAULT_DATA_DIRECTORY = Path("data")

DataOption = Annotated[Path, typer.Option(help="The directory that `convert` writes to.")]
PlotOption = Annotated[Path | None, typer.Option(help="Write a plot to this SVG file.")]
SeedsOption = Annotated[
    range,
    typer.Option(
        parser=lambda text: range(*map(int, text.split(":", 1))),
        metavar="FIRST:END",
        help="Simulator seeds, excluding END. Seeds below 100 were used for tuning.",
    ),
]
CacheOption = Annotated[
    Path | None, typer.Option(help="Keep simulations and embeddings here for the next run.")
]


class Timing(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float | None = None  # Known only for child processes.


@contextmanager
def open_workspace(cache_directory=None):
    """Yield a working directory, temporary by default, that also holds SKILLWINNOW_HOME."""
    with tempfile.TemporaryDirectory() as scratch:
        directory = (cache_directory or Path(scratch)).resolve()
        with mock.patch.dict(os.environ, SKILLWINNOW_HOME=str(directory / "home")):
            yield directory


def time_call(function, *arguments, **options) -> Timing:
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    function(*arguments, **options)
    return Timing(time.perf_counter() - wall_start, time.process_time() - cpu_start)


def time_process(*command) -> Timing:
    """Run `command` without its output. Raise `CalledProcessError` if it fails."""
    start = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)),
        cwd=PROJECT_ROOT,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return Timing(time.perf_counter() - start, cpu_seconds, usage.ru_maxrss / 1024)


def format_milliseconds(seconds):
    return f"{1000 * seconds:,.1f}"


def format_fraction(count, total):
    return f"{count:,} of {total:,}"


def format_counts(counts):
    return ", ".join(f"{count:,} {name}" for name, count in sorted(counts.items())) or "none"


def print_table(rows):
    """Print dicts as a Markdown table, each as it is produced. The first row's keys are columns."""
    columns = None
    for row in rows:
        if columns is None:
            columns = list(row)
            print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
        cells = [row.get(column, "") for column in columns]
        texts = [f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in cells]
        print(f"| {' | '.join(texts)} |", flush=True)
