"""Report, for each source of runs, which fields were read and which records were not."""

from collections import Counter, defaultdict

import numpy as np
from msgspec import Struct

from skillwinnow.runs.table import ABSENT, Provenance, Runs

_RUN_RECORDS = Provenance("run records")
# By gap kind: a description of the records, and the remedy.
_GAP_TEMPLATES = {
    "possible_loader": ("the tool {} may load skills", "--loader {}=ARGUMENT"),
    "missing_skill_name": (
        "calls of {} do not name a skill",
        "--loader {}=ARGUMENT, or export tool inputs (Langfuse: add io to fields)",
    ),
    "unmapped_attribute": ("the span attribute {} may name a call", "--column skill={}"),
    "unknown_call_type": ("records of type {} do not name a tool", "log each call's name"),
}
# By missing field: its description, and the remedy.
_MISSING_FIELD_HINTS = {
    "with_calls": ("a call", "--loader TOOL=ARGUMENT or --column skill=NAME"),
    "with_request": ("a request", "--column query=NAME"),
    "with_outcome": ("an outcome", "--score NAME or --outcomes FILE"),
    "with_offer": ("an offer", "--column available=NAME"),
}


class UnrecognizedRecords(Struct):
    """Records that resemble calls, and from which no call was read."""

    kind: str
    name: str  # the tool, attribute or record type
    runs: int
    description: str
    remedy: str


class SourceSummary(Struct):
    """The number of runs from one host or log format that have each field."""

    source: str
    runs: int
    with_calls: int
    with_request: int
    with_outcome: int
    with_offer: int
    unrecognized: list[UnrecognizedRecords]

    def describe_gaps(self) -> list[str]:
        """Return a message for each field that no run has, and each kind of unrecognized record."""
        messages = [
            f"{self.source}: no run has {description}; if it is recorded, pass {option}"
            for field, (description, option) in _MISSING_FIELD_HINTS.items()
            if not getattr(self, field)
        ]
        for entry in self.unrecognized:
            messages.append(
                f"{self.source}: in {entry.runs:,} of {self.runs:,} runs, {entry.description}; "
                f"remedy: {entry.remedy}"
            )
        return messages


def summarize_sources(runs: Runs) -> list[SourceSummary]:
    """Count the runs of each source that have calls, a request, an outcome and an offer.

    Args:
        runs: The run table.

    Returns:
        One summary for each host or log format that has runs, sorted by name.
    """
    provenances = [_RUN_RECORDS, *runs.provenances]
    codes = runs.provenance - ABSENT
    masks = (
        slice(None),
        runs.start[1:] > runs.start[:-1],
        runs.has_query,
        ~np.isnan(runs.outcome),
        runs.offer != ABSENT,
    )
    counts = np.stack([np.bincount(codes[mask], minlength=len(provenances)) for mask in masks], 1)
    codes_by_source = defaultdict(list)
    for code in np.flatnonzero(counts[:, 0]):
        codes_by_source[provenances[code].source].append(code)
    summaries = []
    for source, source_codes in sorted(codes_by_source.items()):
        gap_counts: Counter[tuple[str, str]] = Counter()
        for code in source_codes:
            gap_counts.update(dict.fromkeys(provenances[code].gaps, int(counts[code, 0])))
        run_count, calls, requests, outcomes, offers = counts[source_codes].sum(axis=0).tolist()
        unrecognized = [_describe_gap(*gap, count) for gap, count in gap_counts.most_common()]
        summaries.append(
            SourceSummary(source, run_count, calls, requests, outcomes, offers, unrecognized)
        )
    return summaries


def _describe_gap(kind: str, name: str, run_count: int) -> UnrecognizedRecords:
    description, remedy = _GAP_TEMPLATES[kind]
    return UnrecognizedRecords(kind, name, run_count, description.format(name), remedy.format(name))
