import pytest

from skillwinnow import Library, check


def list_errors(root):
    return [finding.message for finding in check(root).findings if finding.severity == "error"]


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "object", "properties": {"sizes": {"type": "array", "items": {"minimum": 1}}}},
        {"type": "array", "items": {"pattern": "^a", "description": "A code."}},
        {"type": "array", "contains": {"const": 1}},
        {"type": "object", "patternProperties": {"^x-": {"type": "string"}}},
        {"type": "object", "propertyNames": {"maxLength": 3}, "x-owner": {"team": "a"}},
        {"properties": {"size": {"type": "integer"}}, "additionalProperties": False},
        {"not": {"type": "null"}},
    ],
)
def test_json_schema_loads_unchanged(tmp_path, write_package, schema):
    write_package("wrap", input_schema=schema)
    assert Library.open(tmp_path / "skills")["wrap"].input_schema == schema


@pytest.mark.parametrize(
    "fields",
    [
        {"format": "string", "pattern": "String"},
        {"type": "string", "minimum": "integer"},
        {"title": {"type": "string"}, "format": {"type": "string"}},
    ],
)
def test_short_form_fields_may_be_named_like_keywords(tmp_path, write_package, fields):
    write_package("wrap", input_schema=fields)
    schema = Library.open(tmp_path / "skills")["wrap"].input_schema
    assert schema["properties"].keys() == fields.keys()


@pytest.mark.parametrize("reference", ["common.json#/$defs/size", "#/$defs/missing"])
def test_check_reports_unresolvable_reference(tmp_path, write_package, reference):
    write_package("wrap", input_schema={"size": {"$ref": reference}})
    (error,) = list_errors(tmp_path / "skills")
    assert "input_schema cannot be compiled" in error


@pytest.mark.parametrize(
    ("frontmatter", "error_count"),
    [
        ("dependencies: None (text only, needs no program)", 0),
        ("dependencies: A running database", 0),
        ("metadata: {dependencies: none}", 0),
        ("metadata: {dependencies: 'pandas, ffmpeg'}", 0),
        ("metadata: {dependencies: absent@1.0.0}", 1),
        ("dependencies: [absent]", 1),
    ],
)
def test_check_accepts_free_text_dependencies(tmp_path, write_skill, frontmatter, error_count):
    text = f"---\nname: plot\ndescription: Plot sales by month.\n{frontmatter}\n---\nDraw it."
    (write_skill("plot") / "SKILL.md").write_text(text)
    assert len(list_errors(tmp_path / "skills")) == error_count
