from pathlib import Path

import pytest

from skillwinnow import Library

EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "examples" / "middleware"


@pytest.mark.parametrize("driver", ["openai-agents"], indirect=True)
def test_example_workflow_removes_the_faulty_tools(driver, model, monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLE_DIRECTORY)
    import shop
    import workflow

    shop._rng.seed(0)
    monkeypatch.setattr(model, "reply_override", shop.generate_reply)
    # Wide margins keep the number of rollouts small.
    Path("skillwinnow.toml").write_text("[verify]\nmax_drop = 0.3\nmax_type_drop = 0.6\n")
    middleware = driver.deploy(shop.TOOLS)
    workflow.improve_agent(middleware, driver.agent, driver.ask)
    before, *_, verdict, after = capsys.readouterr().out.splitlines()
    assert not before.endswith("100%")
    assert verdict.startswith("Verdict: pass")
    assert after.endswith("100%")
    assert {"refund_order", "track_parcel"} <= {skill.name for skill in Library.open("tools.json")}
