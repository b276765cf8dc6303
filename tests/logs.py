"""Small simulated logs with planted effects."""

import random
from datetime import UTC, datetime, timedelta

START = datetime(2026, 1, 1, tzinfo=UTC)


def simulate(simulate_run, runs=2000, tasks=40, days=60, seed=0, task_type="work"):
    """Return simulated run records.

    `simulate_run(rng, task)` returns a run's steps, its success probability and, optionally, extra
    fields. With `tasks=None` every run has a new task id, and `task` is between 0 and 39.
    """
    rng, records = random.Random(seed), []
    for index in range(runs):
        task = rng.randrange(tasks or 40)
        steps, success_probability, *extra_fields = simulate_run(rng, task)
        record = {
            "task_id": f"{task_type}-{task if tasks else index}",
            "task_type": task_type,
            "timestamp": (START + timedelta(days=days * index / runs)).isoformat(),
            "steps": [{"skill": step} if isinstance(step, str) else step for step in steps],
            "task_success": rng.random() < success_probability,
        }
        records.append(record | (extra_fields[0] if extra_fields else {}))
    return records


def by_lot(effects, base=0.55, rate=0.35):
    """Call each skill independently at `rate`; its effect adds to the success probability."""

    def simulate_run(rng, task):
        steps = [name for name in effects if rng.random() < rate]
        return steps, base + sum(effects[name] for name in steps)

    return simulate_run


def drawing(effects, draws=2, base=0.4):
    """Call exactly `draws` random skills, so that skills compete for calls."""

    def simulate_run(rng, task):
        steps = rng.sample(list(effects), draws)
        return steps, base + sum(effects[name] for name in steps)

    return simulate_run
