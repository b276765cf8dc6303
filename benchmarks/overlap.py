"""Measure the recall, precision and speed of duplicate detection."""

import random
import re
import shutil
import sys
import tempfile
import tracemalloc
from collections import defaultdict
from itertools import combinations, pairwise
from pathlib import Path

from msgspec.structs import replace

from skillwinnow.core.config import Config
from skillwinnow.curation import curate
from skillwinnow.library import Library, read_skill
from skillwinnow.runs import from_records
from skillwinnow.similarity import find_overlap

from .files import read_json
from .harness import (
    DEFAULT_DATA_DIRECTORY,
    DataOption,
    format_fraction,
    open_workspace,
    print_table,
    time_call,
)
from .simulators import RetrievalWorld, World

LIBRARY_ARCHIVES = {
    "nvidia": "routing/nvidia/skills.tar.gz",
    "collections": "skills/*.tar.gz",
    "openspace": "openspace/skills.tar.gz",
}
CODE_BLOCK = re.compile(r"^ *(`{3,}).*?^ *\1 *$", re.MULTILINE | re.DOTALL)


def build_library(texts):
    """Build an in-memory library from SKILL.md texts, keyed by name."""
    skills = [read_skill(Path("/skills", name), text)[0] for name, text in texts.items()]
    return Library([Path("/skills")], skills, Config())


def find_mergeable_pairs(library):
    return {frozenset(pair.skills) for pair in find_overlap(library).pairs if pair.survivors}


def simulate_library(simulator_type, seed, size):
    """Return a simulator's library and its skills' ground truth."""
    world = simulator_type(seed=seed, skills=size)
    return build_library(
        {skill.name: world.render_skill(skill) for skill in world.skills}
    ), world.skills


def measure_simulator(simulator_type, size, seeds):
    is_detected, is_wrong = [], []
    for seed in seeds:
        library, skills = simulate_library(simulator_type, seed, size)
        jobs = {skill.name: skill.job for skill in skills}
        pairs = find_mergeable_pairs(library)
        duplicates = [skill for skill in skills if skill.kind == "duplicate"]
        is_detected += [frozenset([s.name, skills[s.job].name]) in pairs for s in duplicates]
        is_wrong += [jobs[first] != jobs[second] for first, second in pairs]
    label = f"{simulator_type.__name__}, {size:,} skills, {len(seeds)} seeds"
    yield create_row(
        label, "duplicates mergeable with their original", sum(is_detected), len(is_detected)
    )
    yield create_row(label, "mergeable pairs that are wrong", sum(is_wrong), len(is_wrong))


def measure_openspace(library, links):
    family = defaultdict(set)
    for link in links:
        siblings = {other["child"] for other in links if other["parent"] == link["parent"]}
        family[link["child"]] |= {link["parent"], *siblings}
    # The names also occur in headings and text, and would reveal the lineage.
    aliases = {skill.name: f"skill-{n}" for n, skill in enumerate(library)}
    names = re.compile("|".join(map(re.escape, sorted(aliases, key=len, reverse=True))))
    hidden = [
        replace(s, name=aliases[s.name], declared_name="", body=names.sub("", s.body))
        for s in library
    ]
    nearest = find_overlap(library.replace(skills=hidden)).nearest
    hit_count = sum(
        not {aliases[name] for name in relatives}.isdisjoint(dict(nearest[aliases[child]]))
        for child, relatives in family.items()
    )
    measure = "children with a parent or sibling among their 3 nearest, names hidden"
    yield create_row("OpenSpace", measure, hit_count, len(family))
    yield create_row(
        "OpenSpace",
        "skills with a duplicate",
        len(set().union(*find_mergeable_pairs(library))),
        len(library),
    )


def measure_voyager(catalog):
    library = Library.open(catalog)
    function_names = {skill.name: skill.name.partition(".")[2] for skill in library}
    same_name_pairs = {
        frozenset(p)
        for p in combinations(function_names, 2)
        if function_names[p[0]] == function_names[p[1]]
    }
    reported = {frozenset(pair.skills) for pair in find_overlap(library).pairs}
    pairs = find_mergeable_pairs(library)
    yield create_row(
        "Voyager", "same-name pairs reported", len(same_name_pairs & reported), len(same_name_pairs)
    )
    yield create_row(
        "Voyager", "same-name pairs mergeable", len(same_name_pairs & pairs), len(same_name_pairs)
    )
    products = {
        name: re.sub(r"(s|Improved|V\d)$", "", function_name)
        for name, function_name in function_names.items()
    }
    different_count = sum(products[a] != products[b] for a, b in pairs)
    yield create_row(
        "Voyager", "mergeable pairs that make different_count things", different_count, len(pairs)
    )


