import pytest

from benchmarks.overlap import build_library, find_mergeable_pairs, simulate_library
from benchmarks.simulators import RetrievalWorld
from skillwinnow import Library, curate
from skillwinnow.runs import from_records
from skillwinnow.similarity import Overlap, choose_survivors, find_overlap, find_overlap_with

STEPS = ["Run the unit tests.", "Build the image.", "Back up the database.", "Push to staging."]
DESCRIPTION = "Deploy the web app."


@pytest.fixture(autouse=True)
def disable_embeddings(monkeypatch):
    monkeypatch.setenv("SKILLWINNOW_EMBEDDINGS", "none")


def find_merges(library, called_names=()):
    runs = from_records([{"steps": [{"skill": name}]} for name in called_names])
    return {d.skill: d.into for d in curate(library, runs).decisions if d.action == "merge"}


def test_stale_copies_merge_into_the_original_although_they_are_called(write_skill, tmp_path):
    for name, step_count in ("deploy-one", 2), ("deploy-two", 3), ("deploy-original", 4):
        write_skill(name, DESCRIPTION, " ".join(STEPS[:step_count]))
    merges = find_merges(Library.open(tmp_path / "skills"), ["deploy-one", "deploy-two"] * 20)
    assert merges == {"deploy-one": "deploy-original", "deploy-two": "deploy-original"}


@pytest.mark.parametrize("embeddings", ["none", "Xenova/all-MiniLM-L6-v2"])
def test_variant_is_reported_with_its_difference(write_skill, tmp_path, monkeypatch, embeddings):
    monkeypatch.setenv("SKILLWINNOW_EMBEDDINGS", embeddings)
    write_skill("deploy-a", DESCRIPTION, " ".join(STEPS))
    write_skill("deploy-b", DESCRIPTION, " ".join(STEPS).replace("staging", "production"))
    report = find_overlap(Library.open(tmp_path / "skills"))
    [pair] = report.pairs
    assert report.lexical == (embeddings == "none")
    assert not pair.survivors
    assert "Push to staging" in pair.reason


@pytest.mark.parametrize("step_count", [3, 4])
def test_plugin_skill_is_never_merged_away(write_skill, tmp_path, step_count):
    write_skill("deploy-mine", DESCRIPTION, " ".join(STEPS[:step_count]))
    write_skill("ops/skills/deploy-app", DESCRIPTION, " ".join(STEPS))
    manifest = tmp_path / "skills/ops/.claude-plugin/plugin.json"
    manifest.parent.mkdir()
    manifest.write_text('{"name": "ops"}')
    assert "deploy-app" not in find_merges(Library.open(tmp_path / "skills"), ["deploy-mine"] * 20)


@pytest.mark.parametrize("seed", [1, 2])
def test_only_planted_duplicates_are_mergeable(seed):
    library, planted = simulate_library(RetrievalWorld, seed, 150)
    jobs, pairs = {skill.name: skill.job for skill in planted}, find_mergeable_pairs(library)
    assert all(jobs[first] == jobs[second] for first, second in pairs)
    assert {s.name for s in planted if s.kind == "duplicate"} <= set().union(*pairs)
    skill = library[min(map(min, pairs))]
    own_pairs = {frozenset(p.skills) for p in find_overlap_with(library, skill) if p.survivors}
    assert own_pairs == {pair for pair in pairs if skill.name in pair}


def test_mean_similarity_equals_the_mean_over_all_pairs():
    bodies = {"a": " ".join(STEPS), "b": " ".join(STEPS[1:]), "c": "Use tar.", "d": ""}
    report = find_overlap(build_library(bodies))
    assert report.nearest["a"][0][0] == "b"
    for name, neighbors in report.nearest.items():
        assert report.mean[name] == pytest.approx(sum(dict(neighbors).values()) / 3, abs=2e-3)
    assert find_overlap(build_library({"a": ""})).nearest == {"a": []}


@pytest.mark.parametrize("z_score, expected", [(0, {"a": "b"}), (4, {"b": "a"})])
def test_called_copy_survives_unless_it_performs_worse(z_score, expected):
    overlap = Overlap(("a", "b"), 1.0, ("a", "b"), "")
    duplicates = choose_survivors([overlap], [z_score], {"a": 1, "b": 9})
    assert {name: duplicate.survivor for name, duplicate in duplicates.items()} == expected
