"""Quotes, numbers, dates and step statuses in tables, as spreadsheets and scripts write them."""

import csv
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from runs.samples import get_records

from skillwinnow import InputError, read_runs
from skillwinnow.runs import read_objects
from skillwinnow.runs.native import loader
from skillwinnow.runs.table import FAILURE, SUCCESS, TIMEOUT


@pytest.fixture
def write_table(tmp_path):
    def write_text(text, name="steps.csv"):
        (tmp_path / name).write_text(text, newline="")
        return tmp_path / name

    return write_text


@pytest.mark.parametrize(
    "later_cell", ["fill", '"fill, then sign"', 'a width of 5"', '"also urgent']
)
@pytest.mark.parametrize("later_index", [4, 30])
def test_stray_quote_consumes_no_rows(write_table, later_cell, later_index):
    cells = ["fill"] * 40
    cells[3], cells[later_index] = '"urgent: fill this', later_cell
    rows = "".join(f"r{index:02},a,{cell},true\n" for index, cell in enumerate(cells))
    runs = read_runs(write_table("run_id,skill,query,task_success\n" + rows))
    assert runs.outcome.tolist() == [1] * 40
    assert get_records(runs)[3].query == '"urgent: fill this'


def test_unrecoverable_quote_is_reported_with_its_line(write_table):
    runs = read_runs(write_table('run_id,query,skill\n1,x,a\n2,"x, y,a\n3,x,a\n'))
    assert len(runs) == 2
    assert "steps.csv:3: unbalanced quote" in runs.skipped[0]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text('xy,"\n', max_size=12), min_size=1, max_size=5))
def test_valid_csv_is_read_unchanged(write_table, queries):
    rows = [[f"r{index}", "a", query, "true"] for index, query in enumerate(queries)]
    text = io.StringIO()
    csv.writer(text).writerows([["run_id", "skill", "query", "task_success"], *rows])
    assert [list(row.values()) for row in read_objects(write_table(text.getvalue()))] == rows


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("1.200;3.000;0,5", (1200, 3000)),
        ("2.000;1,125;0,5", (2000, 1.125)),
        ("1,200;3,000;0.5", (1200, 3000)),
        ("80.000;1.125;0.5", (80, 1.125)),
        ("1.234.567;2.500;1", (1234567, 2500)),
        ("1.200;2.500;1", (1200, 2500)),
        ("1'200;2;1", (1200, 2)),
    ],
)
def test_separators_follow_the_other_cells(write_table, cells, expected):
    runs = read_runs(write_table(f"run_id;skill;tokens;duration_ms;score\nr1;a;{cells}\n"))
    assert (runs.tokens[0], runs.duration_ms[0]) == expected


@pytest.mark.parametrize("cells", ["2.000;5", "5;1.200"])
def test_separator_without_evidence_is_refused(write_table, cells):
    with pytest.raises(InputError, match=r"steps.csv:2: .* is ambiguous"):
        read_runs(write_table(f"run_id;skill;tokens;duration_ms\nr1;a;{cells}\n"))


def test_outcomes_with_thousands_and_a_total_row(write_table):
    log = write_table("run_id,skill\n1,a\n2,a\n")
    outcomes = write_table("run_id;points\n1;1.200\n2;7,5\nTotal;1.207,5\n", "outcomes.csv")
    runs = read_runs(log, outcomes=outcomes, score="points", threshold=1000)
    assert (runs.outcome.tolist(), runs.skipped) == ([1, 0], [])


@pytest.mark.parametrize("dates", [("02/10/2026", "13/10/2026"), ("10/2/2026", "10/13/2026")])
def test_date_order_follows_the_other_cells(write_table, dates):
    runs = read_runs(write_table("run_id,skill,timestamp\n1,a,{} 9:00\n2,a,{}\n".format(*dates)))
    assert get_records(runs)[0].timestamp == "2026-10-02T09:00:00Z"


@pytest.mark.parametrize("reader", ["parser", "duckdb", "table"])
@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"error": "boom"}, FAILURE),
        ({"error": {"code": 7}, "status": "done"}, FAILURE),
        ({"failed": False, "error": "boom"}, FAILURE),
        ({"failed": True}, FAILURE),
        ({"isError": True}, FAILURE),
        ({"status": "timeout", "is_error": 1}, TIMEOUT),
        ({"error": [], "failed": "no", "is_error": None}, SUCCESS),
    ],
    ids=str,
)
def test_step_status_is_the_same_in_every_reader(write_log, monkeypatch, reader, fields, expected):
    monkeypatch.setattr(loader, "DUCKDB_MIN_BYTES", 0 if reader == "duckdb" else 10**9)
    steps = [{"skill": "a"}, {"skill": "a"} | fields, {"skill": "a"}]
    rows = [step | {"run_id": 1} if reader == "table" else {"steps": [step]} for step in steps]
    assert read_runs(write_log(rows)).status.tolist() == [SUCCESS, expected, SUCCESS]
