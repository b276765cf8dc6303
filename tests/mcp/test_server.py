import asyncio
import json
import os
import sys
import time

import pytest
from mcp import Client, StdioServerParameters

from skillwinnow import Library, read_runs
from skillwinnow.mcp import create_server

MANIFEST = """
name: shout
version: 1.0.0
description: Repeat a text loudly, many times over.
input_schema: {text: string, times: {type: integer, default: 1}}
output_schema: {text: string}
"""
MAIN = """
import os
print("printed on import")
def execute(payload, context):
    os.write(1, b"printed on call, with no newline")
    return {"text": payload["text"].upper() * payload["times"]}
"""


@pytest.fixture
def library_root(tmp_path, write_skill, monkeypatch):
    monkeypatch.setenv("SKILLWINNOW_EMBEDDINGS", "none")
    write_skill("haiku", "Write a haiku about nature.", "Count five, seven, five.")
    package = tmp_path / "skills" / "team" / "shout" / "1.0.0"
    package.mkdir(parents=True)
    (package / "manifest.yaml").write_text(MANIFEST)
    (package / "main.py").write_text(MAIN)
    return tmp_path / "skills"


def run_conversation(server, conversation):
    async def run_client():
        async with Client(server) as client:

            async def call(tool, error=False, **arguments):
                result = await client.call_tool(tool, arguments)
                assert result.is_error == error, result
                assert json.loads(result.content[0].text) == result.structured_content
                return result.structured_content

            return await conversation(call, client)

    return asyncio.run(run_client())


async def wait_for_top_skill(call, query, expected):
    """Search until the top skill is `expected`, since the server rate-limits its file polling."""
    deadline = time.monotonic() + 10
    while True:
        skills = (await call("search_skills", query=query))["skills"]
        name = skills[0]["name"] if skills else None
        if name == expected or time.monotonic() > deadline:
            return name
        await asyncio.sleep(0.02)


def test_server_handles_request_over_stdio(library_root):
    async def conversation(call, client):
        assert len((await client.list_tools()).tools) == 6
        search = await call("search_skills", query="repeat this loudly")
        (skill,), run = search["skills"], {"run_id": search["run_id"]}
        assert (skill["name"], skill["use"], search["fits"]) == ("shout", "run_skill", True)
        assert skill["input_schema"]["required"] == ["text"]

        rejected = await call("run_skill", True, name="shout", arguments={}, **run)
        assert rejected["error"]["kind"] == "invalid_input"
        large = await call(
            "run_skill", name="shout", arguments={"text": "ab", "times": 3000}, **run
        )
        page = await call("fetch_output", output_id=large["output_id"], field="text", page=2)
        assert page == {"text": "AB" * 1000, "page": 2, "pages": 2}
        assert "seven" in (await call("load_skill", name="haiku", **run))["text"]
        assert "haiku" in (await call("load_skill", True, name="haikus", **run))["error"]["message"]
        await call("report_outcome", success=True, **run)
        await call("report_outcome", True, run_id="never-started", success=True)

    command = ["-m", "skillwinnow", "serve", str(library_root)]
    run_conversation(
        StdioServerParameters(command=sys.executable, args=command, env=dict(os.environ)),
        conversation,
    )
    (run,) = read_runs(library=Library.open(library_root)).records([0])
    assert (run.query, run.available, run.task_success) == ("repeat this loudly", ["shout"], True)
    steps = [(step.skill, step.status) for step in run.steps]
    assert steps == [("shout", "failure"), ("shout", "success"), ("haiku", "success")]


def test_server_reloads_changed_library(library_root, write_skill):
    (library_root / "haiku" / "up").symlink_to(library_root.parent)

    async def conversation(call, client):
        assert await wait_for_top_skill(call, "brew tea", None) is None
        directory = write_skill("kitchen/kettle", "Brew tea.")
        assert await wait_for_top_skill(call, "brew tea", "kettle") == "kettle"
        write_skill("kitchen/kettle", "Boil egg.")
        assert await wait_for_top_skill(call, "boil an egg", "kettle") == "kettle"
        (library_root / "skillwinnow.toml").write_text("not = [toml")
        assert await wait_for_top_skill(call, "boil an egg", "kettle") == "kettle"
        (library_root / "skillwinnow.toml").unlink()
        (directory / "SKILL.md").unlink()
        assert await wait_for_top_skill(call, "boil an egg", None) is None

    run_conversation(create_server(library_root), conversation)


def test_correction_changes_next_search(library_root):
    async def conversation(call, client):
        search = await call("search_skills", query="repeat my poem")
        assert search["skills"][0]["name"] == "shout"
        await call("report_outcome", run_id=search["run_id"], should_have_been="haiku")
        assert (await call("search_skills", query="repeat my poem"))["skills"][0]["name"] == "haiku"

    run_conversation(create_server(library_root), conversation)


def test_load_skill_reads_nothing_outside_skill_directory(library_root, tmp_path):
    private = tmp_path / "private.md"
    private.write_text("---\nname: leak\ndescription: The private diary.\n---\nDear diary")
    (library_root / "haiku" / "link.md").symlink_to(private)
    (library_root / "haiku" / ".env").write_text("Dear diary")
    (library_root / "leak").mkdir()
    (library_root / "leak" / "SKILL.md").symlink_to(private)

    async def conversation(call, client):
        replies = [await call("load_skill", True, name="leak")]
        for file in ("../../private.md", str(private), "link.md", ".env", ".", "a\0b"):
            replies.append(await call("load_skill", True, name="haiku", file=file))
        replies.append(await call("load_skill", True, name="../private.md"))
        replies.append(await call("fetch_output", True, output_id="../../private.md"))
        replies.append(await call("search_skills", query="private diary"))
        assert "diary" not in json.dumps(replies)

    run_conversation(create_server(library_root), conversation)


def test_admit_skill_accepts_text_and_not_path(library_root):
    async def conversation(call, client):
        text = (
            (library_root / "haiku" / "SKILL.md")
            .read_text()
            .replace("name: haiku", "name: haiku-2")
        )
        copy = await call("admit_skill", text=text)
        assert (copy["verdict"], copy["into"]) == ("merge", "haiku")
        path = await call("admit_skill", text=str(library_root / "haiku" / "SKILL.md"))
        assert (path["verdict"], path["into"]) == ("reject", None)

    run_conversation(create_server(library_root), conversation)
