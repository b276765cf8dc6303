"""Extract the tools and skills that logs record as offered or called."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from skillwinnow.runs.episodes.calls import select_calls
from skillwinnow.runs.episodes.merging import merge_episodes
from skillwinnow.runs.native.loader import read_native_logs
from skillwinnow.runs.readers.calls.parsing import is_dispatcher, is_loader
from skillwinnow.runs.readers.context import ReadContext
from skillwinnow.runs.readers.registry import (
    HOST_FORMATS,
    NATIVE,
    detect_format,
    read_with_context,
)
from skillwinnow.runs.settings import LogSettings
from skillwinnow.runs.sources.files import find_log_files
from skillwinnow.runs.sources.source import LogSource


def read_logged_tools(sources: Sequence[Path | str], settings: LogSettings) -> list[dict[str, Any]]:
    """Return an MCP tool definition for each logged name, sorted by name.

    A definition has only a name if the logs record no more. Loaders and dispatchers are omitted,
    as are the hosts' transcripts, whose library is the hosts' skills.
    """
    context = ReadContext(settings)
    native_paths, episodes = [], []
    for path, is_named in find_log_files(sources).items():
        source = LogSource(path)
        format_name = detect_format(source, settings, is_named)
        if format_name == NATIVE:
            native_paths.append(path)
        elif format_name and format_name not in HOST_FORMATS:
            episodes += read_with_context(source, format_name, context)
    names = {*context.tool_definitions, *read_native_logs(native_paths, settings)[0].names}
    for episode in merge_episodes(episodes):
        names.update((episode.available or "").splitlines())
        executed_calls, _ = select_calls(episode)
        names.update(call.skill or call.tool for call in executed_calls)
    return [
        context.tool_definitions.get(name, {"name": name})
        for name in sorted(names - {""})
        if not is_loader(name, context.loaders) and not is_dispatcher(name)
    ]
