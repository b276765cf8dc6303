import json
from datetime import date

import pytest

from skillwinnow import Library, check


def found(root, severity="error"):
    return [(f.skill, f.message) for f in check(root).findings if f.severity == severity]


def test_check_reports_all_errors(cli, tmp_path, write_package, write_skill):
    write_package("sound")
    write_package("lonely", dependencies=["sond"])
    write_package("picky", dependencies=["sound@>=2,<3"])
    write_package("hen", dependencies=["egg"])
    write_package("egg", dependencies={"hen": "1.0"})
    write_package("farm", dependencies=["hen"])
    write_package("twice", namespace="a")
    write_package("twice", namespace="b")
    write_package("mute", description="")
    write_package("slow", timeout_seconds="soon")
    write_package("odd", input_schema={"n": {"type": "integer", "minimum": "one"}})
    write_package("typo", input_schema={"n": "strng"})
    write_package("dated", deprecated={"until": "01/02/2027"})
    (write_package("hollow") / "main.py").unlink()
    (write_package("torn") / "manifest.yaml").write_text("name: torn\n  version: [")
    (write_skill("bare") / "SKILL.md").write_text("---\nname: bare\n---\nDo it.")
    expected = {
        "lonely": "missing dependency sond: no skill is called sond; the nearest is sound",
        "picky": "unmet dependency sound@>=2,<3",
        "hen": "cycle: hen@1.0.0 -> egg@1.0.0 -> hen@1.0.0",
        "egg": "cycle",
        "b/twice": "name and version twice@1.0.0",
        "mute": "no description",
        "slow": "timeout_seconds",
        "odd": "input_schema.properties.n.minimum",
        "typo": "'strng' is not a type",
        "dated": "year first",
        "hollow": "no main.py",
        "torn": "manifest.yaml:2",
        "bare": "no description",
    }
    report = json.loads(cli("check", "skills", "--json", status=1).stdout)
    assert len(report["skills"]) == 16
    errors = {f["skill"]: f["message"] for f in report["findings"] if f["severity"] == "error"}
    assert errors.keys() == expected.keys()
    assert [name for name in expected if expected[name] not in errors[name]] == []


def test_warnings_do_not_fail_check(cli, write_skill):
    write_skill("helper", "Helps with various things.", "Do it.")
    write_skill("Bad_Name", "Turn meeting notes into minutes." * 40, "Do it.")
    write_skill("pdf-read", "Read the text and tables of PDF files.", "Do it.")
    write_skill("pdf-edit", "Edit the text and tables of PDF files. Not for reading.", "Do it.")
    directory = write_skill("charts")
    text = "description: Plot sales by month.\ndependencies: python>=3.8, pandas"
    (directory / "SKILL.md").write_text(f"---\nname: charts\n{text}\n---\nDo it.")
    (directory.parent / "skillwinnow.toml").write_text('pins = ["chart"]')
    lines = cli("check", "skills").stdout.splitlines()
    expected = ["did you mean charts", "lowercase", "1,280 characters", "helper: vague"]
    expected.append('pdf-read: reads like pdf-edit, and its description has no "not for"')
    warnings = [line for line in lines if line.startswith("warning")]
    assert all(part in line for part, line in zip(expected, warnings, strict=True))
    assert any("tokens on every request" in line for line in lines)


def test_check_truncates_warnings_per_kind(cli, write_skill):
    for number in range(30):
        write_skill(f"a{number}", f"Thing {number}.", "Do it.")
    write_skill("zip", "Pack folders into a compressed archive.", " ")
    shown = cli("check", "skills").stdout
    assert "zip: there are no instructions" in shown and "27 more such" in shown


def test_check_reports_non_utf8_directory_name(cli, tmp_path):
    (directory := tmp_path / "caf\udce9").mkdir()
    (directory / "SKILL.md").write_text("---\ndescription: Use when: coffee is ordered\n---\nBrew.")
    assert json.loads(cli("check", ".", "--json").stdout)["skills"][0]["name"] == "caf?"


TEXT, SIZE = {"text": "string"}, {"size": {"type": "integer", "maximum": 9, "default": 1}}
OLD = {"input_schema": TEXT | SIZE, "output_schema": {"n": "integer"}}


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"input_schema": TEXT}, "input size is gone"),
        ({"input_schema": TEXT | SIZE | {"to": "string"}}, "to is required"),
        ({"input_schema": {"text": "integer"} | SIZE}, "text changes type"),
        ({"input_schema": {"text": {"type": "string", "enum": ["a"]}} | SIZE}, "values allowed"),
        ({"input_schema": TEXT | {"size": SIZE["size"] | {"maximum": 5}}}, "maximum"),
        ({"output_schema": {"m": "integer"}}, "output n is gone"),
        ({"output_schema": {"n": "number"}}, "n changes type"),
        (
            {"input_schema": TEXT | {"size": {"type": "number", "default": 1}, "to": "string?"}},
            None,
        ),
        ({"output_schema": {"n": "integer", "more": "string"}}, None),
    ],
)
def test_breaking_change_requires_major_version(tmp_path, write_package, change, why):
    for root, version in ("minor", "1.1.0"), ("major", "2.0.0"):
        write_package("wrap", root=root, **OLD)
        write_package("wrap", version, root, **OLD | change)
    assert [why in message for _, message in found(tmp_path / "minor")] == [True] * bool(why)
    assert found(tmp_path / "major") == []


def test_deprecated_version_warns_until_window_ends(tmp_path, write_package):
    write_package("wrap", deprecated={"until": "2999/1/31", "use": "wrap@2"})
    write_package("ship", dependencies=["wrap@1.0.0"])
    write_package("tape", deprecated={"since": "2020-01-01"})
    write_package("seal", dependencies=["tape"])
    warning = "wrap@1.0.0 is deprecated; its migration window ends on 2999-01-31; use wrap@2"
    assert ("wrap", warning) in found(tmp_path / "skills", "warning")
    ((name, message),) = found(tmp_path / "skills")
    assert name == "seal" and "ended on 2020-01-31" in message
    assert any(n == "ship" and "deprecated" in m for n, m in found(tmp_path / "skills", "warning"))


def test_required_older_versions_are_retained(tmp_path, write_package):
    write_package("wrap", "1.0.0", dependencies=["tape@1.0.0"], deprecated={"until": "2027-03-31"})
    write_package("wrap", "2.0.0", dependencies=["tape@<3"])
    for version in "0.5.0", "1.0.0", "2.0.0", "3.0.0":
        write_package("tape", version)
    library = Library.open(tmp_path / "skills")

    def needed(today):
        return {name: sorted(why) for name, why in library.get_required_versions(today).items()}

    assert needed(date(2027, 3, 31)) == {"wrap": ["1.0.0"], "tape": ["1.0.0", "2.0.0"]}
    assert needed(date(2027, 4, 1)) == {"tape": ["2.0.0"]}
