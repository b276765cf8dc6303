import itertools

import pytest

from skillwinnow import Library, check
from skillwinnow.library.versions import parse_version, satisfies


def test_parse_version_orders_by_semver_precedence():
    ascending = ["0.9", "1.0.0-1", "1.0.0-alpha", "1.0.0-alpha.beta", "1.0.0-beta.2"]
    ascending += ["1.0.0-beta.11", "1.0rc1", "v1", "1.0.0.post1", "1.0.0.1", "1.10", "2027.01.05"]
    for lower, higher in itertools.combinations(ascending, 2):
        assert parse_version(lower) < parse_version(higher), (lower, higher)
    assert parse_version("V1.2") == parse_version("1.2.0+build.7")
    assert parse_version("newest") is None


@pytest.mark.parametrize(
    ("version_range", "included", "excluded"),
    [
        ("^1.2", "1.2.0 1.9.0", "1.1.9 2.0.0 1.3.0-beta.1 2.0.0-rc.1"),
        ("^0.2.1", "0.2.1 0.2.9", "0.2.0 0.3.0"),
        ("^0.0.3", "0.0.3", "0.0.4"),
        ("^1.1.0-beta.1", "1.1.0-beta.2 1.1.0 1.2.0", "1.1.0-alpha 1.2.0-beta.1"),
        ("~1.2", "1.2.5", "1.3.0"),
        ("~=1.2", "1.2.0 1.9.0", "2.0.0"),
        (">= 1.0, <2, !=1.5.*", "1.0.0 1.6.0", "1.5.2 2.0.0-rc.1 2.0.0"),
        ("1.x.x", "1.0.0 1.4.2", "2.0.0"),
        ("1.2", "1.2.0", "1.2.1"),
    ],
)
def test_satisfies_matches_ranges(version_range, included, excluded):
    candidates = f"{included} {excluded}".split()
    assert [each for each in candidates if satisfies(each, version_range)] == included.split()


@pytest.mark.parametrize("version_range", ["newest", ">=", "^one", "1.0 - 2.0", ","])
def test_satisfies_rejects_invalid_range(version_range):
    with pytest.raises(ValueError, match="not a version or a range"):
        satisfies("1.0.0", version_range)


def test_check_compares_with_last_accepted_release(tmp_path, write_package):
    field_types = {"1.0.0": "string", "1.1.0": "integer", "1.1.1": "integer", "1.1.2": "string"}
    field_types |= {"2.0.0-rc.1": "boolean", "2.0.0": "integer"}
    for version, field_type in field_types.items():
        write_package("wrap", version, input_schema={"size": field_type})
    findings = check(Library.open(tmp_path / "skills")).findings
    assert [each.version for each in findings if each.severity == "error"] == ["1.1.0", "1.1.1"]
