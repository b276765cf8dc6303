import pytest

from skillwinnow import route
from skillwinnow.routing.boundaries import (
    collect_references,
    extract_body_boundaries,
    split_description,
)

STEPS = "Follow the steps in order. " * 10


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "passage",
    [
        "## When NOT to use\n\nFirst case.\n\n### More\n\nFax machines.\n\n## Steps",
        "**Do not use this skill when:**\n\n- First case\n- There is a\n  fax machine",
        "Out of scope: the first case,\nand fax machines.",
        "不适用于：\n1. first case\n2. fax",
    ],
)
def test_body_boundary_ends_with_its_passage(passage, newline):
    body = f"# Title\n\nBefore.\n\n{passage}\n\nAfter.\n".replace("\n", newline)
    boundaries = extract_body_boundaries(body).lower()
    present = [word for word in ("before", "first", "fax", "after") if word in boundaries]
    assert present == ["first", "fax"]


def test_code_comment_does_not_start_a_section():
    body = "```sh\n# Not for production\nserve\n```\n\nAfter."
    assert "After" not in extract_body_boundaries(body)


def test_first_sentence_of_description_is_in_scope():
    first, boundary = "Route parcels to a depot.", "Billing belongs to invoices."
    assert split_description(f"{first} {boundary} Tracks them.") == (
        f"{first} Tracks them.",
        boundary,
    )


def test_reference_names_exactly_one_other_skill():
    text = "For faxes, see send-fax\nCompare send-fax with send-mail\nThis is print-page. Or print"
    names = ["print-page", "send-fax", "send-mail", "print"]
    assert collect_references(names, [text, "", "", ""]) == ["", "For faxes, see send-fax", "", ""]


@pytest.mark.parametrize(
    ("heading", "expected"), [("When to use", "pdf-alpha"), ("When not to use", "pdf-beta")]
)
def test_body_boundary_is_negative_evidence(write_skill, tmp_path, heading, expected):
    for name, section in ("alpha", f"## {heading}\n\nEncrypted archives."), ("beta", ""):
        write_skill(f"pdf-{name}", "Extract text from a PDF file.", f"{STEPS}\n\n{section}")
    write_skill("weather", "Get the forecast for a city.", STEPS)
    ranking = route(tmp_path / "skills", "extract text from a PDF file in encrypted archives")
    assert ranking.skills[0].name == expected
