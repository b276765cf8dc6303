"""DuckDB queries that reduce each line to numbers, or flag it as irregular."""

import glob
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from skillwinnow.runs.keys import (
    IGNORED_CHARACTERS,
    IGNORED_WIDE_CHARACTERS,
    SURROGATE_ID,
    SURROGATE_PREFIX,
)
from skillwinnow.runs.sources.files import detect_compression

_MAX_THREADS = 8
_BASE_MEMORY_MB = 128
_MEMORY_MB_PER_THREAD = 96


def _build_removal_sql(expression: str, characters: str) -> str:
    """Nest `replace` calls, which are several times faster than `translate` or a regex."""
    for character in characters:
        expression = f"replace({expression}, chr({ord(character)}), '')"
    return expression


_RUN_FIELDS = """
    run_id: 'VARCHAR', task_id: 'VARCHAR', task_type: 'VARCHAR', model: 'VARCHAR',
    timestamp: 'VARCHAR', task_success: 'VARCHAR', score: 'VARCHAR', query: 'VARCHAR',
    available: 'VARCHAR', withheld: 'VARCHAR',
    tokens: 'VARCHAR', cost: 'VARCHAR', duration_ms: 'VARCHAR',
    feedback: 'STRUCT(rating VARCHAR, should_have_been VARCHAR, comment VARCHAR)'
"""
_STEP_TYPE = """STRUCT(skill VARCHAR, status VARCHAR, version VARCHAR, tools VARCHAR,
    duration_ms VARCHAR, tokens VARCHAR,
    failed VARCHAR, is_error VARCHAR, isError VARCHAR, error VARCHAR, success VARCHAR)"""
_READ_JSON = """read_json($files, format = 'newline_delimited', records = true,
    ignore_errors = true, compression = $compression, hive_partitioning = false,
    columns = {{{fields}, steps: '{step}[]'}})"""
# Converts steps that are strings to structs. One that may not be a JSON string is irregular.
_NON_STRING_PATTERN = r"[{[].*|[-\d.eE+]+|true|false"
_STRINGS_TO_STEPS = f"""[
    {{skill: if(s SIMILAR TO '{_NON_STRING_PATTERN}', NULL, s)}}::{_STEP_TYPE} FOR s IN steps]"""
_ISO_8601_PATTERN = (
    r"[12]\d{3}-\d\d-\d\d"
    r"([T ]([01]\d|2[0-3]):\d\d:\d\d(\.\d{1,9})?(Z|[+-][01]\d:?\d\d)?)?"
)
_WHITESPACE = r"\x00-\x20\x85\xa0\x{2000}-\x{202f}\x{3000}"
_REMOVE_WIDE_CHARACTERS = _build_removal_sql("x", IGNORED_WIDE_CHARACTERS)
_LOWERCASE = f"lower(if(strlen(x) = length(x), x, {_REMOVE_WIDE_CHARACTERS}))"
_MACROS = rf"""
-- 0 for NULL. DuckDB's `hash` collides for many strings that differ only in every eighth
-- character, so a shifted copy is hashed too.
CREATE MACRO hash_text(x) AS CASE WHEN x IS NULL THEN 0::UBIGINT ELSE hash(x, '....' || x) END;
CREATE MACRO compute_id_key(x) AS CASE
    WHEN starts_with(x, '{SURROGATE_PREFIX}') AND regexp_full_match(x, '{SURROGATE_ID.pattern}')
    THEN ('0x' || right(x, 16))::UBIGINT ELSE coalesce((md5_number(x) >> 64)::UBIGINT, 0) END;
CREATE MACRO normalize_query(x) AS {_build_removal_sql(_LOWERCASE, IGNORED_CHARACTERS)};
CREATE MACRO is_irregular_id(x) AS
    regexp_matches(x, '^[{_WHITESPACE}\[{{]|[{_WHITESPACE}]$|\.0$|^$');
-- The conversions below return NaN for NULL. For an irregular value they return -1 or NULL.
CREATE MACRO parse_amount(x) AS CASE WHEN x IS NULL THEN 'nan'::FLOAT
    WHEN try_cast(x AS FLOAT) BETWEEN 0 AND 1e30 THEN try_cast(x AS FLOAT) ELSE -1 END;
-- A count such as 1.200 has a thousands separator, which the parser handles.
CREATE MACRO parse_token_count(x) AS if(x LIKE '%.___', -1, parse_amount(x));
CREATE MACRO parse_seconds(x) AS CASE WHEN x IS NULL THEN 'nan'::DOUBLE
    WHEN regexp_full_match(x, '{_ISO_8601_PATTERN}') THEN epoch_us(try_cast(x AS TIMESTAMPTZ)) / 1e6
    WHEN regexp_full_match(x, '\d{{10}}(\.\d*)?') THEN round(try_cast(x AS DOUBLE), 6)
    WHEN regexp_full_match(x, '\d{{13}}') THEN try_cast(x AS DOUBLE) / 1e3 END;
"""
_CREATE_LINES = rf"""
CREATE TABLE lines AS SELECT
    file_index::INTEGER AS file_index,
    compute_id_key(run_id) AS run_key,
    CASE WHEN task_id IS NOT NULL OR query IS NULL THEN compute_id_key(task_id)
        ELSE compute_id_key(nullif('?' || normalize_query(query), '?')) END AS task_key,
    coalesce(parse_seconds(timestamp), '-inf') AS time,
    parse_amount(score) AS score,
    parse_token_count(tokens) AS run_tokens,
    parse_amount(cost) AS run_cost,
    parse_amount(duration_ms) AS run_duration_ms,
    coalesce(query <> '', false) AS has_query,
    hash(hash_text(task_type), hash_text(model), task_success, feedback.rating,
        feedback.should_have_been IS NULL, feedback.comment IS NULL) AS context,
    hash_text(available) AS available,
    hash_text(withheld) AS withheld,
    coalesce(steps IS NULL OR is_irregular_id(run_id) OR is_irregular_id(task_id)
        OR least(run_tokens, run_cost, run_duration_ms) < 0
        OR regexp_matches(query, '^([{_WHITESPACE}]+$|[\[{{])'), false) AS is_irregular,
    coalesce(len(steps), 0)::INTEGER AS step_count,
    [CASE WHEN s.skill IS NULL THEN 0::UBIGINT ELSE hash(s.skill, '....' || s.skill, s.status,
        hash_text(s.version), coalesce(s.tools, s.duration_ms, s.tokens) IS NULL,
        s.failed, s.is_error, s.isError, hash_text(s.error), s.success) END
        FOR s IN steps] AS step_hashes
"""
_DETAIL_COLUMNS = """,
    [{tools: hash_text(s.tools), duration_ms: parse_amount(s.duration_ms),
        tokens: parse_token_count(s.tokens)}
        FOR s IN steps] AS details"""
