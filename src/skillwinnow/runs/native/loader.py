"""Load logs of native run records, with DuckDB where that is faster than the Python parser."""

from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

from skillwinnow.runs.concatenation import concat_and_release
from skillwinnow.runs.parsing.mapping import is_mapped, remap_record
from skillwinnow.runs.parsing.records import parse_line
from skillwinnow.runs.record import Amendment, Run
from skillwinnow.runs.settings import LogSettings
from skillwinnow.runs.sources import files
from skillwinnow.runs.sources.files import Compression
from skillwinnow.runs.sources.layout import Layout
from skillwinnow.runs.sources.source import LogSource
from skillwinnow.runs.table import Runs
from skillwinnow.runs.table_builder import from_records

DUCKDB_MIN_BYTES = 600_000  # Python parses this much in the time that DuckDB takes to start
_DUCKDB_COMPRESSIONS = (Compression.NONE, Compression.GZIP, Compression.ZSTD)


def read_native_logs(paths: list[Path], settings: LogSettings) -> tuple[Runs, list[Amendment]]:
    """Return the runs and the amendments of `paths`, in order and not deduplicated."""
    parts = []
    for compression, group in groupby(paths, partial(_get_scan_compression, settings=settings)):
        group_paths = list(group)
        total_bytes = sum(
            files.estimate_uncompressed_size(path, path.stat().st_size) for path in group_paths
        )
        if compression and total_bytes > DUCKDB_MIN_BYTES:
            parts += _read_with_duckdb(group_paths)
        else:
            parts.append(_read_with_parser(group_paths, settings))
    tables = [table for table, _ in parts]
    amendments = [amendment for _, part_amendments in parts for amendment in part_amendments]
    del parts  # `concat_and_release` needs the only references to the tables
    return concat_and_release(tables), amendments


def _get_scan_compression(path: Path, settings: LogSettings) -> Compression | None:
    """Return the compression of `path`, or None if DuckDB cannot scan the file."""
    source = LogSource(path)
    if source.layout is not Layout.LINES or is_mapped(source.head, settings):
        return None
    compression = files.detect_compression(path)
    return compression if compression in _DUCKDB_COMPRESSIONS else None


def _read_with_duckdb(paths: list[Path]) -> list[tuple[Runs, list[Amendment]]]:
    """Scan `paths`, and bisect them to isolate any file that requires the Python parser."""
    from skillwinnow.runs.native.scanner import UnsupportedScanError, scan_logs

    try:
        return [scan_logs(paths)]
    except UnsupportedScanError:
        if len(paths) == 1:
            return [_read_with_parser(paths, LogSettings())]
    middle = len(paths) // 2
    return [read_native_logs(half, LogSettings()) for half in (paths[:middle], paths[middle:])]


def _read_with_parser(paths: list[Path], settings: LogSettings) -> tuple[Runs, list[Amendment]]:
    records: list[Run | Amendment] = []
    skipped = []
    for source in map(LogSource, paths):
        needs_remapping = is_mapped(source.head, settings)
        for number, raw_record in source.iterate_records():
            try:
                if needs_remapping:
                    raw_record = remap_record(raw_record, settings)
                records.append(parse_line(raw_record))
            except ValueError as error:
                source.skip_record(number, error)
        skipped += source.check_skipped()
    runs = from_records(record for record in records if isinstance(record, Run))
    amendments = [record for record in records if isinstance(record, Amendment)]
    return replace(runs, skipped=skipped), amendments
