import json

from logs import by_lot, simulate

from skillwinnow import Library, profile
from skillwinnow.runs import from_records

FETCH = {
    "skill": "Fetch_Page",
    "version": "1.0.0",
    "duration_ms": 100,
    "tokens": 10,
    "tools": ["curl"],
}
RECORDS = [
    {
        "task_type": "news",
        "timestamp": "2026-03-01",
        "task_success": True,
        "steps": [FETCH, "digest"],
    },
    {
        "task_type": "news",
        "timestamp": "2026-03-05",
        "task_success": False,
        "steps": [FETCH | {"status": "timeout", "version": "2.0.0", "duration_ms": 300}, "digest"],
    },
    {"task_type": "news", "task_success": True, "steps": []},
    {"task_type": "mail", "steps": [{"skill": "digest", "status": "failure"}, "digest", "digets"]},
]


def test_a_profile_counts_what_the_logs_hold(library_of):
    found = profile(library_of("digest", "fetch-page", "spare"), from_records(RECORDS))
    digest, fetch, spare = found.skills
    assert (found.runs, found.outcomes, found.unknown) == (4, 3, {"digets": "digest"})
    assert (fetch.calls, fetch.failures, fetch.timeouts, fetch.timeout_rate) == (2, 1, 1, 0.5)
    assert (fetch.mean_ms, fetch.mean_tokens, fetch.tools) == (200, 10, {"curl": 2})
    assert (fetch.first_used[:10], fetch.last_used[:10]) == ("2026-03-01", "2026-03-05")
    assert {v: e.failures for v, e in fetch.versions.items()} == {"1.0.0": 0, "2.0.0": 1}
    assert (digest.calls, digest.after_failure, digest.preceded_by["fetch-page"]) == (4, 1, 2)
    triggers = [(t.task_type, t.runs, t.type_success) for t in digest.triggers]
    assert triggers == [("news", 2, 0.6667), ("mail", 1, None)]
    assert [(r.skill, r.runs, r.success) for r in fetch.relations] == [("digest", 2, 0.5)]
    assert (spare.calls, spare.effect, spare.last_used) == (0, None, None)


def test_a_profile_holds_the_effect(library_of):
    runs = from_records(simulate(by_lot({"aid": 0.2})))
    effect = profile(library_of("aid"), runs).skills[0].effect
    assert effect.low < 0.2 < effect.high < effect.low + 0.13


def test_an_ambiguous_name_is_reported_and_counted_for_neither(write_skill, tmp_path):
    write_skill("home/deploy")
    write_skill("work/deploy")
    found = profile(Library.open(tmp_path / "skills"), from_records([{"steps": ["deploy"]}]))
    assert [skill.calls for skill in found.skills] == [0, 0]
    assert found.ambiguous == {"deploy": [skill.name for skill in found.skills]}


def test_the_command_prints_the_contracts_fields(cli, library_of, write_log):
    library = library_of("digest", "fetch-page")
    shown = json.loads(cli("profile", library.path, "--logs", write_log(RECORDS), "--json").stdout)
    assert shown["runs"] == 4
    counts = [(s["name"], s["calls"], s["failures"]) for s in shown["skills"]]
    assert counts == [("digest", 4, 1), ("fetch-page", 2, 1)]
