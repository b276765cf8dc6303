import json

import pytest

from skillwinnow import Library
from skillwinnow.similarity import ContainmentRule, DifferenceKind

BODY = "1. Open the shared inbox.\n2. Compare every amount with the order.\n3. Write a note."
DESCRIPTION = "Check invoices against their orders."


@pytest.fixture
def compare(tmp_path):
    """Return the kind of difference that prevents merging `source` into `survivor`, or None."""

    def find_difference_kind(source="first", survivor="second", path="skills"):
        library = Library.open(tmp_path / path)
        difference = ContainmentRule(library).find_difference(library[source], library[survivor])
        return difference and difference.kind

    return find_difference_kind


@pytest.fixture
def copies(write_skill):
    return write_skill("first", DESCRIPTION, BODY), write_skill("second", DESCRIPTION, BODY)


def add_frontmatter(directory, line):
    file = directory / "SKILL.md"
    file.write_text(file.read_text().replace("---\n", f"---\n{line}\n", 1))


@pytest.mark.parametrize(
    "source, survivor",
    [
        (DESCRIPTION, "Helps to verify an invoice against its order."),
        (DESCRIPTION, f"{DESCRIPTION} Use at month end. Not for receipts."),
        ("生成本周的工作周报。", "用于撰写本周工作周报。"),
    ],
)
def test_paraphrased_description_is_the_same_job(write_skill, compare, source, survivor):
    write_skill("first", source, BODY)
    write_skill("second", survivor, BODY)
    assert compare() is None


@pytest.mark.parametrize(
    "source, survivor",
    [
        ("Check invoices.", "Check receipts."),
        ("Preview the migration.", "Apply the migration."),
        ("List idle accounts.", "List and delete idle accounts."),
        ("Delete old records.", "Delete new records."),
        ("Deploy the app. Use for staging.", "Deploy the app. Use for production."),
        ("Deploy the app.", "Deploy the app. Only on staging."),
        ("Convert CSV to JSON.", "Convert JSON to CSV."),
        ("Copy files from S3.", "Copy files to S3."),
        ("Migrate to Python 2.", "Migrate to Python 3."),
        ("Follow plan A.", "Follow plan B."),
        ("Format C++ code.", "Format C# code."),
        ("Turn on the lights.", "Turn off the lights."),
        ("导入发票。", "导出发票。"),
        ("查询北京的天气。", "查询上海的天气。"),
        ("把中文翻译成英文。", "把英文翻译成中文。"),
    ],
)
def test_description_of_another_job_is_a_difference(write_skill, compare, source, survivor):
    write_skill("first", source, BODY)
    write_skill("second", survivor, BODY)
    assert compare() is DifferenceKind.DESCRIPTION


def test_own_name_is_not_a_difference(write_skill, compare):
    for name in "audit-bills", "ledger":
        body = f"# {name.title()}\n\nType /{name} or run skills/{name}/go.sh.\n\n{BODY}"
        write_skill(name, DESCRIPTION, body)
    assert compare("audit-bills", "ledger") is compare("ledger", "audit-bills") is None


@pytest.mark.parametrize("names", [("staging", "production"), ("eu-staging", "eu-production")])
def test_name_used_as_a_word_is_a_difference(write_skill, compare, names):
    for name in names:
        write_skill(name, "Deploy the app.", f"Push the image to {name} now.")
    assert compare(*names) is DifferenceKind.INSTRUCTION


def test_skills_that_name_each_other_are_not_merged(write_skill, compare):
    write_skill("quick-audit", DESCRIPTION, BODY)
    write_skill("full-audit", DESCRIPTION, f"{BODY}\n\nFor small bills use quick-audit.")
    assert compare("quick-audit", "full-audit") is DifferenceKind.REFERENCE


def test_chinese_name_used_as_a_phrase_is_not_a_reference(write_skill, compare):
    write_skill("电子发票", "为订单开具电子发票。", "1. 确认订单已付款。")
    write_skill("开票", "为订单开具电子发票。", "1. 确认订单已付款。\n2. 发送电子发票。")
    assert compare("电子发票", "开票") is None


@pytest.mark.parametrize("body", ["", "Do it."])
def test_stub_needs_an_equivalent_name(write_skill, compare, body):
    for name in "backup-east", "backup-west", "backup-east-v2":
        write_skill(name, "Back up the database.", body)
    assert compare("backup-east", "backup-west") is DifferenceKind.NAME
    assert compare("backup-east-v2", "backup-east") is None


