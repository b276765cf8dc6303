import json
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from skillwinnow import InputError, Library
from skillwinnow.changes import Offer, apply, stage


def texts(directory):
    files = (path for path in directory.rglob("*") if path.is_file())
    return {
        path.relative_to(directory): path.read_bytes() for path in files if path.suffix != ".toml"
    }


def test_stage_matches_apply(skills, mixed, tree, tmp_path):
    before = tree(skills)
    staged = stage(Library.open(skills), mixed.decisions, tmp_path / "stage")
    assert tree(skills) == before
    assert staged.offers == [Offer("noisy", 0.2, []), Offer("read-pdf", 1.0, ["pdf-text"])]
    apply(mixed)
    library = Library.open(skills)
    assert texts(staged.path) == texts(skills)
    assert staged.library.config.aliases == library.config.aliases
    assert stage(library, [], tmp_path / "today").offers == staged.offers


def test_stage_restores_and_validates_like_apply(skills, mixed, plan, tmp_path):
    apply(mixed)
    library = Library.open(skills)
    restored = plan(("linked", "restore"), ("pdf-text", "restore")).decisions
    staged = stage(library, restored, tmp_path / "stage")
    names = [offer.name for offer in staged.offers]
    assert (
        names
        == [skill.name for skill in staged.library]
        == ["linked", "noisy", "pdf-text", "read-pdf"]
    )
    with pytest.raises(InputError, match="no such skill"):
        stage(library, mixed.decisions, tmp_path / "again")


def test_variant_isolates_runner_writes(skills, tree, tmp_path):
    (skills / "noisy" / "data").symlink_to(tmp_path / "outside")
    (skills / "noisy" / "loop").symlink_to(skills)
    before = tree(skills, tmp_path / "outside")
    staged = stage(Library.open(skills), [], tmp_path / "stage")
    with staged.variant() as first:
        clean = texts(first)
        for path in list(first.rglob("*")):
            if path.is_file():
                path.write_text("spoiled")
        (first / "extra").mkdir()
        (first / "pdf-text" / "scripts" / "stray").touch()
        (first / "read-pdf").chmod(0)
        shutil.rmtree(first / "old-way")
    with staged.variant(without={"noisy", "old-way"}) as second:
        assert [skill.name for skill in Library.open(second)] == ["linked", "pdf-text", "read-pdf"]
    with staged.variant() as third:
        assert texts(third) == clean
        assert not (third / "extra").exists()
    assert len({first, second, third}) == 3
    assert tree(skills, tmp_path / "outside") == before


def test_pickled_stage_does_not_share_idle_copies(skills, tmp_path):
    staged = stage(Library.open(skills), [], tmp_path / "stage")
    with staged.variant() as idle_path:
        pass
    with pickle.loads(pickle.dumps(staged)).variant():
        assert idle_path.exists()


def test_concurrent_variants_are_isolated(package, tmp_path):
    names = {f"p{n}" for n in range(8)}
    for name in names:
        package(name, "1.0.0"), package(name, "2.0.0")
    staged = stage(Library.open(tmp_path / "skills"), [], tmp_path / "stage")
    staged = pickle.loads(pickle.dumps(staged))

    def check(mask):
        without = {f"p{n}" for n in range(8) if mask >> n & 1}
        with staged.variant(without) as path:
            return {p.parent.parent.name for p in path.glob("*/*/*/main.py")} == names - without

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(check, range(0, 256, 5)))


def test_stage_preserves_tool_list_format(plan, tmp_path):
    file = tmp_path / "list.json"
    file.write_text(json.dumps({"tools": [{"name": n, "description": f"Do {n}."} for n in "abc"]}))
    decisions = plan(("a", "merge", {"into": "b"})).decisions
    with stage(Library.open(file), decisions, tmp_path / "stage").variant({"c"}) as path:
        expected = {"tools": [{"name": "b", "description": "Do b. Also (a): Do a."}]}
        assert json.loads(path.read_text()) == expected
        assert Library.open(path).resolve("a")[0].name == "b"
