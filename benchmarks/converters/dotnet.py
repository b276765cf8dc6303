"""dotnet/skills: CI evaluations of each scenario with and without its skill, in two periods."""

import json
from datetime import UTC, datetime

import yaml

from benchmarks.files import read_json, write_json, write_jsonl

MAIN_COMMIT = "1b8f2aa1e4e691c8176312829f67e367cdfc1862"  # Skill descriptions and the licence.
ARMS = {
    "Skilled Quality": "skill_only",
    "Plugin Quality": "whole_plugin",
    "Vanilla Quality": "no_skill",
}
SUCCESS_THRESHOLD = 0.8  # Upstream has no pass or fail in the first period.
ACTIVATION_REPORTING_START = datetime(2026, 2, 25, tzinfo=UTC)


def list_batches(content):
    """Return the CI runs in one dashboard file. The files that index plugins have none."""
    entries = content.get("entries") if isinstance(content, dict) else None
    return entries.get("Quality", []) if isinstance(entries, dict) else []


def iterate_measurements(plugin, batch, batch_id):
    """Yield each measurement of a batch with the run record fields that both periods have."""
    for measurement in batch["benches"]:
        task_id, _, metric = measurement["name"].rpartition(" - ")
        if metric in ARMS and measurement["value"] is not None:
            run = {
                "run_id": f"{batch_id}/{task_id}/{ARMS[metric]}",
                "batch": batch_id,
                "task_id": task_id,
                "task_type": task_id.partition("/")[0],
                "plugin": plugin,
                "model": batch.get("model"),
                "timestamp": int(batch["date"]),
                "arm": ARMS[metric],
                "score": round(measurement["value"] / 10, 4),
            }
            yield measurement, run


def read_batch_history(repository):
    """Collect batches from every version of the files, as the dashboard drops old entries."""
    log = repository.run_git(
        "log", "--reverse", "--raw", "--no-abbrev", "--no-renames", "--diff-filter=AM",
        "--format=", repository.commit, "--", "data/*.json",
    )  # fmt: skip
    batches = {}
    for line in filter(None, log.decode().splitlines()):
        *_, blob, _, path = line.split()
        plugin = path.removeprefix("data/").removesuffix(".json")
        for batch in list_batches(json.loads(repository.run_git("cat-file", "blob", blob))):
            batches[int(batch["date"]), plugin] = batch
    return batches


def read_catalog(source):
    catalog = []
    for path in source.glob("plugins/*/skills/*/SKILL.md"):
        frontmatter = yaml.safe_load(path.read_text("utf-8-sig").split("---")[1])
        description = " ".join(frontmatter["description"].split())
        catalog.append(
            {"name": path.parent.name, "description": description, "plugin": path.parents[2].name}
        )
    return sorted(catalog, key=lambda skill: skill["name"])


def convert_first_period(repository, output_directory):
    catalog = read_catalog(repository.export("plugins/*/SKILL.md", commit=MAIN_COMMIT))
    runs = []
    for (date, plugin), batch in sorted(read_batch_history(repository).items()):
        plugin_skills = [skill["name"] for skill in catalog if skill["plugin"] == plugin]
        time = datetime.fromtimestamp(date // 1000, UTC)
        for measurement, run in iterate_measurements(plugin, batch, f"{plugin}/{date}"):
            name = run["task_type"]
            has_skill = run["arm"] != "no_skill"
            is_reported = has_skill and time >= ACTIVATION_REPORTING_START
            activated = not measurement.get("notActivated") if is_reported else None
            run["timestamp"] = time.isoformat().replace("+00:00", "Z")
            offers = {"skill_only": [name], "whole_plugin": plugin_skills, "no_skill": []}
            run["available"] = offers[run["arm"]]
            run["steps"] = [{"skill": name, "status": "success"}] if activated else []
            run["task_success"] = run["score"] >= SUCCESS_THRESHOLD
            run["activated"] = activated
            runs.append(run)
    write_json(output_directory / "catalog.json", catalog)
    write_jsonl(output_directory / "runs.jsonl.gz", runs)


def convert_paired_batch(plugin, batch, batch_id):
    scenarios = {
        f"{verdict['skillName']}/{scenario['scenarioName']}": (verdict.get("skillKind"), scenario)
        for verdict in batch.get("verdictEvidence") or ()
        for scenario in verdict.get("activationScenarios") or ()
    }
    for measurement, run in iterate_measurements(plugin, batch, batch_id):
        kind, scenario = scenarios.get(run["task_id"], (None, {}))
        was_activated = scenario.get("isolated") in ("activated", "unexpected-activation")
        activated = {"skill_only": was_activated, "no_skill": False}.get(run["arm"])
        yield run | {
            "steps": [{"skill": run["task_type"]}] if activated else [],
            "activated": activated,
            "expectation": scenario.get("expectation"),
            "kind": kind,
            "timed_out": bool(measurement.get("timedOut")),
        }


def convert_paired_period(repository, output_directory):
    runs = []
    for path in sorted(repository.export("data").glob("data/*.json")):
        for number, batch in enumerate(list_batches(read_json(path))):
            runs += convert_paired_batch(path.stem, batch, f"{path.stem}/{number}")
    write_jsonl(output_directory / "runs.jsonl.gz", runs)
