"""Interpret a runner's request: its task, its variant of the library, and its grade."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from skillwinnow.core.errors import InputError
from skillwinnow.library import Library
from skillwinnow.runs import Run

type Task = dict[str, Any]
type Grader = Callable[[Task, str], bool | float]

_REQUEST_KEYS = ("query", "request", "prompt", "text")


def contains_expected_text(task: Task, answer: str) -> bool:
    """Return whether `answer` contains `task["expected"]`, or all of a list, ignoring case."""
    expected = task["expected"] if isinstance(task["expected"], list) else [task["expected"]]
    return all(str(text).casefold() in answer.casefold() for text in expected)


class Rollout:
    """One request to a runner.

    Attributes:
        task: The line of the tasks file.
        labels: The task's `task_id` and `task_type`, where it has them.
        library: The skills on offer, with their weights.
    """

    def __init__(self, request: dict[str, Any], grader: Grader):
        self.task: Task = request["task"]
        if grader is contains_expected_text and self.task.get("expected") in (None, "", []):
            raise InputError("a task needs `expected`: text that a correct answer contains")
        self.labels: dict[str, Any] = {
            key: str(self.task[key]) for key in ("task_id", "task_type") if key in self.task
        }
        self._grader = grader
        library = Library.open(request["library"])
        self._weights = {skill["name"]: skill.get("weight", 1.0) for skill in request["skills"]}
        self.library = library.replace(
            skills=[skill for skill in library if skill.name in self._weights],
            config=replace(library.config, weights=self._weights),
        )

    def get_query(self) -> str:
        """Return the task's request, or raise `InputError` if it has none."""
        query = next((self.task[key] for key in _REQUEST_KEYS if self.task.get(key)), None)
        if not isinstance(query, str):
            raise InputError(f"a task needs its request, as text under one of {_REQUEST_KEYS}")
        return query

    def grade_run(self, run: Run, answer: str | None) -> Run:
        """Return `run` with its outcome and its available skills. No `answer` is a failure."""
        grade = answer is not None and self._grader(self.task, answer)
        outcome = {"task_success" if isinstance(grade, bool) else "score": grade}
        return replace(run, available=list(self._weights), **outcome)
