"""The tasks that rollouts are run on."""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skillwinnow.core.errors import InputError
from skillwinnow.estimation.contexts.inference import match_requests
from skillwinnow.estimation.results import InferredContext
from skillwinnow.runs import read_objects
from skillwinnow.runs.keys import compute_digest, normalize_task_type
from skillwinnow.runs.parsing.records import normalize_keys
from skillwinnow.runs.parsing.values import parse_text
from skillwinnow.runs.redaction import redact_id
from skillwinnow.runs.secrets import mask_name

TaskSource = Path | str | Iterable[dict[str, Any]]


@dataclass(frozen=True)
class Task:
    id: str
    type: str  # "" where it has none
    query: str | None
    line: dict[str, Any]  # sent to the runner unchanged
    given_id: str | None  # a response must not contradict it


def read_tasks(source: TaskSource, logged_types: Iterable[str] = ()) -> list[Task]:
    """Read a tasks file or a list. A task without a `task_id` is named after its content.

    As in logs, types that differ only in letter case or Unicode form are one.
    """
    path = source if isinstance(source, Path | str) else None
    tasks = []
    canonical_types = {normalize_task_type(task_type): task_type for task_type in logged_types}
    lines = read_objects(source) if isinstance(source, Path | str) else source
    for number, line in enumerate(lines, 1):
        try:
            values = normalize_keys(
                line, "a task"
            )  # as in a log, so that ids and types match there
            task_id, task_type = (
                parse_text(values.get(key), key) for key in ("task_id", "task_type")
            )
        except ValueError as error:
            raise InputError(f"task {number}: {error}", path) from None
        query = values["query"] if isinstance(values.get("query"), str) else None
        task_type = mask_name(task_type or "")
        task_type = (
            canonical_types.setdefault(normalize_task_type(task_type), task_type)
            if task_type
            else ""
        )
        tasks.append(
            Task(
                redact_id(task_id) if task_id else compute_digest(line),
                task_type,
                query,
                line,
                task_id,
            )
        )
    if not tasks:
        raise InputError("there are no tasks", path)
    return tasks


def group_by_context(
    tasks: Sequence[Task], contexts: dict[str, InferredContext]
) -> dict[str, list[Task]]:
    """Group tasks by type, and untyped ones by the inferred context that their request matches."""
    labels = match_requests(["" if task.type else task.query or "" for task in tasks], contexts)
    groups: dict[str, list[Task]] = {}
    for task, label in zip(tasks, labels, strict=True):
        groups.setdefault(task.type or label, []).append(task)
    return groups


def group_by_type(tasks: Iterable[Task]) -> dict[str, list[Task]]:
    groups: dict[str, list[Task]] = {}
    for task in tasks:
        groups.setdefault(task.type, []).append(task)
    return groups


def cycle_shuffled_tasks(tasks: Sequence[Task], *seed: object) -> Iterator[tuple[Task, int]]:
    """Yield (task, seed) indefinitely, reshuffling `tasks` after each pass."""
    rng = random.Random(compute_digest(*seed))
    while True:
        for task in rng.sample(tasks, len(tasks)):
            yield task, rng.getrandbits(31)
