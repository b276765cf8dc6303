import json

import pytest

from skillwinnow import Library


@pytest.fixture
def library(write_skill):
    for name in ("pdf-fill", "pdf-sign", "never-used", "changelog", "model", "read"):
        directory = write_skill(name)
    return Library.open(directory.parent)


@pytest.fixture
def tool_library(tmp_path):
    path = tmp_path / "tools.json"
    path.write_text(json.dumps([{"name": "get_weather", "description": "Tell the weather."}]))
    return Library.open(path)