def plant_stale_copy(skill, rng):
    """Copy `skill` under an unrelated name, less one section. Returns None if it has too few."""
    text = skill.file.read_text()
    without_code = CODE_BLOCK.sub(lambda match: " " * len(match[0]), text)
    starts = [match.start() for match in re.finditer(r"(?m)^## ", without_code)]
    if len(starts) < 2:
        return None
    start, end = rng.choice(list(pairwise([*starts, len(text)])))
    directory = skill.path.with_name(f"copy-{rng.getrandbits(32):x}")
    shutil.copytree(skill.path, directory)
    text = re.sub(r"(?m)^name:.*", f"name: {directory.name}", text[:start] + text[end:], count=1)
    (directory / skill.file.name).write_text(text)
    return directory.name


def measure_real_library(path, copy_count=100):
    """Curate a library with planted stale copies, which alone are called in the log."""
    rng = random.Random(1)
    with tempfile.TemporaryDirectory() as scratch:
        root = shutil.copytree(path, Path(scratch, "skills"))
        # A plugin's skills are never merged, which would hide the rule's errors.
        for manifest_directory in list(root.rglob(".claude-plugin")):
            shutil.rmtree(manifest_directory)
        skills = list(Library.open(root))
        parents = {parent for skill in skills for parent in skill.path.parents}
        leaves = [skill for skill in skills if skill.path not in parents]
        sample = rng.sample(leaves, min(copy_count, len(leaves)))
        originals = {plant_stale_copy(skill, rng): skill.name for skill in sample}
        originals.pop(None, None)
        runs = from_records([{"steps": [{"skill": name}]} for name in originals] * 5)
        plan = curate(Library.open(root), runs)
    merges = {d.skill: d.into for d in plan.decisions if d.action == "merge"}
    merged_count = len(merges.items() & originals.items())
    yield create_row(
        path.name, "stale copies merged into their originals", merged_count, len(originals)
    )
    yield create_row(path.name, "other merges", len(merges) - merged_count, len(skills))
    for name, survivor in sorted(merges.items() - originals.items()):
        print(f"merged: {name} into {survivor}", file=sys.stderr)
    for overlap in plan.overlaps:
        for name, other in overlap.skills, overlap.skills[::-1]:
            if originals.get(name) == other and name not in merges:
                print(f"not merged: copy of {other}: {overlap.reason}", file=sys.stderr)


def measure_speed(size):
    library = simulate_library(RetrievalWorld, 1, min(size, 2000))[0]
    if size > len(library):  # Replicate it, with a different_count company name in each copy.
        skills = [
            replace(s, name=f"firm{n}-{s.name}", body=s.body.replace("each", f"each firm{n}"))
            for n in range(size // len(library))
            for s in library
        ]
        library = library.replace(skills=skills)
    tracemalloc.start()
    find_overlap(library)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    seconds = time_call(find_overlap, library).cpu_seconds
    return {"Skills": len(library), "CPU seconds": f"{seconds:.2f}", "Peak MB": peak >> 20}


def create_row(data_set, measure, count, total):
    return {"Data": data_set, "Measure": measure, "Result": format_fraction(count, total)}


def measure_public_data(data_directory, workspace):
    yield from measure_voyager(data_directory / "skills/voyager/catalog.json")
    for name, pattern in LIBRARY_ARCHIVES.items():
        for archive in data_directory.glob(pattern):
            shutil.unpack_archive(archive, workspace / name)
        yield from measure_real_library(workspace / name)
    links = read_json(data_directory / "openspace/lineage.json")
    yield from measure_openspace(Library.open(workspace / "openspace"), links)
    for catalog in sorted(data_directory.glob("routing/*/catalog.json")):
        library = Library.open(catalog)
        merged = set().union(*find_mergeable_pairs(library))
        yield create_row(catalog.parent.name, "tools with a duplicate", len(merged), len(library))


def main(
    data: DataOption = DEFAULT_DATA_DIRECTORY, public: bool = True, skills: list[int] = (200, 2000)
):
    """Find duplicates in public libraries, and in simulated ones of each size."""
    with open_workspace() as workspace:
        if public:
            print_table(measure_public_data(data, workspace))
        print_table(
            row
            for size in skills
            for simulator_type in (World, RetrievalWorld)
            for row in measure_simulator(simulator_type, size, range(11, 21 if size <= 200 else 13))
        )
        print_table(map(measure_speed, skills))
