import pytest

from skillwinnow.runs import read_runs

FORKED_REPLY = {"type": "system", "subtype": "local_command", "isForkedSkillReply": True}


@pytest.mark.parametrize(
    ("prompt", "replies", "expected"),
    [
        ("/audit the ledger", [FORKED_REPLY], ["audit"]),
        ("/audit", [], ["audit"]),
        ("/kit:scan pages", [FORKED_REPLY], ["kit:scan"]),
        ("/audit/ledger.csv is corrupt", [], []),
        ("/tmp is full", [], []),
        ("run /audit later", [], []),
    ],
)
def test_typed_forked_skill_counts_as_call(library_of, write_log, prompt, replies, expected):
    request = {"type": "user", "uuid": "u1", "message": {"role": "user", "content": prompt}}
    path = write_log([{"sessionId": "s1"} | record for record in (request, *replies)])
    runs = read_runs(path, library=library_of("audit"))
    assert [runs.names[code] for code in runs.skill] == expected
