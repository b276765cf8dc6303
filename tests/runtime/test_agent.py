import asyncio
import json
from itertools import repeat

import pydantic_ai
import pytest
from pydantic_ai import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from skillwinnow import Agent, AgentRunner, InputError, SkillToolset, skill


class ScriptedModel:
    """Each turn is a text, a (tool, arguments) pair, or a function from the last result to one."""

    def __init__(self, turns):
        self.turns = iter(turns)
        self.tools = []
        self.results = []
        self.instructions = None
        self.model = FunctionModel(self.answer)

    def answer(self, messages, info):
        self.tools.append({tool.name for tool in info.function_tools})
        self.instructions = info.instructions
        self.descriptions = {tool.name: tool.description for tool in info.function_tools}
        self.results += [p.content for p in messages[-1].parts if p.part_kind == "tool-return"]
        turn = next(self.turns)
        turn = turn(self.results[-1]) if callable(turn) else turn
        return ModelResponse([TextPart(turn) if isinstance(turn, str) else ToolCallPart(*turn)])


@skill
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@skill
def read_book(title: str) -> str:
    """Read a book from the shelf."""
    return "word " * 5000


@skill
def count_words(text: str) -> int:
    """Count the words of a text."""
    return len(text.split())


def list_steps(run):
    return [(step.skill, step.status) for step in run.steps]


def test_agent_recovers_from_invalid_arguments_and_logs_run(open_runtime, read_logged_runs):
    script = ScriptedModel([("add", {"a": "two"}), ("add", {"a": 2, "b": 3}), "5"])
    runtime = open_runtime(skills=[add])
    answer = Agent(runtime, script.model).run("What is 2 + 3?", task_type="sums")
    assert (answer.status, answer.text, answer.turns) == ("answered", "5", 3)
    assert script.tools[0] == {"add"}
    assert script.results[0]["error"]["kind"] == "invalid_input"
    assert script.results[1] == {"status": "success", "output": 5}
    (run,) = read_logged_runs(runtime)
    assert list_steps(run) == [("add", "failure"), ("add", "success")]
    assert (run.query, run.task_type, run.task_success) == ("What is 2 + 3?", "sums", None)


def test_agent_adds_tools_on_demand_and_stores_large_outputs(open_runtime):
    script = ScriptedModel(
        [
            ("read_book", {"title": "Emma"}),
            lambda reply: ("fetch_output", {"output_id": reply["output_id"], "page": 2}),
            ("search_skills", {"query": "count words"}),
            lambda _: ("count_words", {"text": "$" + script.results[0]["output_id"]}),
            lambda reply: str(reply["output"]),
        ]
    )
    runtime = open_runtime(skills=[add, read_book, count_words])
    answer = Agent(runtime, script.model, top=1).run("How long is the book Emma?")
    assert answer.text == "5000"
    assert script.tools[0] == {"read_book", "search_skills"}
    assert script.tools[-1] == {"read_book", "search_skills", "fetch_output", "count_words"}
    assert len(json.dumps(script.results[0])) < 2000
    assert script.results[1]["page"] == 2
    assert answer.run.available == ["read_book", "count_words"]


def test_agent_offers_tool_per_step_and_defers_low_scoring_tools(open_runtime):
    others = [skill(lambda: 1, name=name, description=name) for name in ("dance", "sing")]
    script = ScriptedModel([("search_skills", {"query": "sing"}), ("sing", {}), "Done."])
    agent = Agent(open_runtime(skills=[add, read_book, count_words, *others]), script.model)
    run = agent.run("Read the book Emma from the shelf, and then count it").run
    assert script.tools[0] == {"read_book", "count_words", "search_skills"}
    assert "add, dance, sing" in script.descriptions["search_skills"]
    assert (list_steps(run), len(run.available)) == ([("sing", "success")], 5)


