"""Calls and offers count only for the skill that the log identifies, from logs and the store."""

import json
import time
from datetime import UTC, datetime

import pytest

from skillwinnow import Library, Plan, curate, profile, read_runs
from skillwinnow.library.hosts import discover, find_log_directories
from skillwinnow.monitoring import probation, watch
from skillwinnow.runs import ingest

DAY = 86_400
THRESHOLDS = """
[thresholds]
idle_runs = 5
remove_idle_runs = 10
[admit]
probation_offers = 10
"""
START_TIME = time.time() - 200 * DAY
RUN_COUNT = 16


def get_timestamp(index):
    return datetime.fromtimestamp(START_TIME + index * 10 * DAY, UTC).isoformat()


def write_json(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


class Machine:
    """A home directory and the projects `here` and `other`, with skills and transcripts."""

    def __init__(self, home, write_skill):
        self.home, self.write_skill = home, write_skill
        self.here, self.other = home / "here", home / "other"
        for project in (self.here, self.other):
            (project / ".git").mkdir(parents=True)
        self.add_skill(".claude/skills/notes")

    def add_skill(self, path):
        directory = self.home / path
        word = path.replace("/", " ")
        return self.write_skill(directory.name, f"Job {word}.", f"Run {word}.", directory.parent)

    def link_skill(self, path, target):
        (self.home / path).parent.mkdir(parents=True, exist_ok=True)
        (self.home / path).symlink_to(self.home / target)

    def write_claude_logs(self, directory, listed, called="notes", path=None):
        records = []
        for index in range(RUN_COUNT):
            run_id = f"{directory.name}-{called}-{index}"
            call = {"type": "tool_use", "id": run_id, "name": "Skill", "input": {"skill": called}}
            listing = {"type": "skill_listing", "names": ["notes", *listed]}
            entries = [
                {"type": "user", "message": {"content": f"Request {run_id}"}},
                {"type": "attachment", "attachment": listing},
                {"type": "assistant", "message": {"model": "m", "content": [call]}},
            ]
            if path:
                body = {"content": f"Base directory for this skill: {path}\n\nSteps."}
                entries.append({"type": "user", "isMeta": True, "message": body})
            common = {"sessionId": run_id, "cwd": str(directory), "timestamp": get_timestamp(index)}
            records += [e | common | {"uuid": f"{run_id}-{n}"} for n, e in enumerate(entries)]
        write_json(self.home / f".claude/projects/{directory.name}/{called}.jsonl", *records)

    def write_codex_logs(self, listed, called_path, run_count=RUN_COUNT):
        listing = "<skills_instructions>\n" + "".join(f"- {name}: Job.\n" for name in listed)
        arguments = json.dumps({"cmd": f"cat {called_path}/SKILL.md" if called_path else "ls"})
        for index in range(run_count):
            payloads = [
                {"type": "message", "role": "developer", "content": [{"text": listing}]},
                {"type": "message", "role": "user", "content": [{"text": f"Request {index}"}]},
                {"type": "function_call", "name": "exec_command", "arguments": arguments},
            ]
            records = [
                {"type": "session_meta", "payload": {"id": index + 1, "cwd": str(self.here)}}
            ]
            records += [{"type": "response_item", "payload": payload} for payload in payloads]
            records = [record | {"timestamp": get_timestamp(index)} for record in records]
            write_json(self.home / f".codex/sessions/rollout-{index}.jsonl", *records)

    def read(self, *logs, root=None):
        """Return the library and its runs, after checking that the store gives the same runs."""
        roots = [root] if root else discover()
        (roots[0] / "skillwinnow.toml").write_text(THRESHOLDS)
        library = Library.open(*roots)
        logs = logs or find_log_directories()
        runs = read_runs(*logs, library=library)
        ingest(library, *logs)
        stored_runs = read_runs(library=library)
        assert curate(library, stored_runs).decisions == curate(library, runs).decisions
        assert profile(library, stored_runs).skills == profile(library, runs).skills
        return library, runs

    def decide(self, *logs, root=None):
        return {d.skill: d for d in curate(*self.read(*logs, root=root)).decisions}

    def count_calls(self, *logs, root=None):
        return {skill.name: skill.calls for skill in profile(*self.read(*logs, root=root)).skills}


@pytest.fixture
def machine(private_home, write_skill, monkeypatch):
    monkeypatch.setenv("SKILLWINNOW_EMBEDDINGS", "none")
    machine = Machine(private_home, write_skill)
    monkeypatch.chdir(machine.here)
    return machine


def write_run_records(path, offered, called):
    records = [
        {"timestamp": get_timestamp(index), "steps": called, "available": offered}
        for index in range(RUN_COUNT)
    ]
    return write_json(path, *records)


def write_chat_logs(path, offered, get_call):
    listing = "<available_skills>" + "".join(f"<name>{name}</name>" for name in offered)
    records = []
    for index in range(RUN_COUNT):
        tool, arguments = get_call(index)
        call = {"id": "c", "function": {"name": tool, "arguments": json.dumps(arguments)}}
        messages = [{"role": "system", "content": listing}, {"role": "user", "content": "Do it"}]
        messages.append({"role": "assistant", "tool_calls": [call]})
        records.append({"timestamp": get_timestamp(index), "messages": messages})
    return write_json(path, *records)


@pytest.mark.parametrize(
    ("project", "expected_action"), [("here", "remove"), ("other", "keep"), ("deleted", "keep")]
)
def test_project_skill_is_idle_only_in_its_own_project(machine, project, expected_action):
    machine.add_skill("here/.claude/skills/deploy")
    machine.add_skill("other/.claude/skills/deploy")
    machine.write_claude_logs(machine.home / project, ["deploy"])
    assert machine.decide()["deploy"].action == expected_action


def test_personal_skill_is_not_idle_by_offers_of_a_projects_namesake(machine):
    machine.add_skill(".claude/skills/deploy")
    machine.add_skill("other/.claude/skills/deploy")
    machine.write_claude_logs(machine.other, ["deploy"])
    assert machine.decide()["deploy"].action == "keep"


@pytest.mark.parametrize("logs_path", [True, False])
def test_calls_in_another_project_are_not_counted(machine, logs_path):
    machine.add_skill("here/.claude/skills/deploy")
    namesake = machine.add_skill("other/.claude/skills/deploy")
    machine.write_claude_logs(machine.other, ["deploy"], "deploy", logs_path and namesake)
    assert machine.count_calls()["deploy"] == 0


def test_calls_through_another_projects_link_are_counted(machine):
    machine.add_skill("here/.claude/skills/deploy")
    machine.link_skill("other/.claude/skills/deploy", "here/.claude/skills/deploy")
    machine.write_claude_logs(machine.other, ["deploy"], "deploy")
    assert machine.count_calls()["deploy"] == RUN_COUNT


@pytest.mark.parametrize("worktree_exists", [True, False])
def test_calls_in_a_git_worktree_are_counted(machine, worktree_exists):
    machine.add_skill("here/.claude/skills/deploy")
    worktree = machine.home / "feature"
    if worktree_exists:
        machine.add_skill("feature/.claude/skills/deploy")
        (worktree / ".git").write_text(f"gitdir: {machine.here}/.git/worktrees/feature\n")
    machine.write_claude_logs(worktree, ["deploy"], "deploy", worktree / ".claude/skills/deploy")
    assert machine.count_calls()["deploy"] == RUN_COUNT


def test_calls_of_an_installed_copy_count_for_its_source_directory(machine):
    source = machine.add_skill("source/notes")
    machine.write_claude_logs(machine.here, [], "notes", machine.home / ".claude/skills/notes")
    assert machine.count_calls(root=source.parent) == {"notes": RUN_COUNT}


@pytest.mark.parametrize("used_host", ["claude", "codex"])
def test_separate_copies_in_two_hosts_are_curated_separately(machine, used_host):
    machine.add_skill(".claude/skills/review")
    codex_copy = machine.add_skill(".codex/skills/review")
    codex_helper = machine.add_skill(".codex/skills/helper")
    machine.write_claude_logs(
        machine.here, ["review"], "review" if used_host == "claude" else "notes"
    )
    machine.write_codex_logs(["review"], codex_copy if used_host == "codex" else codex_helper)
    decisions = machine.decide()
    actions = [decisions[name].action for name in ("review", "~/.codex/skills/review")]
    assert actions == (["keep", "remove"] if used_host == "claude" else ["remove", "keep"])


def test_pin_protects_each_hosts_copy(machine):
    machine.add_skill(".codex/skills/notes")
    (machine.home / ".claude/skills/skillwinnow.toml").write_text('pins = ["notes"]')
    assert Library.open(*discover()).pinned == {"notes", "~/.codex/skills/notes"}


@pytest.mark.parametrize(
    ("codex_run_count", "codex_calls", "expected_reason"),
    [
        (0, True, "Codex loads it, and no log shows its use there"),
        (2, True, "the logs of Codex list it in only 2 runs"),
        (RUN_COUNT, False, "no call of any skill was recognised in the Codex logs"),
        (RUN_COUNT, True, None),
    ],
)
def test_removal_requires_logs_of_every_host(
    machine, codex_run_count, codex_calls, expected_reason
):
    machine.add_skill(".agents/skills/review")
    machine.link_skill(".claude/skills/review", ".agents/skills/review")
    helper = machine.add_skill(".codex/skills/helper")
    machine.write_claude_logs(machine.here, ["review"])
    machine.write_codex_logs(["review", "helper"], codex_calls and helper, codex_run_count)
    decision = machine.decide()["review"]
    assert decision.action == ("downweight" if expected_reason else "remove")
    assert (expected_reason or "never called") in decision.reason


def test_host_that_never_ran_does_not_block_removal(machine):
    machine.add_skill(".agents/skills/review")
    machine.link_skill(".claude/skills/review", ".agents/skills/review")
    machine.write_claude_logs(machine.here, ["review"])
    assert machine.decide()["review"].action == "remove"


def test_use_in_claude_counters_prevents_idleness(machine):
    for name in ("recent", "old"):
        machine.add_skill(f".claude/skills/{name}")
    counters = {
        "recent": {"lastUsedAt": int((START_TIME + DAY) * 1000)},
        "old": {"lastUsedAt": int((START_TIME - DAY) * 1000)},
    }
    write_json(machine.home / ".claude.json", {"skillUsage": counters})
    machine.write_claude_logs(machine.here, ["recent", "old"])
    decisions = machine.decide()
    assert (decisions["recent"].action, decisions["old"].action) == ("keep", "remove")


@pytest.mark.parametrize("recognised_indices", [(), (0,), (0, 1, 2)])
def test_unrecognised_loader_makes_no_skill_idle(machine, tmp_path, recognised_indices):
    root = machine.add_skill("library/pdf-fill").parent
    machine.add_skill("library/csv-sum")

    def get_call(index):
        is_recognised = index in recognised_indices
        return ("load_skill", {"name": "csv-sum"}) if is_recognised else ("open", {"number": 1})

    logs = write_chat_logs(tmp_path / "chat.jsonl", ["pdf-fill", "csv-sum"], get_call)
    assert {d.action for d in machine.decide(logs, root=root).values()} == {"keep"}


def test_argument_of_unrecognised_tool_prevents_idleness(machine, tmp_path):
    names = ["pdf-fill", "csv-sum", "unused"]
    for name in names:
        root = machine.add_skill(f"library/{name}").parent

    def get_call(index):
        return ("playbook", {"id": "pdf-fill"}) if index == 5 else ("Skill", {"skill": "csv-sum"})

    decisions = machine.decide(write_chat_logs(tmp_path / "chat.jsonl", names, get_call), root=root)
    assert [decisions[name].action for name in names] == ["keep", "keep", "remove"]


def test_run_records_without_a_skill_call_make_no_skill_idle(machine, tmp_path):
    root = machine.add_skill("library/pdf-fill").parent
    logs = write_run_records(tmp_path / "runs.jsonl", ["pdf-fill"], ["zzz"])
    assert machine.decide(logs, root=root)["pdf-fill"].action == "keep"


@pytest.mark.parametrize(
    ("library_path", "called", "expected_calls"),
    [
        (".claude/skills", "cloudkit:deploy", 0),
        (".claude/skills", "deploy", RUN_COUNT),
        ("cloudkit/skills", "cloudkit:deploy", RUN_COUNT),
        ("cloudkit/skills", "deploy", 0),
        ("cloudkit/skills", "shipkit:deploy", 0),
        ("library", "cloudkit:deploy", 0),
    ],
)
def test_plugin_namespace_selects_the_skill(machine, library_path, called, expected_calls):
    root = machine.add_skill(f"{library_path}/deploy").parent
    write_json(machine.home / "cloudkit/.claude-plugin/plugin.json", {"name": "cloudkit"})
    machine.write_claude_logs(machine.here, ["deploy", "cloudkit:deploy", "shipkit:deploy"], called)
    assert machine.count_calls(root=root)["deploy"] == expected_calls


def test_idle_claude_plugin_skill_is_not_blocked(machine):
    machine.add_skill(".claude/plugins/cache/market/kit/1.0.0/skills/notes")
    machine.write_claude_logs(machine.here, ["kit:notes"])
    decision = machine.decide()["kit:notes"]
    assert decision.action == "downweight"
    assert "disable the plugin" in decision.reason


@pytest.mark.parametrize(
    ("file_name", "other_calls"),
    [("github.json", []), ("tools.json", ["mcp__github__list_issues", "mcp__slack__post"])],
)
def test_calls_of_another_mcp_server_are_not_counted(machine, tmp_path, file_name, other_calls):
    tools = write_json(tmp_path / file_name, [{"name": "search"}, {"name": "list_issues"}])
    calls = ["mcp__github__search", "mcp__slack__search", "mcp__slack__search", *other_calls]
    library = Library.open(tools)
    runs = read_runs(write_json(tmp_path / "runs.jsonl", {"steps": calls}), library=library)
    assert {skill.name: skill.calls for skill in profile(library, runs).skills}["search"] == 1


def test_tool_in_two_equally_likely_servers_needs_an_alias(machine, tmp_path):
    tools = write_json(tmp_path / "tools.json", [{"name": "search"}])
    logs = write_json(tmp_path / "runs.jsonl", {"steps": ["mcp__a__search", "mcp__b__search"]})
    for config, expected_calls in [("", 0), ('[aliases]\nmcp__a__search = "search"', 1)]:
        (tmp_path / "skillwinnow.toml").write_text(config)
        library = Library.open(tools)
        assert profile(library, read_runs(logs, library=library)).skills[0].calls == expected_calls


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("skills/.usage.json", {"taxes": {"pinned": True}, "unused": {"pinned": False}}),
        ("skills/.usage.json", {"taxes": {"last_used_at": get_timestamp(3)}}),
        ("cron/jobs.json", {"jobs": [{"skills": ["taxes"], "name": "unused"}]}),
        ("cron/jobs.json", {"jobs": [{"skill": "taxes"}]}),
        ("cron/jobs.json", {"jobs": [{"prompt": "File the return.\n/taxes"}]}),
    ],
)
def test_hermes_pins_and_jobs_prevent_removal(machine, tmp_path, path, content):
    names = ["taxes", "unused", "resize"]
    for name in names:
        machine.add_skill(f".hermes/skills/finance/{name}")
    write_json(machine.home / ".hermes" / path, content)
    logs = write_run_records(tmp_path / "runs.jsonl", names, ["resize"])
    decisions = machine.decide(logs, root=machine.home / ".hermes/skills")
    assert [name for name in names if decisions[name].action == "remove"] == ["unused"]


