import json
import shutil

import pytest

from skillwinnow import InputError, Library, RefusedError
from skillwinnow.changes import (
    apply,
    history,
    list_archived_skills,
    restore,
    rollback,
    save_verdict,
    stage,
)
from skillwinnow.curation import Edit


def names(path):
    return [skill.name for skill in Library.open(path)]


def test_cli_apply_history_restore_and_rollback(cli, skills, mixed, tree, tmp_path):
    before = tree(skills, tmp_path / "outside")
    refused = cli("apply", input="n\n", status=1)
    assert "merge pdf-text into read-pdf" in refused.stdout and "unverified" in refused.stderr
    assert tree(skills, tmp_path / "outside") == before
    assert json.loads(cli("apply", "plan.json", "--yes", "--json").stdout)["id"] == 1
    assert names(skills) == ["noisy", "read-pdf"]
    listed = json.loads(cli("history", "skills", "--json").stdout)
    assert listed["archived"] == ["linked", "old-way", "pdf-text"]
    cli("restore", "skills", "--yes", "linked")
    assert (skills / "linked").is_symlink() and "linked" in names(skills)
    cli("rollback", "skills", input="y\n")
    cli("rollback", "skills", "--yes")
    assert tree(skills, tmp_path / "outside") == before
    assert "no apply" in cli("rollback", "skills", "--yes", status=1).stderr


def test_merge_preserves_name_files_and_triggers(skills, mixed):
    apply(mixed)
    library = Library.open(skills)
    (survivor,) = library.resolve("pdf-text")
    assert survivor.description == (
        "Read a PDF. Not for scans. Also (pdf-text): Get a PDF's text. Not for forms."
    )
    preserved = skills / "read-pdf" / "merged" / "pdf-text"
    assert "merged/pdf-text/INSTRUCTIONS.md" in survivor.body
    assert "Run scripts/run.sh." in (preserved / "INSTRUCTIONS.md").read_text()
    assert (preserved / "latest").stat().st_mode & 0o777 == 0o750
    assert sorted(p.parent.name for p in skills.rglob("SKILL.md")) == ["noisy", "read-pdf"]
    assert library.weight("noisy") == 0.2 and not library.findings


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff---\r\nname: odd\r\ndescription: Do it.  # why\r\nlicense: MIT\r\n---\r\nBody\r\n",
        "---\nname: odd\ndescription: >-\n  Do\n  it.\n\nlicense: MIT\n---\nBody",
        "---\nname: odd\ndescription: Do it. Use when: asked\n  twice\nlicense: MIT\n---\nBody\n",
        "---\nname: odd\nhint: [a] [b]\nlicense: MIT\ndescription: 'Do it. --- 好'\n---\nBody\n",
        '---\n{"name": "odd", "license": "MIT", "description": "Do it. 🙂"}\n---\nBody\n',
        "---\nname: odd\ndescription:\nlicense: MIT\n---\nDo it.\n\nBody\n",
        "Do it.\n\nBody\n",
    ],
)
def test_merge_preserves_survivor_formatting(skills, plan, text):
    (skills / "odd").mkdir()
    (file := skills / "odd" / "SKILL.md").write_bytes(text.encode())
    before = Library.open(skills)["odd"]
    apply(plan(("noisy", "merge", {"into": "odd"})))
    after = Library.open(skills)["odd"]
    assert after.description.startswith(before.description)
    assert after.description.endswith(" Also (noisy): Use to noisy.")
    assert after.fields.get("license") == before.fields.get("license") and "Body" in after.body
    if "\r" in text:
        written = file.read_bytes().decode()
        assert written.count("\r\n") == written.count("\n") and written[0] == "\ufeff"
        assert "# why" in written


def test_merge_truncates_long_trigger_and_keeps_boundary(write_skill, plan, tmp_path):
    write_skill("a", "Own. " * 160)
    trigger = "Fill forms. " + "More words here. " * 40 + "Not for scans."
    write_skill("b", trigger)
    apply(plan(("b", "merge", {"into": "a"})))
    survivor = Library.open(tmp_path / "skills")["a"]
    assert len(survivor.description) <= 1024 and trigger in survivor.body
    assert "Also (b): Fill forms." in survivor.description
    assert survivor.description.endswith("Not for scans.")


def test_merge_updates_or_reports_references(skills, write_skill, plan, tmp_path):
    user = write_skill("user", body="See `pdf-text`, ../pdf-text/scripts/run.sh, and old-way.")
    (tmp_path / "CLAUDE.md").write_text("Start with /pdf-text.")
    result = apply(plan(("pdf-text", "merge", {"into": "read-pdf"}), ("old-way", "remove")))
    expected = "See `read-pdf`, ../read-pdf/merged/pdf-text/scripts/run.sh, and old-way."
    assert expected in (user / "SKILL.md").read_text()
    assert [note for note in result.notes if "refers" in note] == [
        "check what refers to old-way: user"
    ]
    assert f"pdf-text is mentioned in {tmp_path / 'CLAUDE.md'}" in result.notes


