"""On-demand loading in the real Codex."""

from hosts import homes
from hosts.harness import call_codex_shell

from skillwinnow import Library, apply, curate, ingest, read_runs, rollback
from skillwinnow.library.hosts import discover
from skillwinnow.library.hosts.on_demand import SEARCH_SKILL_NAME

REQUEST = "Predict the volcano demand for next quarter."


def curate_from_transcripts():
    library = Library.open(*discover())
    ingest(library)
    return curate(library, read_runs(library=library))


def test_search_skill_finds_unlisted_skill_and_use_lists_it_again(home):
    descriptions = homes.generate_descriptions(350)
    names = list(descriptions)
    root, project_root = home.path / ".agents/skills", home.project / ".agents/skills"
    homes.write_skills(root, {name: descriptions[name] for name in names[:340]})
    homes.write_skills(project_root, {name: descriptions[name] for name in names[340:]})
    before = home.run_codex("Hello.", "--ephemeral")
    assert descriptions.keys() <= before.get_listing().keys()
    config_path = home.path / ".codex/config.toml"
    config_path.write_text(f"{config_path.read_text()}\n[skills]\nmax_context_tokens = 3000\n")
    homes.write_codex_history(home.path, home.project, names, root / "audit-bakery")

    apply(curate_from_transcripts())
    search_skill = home.path / ".codex/skills" / SEARCH_SKILL_NAME / "SKILL.md"
    script = [
        call_codex_shell(f"cat {search_skill}"),
        call_codex_shell(f"@MATCH@ '{REQUEST}'", r"sh(?:\n|\\n)(/.+? Codex) REQUEST"),
        call_codex_shell("cat @MATCH@", r"not with a skill tool: (.+?/SKILL\.md)"),
    ]
    after = home.run_codex(REQUEST, script=script)
    listed_names = after.get_listing().keys()
    assert listed_names & {*names, SEARCH_SKILL_NAME} == {"audit-bakery", SEARCH_SKILL_NAME}
    assert homes.get_body("forecast-volcano") in after.get_request_text()
    assert not list(project_root.glob("*/agents"))

    changes = [d for d in curate_from_transcripts().decisions if d.changes]
    assert [(d.skill, d.weight) for d in changes] == [("forecast-volcano", 1)]

    assert not rollback(discover()).left
    config_path.write_text(config_path.read_text().replace("max_context_tokens = 3000", ""))
    restored = home.run_codex("Hello.", "--ephemeral")
    assert restored.get_listing_text() == before.get_listing_text()
