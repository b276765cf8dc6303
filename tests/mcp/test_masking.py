import pytest

from skillwinnow.mcp.gateway.config import ServerEntry
from skillwinnow.mcp.gateway.masking import ConfigMasker


@pytest.mark.parametrize(
    ("fields", "secret"),
    [
        ({"args": ["--password", "tiger"]}, "tiger"),
        ({"args": ["--api-key=tiger"]}, "tiger"),
        ({"args": ["--header", "Authorization: Bearer tiger"]}, "tiger"),
        ({"args": ["postgres://me:p%40ss@db/shop"]}, "p@ss"),
        ({"args": ["Server=db;Password=tiger;"]}, "tiger"),
        ({"env": {"ANYTHING": "first line\nsecond-line"}}, "first line"),
        ({"env": {"ANYTHING": 'a "quoted" value'}}, 'a \\"quoted\\" value'),
        ({"headers": {"X-Team": "correcthorse"}}, "correcthorse"),
        ({"url": "http://localhost/s/AbCdEfGhIjKlMnOp/mcp"}, "AbCdEfGhIjKlMnOp"),
        ({"url": "http://localhost/mcp?token=tiger&a=1"}, "tiger"),
    ],
)
def test_component_of_a_value_is_masked(fields, secret):
    masker = ConfigMasker([ServerEntry("server", **fields)])
    assert masker.mask_text(f"got {secret}.") == "got [masked]."


def test_ordinary_settings_leave_prose_intact():
    entry = ServerEntry("server", args=["-y", "--toolsets", "issues"], env={"USE_AUTH": "true"})
    text = "List issues, if all is true."
    assert ConfigMasker([entry]).mask_text(text) == text