def test_boilerplate_body_does_not_show_a_copy(copies, write_skill, compare):
    assert compare() is None
    write_skill("third", "Resize images.", BODY)
    write_skill("fourth", "Book flights.", BODY)
    assert compare() is DifferenceKind.NAME


@pytest.mark.parametrize("line", ["user-invocable: false", "allowed-tools: Bash", "effort: low"])
def test_behavioral_frontmatter_is_a_difference(copies, compare, line):
    add_frontmatter(copies[0], line)
    assert compare() is compare("second", "first") is DifferenceKind.FRONTMATTER


def test_documentation_and_default_keys_are_ignored(copies, compare):
    add_frontmatter(copies[0], "version: 1.0\nuser-invocable: true\nallowed-tools: Read, Bash")
    add_frontmatter(copies[1], "license: MIT\nallowed-tools: [Bash, Read]")
    assert compare() is None


@pytest.mark.parametrize(
    "path, source, survivor, expected",
    [
        ("bank.ini", "east", None, DifferenceKind.FILE),
        ("bank.ini", "east", "west", DifferenceKind.FILE),
        ("run.sh", "make\n", "make\r\n", None),
        ("run.sh", "make\n", "make\nmake clean\n", DifferenceKind.FILE),
        ("run.py", "x = 'a'", 'x="a"  # comment', None),
        ("rates.md", "Use 5%.", "Use 5%. Round down.", None),
        ("rates.md", "Use 5%.", "Use 7%.", DifferenceKind.FILE),
    ],
)
def test_files_must_be_contained(copies, compare, path, source, survivor, expected):
    for directory, content in zip(copies, (source, survivor), strict=True):
        if content:
            (directory / path).write_bytes(content.encode())
    assert compare() is expected


def test_survivor_must_have_the_file_name_that_all_hosts_load(copies, compare):
    (copies[1] / "SKILL.md").rename(copies[1] / "skill.md")
    assert compare() is DifferenceKind.LOADING
    assert compare("second", "first") is None


def test_survivor_must_have_valid_frontmatter(copies, compare):
    add_frontmatter(copies[1], "author: a: b")
    assert compare() is DifferenceKind.LOADING


def test_skill_with_nested_skills_is_not_merged_away(copies, write_skill, compare):
    write_skill("first/inner", "Pack files.", "Use tar.")
    assert compare() is DifferenceKind.STRUCTURE


@pytest.mark.parametrize(
    "expression, expected", [("( 1+2 )", None), ("1 - 2", DifferenceKind.FILE)]
)
def test_packages_need_the_same_code(tmp_path, compare, expression, expected):
    for name, result in ("first", "1 + 2"), ("second", expression):
        directory = tmp_path / "skills" / name
        directory.mkdir(parents=True)
        (directory / "manifest.yaml").write_text(f"name: {name}\nversion: 1.0.0\ndescription: Add.")
        (directory / "main.py").write_text(f"def execute(payload, context):\n return {result}")
    assert compare() is expected


@pytest.fixture
def compare_tools(tmp_path, compare):
    def find_difference_kind(names, parameters=({}, {})):
        schemas = [{"type": "object", "properties": properties} for properties in parameters]
        tools = [
            {"name": name, "description": "Get the record.", "input_schema": schema}
            for name, schema in zip(names, schemas, strict=True)
        ]
        (tmp_path / "tools.json").write_text(json.dumps(tools))
        return compare(*names, path="tools.json")

    return find_difference_kind


@pytest.mark.parametrize(
    "names",
    [
        ("github.get_issue", "gitlab.get_issue"),
        ("get_order", "get_orders"),
        ("printer_1", "printer_2"),
        ("csv_to_json", "json_to_csv"),
    ],
)
def test_tool_names_are_part_of_the_job(compare_tools, names):
    assert compare_tools(names) is DifferenceKind.NAME


@pytest.mark.parametrize(
    "source, survivor, expected",
    [
        ({"id": {}}, {"id": {}, "limit": {}}, None),
        ({"id": {}, "limit": {}}, {"id": {}}, DifferenceKind.SCHEMA),
        ({"limit": {"default": 1}}, {"limit": {"default": 9}}, DifferenceKind.SCHEMA),
        (
            {"age": {"description": "Days"}},
            {"age": {"description": "Years"}},
            DifferenceKind.SCHEMA,
        ),
    ],
)
def test_tool_schema_must_serve_existing_callers(compare_tools, source, survivor, expected):
    assert compare_tools(("get_record", "fetchRecord_v2"), (source, survivor)) is expected
