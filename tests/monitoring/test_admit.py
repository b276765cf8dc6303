import json

import pytest

from benchmarks.simulators import RetrievalWorld
from skillwinnow import InputError, Library, demo, read_runs, rollback
from skillwinnow.monitoring import admit


@pytest.fixture
def shop(tmp_path):
    return demo.create(tmp_path / "shop")


def render_skill(name, description, body="1. Do it."):
    return f"---\nname: {name}\ndescription: {description}\n---\n\n{body}\n"


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_admit_without_apply_returns_each_verdict_and_modifies_no_file(shop, cli):
    before = read_files(shop)

    def run_admit(skill, **options):
        command = "admit", shop / "skills", skill, "--logs", shop / "logs.jsonl", "--json"
        return json.loads(cli(*command, **options).stdout)

    assert run_admit(shop / "candidates/gift-wrap")["verdict"] == "probation"
    merge = run_admit(shop / "candidates/refund-order-fast")
    assert (merge["verdict"], merge["into"][:12]) == ("merge", "refund-order")
    assert run_admit("-", input="Just some notes.", status=1)["verdict"] == "reject"
    assert read_files(shop) == before


@pytest.mark.parametrize(
    ("candidate", "reason"),
    [
        ("", "description"),
        ("---\nname: silent\n---\nSteps.", "description"),
        (render_skill("../escape", "Wrap a present in paper."), "name"),
        (render_skill("track-parcel", "Wrap a present in paper."), "already has"),
        (
            render_skill("wrap", "Wrap a present in paper.\ndependencies: [no-such-skill]"),
            "no-such-skill",
        ),
    ],
)
def test_invalid_skill_is_rejected_with_the_cause(shop, candidate, reason):
    before = read_files(shop)
    result = admit(shop / "skills", text=candidate, apply=True)
    assert result.verdict == "reject"
    assert reason in " ".join(result.reasons)
    assert read_files(shop) == before


def test_admit_rejects_only_diversion_from_successful_skill(shop):
    runs = read_runs(shop / "logs.jsonl")
    diverting = render_skill("card-declined", "Use when my card was declined for an order.")
    result = admit(shop / "skills", text=diverting, runs=runs)
    assert (result.verdict, result.takes[0].skill) == ("reject", "update-payment-card")
    assert "declined for order" not in repr(result)
    replacement = render_skill(
        "lost-parcel", "Use when my parcel is lost, with no scan for a week on an order."
    )
    assert admit(shop / "skills", text=replacement, runs=runs).verdict == "probation"


def test_unrelated_file_is_not_read_as_its_directory(shop):
    with pytest.raises(InputError, match="not a skill"):
        admit(shop / "skills", shop / "tasks.jsonl")


def test_admit_accepts_windows_text(shop):
    windows_text = "\ufeff" + (shop / "candidates/gift-wrap/SKILL.md").read_text().replace(
        "\n", "\r\n"
    )
    assert admit(shop / "skills", text=windows_text, apply=True).verdict == "probation"
    assert "gift-wrap" in Library.open(shop / "skills")


def test_apply_copies_all_files_and_rollback_removes_them(shop):
    root, candidate, before = (
        shop / "skills",
        shop / "candidates/gift-wrap",
        read_files(shop / "skills"),
    )
    (candidate / "paper.png").write_bytes(b"\x89\xff\x00")
    admit(root, candidate, apply=True)
    assert (root / "gift-wrap/paper.png").read_bytes() == b"\x89\xff\x00"
    rollback(root)
    assert read_files(root) == before


@pytest.mark.parametrize("is_installed", [False, True])
def test_merged_candidate_resolves_to_survivor(shop, is_installed):
    root, candidate = shop / "skills", shop / "candidates/refund-order-fast"
    if is_installed:
        candidate = candidate.rename(root / candidate.name)
    result = admit(root, candidate, apply=True)
    assert [skill.name for skill in Library.open(root).resolve(result.skill)] == [result.into]


def test_admit_executes_code_only_with_run_tests(shop, tmp_path):
    package, marker_file = tmp_path / "new/double/1.0.0", tmp_path / "ran"
    (package / "tests").mkdir(parents=True)
    (package / "manifest.yaml").write_text(
        "name: double\nversion: 1.0.0\ndescription: Multiply a number by two.\n"
        "input_schema: {n: integer}\noutput_schema: {n: integer}\n"
    )
    (package / "main.py").write_text(
        f"open({str(marker_file)!r}, 'w').close()\n"
        "def execute(payload, context):\n    return payload\n"
    )
    (package / "tests/test_it.py").write_text("def test_doubles():\n    assert 2 == 4\n")
    assert admit(shop / "skills", package).verdict == "probation"
    assert not marker_file.exists()
    result = admit(shop / "skills", package, run_tests=True)
    assert result.verdict == "reject"
    assert "test_doubles" in result.reasons[0]
    assert marker_file.exists()


def test_rejecting_new_version_preserves_old_version(tmp_path):
    for version in "1.0.0", "1.1.0":
        package = tmp_path / "skills/double" / version
        package.mkdir(parents=True)
        manifest = f"name: double\nversion: {version}\ndescription: Multiply a number by two.\n"
        (package / "manifest.yaml").write_text(manifest)
    (package.with_name("1.0.0") / "main.py").write_text("def execute(payload, context): ...\n")
    assert admit(tmp_path / "skills", package, apply=True).verdict == "reject"
    assert Library.open(tmp_path / "skills").versions("double")[0].version == "1.0.0"


def test_admit_adds_tool_to_tool_list(tmp_path):
    tools, new = tmp_path / "tools.json", tmp_path / "new.json"
    tools.write_text(json.dumps([{"name": "send_mail", "description": "Send an email."}]))
    new.write_text(json.dumps({"name": "get_weather", "description": "Forecast rain."}))
    assert admit(tools, new, apply=True).verdict == "probation"
    assert [skill.name for skill in Library.open(tools)] == ["get_weather", "send_mail"]
    assert admit(tools, "get_weather").verdict == "probation"


def test_admit_finds_duplicate_in_large_library_and_accepts_it_into_empty_one(tmp_path):
    agent = RetrievalWorld(skills=150)
    agent.write(tmp_path, 0)
    library, copy = Library.open(tmp_path / "skills"), agent.skills[agent.add_skill("duplicate", 5)]
    result = admit(library, text=agent.render_skill(copy))
    assert agent.skills[agent.index[result.into]].job == copy.job
    (tmp_path / "empty").mkdir()
    assert admit(tmp_path / "empty", text=agent.render_skill(copy)).verdict == "probation"
