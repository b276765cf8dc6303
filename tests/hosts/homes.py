"""Generate a home directory with many skills, plugins and days of Claude Code transcripts."""

import itertools
import json
import time
import uuid
from datetime import UTC, datetime

SECONDS_PER_DAY = 86_400
ACTIONS = {
    "audit": "Check {} records against the compliance rules and list each violation",
    "forecast": "Predict next quarter's {} demand from seasonal history",
    "import": "Load {} spreadsheets into the warehouse and map their columns",
    "translate": "Render {} documents in another language with the approved glossary",
    "schedule": "Plan {} appointments on the shared calendar and resolve conflicts",
    "archive": "Move expired {} files to cold storage under the retention policy",
    "chart": "Draw {} dashboards with trend lines and export them as images",
    "price": "Quote {} orders with discounts, taxes and shipping surcharges",
    "migrate": "Convert legacy {} databases to the current schema without downtime",
    "anonymize": "Mask personal identifiers in {} exports before they are shared",
}
SUBJECTS = """bakery vineyard orchard dental veterinary hotel airline railway harbor museum library
theater pharmacy payroll mortgage insurance telescope volcano glacier aquarium apiary brewery
furniture jewelry bicycle tractor textile ceramics plumbing roofing solar turbine satellite
marathon orchestra""".split()  # noqa: SIM905


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=2))


def write_skill(directory, description, frontmatter="", body=""):
    directory.mkdir(parents=True, exist_ok=True)
    header = f"---\nname: {directory.name}\ndescription: {description}\n{frontmatter}---\n"
    (directory / "SKILL.md").write_text(f"{header}\n{body or get_body(directory.name)}\n")


def get_body(name):
    return f"Follow the checklist of {name.rpartition(':')[2].upper()}."


def generate_descriptions(count):
    """Return `count` distinct skills, at most 350, as {name: description}."""
    pairs = itertools.islice(itertools.product(SUBJECTS, ACTIONS), count)
    return {
        f"{action}-{subject}": f"{ACTIONS[action].format(subject)}. "
        f"Use when the user wants to {action} {subject} data, or asks how to do so."
        for subject, action in pairs
    }


def write_skills(root, descriptions):
    for name, description in descriptions.items():
        write_skill(root / name, description)


def install_plugin(home, name, descriptions, commands=()):
    """Install and enable the Claude Code plugin `name`@market, and return its directory."""
    plugins_directory = home / ".claude/plugins"
    directory = plugins_directory / "cache/market" / name / "1.0.0"
    write_json(directory / ".claude-plugin/plugin.json", {"name": name, "version": "1.0.0"})
    write_skills(directory / "skills", descriptions)
    for command in commands:
        (directory / "commands").mkdir(exist_ok=True)
        (directory / f"commands/{command}.md").write_text(f"---\ndescription: {command}\n---\nGo.")
    marketplace = plugins_directory / "marketplaces/market"
    (marketplace / name).mkdir(parents=True, exist_ok=True)
    names = sorted(path.name for path in marketplace.glob("[!.]*"))
    write_json(
        marketplace / ".claude-plugin/marketplace.json",
        {
            "name": "market",
            "owner": {"name": "test"},
            "plugins": [{"name": entry, "source": f"./{entry}"} for entry in names],
        },
    )
    source = {"source": "github", "repo": "example/market"}
    location = {"installLocation": str(marketplace), "lastUpdated": format_time(time.time())}
    write_json(
        plugins_directory / "known_marketplaces.json", {"market": {"source": source} | location}
    )
    record = {"scope": "user", "installPath": str(directory), "version": "1.0.0"}
    registry_path = plugins_directory / "installed_plugins.json"
    update_json(registry_path, {"version": 2})
    update_json(registry_path, {f"{name}@market": [record]}, "plugins")
    update_json(home / ".claude/settings.json", {f"{name}@market": True}, "enabledPlugins")
    return directory


def update_json(path, entries, key=None):
    """Add `entries` to a JSON file, or to its object `key`."""
    document = json.loads(path.read_text()) if path.exists() else {}
    (document.setdefault(key, {}) if key else document).update(entries)
    write_json(path, document)


def format_time(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def write_session(home, project, listed_names, days_ago, tool_calls):
    """Write a Claude Code transcript with a run for each of `tool_calls`: (tool, input) or None."""
    session_id = str(uuid.uuid4())
    records = []

    def add_record(kind, **fields):
        timestamp = format_time(time.time() - days_ago * SECONDS_PER_DAY + len(records) / 1000)
        identity = {"uuid": str(uuid.uuid4()), "sessionId": session_id, "cwd": str(project)}
        records.append({"type": kind, "timestamp": timestamp, **identity, **fields})

    for index, tool_call in enumerate(tool_calls):
        add_record("user", message={"role": "user", "content": f"Task {uuid.uuid4().hex}"})
        if not index:
            listing = {"type": "skill_listing", "isInitial": True, "names": list(listed_names)}
            add_record("attachment", attachment=listing)
        block = {"type": "text", "text": "Done."}
        if tool_call:
            block = {"type": "tool_use", "id": "call", "name": tool_call[0], "input": tool_call[1]}
        add_record("assistant", message={"role": "assistant", "model": "m", "content": [block]})
        if tool_call:
            result = {"type": "tool_result", "tool_use_id": "call", "content": "Loaded."}
            add_record("user", message={"role": "user", "content": [result]})
    write_records(home / f".claude/projects/history/{session_id}.jsonl", records)


def write_history(home, project, listed_names, used_names=(), day_count=10, runs_per_day=8):
    """Write a session for each of the last `day_count` days, which calls each of `used_names`."""
    calls = [("Skill", {"skill": name}) for name in used_names]
    for days_ago in range(1, day_count + 1):
        runs = calls + [None] * (runs_per_day - len(calls))
        write_session(home, project, listed_names, days_ago, runs)


def write_codex_history(home, project, listed_names, used_directory, day_count=10, runs_per_day=8):
    """Write a Codex transcript for each day, whose first run reads `used_directory`."""
    entries = "".join(f"- {name}: (file: r0/{name}/SKILL.md)\n" for name in listed_names)
    listing = f"<skills_instructions>\n### Available skills\n{entries}</skills_instructions>"
    arguments = json.dumps({"cmd": f"cat {used_directory}/SKILL.md"})
    for days_ago in range(1, day_count + 1):
        session_id = str(uuid.uuid4())
        items = [
            ("session_meta", {"id": session_id, "cwd": str(project)}),
            ("response_item", build_codex_message("developer", listing)),
        ]
        for index in range(runs_per_day):
            items.append(("response_item", build_codex_message("user", f"Task {days_ago}.{index}")))
            if not index:
                call = {"type": "function_call", "name": "exec_command", "arguments": arguments}
                items.append(("response_item", call | {"call_id": session_id}))
            items.append(("response_item", build_codex_message("assistant", "Done.")))
        timestamp = format_time(time.time() - days_ago * SECONDS_PER_DAY)
        records = [{"timestamp": timestamp, "type": kind, "payload": item} for kind, item in items]
        write_records(home / f".codex/sessions/rollout-{session_id}.jsonl", records)


def build_codex_message(role, text):
    return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}


def write_records(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))


def wait_until(condition, timeout_seconds=90):
    """Wait for a background job of a hook to make `condition` true."""
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"timed out after {timeout_seconds} seconds"
        time.sleep(0.2)
