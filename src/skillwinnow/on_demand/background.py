"""The work that hooks start in a detached process, so that the host does not wait for it."""

from skillwinnow.library import Library
from skillwinnow.library.hosts import discover
from skillwinnow.on_demand.indexing import refresh_index
from skillwinnow.runs import ingest_host_transcripts


def run_job(should_ingest: bool) -> None:
    """Ingest the hosts' transcripts if `should_ingest` is set, then refresh the index."""
    if should_ingest:
        ingest_host_transcripts(Library.open(*discover()))
    refresh_index()