def test_chained_merges_roll_back_in_order(skills, mixed, plan, tree):
    states = [tree(skills)]
    for step in (mixed, plan(("read-pdf", "merge", {"into": "noisy"}))):
        apply(step)
        states.append(tree(skills))
    assert Library.open(skills).config.aliases == {"pdf-text": "noisy", "read-pdf": "noisy"}
    assert names(skills) == ["noisy"]
    for state in reversed(states[:-1]):
        rollback(skills)
        assert tree(skills) == state
    assert all(snapshot.undone for snapshot in history(skills)) and not list_archived_skills(skills)


def test_rollback_selects_apply_by_number(skills, mixed, plan):
    first = apply(mixed)
    apply(plan(("read-pdf", "downweight", {"weight": 0.5})))
    assert not rollback(skills, number=first.id).left
    library = Library.open(skills)
    assert len(library) == 5 and library.config.weights == {"read-pdf": 0.5}
    with pytest.raises(RefusedError, match=f"no apply {first.id}"):
        rollback(skills, number=first.id)


def test_downweight_preserves_config_comments(skills, plan):
    config = skills / "skillwinnow.toml"
    config.write_text('# ours\npins = ["linked"]\n\n[weights]  # why\nNoisy = 0.5\nold-way = 0.3\n')
    apply(plan(("noisy", "downweight", {"weight": 0.2}), ("old-way", "keep")))
    assert Library.open(skills).config.weights == {"noisy": 0.2, "old-way": 0.3}
    apply(plan(("old-way", "keep", {"weight": 1})))
    assert config.read_text() == '# ours\npins = ["linked"]\n\n[weights]  # why\nnoisy = 0.2\n'


def edits(file, old="", new="x"):
    return {"edits": [Edit(file, old, new)]}


@pytest.mark.parametrize(
    ("rows", "error", "message"),
    [
        ([("nosy", "remove")], InputError, "the nearest is noisy"),
        ([("noisy", "keep"), ("noisy", "remove")], InputError, "2 decisions"),
        ([("noisy", "merge", {"into": "old-way"})], InputError, "does not stay"),
        ([("noisy", "merge", {"into": "absent"})], InputError, "not in the library"),
        ([("noisy", "merge", {"into": "noisy"})], InputError, "another skill"),
        ([("noisy", "downweight")], InputError, "needs a `weight`"),
        ([("noisy", "keep", {"version": "9"})], InputError, "no version 9"),
        ([("noisy", "keep", edits("../read-pdf/x"))], InputError, "not a path inside"),
        ([("noisy", "keep", edits("out/x"))], InputError, "leads out of the skill"),
        ([("noisy", "keep", edits("SKILL.md"))], InputError, "exists already"),
        ([("noisy", "keep", edits("SKILL.md/x"))], InputError, "in the way"),
        ([("noisy", "keep", edits("SKILL.md", "noisy"))], InputError, "2 times"),
        ([("noisy", "keep", edits("SKILL.md", 'noisy."'))], InputError, "would break it"),
        ([("new", "add", edits("SKILL.md") | {"folder": "../new"})], InputError, "inside"),
        ([("new", "restore")], InputError, "not in the archive"),
        ([("linked", "remove")], RefusedError, "linked is pinned"),
        ([("base", "remove")], RefusedError, "base@1.0.0 is needed by user"),
        ([("base", "remove"), ("user", "merge", {"into": "twin"})], RefusedError, "needed by user"),
        ([("base", "keep", {"archive_versions": ["1.0.0"]})], RefusedError, "needed by user"),
        ([("noisy", "remove", {"needs_verification": True})], RefusedError, "must pass"),
    ],
)
def test_invalid_plan_changes_no_file(skills, package, plan, tree, tmp_path, rows, error, message):
    (skills / "skillwinnow.toml").write_text('pins = ["linked"]')
    (skills / "noisy" / "out").symlink_to(tmp_path / "outside")
    package("base", "1.0.0"), package("base", "2.0.0"), package("user", "1.0.0", ["base@1.0.0"])
    package("twin", "1.0.0")
    invalid_plan = plan(("old-way", "remove"), *rows)
    before = tree(tmp_path)
    with pytest.raises(error, match=message):
        apply(invalid_plan)
    assert tree(tmp_path) == before and not history(skills)


