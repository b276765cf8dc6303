import json
import os
import shutil

import pytest

from skillwinnow import InputError, Library


def names(found):
    return [skill.name for skill in found]


def raw_skill(tmp_path, content, name="pdf", file="SKILL.md"):
    directory = tmp_path / "skills" / name
    directory.mkdir(parents=True, exist_ok=True)
    (directory / file).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Library.open(directory.parent)


@pytest.mark.parametrize(
    ("text", "description", "warned"),
    [
        ("---\nname: pdf\ndescription: Reads.\nowner: me\n---\nBody", "Reads.", False),
        ("\ufeff---\r\nname: pdf\r\ndescription: Reads.\r\n---\r\nBody\r\n", "Reads.", False),
        ("\n--- \nName: pdf\nDescription: >\n  Reads\n  on.\n---\nBody", "Reads on.", False),
        ("---\ndescription: Reads --- fast\n---\nBody", "Reads --- fast", False),
        ("---\ndescription: 读取 PDF：文本。\n---\nBody", "读取 PDF：文本。", False),
        ("---\ndescription: Use when: asked\n  twice\n---\nBody", "Use when: asked twice", True),
        ("---\nargument-hint: [a] [b]\ndescription: 'It''s'\n---\nBody", "It's", True),
        ("---\nname：pdf\ndescription：读取\n---\nBody", "读取", True),
        ("---\ndescription: Fixes issue #12 too\n---\nBody", "Fixes issue", True),
        ("# Title\n\nFirst\nparagraph.\n\nBody", "First paragraph.", True),
    ],
)
def test_open_accepts_frontmatter_variants(tmp_path, text, description, warned):
    library = raw_skill(tmp_path, text)
    assert library["pdf"].description == description
    assert library["pdf"].body.endswith("Body")
    assert bool(library.findings) == warned


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("---\ndescription: café\n---\n".encode("latin-1"), "skill.md:2: not UTF-8"),
        (b"x" * (3 << 20), "limit of 2 MB"),
        (b"---\na: " + b"[" * 100_000 + b"\n---\n", "limit of 64"),
        (b"", "no description"),
    ],
    ids=["latin", "large", "deep", "empty"],
)
def test_unreadable_skill_is_listed(tmp_path, content, cause):
    library = raw_skill(tmp_path, content, file="skill.md")
    assert names(library) == ["pdf"]
    assert [(f.severity, cause in f.message) for f in library.findings] == [("error", True)]


def test_open_does_not_read_fifo(tmp_path):
    os.mkfifo(tmp_path / "SKILL.md")
    assert "not a regular file" in Library.open(tmp_path).findings[0].message


def test_scan_deduplicates_links_and_skips_cycles(tmp_path, write_skill):
    root = write_skill("pdf").parent
    (root / "a-link").symlink_to(root / "pdf")
    (root / "outside").symlink_to(write_skill("far", root="elsewhere").parent)
    (root / "outside-again").symlink_to(tmp_path / "elsewhere")
    (root / "pdf" / "up").symlink_to(root)
    (root / "self").symlink_to("self")
    write_skill("node_modules/stray")
    library = Library.open(root)
    assert names(library) == ["far", "pdf"]
    assert library["pdf"].links == (root / "a-link",)
    assert {library["far"].path, *library["far"].links} == set(root.glob("outside*/far"))
    assert names(library.resolve("a-link")) == ["pdf"]
    assert len(library.findings) == 2


def test_nested_skill_requires_parent(tmp_path, write_skill):
    write_skill("sdk")
    (write_skill("sdk/ios") / "deploy").mkdir()
    (tmp_path / "skills/sdk/ios/deploy/manifest.yaml").write_text("name: a chart")
    library = Library.open(tmp_path / "skills")
    assert names(library) == ["ios", "sdk"]
    assert library.get_required_skills("ios") == {"sdk"}


def test_resolve_matches_logged_names(tmp_path, write_skill):
    for directory in "pdf-tools", "sales/start", "legal/start":
        write_skill(directory)
    raw_skill(tmp_path, "---\nname: pdf-tools\ndescription: x\n---\n", "pdf-tools-2")
    raw_skill(tmp_path, "---\nname: Deck Maker\ndescription: x\n---\n", "slides")
    config = '[aliases]\nold = "older"\nolder = "slides"\nloop = "loop"\n'
    (tmp_path / "skills/skillwinnow.toml").write_text(config)
    library = Library.open(tmp_path / "skills")
    expected = {
        "pdf-tools": ["pdf-tools"],
        "PDF_Tools": ["pdf-tools"],
        "kit:pdf_tools": ["pdf-tools"],
        "mcp__kit__slides": ["slides"],
        "/slides": ["slides"],
        "slides@1.0": ["slides"],
        "/home/me/skills/slides/SKILL.md": ["slides"],
        "deck-maker": ["slides"],
        "OLD": ["slides"],
        "start": ["legal/start", "sales/start"],
        "sales:start": ["sales/start"],
        "other:start": ["legal/start", "sales/start"],
        "slide": [],
        "loop": [],
        "": [],
        "a:" * 5000: [],
    }
    assert {name: names(library.resolve(name)) for name in expected} == expected
    assert (library.suggest_name("slide"), library.suggest_name("qqq")) == ("slides", None)


