"""NVIDIA's skills, with the requests from their authors' evaluations."""

import yaml

from benchmarks.files import read_json, write_jsonl

from .repository import write_archive


def read_products(directory):
    """Map each skill's directory name to its product."""
    components = [yaml.safe_load(path.read_bytes()) for path in directory.glob("*.yml")]
    return {
        skill["catalog_dir"]: component["name"]
        for component in components
        for skill in component.get("skills", ())
    }


def read_cases(path):
    content = read_json(path)
    return content if isinstance(content, list) else content.get("evals", content.get("cases", []))


def convert(repository, output_directory):
    skills_directory = repository.export(":(glob)skills/*/SKILL.md") / "skills"
    write_archive(output_directory / "skills.tar.gz", skills_directory, "skills")
    names = {path.name for path in skills_directory.iterdir()}
    source = repository.export("components.d", ":(glob)skills/*/evals/*evals.json")
    products = read_products(source / "components.d")
    positives, negatives = [], []
    for path in sorted(source.glob("skills/*/evals/*evals.json")):
        owner = path.parents[1].name
        for case in read_cases(path):
            query = case.get("question") or case.get("prompt") or case.get("query")
            if not query:
                continue
            row = {
                "query": query,
                "group": products.get(owner, owner),
                "source": path.relative_to(source).as_posix(),
            }
            expected = case.get("expected_skill", owner)
            if not expected or case.get("should_trigger") is False:
                negatives.append(row | {"not_skills": [owner]})
            elif expected in names:
                positives.append(row | {"skills": [expected], "names_skill": expected in query})
    write_jsonl(output_directory / "queries.jsonl.gz", positives)
    write_jsonl(output_directory / "negatives.jsonl.gz", negatives)
