"""Generate Claude Code transcripts, Codex rollouts and run records of a given size."""

import gzip
import itertools
import json
import random
from datetime import UTC, datetime
from pathlib import Path

SKILLS = [f"skill-number-{n}" for n in range(200)]
OUTPUT_LINE = '    if (order.total > limit) { log("order %d is over the limit", order.id); }\n'
ASSISTANT_TEXT = "Next I will look at the changes. " * 4
SESSION = "@session"


def generate_turns(rng: random.Random, count: int, line_count: int):
    """Yield requests, with tool results of `line_count` lines on average."""
    for turn in range(count):
        request = f"Order {turn} of {SESSION} shows the wrong total. Find out why, and add a test."
        outputs = [
            OUTPUT_LINE * int(rng.expovariate(1) * line_count) for _ in range(rng.randint(1, 12))
        ]
        yield request, rng.choice(SKILLS) if rng.random() < 0.3 else None, outputs


def create_id(rng: random.Random) -> str:
    return f"{SESSION}-{rng.getrandbits(108):027x}"


def generate_timestamps(rng: random.Random):
    for second in itertools.count(rng.uniform(1.79e9, 1.8e9), 2):
        yield datetime.fromtimestamp(second, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def generate_claude_session(rng: random.Random, count: int, line_count: int):
    shared = {"isSidechain": False, "userType": "external", "cwd": "/home/ada/shop"}
    shared |= {"sessionId": create_id(rng), "version": "2.1.144", "gitBranch": "main"}
    clock = generate_timestamps(rng)

    def create_record(kind, **fields):
        identity = {"uuid": create_id(rng), "timestamp": next(clock)}
        return {"parentUuid": create_id(rng)} | shared | {"type": kind} | fields | identity

    def create_reply(block):
        usage = {"input_tokens": 4, "cache_read_input_tokens": 30_000, "output_tokens": 120}
        usage |= {"cache_creation_input_tokens": 900, "service_tier": "standard"}
        message = {"id": create_id(rng), "role": "assistant", "model": "a-model"}
        return create_record("assistant", message=message | {"content": [block], "usage": usage})

    yield create_record("attachment", attachment={"type": "skill_listing", "names": SKILLS})
    for request, skill, outputs in generate_turns(rng, count, line_count):
        yield create_record("user", message={"role": "user", "content": request})
        for output in outputs:
            name, tool_input = "Bash", {"command": "git diff --stat", "description": "Show changes"}
            if skill:
                name, tool_input, skill = "Skill", {"skill": skill}, None
            yield create_reply({"type": "text", "text": ASSISTANT_TEXT})
            yield create_reply(
                {
                    "type": "tool_use",
                    "id": (id := create_id(rng)),
                    "name": name,
                    "input": tool_input,
                }
            )
            result = {"type": "tool_result", "tool_use_id": id, "content": output}
            message = {"role": "user", "content": [result]}
            yield create_record(
                "user", message=message, toolUseResult={"stdout": output, "stderr": ""}
            )


def generate_codex_session(rng: random.Random, count: int, line_count: int):
    clock = generate_timestamps(rng)

    def create_line(kind, type=None, **fields):
        payload = {"type": type} | fields if type else fields
        return {"timestamp": next(clock), "type": kind, "payload": payload}

    def create_message(role, text):
        return create_line(
            "response_item", "message", role=role, content=[{"type": "text", "text": text}]
        )

    listing = "".join(f"- {s}: Helps. (file: /home/ada/skills/{s}/SKILL.md)\n" for s in SKILLS[:40])
    usage = {"input_tokens": 30_000, "cached_input_tokens": 29_000, "output_tokens": 120}
    usage |= {"reasoning_output_tokens": 64, "total_tokens": 30_120}
    info = {"total_token_usage": usage, "last_token_usage": usage, "model_context_window": 258_400}
    yield create_line("session_meta", id=create_id(rng), cwd="/home/ada/shop", source="cli")
    yield create_message("developer", f"<skills_instructions>\n### Available skills\n{listing}")
    for request, skill, outputs in generate_turns(rng, count, line_count):
        yield create_line("event_msg", "task_started", turn_id=(turn := create_id(rng)))
        yield create_line("turn_context", turn_id=turn, cwd="/home/ada/shop", model="a-model")
        yield create_message("user", request)
        yield create_line("event_msg", "user_message", message=request)
        for output in outputs:
            command = f"cat /home/ada/skills/{skill}/SKILL.md" if skill else "git diff --stat"
            tool_input, id, skill = json.dumps({"cmd": command}), create_id(rng), None
            output = f"Wall time: 0.01 seconds\nProcess exited with code 0\nOutput:\n{output}"
            yield create_line(
                "response_item", "reasoning", summary=[], encrypted_content="gAAA" * 6 * line_count
            )
            yield create_line(
                "response_item",
                "function_call",
                name="exec_command",
                arguments=tool_input,
                call_id=id,
            )
            yield create_line("response_item", "function_call_output", call_id=id, output=output)
            yield create_line("event_msg", "token_count", info=info)
        yield create_line("event_msg", "agent_message", message=ASSISTANT_TEXT)
        yield create_message("assistant", ASSISTANT_TEXT)
        yield create_line(
            "event_msg", "task_complete", turn_id=turn, last_agent_message=ASSISTANT_TEXT
        )


# The generator, requests per session, lines per tool result, and whether to compress.
TRANSCRIPT_VARIANTS = {
    "Claude Code": (generate_claude_session, 30, 40, False),
    "Claude Code, short lines": (generate_claude_session, 30, 1, False),
    "Claude Code, small files": (generate_claude_session, 1, 40, False),
    "Claude Code, gzip": (generate_claude_session, 30, 40, True),
    "Codex": (generate_codex_session, 30, 40, False),
    "Codex, short lines": (generate_codex_session, 30, 1, False),
    "Codex, small files": (generate_codex_session, 1, 40, False),
}


def write_transcripts(directory: Path, megabytes: int, variant: str) -> None:
    """Repeat 50 sessions under new ids, since generating every session takes minutes."""
    generate_session, count, line_count, is_compressed = TRANSCRIPT_VARIANTS[variant]
    rng, size = random.Random(1), 0
    sessions = [
        "".join(
            json.dumps(r, separators=(",", ":")) + "\n"
            for r in generate_session(rng, count, line_count)
        )
        for _ in range(50)
    ]
    for n, session in enumerate(itertools.cycle(sessions)):
        data = session.replace(SESSION, f"{n:08x}").encode()
        path = directory / str(n % 40) / f"{n}.jsonl{'.gz' if is_compressed else ''}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(data, 1) if is_compressed else data)
        if (size := size + len(data)) >= megabytes * 1e6:
            return


RECORD_VARIANTS = ["repeated tasks", "run ids and requests", "requests and offers"]


def write_runs(path: Path, count: int, variant: str) -> None:
    rng = random.Random(1)
    offer = f', "available": {json.dumps(SKILLS)}' if "offer" in variant else ""
    steps = [json.dumps({"skill": s, "status": t}) for s in SKILLS for t in ("success", "failure")]
    with path.open("w") as file:
        for n in range(count):
            task = rng.randrange(1000)
            fields = f'"task_id": "task-{task}"'
            if "requests" in variant:
                fields = f'"run_id": "run-{n}", "query": "Please check order {n}, then reply."'
            timestamp = datetime.fromtimestamp(1.79e9 + 7 * n, UTC).isoformat()
            file.write(
                f'{{{fields}, "task_type": "type {task % 20}", "timestamp": "{timestamp}", '
                f'"steps": [{", ".join(rng.choices(steps, k=rng.randint(1, 5)))}], '
                f'"task_success": {"true" if rng.random() < 0.6 else "false"}{offer}}}\n'
            )
