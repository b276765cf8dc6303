"""ethskills: graded runs with and without each skill. Transcripts are not converted."""

import re

import yaml

from benchmarks.files import write_jsonl

from .repository import write_archive


def read_yaml(path):
    return yaml.load(path.read_bytes(), yaml.CSafeLoader)


def read_current_results(source):
    """Return each run's directory with its latest grading, unless that is retracted."""
    gradings = {}
    for path in sorted(source.glob("artifacts/*/*/result.yaml")):
        result = read_yaml(path)
        if "pass" in result:
            directory = path.parent.with_name(re.sub(r"-regrade.*", "", path.parent.name))
            gradings[directory] = result
    return {path: result for path, result in gradings.items() if not result.get("retracted")}


def detect_skill_load(transcript_path, name):
    """Return whether the transcript invokes or reads the skill, or None without a transcript."""
    if not transcript_path.exists():
        return None
    pattern = rf"skills/{re.escape(name)}/SKILL\.md|\bSkill\b\W+(skill\W+)?{re.escape(name)}\b"
    return bool(re.search(pattern, transcript_path.read_text("utf-8")))


def convert_run(directory, result, task):
    name = task["skill"].removeprefix("skills/")
    has_skill = result["variant"] == "with_skill"
    loaded = has_skill and detect_skill_load(directory / "transcript.md", name)
    usage = result.get("usage") or {}
    version = result.get("skill_content") or result.get("skill_version")
    return {
        "run_id": f"{result['task']}/{directory.name}",
        "task_id": result["task"],
        "task_type": name,
        "query": task["input"],
        "model": result.get("executor_model") or f"{result['executor']}-unrecorded",
        "timestamp": str(result["created"]),
        "available": [name] if has_skill else [],
        "withheld": [] if has_skill else [name],
        "steps": [{"skill": name, "version": version}] if loaded else [],
        "task_success": result["pass"],
        "arm": result["variant"],
        "loaded": loaded,
        **{field: result.get(field) for field in ("benchmark", "skill_version")},
        **{field: usage.get(field) for field in ("cost_usd", "total_tokens", "duration_s")},
    }


def convert(repository, output_directory):
    source = repository.export(
        ":(glob)tasks/*.yaml",
        ":(glob)skills/*/SKILL.md",
        ":(glob)artifacts/*/*/result.yaml",
        ":(glob)artifacts/*/*/transcript.md",
    )
    tasks = {path.stem: read_yaml(path) for path in source.glob("tasks/*.yaml")}
    runs = [
        convert_run(directory, result, tasks[result["task"]])
        for directory, result in read_current_results(source).items()
        if result["task"] in tasks
    ]
    write_jsonl(output_directory / "runs.jsonl.gz", runs)
    write_archive(output_directory / "skills.tar.gz", source / "skills", "skills")
