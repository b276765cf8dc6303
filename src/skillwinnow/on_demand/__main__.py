"""Usage by hosts: `python -m skillwinnow.on_demand ACTION DATA_DIRECTORY [ARGUMENT ...]`.

Actions:
    prompt HOST: Read a `UserPromptSubmit` event, and print the offers as additional context.
    session-end HOST: Start `ingest` in the background.
    search HOST WORD ...: Print the offers for a request.
    refresh, ingest: The background jobs.
"""

import json
import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from skillwinnow.core.errors import InputError
from skillwinnow.on_demand.catalog import CachePaths, read_catalog
from skillwinnow.on_demand.offers import Offer, find_offers, format_offers

_PROMPT_OFFER_LIMIT = 3
_SEARCH_OFFER_LIMIT = 5
_SLASH_COMMAND = re.compile(r"\s*/[\w:.-]+(\s|$)")


def main(action: str, data_directory: str, *arguments: str) -> None:
    """Run one action. Hook commands discard an exception and its exit status."""
    os.environ["SKILLWINNOW_HOME"] = data_directory
    os.environ["HF_HUB_OFFLINE"] = "1"
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # starting a thread pool costs more than a query
    paths = CachePaths(Path(data_directory))
    if action == "prompt":
        _handle_prompt(paths, arguments[0])
    elif action == "search":
        _handle_search(paths, arguments[0], " ".join(arguments[1:]))
    elif action == "session-end":
        _start_background_job(paths, "ingest")
    else:
        from skillwinnow.on_demand.background import run_job

        run_job(should_ingest=action == "ingest")


def _handle_prompt(paths: CachePaths, host_name: str) -> None:
    event = json.loads(sys.stdin.buffer.read())
    if _SLASH_COMMAND.match(event["prompt"]) or not paths.record.exists():
        return
    directory = Path(event.get("cwd") or ".")
    offers, is_stale = _query(paths, host_name, event["prompt"], directory, _PROMPT_OFFER_LIMIT)
    if offers:
        output = {"hookEventName": "UserPromptSubmit", "additionalContext": format_offers(offers)}
        print(json.dumps({"hookSpecificOutput": output}), flush=True)
    if is_stale:
        _start_background_job(paths, "refresh")


def _handle_search(paths: CachePaths, host_name: str, request: str) -> None:
    offers, is_stale = _query(paths, host_name, request, Path(), _SEARCH_OFFER_LIMIT)
    if is_stale:
        from skillwinnow.on_demand.indexing import refresh_index

        with suppress(OSError):  # in a host's sandbox, the stale offers are the best available
            refresh_index()
            offers, _ = _query(paths, host_name, request, Path(), _SEARCH_OFFER_LIMIT)
    text = format_offers(offers) if offers else "No unlisted skill fits this request."
    sys.stdout.buffer.write(f"{text}\n".encode(errors="surrogateescape"))


def _query(
    paths: CachePaths, host_name: str, request: str, directory: Path, limit: int
) -> tuple[list[Offer], bool]:
    """Return the offers from the cache, and whether the cache must be rebuilt."""
    if not (catalog := read_catalog(paths.catalog)):
        return [], True
    try:
        offers = find_offers(catalog, paths.routing_index, host_name, request, directory, limit)
    except InputError:
        return [], True
    return offers, catalog.is_stale()


def _start_background_job(paths: CachePaths, action: str) -> None:
    """Start a process that outlives the hook, and holds none of the pipes that the host awaits."""
    import subprocess

    from skillwinnow.on_demand.commands import build_arguments

    with paths.log.open("wb") as log:
        subprocess.Popen(
            build_arguments(action, paths.data_directory),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
