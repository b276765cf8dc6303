import asyncio
import io
import json
from contextlib import suppress
from pathlib import Path

import agents
import pytest

from skillwinnow import Decision, Library, Plan, apply, rollback
from skillwinnow.curation.plan import Edit

TOPICS = "weather stock recipe flight hotel movie lyrics chess tide pollen horoscope bus ferry"
ORDER = {"order_id": "7"}


def cancel_order(order_id: str) -> str:
    """Cancel a purchase."""
    return f"cancelled {order_id}"


def revoke_order(order_id: str) -> str:
    """Cancel or revoke a purchase."""
    raise RuntimeError("the service is retired")


def list_orders() -> str:
    """Show what a shopper has bought."""
    return "7"


def create_report_tool(topic):
    def get_report() -> str:
        return f"the {topic} is fine"

    get_report.__name__, get_report.__doc__ = f"{topic}_report", f"Report on {topic}."
    return get_report


SMALL = [cancel_order, revoke_order, list_orders]
LARGE = [*SMALL, *map(create_report_tool, TOPICS.split())]


def apply_decisions(*decisions):
    changed = {decision.skill for decision in decisions}
    names = [skill.name for skill in Library.open("tools.json") if skill.name not in changed]
    kept = [Decision(skill=name, action="keep") for name in names]
    apply(Plan(library=str(Path("tools.json").absolute()), decisions=[*decisions, *kept]))


def create_rollout_request(*names):
    task = {"task_id": "t1", "query": "cancel my purchase", "expected": "cancelled 7"}
    return {"task": task, "library": "tools.json", "skills": [{"name": name} for name in names]}


def test_run_is_logged_with_its_offer_and_a_later_outcome(driver, model, read_log, read_export):
    driver.deploy(LARGE)
    model.script = [("list_orders", {}), ("cancel_order", ORDER)]
    assert driver.ask("cancel my purchase") == "cancelled 7"
    assert list(model.get_offer()) == ["cancel_order", "revoke_order", "list_orders", "find_tools"]
    assert len(read_export()) == len(LARGE)
    run_id = driver.middleware.get_run_id(driver.result)
    assert driver.deploy(LARGE).report_outcome(run_id, success=True)
    [run] = read_log()
    assert (run.query, run.model, run.task_success) == ("cancel my purchase", "mock", True)
    assert run.available == ["cancel_order", "list_orders", "revoke_order"]
    assert [step.skill for step in run.steps] == ["list_orders", "cancel_order"]


def test_search_adds_a_tool_that_stays_in_later_turns(driver, model, read_log):
    driver.deploy(LARGE)
    model.script = [("find_tools", {"query": "tide"}), ("tide_report", {})]
    assert driver.ask("cancel my purchase") == "the tide is fine"
    assert "tide_report" not in model.get_offer(0)
    model.script = []
    driver.ask("yes, go ahead", driver.result)
    assert {"tide_report", "cancel_order"} <= set(model.get_offer())
    first, _ = read_log()
    assert "tide_report" in first.available
    assert [step.skill for step in first.steps] == ["tide_report"]


def test_call_to_a_tool_that_is_not_on_offer_does_not_end_the_run(driver, model):
    driver.deploy(LARGE)
    model.script = [("tide_report", {})] * 2
    assert driver.ask("cancel my purchase") == "the tide is fine"


@pytest.mark.parametrize("call", [("revoke_order", ORDER), ("cancel_order", {})])
def test_exceptions_and_invalid_arguments_are_failed_steps(driver, model, read_log, call):
    model.script = [call]
    with driver.deploy(SMALL).track(task_type="orders", run_id="r1"), suppress(RuntimeError):
        driver.ask("cancel my purchase")
    [run] = read_log()
    assert (run.run_id, run.task_type) == ("r1", "orders")
    assert [(step.skill, step.status) for step in run.steps] == [(call[0], "failure")]


def test_applied_plan_takes_effect_and_survives_a_deployment(driver, model, monkeypatch, tmp_path):
    driver.deploy(SMALL)
    driver.ask("hello")
    assert list(model.get_offer()) == ["cancel_order", "revoke_order", "list_orders"]
    edit = Edit(file="tools.json", old="bought", new="ordered")
    apply_decisions(
        Decision(skill="revoke_order", action="remove"),
        Decision(skill="list_orders", action="keep", edits=[edit]),
    )
    model.script = [("revoke_order", ORDER)]  # raises an exception if it is executed
    driver.ask("cancel my purchase")
    offer = model.get_offer()
    assert "revoke_order" not in offer
    assert offer["list_orders"] == "Show what a shopper has ordered."

    deployment = tmp_path / "deployment"
    deployment.mkdir()
    Path("skillwinnow.toml").copy_into(deployment)
    model.script = []
    with monkeypatch.context() as patch:
        patch.setenv("SKILLWINNOW_HOME", str(tmp_path / "new-home"))
        driver.deploy(SMALL, deployment / "tools.json")
        driver.ask("cancel my purchase")
    assert model.get_offer() == offer

    driver.deploy(SMALL)
    driver.ask("hello")
    rollback("tools.json")
    driver.ask("hello")
    assert model.get_offer() == model.get_offer(0)


@pytest.mark.parametrize("driver", ["langchain", "langgraph", "pydantic-ai"], indirect=True)
def test_call_to_a_merged_tool_reaches_its_survivor(driver, model, read_log):
    config = 'disabled = ["revoke_order"]\n[aliases]\nrevoke_order = "cancel_order"'
    Path("skillwinnow.toml").write_text(config)
    driver.deploy(SMALL)
    model.script = [("revoke_order", ORDER)]
    assert driver.ask("cancel my purchase") == "cancelled 7"
    assert [step.skill for step in read_log()[0].steps] == ["cancel_order"]


