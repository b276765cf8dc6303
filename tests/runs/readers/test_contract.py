"""The contract of every reader, on one scenario written in each format."""

import gzip
import json
import logging
import random
import shutil
from compression import zstd
from contextlib import suppress
from functools import partial

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from runs import samples, trace_samples
from runs.samples import (
    LISTING,
    TABLES,
    get_records,
    get_skill_calls,
    write_jsonl,
    write_table_parquet,
)

from skillwinnow import InputError, ingest, profile, read_runs
from skillwinnow.runs.store.database import read_store

HOSTS = [
    *samples.HOSTS,
    trace_samples.write_gemini,
    trace_samples.write_opencode,
    trace_samples.write_opencode_database,
]
TRACES = [
    *samples.TRACES,
    trace_samples.write_otlp_protobuf,
    trace_samples.write_jaeger,
    trace_samples.write_mlflow,
    trace_samples.write_langsmith,
]
BINARY = [
    write_table_parquet,
    trace_samples.write_otlp_protobuf,
    trace_samples.write_opencode_database,
]
TEXT = [write for write in HOSTS + TRACES + TABLES if write not in BINARY]
EXPECTED_CALLS = ["pdf-fill", "pdf-sign!"]
every_format = pytest.mark.parametrize("write", HOSTS + TRACES + TABLES)


@pytest.fixture
def logs(write, tmp_path):
    write(tmp_path / "logs", "good", 0.9)
    write(tmp_path / "logs", "poor", 0.2)
    return tmp_path / "logs"


@every_format
def test_reader_extracts_calls_and_infers_no_outcome(logs, library):
    runs = read_runs(logs, library=library)
    assert get_skill_calls(runs) == [EXPECTED_CALLS, EXPECTED_CALLS]
    assert np.isnan(runs.outcome).all()
    assert np.abs(runs.time - 1796119200).max() < 2
    assert all(run.query.startswith("Fill in the form") for run in get_records(runs))
    assert runs.task[0] == runs.task[1] >= 0
    assert runs.skipped == []


@every_format
def test_reader_deduplicates_copies(logs, library):
    shutil.copytree(logs, logs.with_name("copy"))
    assert get_skill_calls(read_runs(logs, logs.with_name("copy"), library=library)) == [
        EXPECTED_CALLS,
        EXPECTED_CALLS,
    ]


@pytest.mark.parametrize("write", TRACES + TABLES)
def test_named_score_sets_outcome(logs, library):
    def outcomes(**options):
        return sorted(read_runs(logs, library=library, score="Quality", **options).outcome)

    assert outcomes() == pytest.approx([0.2, 0.9])
    assert outcomes(threshold=0.9) == [0, 1]
    assert outcomes(threshold=0.1) == [1, 1]
    assert outcomes(threshold=0.1, lower_is_better=True) == [0, 0]
    assert outcomes(lower_is_better=True) == pytest.approx([0.1, 0.8])


@every_format
def test_outcomes_file_is_joined(logs, library, tmp_path):
    (tmp_path / "outcomes.csv").write_text("session_id,passed\ngood,yes\npoor,no\nother,no\n")
    runs = read_runs(logs, library=library, outcomes=tmp_path / "outcomes.csv")
    assert sorted(runs.outcome) == [0, 1]


@pytest.mark.parametrize("write", HOSTS + TRACES)
def test_tool_calls_are_steps_for_tool_library(logs, tool_library, library):
    for steps in get_skill_calls(read_runs(logs, library=tool_library)):
        assert [skill.name for name in steps for skill in tool_library.resolve(name)] == [
            "get_weather"
        ]
    (tools,) = read_runs(logs, library=library).tools.values()
    assert [count for name, count in tools.items() if name.endswith("get_weather")] == [2]


@every_format
def test_unmatched_column_mapping_is_rejected(logs, library):
    for read in (lambda **options: read_runs(logs, **options), partial(ingest, library, logs)):
        with pytest.raises(InputError, match="task_type=no_such_key matches nothing"):
            read(columns={"task_type": "no_such_key"})


@pytest.mark.parametrize(
    ("write", "column"),
    [
        (samples.write_claude, "message.model"),
        (samples.write_codex, "payload.cwd"),
        (trace_samples.write_gemini, "kind"),
        (trace_samples.write_opencode, "info.slug"),
        (trace_samples.write_opencode_database, "info.directory"),
        (samples.write_otel, "gen_ai.tool.name"),
        (trace_samples.write_otlp_protobuf, "session.id"),
        (trace_samples.write_jaeger, "gen_ai.tool.name"),
        (trace_samples.write_mlflow, "mlflow.spanInputs.skill_name"),
        (trace_samples.write_langsmith, "inputs.skill_name"),
        (samples.write_langfuse, "level"),
        (samples.write_chat, "id"),
        (samples.write_atif, "task_name"),
        (samples.write_table_csv, "Run ID"),
        (samples.write_native, "run_id"),
    ],
)
def test_column_mapping_applies_to_every_format(logs, column):
    runs = read_runs(logs, columns={"task_type": column})
    assert len(runs) == 2 and "" not in runs.types