def test_mentions_exclude_ordinary_words(tmp_path, write_skill):
    for name in "pdf", "search", "review", "lint", "check-invoices", "check", "周报助手":
        write_skill(name)
    body = "Search the PDF at /tmp/lint. Then run check_invoices, /review and 周报助手。"
    write_skill("user", "Not for scans; see the pdf skill.", body)
    needs = Library.open(tmp_path / "skills").get_required_skills("user")
    assert needs == {"pdf", "review", "check-invoices", "周报助手"}


def test_open_reads_all_tool_list_formats(tmp_path):
    schema = {"type": "object", "properties": {"n": {"type": "string", "title": "Number"}}}
    tools = [
        {"type": "function", "function": {"name": "get_user", "parameters": schema}},
        {"name": "get-user", "input_schema": schema},
        {"name": "Get_User", "inputSchema": schema},
        {"name": "email.send", "description": "half an emoji \ud83d", "parameters": schema},
        {"name": "get_user", "parameters": schema},
    ]
    (tmp_path / "tools.json").write_text("\ufeff" + json.dumps({"result": {"tools": tools}}))
    library = Library.open(tmp_path / "tools.json")
    assert len(library) == 5 and all(skill.input_schema == schema for skill in library)
    assert names(library.resolve("Get_User")) == ["Get_User"]
    assert len(library.resolve("GET-USER")) == 4
    assert names(library.resolve("email_send")) == ["email.send"]
    assert library["email.send"].description.encode()
    assert [(f.skill, f.severity) for f in library.findings] == [("get_user#2", "error")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[\n{"name": "a"},\n]', r"tools.json:\d: not a directory of skills, nor a JSON list"),
        ('[{"name": "a"}, {"description": "b"}]', "entry 2"),
        ('{"name": "a"}', "list of tools"),
        ("[" * 100 + "]" * 100, "limit of 64"),
        ("[" * 100_000, "limit of 64"),
    ],
    ids=range(5),
)
def test_open_rejects_invalid_tool_list(tmp_path, text, cause):
    (tmp_path / "tools.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        Library.open(tmp_path / "tools.json")


def test_open_loads_multiple_versions(tmp_path, write_package):
    for version in "1.9", "1.10", "2.0.0":
        manifest = write_package("wrap", version) / "manifest.yaml"
        manifest.write_text(manifest.read_text().replace("'", ""))
    library = Library.open(tmp_path / "skills")
    assert [skill.version for skill in library.versions("wrap")] == ["1.9", "1.10", "2.0.0"]
    expected = ["wrap", "wrap@1.9.0", "wrap@>=1.0,<2", "wrap@^1.2", "wrap >= 1.0 <1.10", "wrap@1.x"]
    found = [library.find(each).version for each in expected]
    assert found == ["2.0.0", "1.9", "1.10", "1.10", "1.9", "1.10"]
    assert len(library.replace(skills=library.skills).versions("wrap")) == 3


def test_namespaces_disambiguate_equal_names(tmp_path, write_package):
    write_package("wrap", "1.0.0", namespace="a")
    write_package("wrap", "2.0.0", namespace="b")
    write_package("ship", namespace="a", dependencies=["wrap"])
    library = Library.open(tmp_path / "skills")
    assert names(library) == ["a/wrap", "b/wrap", "ship"]
    assert names(library.dependencies(library["ship"])) == ["a/wrap"]


def test_earlier_roots_take_precedence(tmp_path, write_skill):
    write_skill("pdf", "Ours.", root="project")
    for name in "pdf", "mail", "old":
        write_skill(name, "Theirs.", root="team")
    (tmp_path / "project/skillwinnow.toml").write_text("[weights]\nMail = 0.5")
    config = 'pins = "mail"\ndisabled = ["old"]\nweights = {Mail = 0.2}'
    (tmp_path / "team/skillwinnow.toml").write_text(config)
    library = Library.open(tmp_path / "project", tmp_path / "team")
    assert {s.name: s.description for s in library} == {"mail": "Theirs.", "pdf": "Ours."}
    assert [skill.path for skill in library.shadowed] == [tmp_path / "team/pdf"]
    assert {finding.skill for finding in library.findings} == {"pdf", "old"}
    assert (library.pinned, library.weight("mail"), library.weight("pdf")) == ({"mail"}, 0.5, 1)


def test_fingerprint_depends_on_content_not_path(tmp_path, write_skill):
    directory = write_skill("pdf")
    first = Library.open(directory.parent).fingerprint("pdf")
    assert (
        Library.open(shutil.copytree(directory.parent, tmp_path / "copy")).fingerprint("pdf")
        == first
    )
    (directory / "notes").mkdir()
    (directory / "notes/a.txt").write_text("new")
    assert Library.open(directory.parent).fingerprint("pdf") != first
