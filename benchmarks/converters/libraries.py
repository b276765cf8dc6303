"""Skill libraries without labelled requests: OpenSpace, Voyager and published collections."""

import sqlite3
from contextlib import closing
from pathlib import PurePosixPath

from benchmarks.files import read_json, read_jsonl, write_json, write_jsonl

from .repository import write_archive


def read_openspace_runs(database, directory_names, sectors):
    analyses = "SELECT id, task_id, timestamp, task_completed FROM execution_analyses ORDER BY id"
    judgments = "SELECT skill_id FROM skill_judgments WHERE analysis_id = ? ORDER BY id"
    for analysis_id, run_id, timestamp, completed in database.execute(analyses).fetchall():
        task_id = run_id.partition("_")[0]
        skill_ids = [skill_id for (skill_id,) in database.execute(judgments, [analysis_id])]
        yield {
            "run_id": run_id,
            "task_id": task_id,
            "task_type": sectors.get(task_id),
            "timestamp": timestamp,
            "steps": [{"skill": directory_names[skill_id]} for skill_id in skill_ids],
            "task_success": bool(completed),
        }


def convert_openspace(repository, output_directory):
    paths = ("skills/*/SKILL.md", ".openspace/openspace.db", "tasks_50_full.jsonl")
    source = repository.export(*(f"gdpval_bench/{path}" for path in paths)) / "gdpval_bench"
    write_archive(output_directory / "skills.tar.gz", source / "skills", "skills")
    existing = {path.name for path in (source / "skills").iterdir()}
    sectors = {row["task_id"]: row["sector"] for row in read_jsonl(source / "tasks_50_full.jsonl")}
    with closing(sqlite3.connect(source / ".openspace/openspace.db")) as database:
        directory_names = {
            skill_id: PurePosixPath(path).parent.name
            for skill_id, path in database.execute("SELECT skill_id, path FROM skill_records")
        }
        links = database.execute("SELECT skill_id, parent_skill_id FROM skill_lineage_parents")
        pairs = {(directory_names[child], directory_names[parent]) for child, parent in links}
        runs = read_openspace_runs(database, directory_names, sectors)
        write_jsonl(output_directory / "runs.jsonl", runs)
    lineage = [
        {"child": child, "parent": parent}
        for child, parent in sorted(pairs)
        if child != parent and {child, parent} <= existing
    ]
    write_json(output_directory / "lineage.json", lineage)


def convert_voyager(repository, output_directory):
    """Pool the trials' skills. Upstream stores each description as a comment in a function."""
    source = repository.export("skill_library/trial*/skill/skills.json")
    catalog = []
    for path in sorted(source.glob("skill_library/trial*/skill/skills.json")):
        for name, skill in read_json(path).items():
            comment = skill["description"].partition("//")[2].removesuffix("}")
            description = " ".join(comment.split())
            catalog.append({"name": f"{path.parents[1].name}.{name}", "description": description})
    write_json(output_directory / "catalog.json", catalog)


def convert_collection(repository, output_directory):
    """Write every SKILL.md and licence file to an archive beside `output_directory`."""
    source = repository.export("*SKILL.md", "*LICENSE*")
    name = output_directory.name
    write_archive(output_directory.with_name(f"{name}.tar.gz"), source, name)