def test_apply_rejects_stale_plan(skills, plan):
    library = Library.open(skills)
    created = plan(
        ("noisy", "remove"),
        fingerprints={skill.name: library.fingerprint(skill.name) for skill in library},
    )
    apply(created)
    with pytest.raises(RefusedError, match="applied already"):
        apply(created)
    rollback(skills)
    (skills / "pdf-text" / "scripts" / "run.sh").write_text("new")
    with pytest.raises(RefusedError, match=r"changed since.*pdf-text"):
        apply(created)


def test_apply_preserves_edit_made_during_confirmation(skills, mixed):
    file = skills / "read-pdf" / "SKILL.md"
    with pytest.raises(RefusedError, match="a moment ago"):
        apply(mixed, confirm=lambda _: file.write_text("Mine."))
    assert file.read_text() == "Mine." and len(names(skills)) == 5


def test_verdict_is_keyed_by_plan_changes(skills, plan):
    failed = plan(("noisy", "remove"), ("old-way", "remove"))
    save_verdict(failed, "fail", "Success fell.")
    save_verdict(failed, "inconclusive")
    with pytest.raises(RefusedError, match=r"failed verification.*Success fell"):
        apply(plan(("old-way", "remove", {"reason": "reworded"}), ("noisy", "remove")))
    assert "edited since" in apply(plan(("old-way", "remove"))).notes[-1]
    passed = plan(("noisy", "remove", {"needs_verification": True}))
    save_verdict(passed, "pass")
    result = apply(passed)
    assert (result.verdict, result.notes) == ("pass", [])


def test_downgrade_archive_and_restore_versions(package, plan, tree, tmp_path):
    skills = tmp_path / "skills"
    for version in ("1.0.0", "1.1.0", "2.0.0"):
        package("fetch", version), package("gone", version)
    before = tree(skills)
    restored = {"version": "1.1.0", "archive_versions": ["1.0.0"]}
    apply(plan(("fetch", "keep", restored), ("gone", "remove")))
    assert sorted(str(p.relative_to(skills)) for p in skills.glob("*/*/*")) == ["acme/fetch/1.1.0"]
    assert not (skills / "acme" / "gone").exists()
    assert [(skill.name, skill.version) for skill in list_archived_skills(skills)] == [
        ("gone", "2.0.0")
    ]
    restore(skills, "fetch@2.0.0")
    assert [skill.version for skill in Library.open(skills).versions("fetch")] == ["1.1.0", "2.0.0"]
    restore(skills, "gone"), restore(skills, "fetch")
    assert tree(skills) == before


def test_merge_into_added_package_updates_dependents(package, plan, tree, tmp_path):
    skills = tmp_path / "skills"
    package("a", "1.0.0"), package("b", "1.0.0"), package("c", "1.0.0"), package("d", "3.0.0")
    package("user", "1.0.0", ["a@1.0.0", "c@>=1.0,<2"])
    before = tree(skills)
    files = [
        Edit("manifest.yaml", "", "name: ab\nversion: 2.0.0\ndescription: Both.\n"),
        Edit("main.py", "", "#"),
    ]
    rows = [
        ("a", "merge", {"into": "ab"}),
        ("b", "merge", {"into": "ab"}),
        ("c", "merge", {"into": "d"}),
    ]
    apply(plan(*rows, ("ab", "add", {"edits": files, "folder": "acme/ab/2.0.0"})))
    library = Library.open(skills)
    assert [skill.name for skill in library.dependencies(library["user"])] == ["ab", "d"]
    assert (library["ab"].description, library["d"].description) == ("Both.", "d. Also (c): c")
    assert names(skills) == ["ab", "d", "user"] and "# kept" in library["d"].file.read_text()
    rollback(skills)
    assert tree(skills) == before


@pytest.mark.parametrize("wrap", [lambda t: t, lambda t: {"type": "function", "function": t}])
def test_apply_edits_tool_list_entries(plan, tmp_path, wrap):
    file = tmp_path / "tools.json"
    tools = [wrap({"name": f"mail.{name}", "description": f"Do {name} 好."}) for name in "abcd"]
    file.write_text(text := json.dumps({"tools": tools, "more": 1}, indent=4))
    new = json.dumps(wrap({"name": "e", "description": "New."}))
    result = plan(
        ("mail.a", "remove"),
        ("mail.b", "merge", {"into": "mail.c"}),
        ("mail.d", "downweight", {"weight": 0.5} | edits("description", "Do", "Make")),
        ("e", "add", edits("tool.json", "", new)),
        library=file,
    )
    apply(result)
    library = Library.open(file)
    described = [skill.description for skill in library]
    assert described == ["New.", "Do c 好. Also (mail.b): Do b 好.", "Make d 好."]
    assert library.weight("mail.d") == 0.5 and library.resolve("mail.b") == [library["mail.c"]]
    restore(file, "mail.a")
    assert json.loads(file.read_text())["tools"][0] == tools[0]
    rollback(file), rollback(file)
    assert file.read_text() == text and not (tmp_path / "skillwinnow.toml").exists()
    apply(result)
    edited = json.loads(file.read_text())
    edited["tools"].append(later := wrap({"name": "later"}))
    file.write_text(json.dumps(edited))
    assert not rollback(file).left
    assert json.loads(file.read_text())["tools"] == [*tools, later]


