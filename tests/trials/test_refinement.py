import json
from pathlib import Path

import pytest

from skillwinnow import apply, refine
from skillwinnow.trials.pruning import split_body

BODY = """# Send

## History
This skill was written on a rainy day, and much could be said of that.

## Rule
Always name the recipient.

```sh
## not a heading
```

## Thanks
To all who read this far.
"""


def test_refine_converges_to_verified_plan(toy):
    result = refine(toy.library, toy, toy.tasks, 2000, runs=toy.logs(1000), rounds=5, seed=1)
    assert [each.outcome for each in result.rounds] == ["pass", "no change"]
    assert (
        sum(each.rollouts for each in result.rounds) == result.rollouts == len(toy.requests) < 2000
    )
    assert [
        decision.skill for decision in result.plan.decisions if decision.action == "remove"
    ] == ["spam"]
    tried = {run.task_id for run in result.records}
    others = [r for r in toy.requests if r["task"]["task_id"] not in tried]
    assert len(toy.requests) - len(others) == len(result.records) > 0 < len(others)
    assert apply(result.plan).verdict == "pass"


def test_refine_does_not_return_unverified_plan(toy, cli, write_log, tmp_path):
    args = "--runner", toy.command(), "--tasks", toy.tasks_file, "--budget", 40, "--json"
    logs = write_log(toy.records(999))
    result = json.loads(cli("refine", toy.library, "--logs", logs, *args, status=3).stdout)
    assert result["rounds"][0]["outcome"] == "inconclusive"
    decisions = json.loads((tmp_path / result["plan"]).read_text())["decisions"]
    assert {decision["action"] for decision in decisions} == {"keep"}


def test_pruning_removes_redundant_sections(toy, write_skill):
    file = write_skill("send", body=BODY) / "SKILL.md"
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))

    def reader(request):
        skill = Path(request["library"], "send", "SKILL.md")
        if not skill.exists():
            return {"steps": [], "task_success": False}
        return {"steps": ["send"], "task_success": "name the recipient" in skill.read_text()}

    result = refine(toy.library, reader, toy.tasks[:8], 1200, prune=["send"], rounds=1, seed=1)
    apply(result.plan)
    assert [part.split("\n")[0] for part in split_body(BODY)] == [
        "## History",
        "## Rule",
        "## Thanks",
    ]
    assert file.read_text().split("# Send\n\n")[1].strip() == split_body(BODY)[1].strip()


@pytest.mark.parametrize("rule", ["Never send card numbers.", "发送前必须确认收件人。"])
def test_pruning_keeps_safeguard_that_no_task_needs(toy, write_skill, rule):
    write_skill("send", body=f"1. Name the recipient.\n2. {rule}\n3. Admire the result.\n")

    def runner(request):
        text = Path(request["library"], "send", "SKILL.md").read_text()
        return {"steps": ["send"], "task_success": "Name the recipient" in text}

    result = refine(toy.library, runner, toy.tasks[:8], 1200, prune=["send"], rounds=1, seed=1)
    removed = [edit.old for decision in result.plan.decisions for edit in decision.edits]
    assert [text.strip() for text in removed] == ["3. Admire the result."]


def test_pruning_skips_skill_that_runner_never_reads(toy, write_skill, caplog):
    write_skill("send", body="1. Open.\n2. Send.\n")
    answer = {"steps": ["send"], "task_success": True}
    result = refine(toy.library, lambda _: answer, toy.tasks[:4], 300, prune=["send"], rounds=1)
    assert not any(decision.edits for decision in result.plan.decisions)
    assert "Does the runner read it?" in caplog.text


def test_split_body_falls_back_to_list_items():
    assert split_body("Do this.\n1. Open.\n   Gently.\n2. 关闭。\n") == [
        "1. Open.\n   Gently.\n",
        "2. 关闭。\n",
    ]
