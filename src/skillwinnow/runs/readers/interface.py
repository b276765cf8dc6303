"""The interface of a log reader.

To add a format, write a module that defines a `LogFormat`, and list it in `registry.FORMATS`.
Merging, redaction, scoring and storage are applied to its episodes afterwards.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skillwinnow.runs.episodes.episode import Episode
from skillwinnow.runs.readers.context import ReadContext
from skillwinnow.runs.settings import LogSettings
from skillwinnow.runs.sources.source import LogSource

RecordPredicate = Callable[[dict[str, Any], LogSettings], bool]


@dataclass(frozen=True)
class LogFormat:
    """A log format, with the functions that detect and read it.

    Attributes:
        name: The format's name, which is stored in `Episode.source`.
        read_episodes: Returns a file's episodes, and reports invalid records with
            `source.skip_record`. An episode's id must be equal in every copy of the log.
            None for run records.
        matches_record: Whether one of a file's first records has this format.
        may_match_record: A weaker test, used if no format's `matches_record` accepts the record.
        matches_header: For a binary format, whether the file's first block has this format.
        find_companion_files: Returns other files whose changes affect the episodes of a path.
        is_host_transcript: Whether an agent host writes it. Invalid records are then never fatal,
            and the registry applies `--column` mappings.
    """

    name: str
    read_episodes: Callable[[LogSource, ReadContext], Iterable[Episode]] | None
    matches_record: RecordPredicate | None = None
    may_match_record: RecordPredicate | None = None
    matches_header: Callable[[bytes], bool] | None = None
    find_companion_files: Callable[[Path], list[Path]] | None = None
    is_host_transcript: bool = False
