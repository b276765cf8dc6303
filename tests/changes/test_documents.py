import json
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillwinnow.changes.documents import revert_changes, rewrite_document
from skillwinnow.library.hosts.settings import parse_settings

JSON, TOML = Path("settings.json"), Path("config.toml")
words = st.text('ab,/*"\\{]: 好', max_size=3)
values = st.recursive(
    st.none() | st.integers(2, 5) | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=8,
)
tables = st.dictionaries(st.sampled_from("abcd"), values, max_size=4)


@given(
    tables, tables, st.sampled_from([None, 2, "\t"]), st.sampled_from(["", " // a, b", " /* {, */"])
)
def test_rewrite_json_round_trips(old, new, indent, comment):
    text = json.dumps(old, indent=indent).replace("\n", f"{comment}\n")
    assert rewrite_document(text, old, JSON) == text
    assert parse_settings(rewrite_document(text, new, JSON), JSON) == new


@given(tables, tables, values)
def test_revert_changes_preserves_later_change(old, new, later):
    assert revert_changes(old, new, new | {"later": later}, []) == old | {"later": later}


def test_revert_changes_keeps_current_value_on_conflict():
    conflicts = []
    assert revert_changes({"a": 1, "b": 1}, {"a": 2, "b": 2}, {"a": 3, "b": 2}, conflicts) == {
        "a": 3,
        "b": 1,
    }
    assert conflicts == [3]


def test_rewrite_json_preserves_comments_and_layout():
    text = '// top\n{\n\t"model":"x", // why\n\t"list": [1,2],\n\t"url": "http://a", // last\n}\n'
    data = parse_settings(text, JSON)
    added = rewrite_document(text, data | {"new": {"a": "off"}}, JSON)
    assert added == text.replace("last\n}", 'last\n\t"new": {\n\t\t"a": "off"\n\t}\n}')
    del data["list"]
    assert (
        rewrite_document(added, data, JSON)
        == '// top\n{\n\t"model":"x", // why\n\t"url": "http://a" // last\n}\n'
    )


@pytest.mark.parametrize(
    "text",
    [
        "",
        '# top\nmodel = "x"  # why\n\n[mcp.a]\ncommand = "b"',
        '[[skills.config]]  # why\nname = "a"\nenabled = false\n\n[other]\nx = 1\n',
        "[skills]  # why\ninclude_instructions = true\n[other]\nx = 1\n",
        "[skills.bundled]\nenabled = true\n[other]\nx = 1\n[[skills.config]]\nname = 'a'\n",
        "[skills]\nconfig = [{name = 'a', enabled = false}]  # why\n",
        "skills = {config = []}\n",
        "skills = {include_instructions = true}\n",
        "skills.include_instructions = true\nmodel = 'x'\n[other]\n",
    ],
)
def test_rewrite_toml_adds_entry_in_any_layout(text):
    data = tomllib.loads(text)
    data.setdefault("skills", {}).setdefault("config", []).append({"path": "p", "enabled": False})
    result = rewrite_document(text, data, TOML)
    assert tomllib.loads(result) == data and result.count("#") == text.count("#")
    assert tomllib.loads(rewrite_document(result, tomllib.loads(text), TOML)) == tomllib.loads(text)
