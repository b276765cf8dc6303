"""Read and write the JSON, JSONL and SKILL.md files of data sets and simulations."""

import gzip
import json
from pathlib import Path


def open_text(path, mode):
    """Open a UTF-8 file, with gzip compression if its suffix is `.gz`."""
    return (gzip.open if path.suffix == ".gz" else open)(path, f"{mode}t", encoding="utf-8")


def read_json(path):
    return json.loads(path.read_bytes())


def write_json(path, value):
    path.write_text(json.dumps(value, ensure_ascii=False), encoding="utf-8")


def read_jsonl(path):
    """Yield the objects of a JSONL file."""
    with open_text(path, "r") as file:
        yield from map(json.loads, file)


def write_jsonl(path, rows):
    with open_text(path, "w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def format_skill(name, description, body=""):
    """Return the text of a SKILL.md file."""
    return f"---\nname: {name}\ndescription: {json.dumps(description)}\n---\n\n{body}\n"


def write_skill(library_directory: Path, name, text):
    """Create `library_directory/name/SKILL.md` and return the skill's directory."""
    directory = library_directory / name
    directory.mkdir(parents=True)
    (directory / "SKILL.md").write_text(text, encoding="utf-8")
    return directory


def write_package(directory: Path, manifest, code):
    """Create version 1.0.0 of an executable skill package in `directory`."""
    version_directory = directory / "1.0.0"
    version_directory.mkdir(parents=True)
    write_json(version_directory / "manifest.yaml", {"version": "1.0.0", **manifest})
    (version_directory / "main.py").write_text(code, encoding="utf-8")