_SLICE = "FROM lines WHERE rowid >= ? AND rowid < ?"
SELECT_RUNS = f"""
SELECT COLUMNS(lambda name: name NOT IN ('file_index', 'step_hashes', 'details')) {_SLICE}"""
SELECT_STEPS = f"SELECT unnest(step_hashes) AS step {_SLICE}"
SELECT_DETAILED_STEPS = f"""
SELECT unnest(step_hashes) AS step, unnest(details, recursive := true) {_SLICE}"""
SELECT_LINE_COUNTS = "SELECT file_index, count(*) FROM lines GROUP BY file_index"


@contextmanager
def open_connection() -> Iterator[duckdb.DuckDBPyConnection]:
    """Open an in-memory database with a memory limit, no extension downloads and no output."""
    thread_count = min(os.process_cpu_count() or 1, _MAX_THREADS)
    with tempfile.TemporaryDirectory(prefix="skillwinnow-") as spill_directory:
        settings: dict[str, str | bool | int | float | list[str]] = {
            "threads": thread_count,
            "memory_limit": f"{_BASE_MEMORY_MB + _MEMORY_MB_PER_THREAD * thread_count}MB",
            "temp_directory": spill_directory,
            "autoinstall_known_extensions": False,
        }
        with duckdb.connect(config=settings) as database:
            database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            yield database


def escape_path(path: Path) -> str:
    """Escape `path`, because DuckDB treats every path as a glob pattern."""
    return glob.escape(str(path))


def load_lines(
    database: duckdb.DuckDBPyConnection,
    paths: list[Path],
    has_string_steps: bool,
    with_details: bool,
) -> None:
    """Create the table `lines`, with one row for each line that is not blank, in order."""
    database.execute(_MACROS)
    parameters = {
        "files": [escape_path(path) for path in paths],
        "compression": detect_compression(paths[0]).value,
    }
    lines = _READ_JSON.format(
        fields=_RUN_FIELDS, step="VARCHAR" if has_string_steps else _STEP_TYPE
    )
    if has_string_steps:
        lines = f"(SELECT * REPLACE ({_STRINGS_TO_STEPS} AS steps), file_index FROM {lines})"
    details = _DETAIL_COLUMNS if with_details else ""
    database.execute(f"{_CREATE_LINES}{details} FROM {lines}", parameters)