def test_downweighted_tool_is_offered_only_where_it_fits_best(driver, model):
    Path("skillwinnow.toml").write_text("[weights]\nrevoke_order = 0.1")
    driver.deploy(SMALL)
    driver.ask("cancel my purchase")
    assert "revoke_order" not in model.get_offer()
    driver.ask("revoke it")
    assert "revoke_order" in model.get_offer()


def test_withheld_tool_is_logged_and_unreachable(driver, model, read_log):
    config = '[runtime]\nwithhold_share = 1\nwithhold_chance = 1\nwithhold_only = ["revoke_order"]'
    Path("skillwinnow.toml").write_text(config)
    driver.deploy(LARGE)
    model.script = [("find_tools", {"query": "revoke_order"}), ("revoke_order", ORDER)]
    driver.ask("cancel my purchase")
    assert "revoke_order" not in model.get_offer()
    [run] = read_log()
    assert (run.withheld, run.steps) == (["revoke_order"], [])


@pytest.mark.parametrize("broken", ["skillwinnow.toml", "tools.json", "home"])
def test_agent_keeps_running_if_skillwinnow_fails(driver, model, monkeypatch, caplog, broken):
    Path("skillwinnow.toml").write_text('disabled = ["revoke_order"]')
    Path(broken).write_text("<<<<<<< conflict")
    if broken == "home":
        monkeypatch.setenv("SKILLWINNOW_HOME", str(Path("home").absolute()))
    model.script = [("cancel_order", ORDER)]
    with driver.deploy(LARGE).track() as run:
        assert driver.ask("cancel my purchase") == "cancelled 7"
    assert driver.middleware.report_outcome(run.id, success=True) == (broken != "home")
    assert ("revoke_order" in model.get_offer()) == (broken == "skillwinnow.toml")
    assert Path(broken).read_text() == "<<<<<<< conflict"
    assert "skillwinnow could not" in caplog.text


def test_concurrent_and_streamed_runs_are_logged_separately(driver, model, read_log):
    driver.deploy(LARGE)
    model.script = [("list_orders", {})]
    requests = [f"list orders and report on {topic}" for topic in ("tide", "chess", "bus")]

    async def run_all():
        runs = map(driver.run_agent, requests[1:])
        return await asyncio.gather(driver.stream_answer(requests[0]), *runs)

    assert driver.loop.run(run_all())[0] == "7"
    assert sorted((run.query, len(run.steps)) for run in read_log()) == [
        (request, 1) for request in sorted(requests)
    ]


def test_agent_serves_as_a_runner(driver, model, read_log, monkeypatch, capsys):
    runner = driver.deploy(SMALL).create_runner(driver.agent)
    driver.ask("hello")
    model.script = [("cancel_order", ORDER)]
    requests = [create_rollout_request("cancel_order"), create_rollout_request("list_orders")]
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(map(json.dumps, requests))))
    runner.serve()
    records = list(map(json.loads, capsys.readouterr().out.splitlines()))
    assert [(r["task_success"], len(r["steps"])) for r in records] == [(True, 1), (False, 0)]
    model.script = [("revoke_order", ORDER)]
    assert runner(create_rollout_request("revoke_order"))["task_success"] is False
    assert len(read_log()) == 1


@pytest.mark.parametrize("driver", ["langchain"], indirect=True)
def test_runner_rejects_an_agent_without_the_middleware(driver):
    Path("tools.json").write_text("[]")
    runner = driver.deploy(SMALL).create_runner(lambda task: "cancelled 7")
    assert "without this middleware" in runner(create_rollout_request())["error"]


@pytest.mark.parametrize("driver", ["langchain"], indirect=True)
def test_export_keeps_other_entries_and_keys(driver, model, read_export):
    entries = [{"name": "fax"}, {"name": "tide_report", "dependencies": ["bus_report"]}]
    Path("tools.json").write_text(json.dumps(entries))
    driver.deploy(LARGE)
    driver.agent.invoke({"messages": [("user", "when is the tide?")]})
    assert list(model.get_offer()) == ["tide_report", "bus_report", "find_tools"]
    assert read_export()["tide_report"]["description"] == "Report on tide."
    assert "fax" in read_export()


@pytest.mark.parametrize("driver", ["openai-agents"], indirect=True)
def test_approval_of_a_found_tool_resumes_from_serialized_state(driver, model):
    driver.deploy([agents.function_tool(cancel_order, needs_approval=True), *LARGE[1:]])
    model.script = [("find_tools", {"query": "cancel"}), ("cancel_order", ORDER)]
    driver.ask("when is the tide?")

    async def resume_run():
        state = await agents.RunState.from_json(driver.agent, driver.result.to_state().to_json())
        state.approve(state.get_interruptions()[0])
        return await agents.Runner.run(driver.agent, state)

    assert driver.loop.run(resume_run()).final_output == "cancelled 7"


@pytest.mark.parametrize("driver", ["openai-agents"], indirect=True)
def test_clone_keeps_the_middleware_and_calls_its_own_hooks(driver, model, read_log):
    results = []

    class RecordingHooks(agents.AgentHooks):
        async def on_tool_end(self, context, agent, tool, result):
            results.append(result)

    driver.deploy(LARGE)
    driver.agent = driver.agent.clone(hooks=RecordingHooks())
    model.script = [("tide_report", {})]
    driver.ask("when is the tide?")
    assert results == ["the tide is fine"]
    assert read_log()[0].available == ["tide_report"]
