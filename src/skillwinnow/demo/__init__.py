"""A simulated support agent for a web shop, with a library and logs to try skillwinnow on."""

import json
import random
import shutil
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skillwinnow.core.atomic import write_atomically
from skillwinnow.core.errors import InputError
from skillwinnow.demo.shop import runner, tasks

if TYPE_CHECKING:
    from skillwinnow.curation import Decision

__all__ = ["create", "measure_success_rate", "runner", "tasks"]

LOGGED_RUN_COUNT = 4000
LOGGED_PERIOD = timedelta(days=150)
EVALUATION_SEED_COUNT = 20
_PACKAGE_DIRECTORY = Path(__file__).parent
_SKILL_NAMES = sorted(path.parent.name for path in _PACKAGE_DIRECTORY.glob("skills/*/SKILL.md"))


def create(directory: Path | str) -> Path:
    """Write the demo's skills/, candidates/, logs.jsonl, tasks.jsonl and runner.py.

    Args:
        directory: A new or empty directory.

    Returns:
        The directory's path.

    Raises:
        InputError: If the directory is not empty.
    """
    directory = Path(directory).expanduser()
    directory.mkdir(parents=True, exist_ok=True)
    if any(directory.iterdir()):
        raise InputError("is not empty; name a new directory for the demo", directory)
    config_path = _PACKAGE_DIRECTORY / "skills" / "skillwinnow.toml"
    for source in (*_PACKAGE_DIRECTORY.glob("*/*/SKILL.md"), config_path):
        destination = directory / source.relative_to(_PACKAGE_DIRECTORY)
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, destination)  # not its mode: an installed package may be read-only
    shutil.copyfile(_PACKAGE_DIRECTORY / "shop.py", directory / "runner.py")
    for name, records in (("logs.jsonl", _simulate_logs()), ("tasks.jsonl", tasks())):
        lines = (json.dumps(record, ensure_ascii=False) + "\n" for record in records)
        write_atomically(directory / name, "".join(lines).encode())
    return directory


def measure_success_rate(decisions: Sequence[Decision] = ()) -> float:
    """Return the agent's success rate on fresh simulated runs, with `decisions` applied."""
    weights = dict.fromkeys(_SKILL_NAMES, 1.0)
    weights |= {decision.skill: decision.weight for decision in decisions if decision.weight}
    removed = {decision.skill for decision in decisions if decision.action in ("merge", "remove")}
    offer = [{"name": name, "weight": weights[name]} for name in weights if name not in removed]
    # The seeds are negative, so that they differ from those of the logs.
    outcomes = [
        runner({"task": task, "seed": -seed, "skills": offer})["task_success"]
        for task in tasks()
        for seed in range(1, EVALUATION_SEED_COUNT + 1)
    ]
    return float(sum(outcomes) / len(outcomes))


def _simulate_logs() -> Iterator[dict[str, Any]]:
    offer = [{"name": name} for name in _SKILL_NAMES]
    now = datetime.now(UTC).replace(microsecond=0)
    for index, task in enumerate(random.Random(1).choices(tasks(), k=LOGGED_RUN_COUNT)):
        timestamp = now - LOGGED_PERIOD * (LOGGED_RUN_COUNT - index) / LOGGED_RUN_COUNT
        run = runner({"task": task, "seed": index, "skills": offer})
        yield run | {"timestamp": timestamp.isoformat(), "available": _SKILL_NAMES}