def test_copy_that_a_command_names_is_not_merged_away(machine):
    for name in ("ship-build", "ship-build-2"):
        body = "1. Tag the release commit.\n2. Upload the build to the server.\n3. Announce it."
        machine.write_skill(name, "Publish a release.", body, machine.home / ".claude/skills")
    for referenced in ("ship-build", "ship-build-2"):
        (machine.home / ".claude/CLAUDE.md").write_text(f"Run /{referenced} on Fridays.")
        merges = [d.into for d in curate(Library.open(*discover())).decisions if d.into]
        assert merges == [referenced]


@pytest.mark.parametrize(
    ("project", "gemini_loads_it", "expected"),
    [("here", False, ["deploy"]), ("here", True, []), ("deleted", False, [])],
)
def test_watch_removes_newcomer_only_with_full_coverage(
    machine, project, gemini_loads_it, expected
):
    machine.add_skill("here/.claude/skills/deploy")
    if gemini_loads_it:
        machine.link_skill(".gemini/skills/deploy", "here/.claude/skills/deploy")
    machine.write_claude_logs(machine.home / project, ["deploy"])
    library, runs = machine.read()
    probation.start_probation(library, "deploy")
    plan_path = machine.home / "plan.json"
    watch(library, runs, out=plan_path)
    decisions = Plan.load(plan_path).decisions if plan_path.exists() else []
    assert [d.skill for d in decisions if d.action == "remove"] == expected
    assert probation.find_completed_probations(library, runs, []) == expected