@every_format
def test_source_summary_counts_fields(logs, library):
    [summary] = profile(library, read_runs(logs, library=library)).sources
    counts = summary.runs, summary.with_calls, summary.with_request, summary.with_outcome
    assert (counts, summary.unrecognized) == ((2, 2, 2, 0), [])


@pytest.mark.parametrize("write", [write for write in TRACES if write in TEXT])
def test_declared_loader_is_recognized_after_ingest(logs, library):
    for path in [path for path in logs.rglob("*") if path.is_file()]:
        text = path.read_text().replace("load_skill", "get_skill").replace("skill_name", "topic")
        path.write_text(text.replace("skill:pdf-fill", ""))
    ingest(library, logs)
    [summary] = profile(library, read_runs(library=library)).sources
    assert [entry.remedy for entry in summary.unrecognized] == ["--loader get_skill=ARGUMENT"]
    assert ingest(library, logs, loaders={"get_skill": "topic"}).added == 0
    runs = read_runs(library=library)
    assert get_skill_calls(runs) == [EXPECTED_CALLS, EXPECTED_CALLS]
    assert profile(library, runs).sources[0].unrecognized == []


@pytest.mark.parametrize("write", BINARY[1:])
def test_binary_reader_accepts_or_rejects_corrupt_file(logs, library, caplog):
    caplog.set_level(logging.ERROR)
    path, rng = min(logs.iterdir()), random.Random(0)
    original = path.read_bytes()
    offsets = [offset for offset, byte in enumerate(original) if byte]
    for _ in range(150):
        content = bytearray(original)
        for offset in rng.sample(offsets, 3):
            content[offset] = rng.randrange(256)
        path.write_bytes(content[: rng.choice([None, None, rng.choice(offsets)])])
        with suppress(InputError):
            assert all(isinstance(name, str) for name in read_runs(path, library=library).names)


@pytest.mark.parametrize("write", [*samples.HOSTS, trace_samples.write_gemini])
def test_reader_records_available_skills(logs):
    assert [run.available for run in get_records(read_runs(logs))] == [LISTING, LISTING]


@every_format
def test_store_matches_logs_and_omits_private_text(logs, library):
    direct = read_runs(logs, library=library, score="quality")
    assert ingest(library, logs, score="quality").added == 2
    assert ingest(library, shutil.move(logs, logs.with_name("moved"))).added == 0
    shutil.rmtree(logs.with_name("moved"))
    stored_runs = read_runs(library=library)
    assert get_skill_calls(stored_runs) == get_skill_calls(direct)
    np.testing.assert_equal(stored_runs.outcome, direct.outcome)
    segments, episodes, _ = read_store(library.path)
    content = repr(episodes) + "".join(path.read_text() for path in segments)
    assert "my key is [masked]" in content
    assert "Zx81" not in content and "PRIVATE" not in content


@pytest.mark.parametrize("write", TEXT)
@pytest.mark.parametrize("codec", [gzip, zstd])
def test_reader_accepts_compression_bom_and_crlf(logs, library, codec):
    for path in [path for path in logs.rglob("*") if path.is_file()]:
        content = b"\xef\xbb\xbf" + path.read_bytes().replace(b"\r", b"").replace(
            b"\n", b"\r\n\r\n"
        )
        path.write_bytes(content if path.name == "result.json" else codec.compress(content))
    assert get_skill_calls(read_runs(logs, library=library)) == [EXPECTED_CALLS, EXPECTED_CALLS]


def _iterate_locations(value, holder=None, key=None):
    yield from [(holder, key)] if holder is not None else []
    if isinstance(value, dict | list):
        for inner in value if isinstance(value, dict) else range(len(value)):
            yield from _iterate_locations(value[inner], value, inner)


MALFORMED_VALUES = [
    None,
    True,
    -1,
    1e308,
    10**30,
    "",
    "x",
    "{",
    '"',
    "\0\ud800",
    [],
    [None],
    [[]],
    {},
    {"a": {}},
]


@pytest.mark.parametrize("write", [w for w in TEXT if w is not samples.write_table_csv])
@settings(max_examples=25, suppress_health_check=list(HealthCheck))
@given(rng=st.randoms(use_true_random=True))
def test_reader_accepts_or_rejects_any_value(write, tmp_path, library, caplog, rng):
    caplog.set_level(logging.ERROR)
    write(logs := tmp_path / "logs", "run", 0.5)
    for path in logs.rglob("*.json*"):
        text = path.read_text()
        records = [
            json.loads(t) for t in (text.splitlines() if path.suffix == ".jsonl" else [text])
        ]
        for holder, key in rng.choices(list(_iterate_locations(records)), k=3):
            holder[key] = rng.choice(MALFORMED_VALUES)
        write_jsonl(path, records)
    with suppress(InputError):
        runs = read_runs(logs, library=library, score=rng.choice([None, "quality"]))
        assert all(isinstance(name, str) for name in runs.names + runs.models + runs.types)
        assert not (runs.outcome > 1).any()
    with suppress(InputError):
        ingest(library, logs)
    read_runs(library=library)
