"""Compare the predicted skill listings with those that the real Claude Code and Codex send."""

import json
import os
import shutil
import sys
from pathlib import Path

from .harness import DEFAULT_DATA_DIRECTORY, DataOption, open_workspace, print_table
from .routing_data import unpack_library

TESTS_DIRECTORY = Path(__file__).parents[1] / "tests"
# (host, skill count, Claude Code's settings or Codex's configuration)
SCENARIOS = [
    ("Claude Code", 25, "{}"),
    ("Claude Code", 120, "{}"),
    ("Claude Code", 400, "{}"),
    ("Claude Code", 400, '{"skillListingBudgetFraction": 0.02}'),
    ("Claude Code", 400, '{"model": "claude-opus-4-6"}'),
    ("Codex", 120, ""),
    ("Codex", 550, ""),
    ("Codex", 120, "[features]\nomit_skill_descriptions = false"),
]


def measure_scenario(home, skill_files, host, settings):
    from hosts.harness import CODEX_CONFIG

    directory = home.path / (".codex" if host == "Codex" else ".claude")
    for file in skill_files:
        (directory / "skills" / file.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, directory / "skills" / file.parent.name)
    if host == "Codex":
        (directory / "config.toml").write_text(CODEX_CONFIG + settings)
        home.run_command("codex", "debug", "prompt-input")  # installs the bundled skills
    else:
        (directory / "settings.json").write_text(settings)
    output = home.run_command(sys.executable, "-m", "skillwinnow", "hosts", "--json").stdout
    [listing] = json.loads(output)["hosts"]
    result = home.run_codex("Hello.") if host == "Codex" else home.run_claude("Hello.")
    actual_size = len(result.get_listing_text())
    return {
        "Host": host,
        "Skills": len(skill_files),
        "Settings": " ".join(settings.split()),
        "Characters sent": f"{actual_size:,}",
        "Error": f"{listing['characters'] / actual_size - 1:+.1%}",
    }


def main(data: DataOption = DEFAULT_DATA_DIRECTORY):
    """Needs the `nvidia` data set, and the hosts that `make hosts` installs."""
    sys.path.append(str(TESTS_DIRECTORY))
    from hosts.harness import AgentHome

    os.environ.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))
    with open_workspace() as workspace:
        library = unpack_library(data / "routing/nvidia/skills.tar.gz", workspace)
        skill_files = [skill.file for skill in library]
        print_table(
            measure_scenario(
                AgentHome(workspace / f"home-{index}"), skill_files[:count], host, settings
            )
            for index, (host, count, settings) in enumerate(SCENARIOS)
        )