def test_add_copies_source_directory(skills, plan, tree, tmp_path):
    (source := tmp_path / "incoming").mkdir()
    (skills / "pdf-text").rename(source / "pdf-text")
    before = tree(skills)
    result = plan(("pdf-text", "add", {"source": str(source / "pdf-text"), "weight": 0.5}))
    staged = stage(Library.open(skills), result.decisions, tmp_path / "stage")
    apply(result)
    assert set(tree(skills / "pdf-text").values()) == set(tree(source / "pdf-text").values())
    assert Library.open(skills).weight("pdf-text") == staged.library.weight("pdf-text") == 0.5
    rollback(skills)
    assert tree(skills) == before


def test_apply_changes_multiple_roots(skills, write_skill, plan, tree, tmp_path):
    write_skill("shared", root="team"), write_skill("loud", root="team")
    (tmp_path / "team" / "noisy").symlink_to(skills / "noisy")
    before = tree(skills, team := tmp_path / "team")
    rows = [
        ("shared", "merge", {"into": "linked"}),
        ("noisy", "remove"),
        ("loud", "downweight", {"weight": 0.3}),
    ]
    apply(plan(*rows, roots=[str(skills), str(team)]))
    assert sorted(p.name for p in team.iterdir()) == ["loud", "skillwinnow.toml"]
    assert Library.open(team).weight("loud") == 0.3
    assert (skills / "linked").is_symlink() and (skills / "linked" / "merged" / "shared").is_dir()
    rollback(team)
    assert tree(skills, team) == before and not (skills / "linked" / "merged").exists()


def test_restore_recovers_name_and_weight(skills, mixed, plan):
    apply(mixed), apply(plan(("noisy", "remove")))
    restore(skills, "noisy"), restore(skills, "pdf-text")
    library = Library.open(skills)
    assert library.weight("noisy") == 0.2 and not library.config.aliases
    assert library["read-pdf"].description == "Read a PDF. Not for scans."
    assert library["read-pdf"].body == "Open it." and not (skills / "read-pdf" / "merged").exists()
    with pytest.raises(RefusedError, match="in the library already"):
        restore(skills, "noisy")


def test_rollback_preserves_later_changes(skills, mixed, write_skill, tree):
    apply(mixed)
    write_skill("brand-new"), write_skill("old-way", "Another skill of the same name.")
    for file in (skills / "read-pdf" / "SKILL.md", skills / "noisy" / "SKILL.md"):
        file.write_text(file.read_text() + "Mine.\n")
    config = skills / "skillwinnow.toml"
    config.write_text('pins = ["noisy"]  # mine\n' + config.read_text())
    user_file = [skills / name for name in ("brand-new", "old-way", "read-pdf", "noisy")]
    before = tree(*user_file)
    remaining = rollback(skills).left
    assert tree(*user_file) == before and len(remaining) == 2
    assert len(names(skills)) == 6 and config.read_text().strip() == 'pins = ["noisy"]  # mine'


def test_rollback_restores_versions_beside_a_new_one(package, plan, tmp_path):
    package("fetch", "1.0.0"), package("other", "1.0.0")
    apply(plan(("fetch", "remove")))
    package("fetch", "2.0.0")
    assert not rollback(tmp_path / "skills").left
    assert len(Library.open(tmp_path / "skills").versions("fetch")) == 2


def test_rollback_never_writes_through_a_link(skills, mixed, tree, tmp_path):
    apply(mixed)
    outside = tmp_path / "outside"
    shutil.move(skills / "read-pdf", outside / "moved")
    shutil.move(skills / "skillwinnow.toml", outside / "config.toml")
    (skills / "read-pdf").symlink_to(outside / "moved")
    (skills / "skillwinnow.toml").symlink_to(outside / "config.toml")
    (skills / "old-way").symlink_to(outside / "absent")
    before = tree(outside)
    assert len(rollback(skills).left) == 4
    assert tree(outside) == before and "pdf-text" in names(skills)


def test_rollback_reports_corrupt_or_newer_snapshot(skills, mixed, tree):
    snapshot = apply(mixed)
    after = tree(skills)
    (snapshot.find_saved_path(skills / "old-way") / "SKILL.md").write_text("")
    with pytest.raises(InputError, match="old-way is damaged"):
        rollback(skills)
    assert tree(skills) == after
    (snapshot.directory / "snapshot.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="newer skillwinnow"):
        history(skills)
