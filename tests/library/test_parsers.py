import json
from contextlib import suppress

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from skillwinnow import InputError, Library, check
from skillwinnow.library import read_skill
from skillwinnow.library.files import parse_yaml
from skillwinnow.library.schemas import expand_schema

WORDS = "name description version dependencies deprecated input_schema type properties required"
WORDS += " items enum default until string object array $ref # a@>=1 1.10 metadata tags modes"
words = st.sampled_from(WORDS.split()) | st.text(max_size=4)
values = st.recursive(
    words | st.none() | st.booleans() | st.integers(-9, 9),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=4),
    max_leaves=10,
)
pieces = st.sampled_from([*"\n :-[]{}&*!|>'\"#,\t\0", "---\n", "<<", "a", "name: ", "1e9", "é"])
reusing_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@given(values)
def test_parse_yaml_round_trips_dumped_values(value):
    assert parse_yaml(json.dumps(value, ensure_ascii=False).translate(UNPRINTABLE)) == value


UNPRINTABLE = {c: f"\\u{c:04x}" for c in (*range(0x7F, 0xA0), 0x2028, 0x2029, 0xFFFE, 0xFFFF)}


def test_parse_yaml_preserves_ambiguous_scalars():
    text = "version: 1.10\nlang: [no, en]\non: 2027-01-02\nzip: 01234\nrate: 0.50\nat: 12:30"
    assert parse_yaml(text) == {
        "version": "1.10",
        "lang": ["no", "en"],
        "on": "2027-01-02",
        "zip": "01234",
        "rate": 0.5,
        "at": "12:30",
    }
    assert parse_yaml("a: &a {x: 1, y: 1}\nb: {<<: *a, y: 2}")["b"] == {"x": 1, "y": 2}


def aliased(template, count):
    return "a0: &a0 [x]\n" + "".join(
        f"a{n + 1}: &a{n + 1} {template}\n".replace("%", f"*a{n}") for n in range(count)
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (aliased("[%, %, %, %]", 30), "limit of 100,000"),
        (aliased("[%]", 100), "limit of 64"),
        ("a: &a [*a]", "names nothing"),
        ("a: 1\na: 2", "file:2: .*twice"),
        ("a:\n\tb: 2", "line 2 has a tab"),
        ("a:\xa01\nb: 2", "line 1 has a no-break"),
        ("a: 1\n---\nb: 2", "several"),
    ],
    ids=range(7),
)
def test_parse_yaml_rejects_oversized_or_ambiguous_input(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_yaml(text, "file")


@settings(max_examples=200)
@given(st.lists(pieces, max_size=25).map("".join))
def test_any_frontmatter_loads(text):
    with suppress(InputError):
        json.dumps(parse_yaml(text), allow_nan=False)
    assert read_skill("pdf", f"---\n{text}\n---\nBody")[0].body.endswith("Body")


@reusing_folder
@given(st.lists(st.dictionaries(words, values, max_size=5), min_size=2, max_size=2))
def test_any_manifest_or_tool_is_listed_and_checked(tmp_path, manifests):
    for version, fields in zip(("1.0", "1.1"), manifests, strict=True):
        (directory := tmp_path / "skills/wrap" / version).mkdir(parents=True, exist_ok=True)
        (directory / "main.py").touch()
        (directory / "manifest.yaml").write_text(yaml.dump(fields | {"name": "wrap"}))
    assert sum(len(skill.versions) for skill in check(tmp_path / "skills").skills) == 2
    Library.open(tmp_path / "skills").get_required_versions()
    (tmp_path / "tools.json").write_text(json.dumps([m | {"name": "wrap"} for m in manifests]))
    assert len(check(tmp_path / "tools.json").skills) == 2


def fields(required=(), **properties):
    return {"type": "object", "properties": properties, "required": [*required]}


TEXT = {"type": "string"}


@pytest.mark.parametrize(
    ("short", "full"),
    [
        (
            "{title: string, points: array}",
            fields(["title", "points"], title=TEXT, points={"type": "array"}),
        ),
        (
            "{type: string, description: string}",
            fields(["type", "description"], type=TEXT, description=TEXT),
        ),
        ("{type: {type: string}}", fields(["type"], type=TEXT)),
        ("{a: {type: str, required: no}, b: 'string?'}", fields(a=TEXT, b=TEXT)),
        ("{a: {type: bool, default: yes}}", fields(a={"type": "boolean", "default": True})),
        ("{a: {b: string}}", fields(["a"], a=fields(["b"], b=TEXT))),
        ("{a: [string]}", fields(["a"], a={"type": "array", "items": TEXT})),
        ("{a: 'list[str]'}", fields(["a"], a={"type": "array", "items": TEXT})),
        ("{type: array, items: string}", {"type": "array", "items": TEXT}),
        ("{type: string, description: A name}", TEXT | {"description": "A name"}),
        ("{type: string, examples: [a]}", TEXT | {"examples": ["a"]}),
        ("{type: object, properties: {a: {type: string, required: true}}}", fields(["a"], a=TEXT)),
    ],
)
def test_expand_schema_shorthand(short, full):
    assert expand_schema(parse_yaml(short)) == full
    assert expand_schema(full) == full
