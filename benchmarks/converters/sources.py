"""The upstream repository, pinned commit and converter of each data set."""

from typing import NamedTuple

from .dotnet import MAIN_COMMIT as DOTNET_MAIN_COMMIT


class Source(NamedTuple):
    directory: str  # Relative to the data directory.
    repository: str  # OWNER/NAME on GitHub.
    commit: str
    converter: str  # MODULE:FUNCTION in this package.
    license_commit: str | None = None  # For data branches, which have no licence file.


COLLECTION_COMMITS = {
    "anthropics/knowledge-work-plugins": "5267cf7bff3031921d4474b8e8f86ad02d2b8f6d",
    "jnMetaCode/superpowers-zh": "c68725b4f6d203674b161c8dbeb9f52826b8378f",
    "obra/superpowers": "44c9b2d6e889982ac18c27d05a19fefe335194e1",
    "wshobson/agents": "367cb6a4a182cf7e9b0a17c9429f7411ddd9cf35",
    "yunshu0909/yunshu_skillshub": "d72010b235b4c62d368b8d64641571f5b63a301a",
}
SOURCES = {
    "taubench": Source(
        "runs/taubench-airline",
        "sierra-research/tau-bench",
        "59a200c6d575d595120f1cb70fea53cef0632f6b",
        "taubench:convert",
    ),
    "workbench": Source(
        "runs/workbench",
        "olly-styles/WorkBench",
        "42f1b6dc18986f47701ca83de2d63dd4f95c59a0",
        "workbench:convert",
    ),
    "dotnet-skills": Source(
        "runs/dotnet-skills",
        "dotnet/skills",
        "a10747417902b0d0b046f2fb4817a9664174d016",
        "dotnet:convert_first_period",
        DOTNET_MAIN_COMMIT,
    ),
    "dotnet-paired": Source(
        "runs/dotnet-paired",
        "dotnet/skills",
        "e1fc491a8d1f8457bc3fdcdecb8e57f951ea902b",
        "dotnet:convert_paired_period",
        DOTNET_MAIN_COMMIT,
    ),
    "ethskills": Source(
        "runs/ethskills",
        "BuidlGuidl/ethskills-evals",
        "b14a997604344c9a365fd37f1efde2a3a8eb89f0",
        "ethskills:convert",
    ),
    "metatool": Source(
        "routing/metatool",
        "HowieHwong/MetaTool",
        "35e81bb7576826e980c80fed8f8c0a2b4a1e6fbb",
        "tool_selection:convert_metatool",
    ),
    "bfcl": Source(
        "routing/bfcl",
        "ShishirPatil/gorilla",
        "6ea57973c7a6097fd7c5915698c54c17c5b1b6c8",
        "tool_selection:convert_bfcl",
    ),
    "acebench": Source(
        "routing/acebench-zh",
        "chenchen0103/ACEBench",
        "56dd66cf6439b0d9655ee1b353e4cd745c6f664e",
        "tool_selection:convert_acebench",
    ),
    "nvidia": Source(
        "routing/nvidia",
        "NVIDIA/skills",
        "c158da35d32f80adeccbc98b571706b53fb4e66c",
        "nvidia:convert",
    ),
    "openspace": Source(
        "openspace",
        "HKUDS/OpenSpace",
        "d1e367d0ed4722d67f1f3b95d816ba4a959288d2",
        "libraries:convert_openspace",
    ),
    "voyager": Source(
        "skills/voyager",
        "MineDojo/Voyager",
        "55e45a880755d0c8c66ca7fb5fe7962ac8974f89",
        "libraries:convert_voyager",
    ),
} | {
    repository.partition("/")[2]: Source(
        f"skills/{repository.replace('/', '+')}", repository, commit, "libraries:convert_collection"
    )
    for repository, commit in COLLECTION_COMMITS.items()
}
