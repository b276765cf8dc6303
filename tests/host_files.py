"""Write the files that agent hosts keep: settings, plugins and transcripts."""

import json

from hosts.homes import install_plugin, update_json


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return path


def write_prompt(path, description, **fields):
    """Write a skill, a command or an agent."""
    fields = {"description": description} | fields
    lines = [f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in fields.items()]
    return write_file(path, "\n".join(["---", *lines, "---", f"Follow {path.parent.name}.\n"]))


def write_skills(root, count, prefix="task"):
    description = " ".join(["Reconcile the ledger against statements."] * 8)
    for index in range(count):
        name = f"{prefix}-{index:03}"
        write_prompt(root / name / "SKILL.md", f"Case {index}. {description}", name=name)


def install_claude_plugin(home, name, *, enabled=True, manifest=None, entry=None):
    """Install an empty plugin with extra `manifest` and marketplace `entry` fields."""
    directory = install_plugin(home, name, {})
    update_json(directory / ".claude-plugin/plugin.json", manifest or {})
    if entry:
        path = home / ".claude/plugins/marketplaces/market/.claude-plugin/marketplace.json"
        others = [
            other for other in json.loads(path.read_text())["plugins"] if other["name"] != name
        ]
        update_json(path, {"plugins": [*others, {"name": name} | entry]})
    settings_path = home / ".claude/settings.json"
    switches = json.loads(settings_path.read_text())["enabledPlugins"] | {f"{name}@market": enabled}
    update_json(
        settings_path, {"enabledPlugins": {k: v for k, v in switches.items() if v is not None}}
    )
    return directory


def write_claude_transcript(home, session, listing, *, cwd, calls=(), attachments=(), day=1):
    """Write one request with `listing` as {name: description}, and `calls` as (tool, input)."""
    content = "\n".join(f"- {name}: {text}".removesuffix(": ") for name, text in listing.items())
    attachment = {"type": "skill_listing", "isInitial": True, "names": list(listing)}
    uses = [
        {"type": "tool_use", "id": f"{session}-{index}", "name": tool, "input": arguments}
        for index, (tool, arguments) in enumerate(calls)
    ]
    records = [
        {"type": "user", "message": {"role": "user", "content": f"Handle request {session}."}},
        {"type": "attachment", "attachment": attachment | {"content": content}},
        *({"type": "attachment", "attachment": extra} for extra in attachments),
        {"type": "assistant", "message": {"role": "assistant", "model": "m", "content": uses}},
    ]
    common = {"sessionId": session, "cwd": str(cwd), "timestamp": f"2026-10-{day:02}T09:00:00Z"}
    lines = [json.dumps(r | common | {"uuid": f"{session}/{i}"}) for i, r in enumerate(records)]
    write_file(home / f".claude/projects/project/{session}.jsonl", "\n".join(lines) + "\n")
    return content
