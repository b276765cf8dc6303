import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from skillwinnow import InputError

PAGE = "return {'title': 'Tea $x', 'rows': [{'n': 1}, {'n': 2}], 'text': '茶叶 ' * 5000}"


@pytest.mark.parametrize(
    ("declared", "summary"),
    [
        (["title", "rows.*.n", "optional"], {"title": "Tea $x", "rows.*.n": [1, 2]}),
        ("$title has ${rows.1.n} rows", "Tea $x has 2 rows"),
    ],
)
def test_observe_returns_declared_summary(write_package, open_runtime, declared, summary):
    write_package("read", PAGE, output_summary=declared)
    runtime = open_runtime()
    result = runtime.call("read")
    observation = runtime.observe(result)
    assert observation["summary"] == summary
    assert "茶" not in str(observation)
    pages = [
        runtime.outputs.page(observation["output_id"], n + 1) for n in range(observation["pages"])
    ]
    assert json.loads("".join(page.text for page in pages)) == result.output


def test_observe_inlines_only_small_output(write_package, open_runtime):
    write_package("echo")
    runtime = open_runtime()
    assert runtime.observe(runtime.call("echo", {"n": 1})) == {
        "status": "success",
        "output": {"n": 1},
    }
    assert len(str(runtime.observe(runtime.call("echo", {"text": "x" * 100_000})))) < 1200


def test_call_expands_output_reference(write_package, open_runtime):
    write_package("size", "return len(payload['text'])", input_schema={"text": "string"})
    runtime = open_runtime()
    output_id = runtime.outputs.put({"text": "x" * 9000})
    assert runtime.call("size", {"text": f"${output_id}.text"}).output == 9000
    assert runtime.call("size", {"text": f"see ${output_id}.text"}).output == 26
    assert runtime.call("size", {"text": f"${output_id}.txt"}).error.kind == "invalid_input"


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=20)
@given(st.text(max_size=450))
def test_pages_concatenate_to_output(open_runtime, text):
    outputs = open_runtime("[runtime]\npage_chars = 100").outputs
    output_id = outputs.put(text)
    count = outputs.page(output_id).pages
    assert "".join(outputs.page(output_id, n + 1).text for n in range(count)) == text
    for page in (0, count + 1):
        with pytest.raises(InputError):
            outputs.page(output_id, page)


def test_store_evicts_least_recently_used(open_runtime):
    runtime = open_runtime("[runtime]\ncache_megabytes = 0.5")
    used, unused = runtime.outputs.put("used"), runtime.outputs.put("unused")
    for n in range(200):
        runtime.outputs.put([n, "x" * 10_000])
        assert runtime.outputs.get(used) == "used"
        assert (
            sum(f.stat().st_size for f in (runtime.state_directory / "outputs").iterdir()) <= 2**19
        )
    with pytest.raises(InputError, match="not in the cache"):
        runtime.outputs.get(unused)


def test_output_command_accepts_only_output_ids(write_package, cli):
    write_package("read", PAGE, output_summary=["title"])
    output_id = json.loads(cli("run", "skills", "read", "--json").stdout)["output_id"]
    assert cli("output", "skills", output_id, "--field", "title").stdout == "Tea $x\n"
    assert "not an output id" in cli("output", "skills", f"../outputs/{output_id}", status=2).stderr