def test_agent_loads_instructions_on_demand(open_runtime, write_skill):
    (write_skill("haiku", "Write a haiku.", "Count five, seven, five.") / "a.md").write_text("Frog")
    user_only_file = write_skill("deploy") / "SKILL.md"
    user_only_file.write_text(
        "---\ndescription: Deploy.\ndisable-model-invocation: true\n---\nShip it."
    )
    loads = [{"name": "haiku"}, {"name": "haiku", "file": "a.md"}, {"name": "deploy"}]
    script = ScriptedModel([*(("load_skill", arguments) for arguments in loads), "Done."])
    answer = Agent(open_runtime(), script.model).run("A haiku, please")
    assert "haiku: Write a haiku." in script.instructions
    assert "seven" not in script.instructions and "deploy" not in script.instructions
    body, file, rejected = script.results
    assert (body["text"].strip(), body["files"]) == ("Count five, seven, five.", ["a.md"])
    assert file == {"text": "Frog"}
    assert "not available" in rejected["error"]["message"]
    assert list_steps(answer.run) == [("haiku", "success")]


@pytest.mark.parametrize(
    ("limit", "status"), [({"max_steps": 3}, "step_limit"), ({"max_tokens": 200}, "token_limit")]
)
def test_agent_stops_at_limit(open_runtime, read_logged_runs, limit, status):
    runtime = open_runtime(skills=[add])
    answer = Agent(runtime, ScriptedModel(repeat(("add", {"a": 1, "b": 1}))).model, **limit).run(
        "Add."
    )
    assert (answer.status, answer.text) == (status, None)
    assert 1 <= answer.turns <= 4
    assert read_logged_runs(runtime)[0].task_success is False


def test_agent_hides_withheld_skill(open_runtime, write_skill):
    write_skill("haiku")
    write_skill("sonnet")
    config = 'pins = ["sonnet"]\n[runtime]\nwithhold_share = 1\nwithhold_chance = 1'
    script = ScriptedModel([("load_skill", {"name": "haiku"}), "No."])
    run = Agent(open_runtime(config), script.model).run("haiku").run
    assert "haiku" not in script.instructions
    assert (run.available, run.withheld, run.steps) == (["sonnet"], ["haiku"], [])


def test_toolset_retains_tools_across_conversation(open_runtime, read_logged_runs):
    runtime = open_runtime(skills=[add, read_book, count_words])
    script = ScriptedModel([("add", {"a": 1, "b": 2}), "3", ("add", {"a": 3, "b": 4}), "7"])
    agent = pydantic_ai.Agent(script.model, toolsets=[SkillToolset(runtime, top=1)])
    first = asyncio.run(agent.run("Add the numbers 1 and 2"))
    asyncio.run(agent.run("And 4 more?", message_history=first.all_messages()))
    assert script.results[-1]["output"] == 7
    assert {run.query: list_steps(run) for run in read_logged_runs(runtime)} == {
        "Add the numbers 1 and 2": [("add", "success")],
        "And 4 more?": [("add", "success")],
    }


def test_agent_runner_offers_requested_skills_without_logging(
    open_runtime, write_skill, read_logged_runs
):
    write_skill("haiku")
    write_skill("sonnet")
    runtime = open_runtime()
    script = ScriptedModel([("load_skill", {"name": "haiku"}), "An old pond"])
    task = {"task_id": "t1", "query": "A poem", "expected": "POND"}
    request = {"task": task, "library": str(runtime.library.path), "skills": [{"name": "haiku"}]}
    record = AgentRunner(script.model)(request)
    assert (record["task_id"], record["task_success"]) == ("t1", True)
    assert record["steps"][0]["skill"] == "haiku"
    assert "sonnet" not in script.instructions
    assert read_logged_runs(runtime) == []
    assert "expected" in AgentRunner(script.model)(request | {"task": {"query": "A poem"}})["error"]


def test_agent_requires_configured_model(open_runtime):
    with pytest.raises(InputError, match="language model"):
        Agent(open_runtime(skills=[add]))


def test_agent_command_calls_skill(cli, write_package):
    write_package("math.double", "return payload['n'] * 2", input_schema={"n": "integer"})
    answer = json.loads(cli("agent", "skills", "Double it", "--model", "test", "--json").stdout)
    assert answer["status"] == "answered"
    assert [step["skill"] for step in answer["run"]["steps"]] == ["math.double"]
