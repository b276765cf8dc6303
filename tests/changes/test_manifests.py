"""Plugin and marketplace manifests never list a path that an apply removed."""

import json

import pytest

from skillwinnow import apply, rollback
from skillwinnow.changes import restore

ENTRIES = ["./skills/paper/send-fax", "./skills/print-label/", "./skills/book-room"]


@pytest.fixture
def write_manifest(tmp_path, write_skill):
    for name in ("paper/send-fax", "print-label", "book-room", "send-mail"):
        write_skill(name)

    def write(document, name="plugin.json"):
        path = tmp_path / ".claude-plugin" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(document, indent=4) + "\n")
        return path

    return write


@pytest.mark.parametrize(
    ("entries", "decision", "expected"),
    [
        (ENTRIES, ("send-fax", "remove"), ENTRIES[1:]),
        (ENTRIES, ("print-label", "merge", {"into": "book-room"}), ENTRIES[::2]),
        (
            ENTRIES,
            ("send-fax", "merge", {"into": "send-mail"}),
            [*ENTRIES[1:], "./skills/send-mail"],
        ),
        (["./skills/paper", "./skills"], ("send-fax", "remove"), ["./skills"]),
        ("./skills/", ("print-label", "merge", {"into": "book-room"}), "./skills/"),
    ],
)
def test_apply_updates_plugin_manifest(write_manifest, plan, tmp_path, entries, decision, expected):
    manifest = write_manifest({"name": "office", "skills": entries})
    original = manifest.read_bytes()
    apply(plan(decision))
    assert json.loads(manifest.read_text())["skills"] == expected
    restore(tmp_path / "skills", decision[0])
    assert manifest.read_bytes() == original
    rollback(tmp_path / "skills")
    assert json.loads(manifest.read_text())["skills"] == expected
    rollback(tmp_path / "skills")
    assert manifest.read_bytes() == original


def test_apply_updates_marketplace_manifest(write_manifest, plan, tmp_path):
    remote = {"name": "remote", "source": {"source": "github"}, "skills": ENTRIES}
    plugins = [
        {"name": "fax", "source": "./skills/paper/send-fax"},
        {"name": "office", "source": "./", "skills": ENTRIES},
        remote,
    ]
    manifest = write_manifest({"name": "market", "plugins": plugins}, "marketplace.json")
    original = manifest.read_bytes()
    apply(plan(("send-fax", "remove"), ("book-room", "remove")))
    expected = [{"name": "office", "source": "./", "skills": [ENTRIES[1]]}, remote]
    assert json.loads(manifest.read_text())["plugins"] == expected
    restore(tmp_path / "skills", "send-fax")
    assert json.loads(manifest.read_text())["plugins"][1]["skills"] == ENTRIES[:2]
    restore(tmp_path / "skills", "book-room")
    assert manifest.read_bytes() == original


@pytest.mark.parametrize("undo", [rollback, lambda library: restore(library, "send-fax")])
def test_undo_keeps_later_manifest_edit(write_manifest, plan, tmp_path, undo):
    manifest = write_manifest({"name": "office", "version": "1.0.0", "skills": ENTRIES})
    apply(plan(("send-fax", "remove")))
    manifest.write_text(manifest.read_text().replace("1.0.0", "1.1.0"))
    undo(tmp_path / "skills")
    assert json.loads(manifest.read_text()) == {
        "name": "office",
        "version": "1.1.0",
        "skills": ENTRIES,
    }
