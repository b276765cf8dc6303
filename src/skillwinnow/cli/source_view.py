"""Print what was read from each source of runs."""

from typing import TYPE_CHECKING

from skillwinnow.cli.output import print_line, print_table

if TYPE_CHECKING:
    from skillwinnow.runs.source_summary import SourceSummary

_HEADER = ("source", "runs", "with calls", "a request", "an outcome", "an offer")


def print_sources(summaries: list[SourceSummary]) -> None:
    rows = []
    for entry in summaries:
        counts = (entry.with_calls, entry.with_request, entry.with_outcome, entry.with_offer)
        rows.append([entry.source, *(f"{count:,}" for count in (entry.runs, *counts))])
    print_table(_HEADER, rows)
    for entry in summaries:
        for message in entry.describe_gaps():
            print_line(message)
