"""The part of the middleware that every framework shares."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any, Literal

from skillwinnow.core.errors import InputError
from skillwinnow.integrations.catalog import ToolCatalog
from skillwinnow.integrations.failures import log_failure
from skillwinnow.integrations.runner import MiddlewareRunner
from skillwinnow.integrations.session import ToolSession
from skillwinnow.library import Library
from skillwinnow.runtime import Runtime
from skillwinnow.runtime.agent.rollout import Grader, contains_expected_text
from skillwinnow.runtime.run_log import generate_id

_MAX_SESSIONS = 2000  # an older run that is still in progress continues as a new run


class Middleware(ABC):
    """Applies a plan to an agent's own tools, offers those that a request needs, and logs runs.

    Args:
        library: The JSON tool list to which the agent's tools are exported. The applied plan is
            read from skillwinnow.toml beside it.

    Raises:
        InputError: `library` is a directory.
    """

    # The framework's errors for an agent that exceeds a limit, which fail a rollout's task.
    limit_errors: tuple[type[Exception], ...] = ()

    def __init__(self, library: Path | str = "tools.json"):
        path = Path(library).expanduser().absolute()
        if path.is_dir():
            raise InputError(f"library must be a JSON tool list, got the directory {library}")
        self._catalog = ToolCatalog(path)
        self._tracked_session = ContextVar[ToolSession | None]("session", default=None)
        self._sessions: dict[str, ToolSession] = {}
        self._sessions_lock = Lock()

    @contextmanager
    def track(
        self, *, task_id: str | None = None, task_type: str | None = None, run_id: str | None = None
    ) -> Generator[ToolSession]:
        """Log everything that the agent does in the `with` block as one run, with these labels.

        Args:
            task_id: Identifies the task across repeated attempts; by default the request does.
            task_type: The category of the task.
            run_id: A unique id of your own, such as a trace's; by default a random one.

        Yields:
            The run. Its `id` is the argument of `report_outcome`.
        """
        given = {"task_id": task_id, "task_type": task_type}
        labels = {key: str(value) for key, value in given.items() if value is not None}
        if enclosing := self._tracked_session.get():  # such as a rollout, which must not be logged
            yield enclosing
            return
        session = ToolSession(str(run_id or generate_id()), self._catalog.get_tool_set, labels)
        with self._activate_session(session):
            yield session

    def report_outcome(
        self,
        run_id: str,
        *,
        success: bool | None = None,
        score: float | None = None,
        rating: Literal["good", "bad"] | None = None,
        should_have_been: str | None = None,
        comment: str | None = None,
    ) -> bool:
        """Attach an outcome to a run, at any later time. See `Runtime.feedback` for the arguments.

        Returns:
            Whether it was logged. A failure is logged as a warning, and is not raised.
        """
        with log_failure("log an outcome"), Runtime(self._catalog.load_library()) as runtime:
            runtime.feedback(
                run_id,
                success=None if success is None else bool(success),
                score=None if score is None else float(score),
                rating=rating,
                should_have_been=should_have_been,
                comment=comment,
            )
            return True
        return False

    def create_runner(self, agent: Any, judge: Grader = contains_expected_text) -> MiddlewareRunner:
        """Return an agent that has this middleware as a runner for `trial` and `verify`.

        Args:
            agent: The framework's agent or graph, which receives each task's `query`. Or a
                function, sync or async, that takes the task and returns the answer's text.
            judge: Takes the task and the answer, and returns a success flag or a score from 0
                to 1. By default the answer must contain the task's `expected` text.
        """
        return MiddlewareRunner(
            self._start_rollout, agent, self._run_agent, judge, self.limit_errors
        )

    @abstractmethod
    async def _run_agent(self, agent: Any, request: str) -> str:
        """Run the framework's `agent` on `request`, and return the text of its answer."""

    def _find_session(self, run_id: str | None) -> ToolSession | None:
        return self._tracked_session.get() or self._sessions.get(run_id or "")

    def _open_session(self, run_id: str | None = None) -> ToolSession:
        """Return the tracked session, or the one with `run_id`, which is created if needed."""
        with self._sessions_lock:
            session = self._find_session(run_id)
            if session is None:
                session = ToolSession(run_id or generate_id(), self._catalog.get_tool_set, {})
                self._sessions[session.id] = session
                if len(self._sessions) > _MAX_SESSIONS:
                    del self._sessions[next(iter(self._sessions))]
            return session

    @contextmanager
    def _start_rollout(self, variant: Library) -> Generator[ToolSession]:
        get_tool_set = partial(self._catalog.get_variant_tool_set, variant)
        session = ToolSession(generate_id(), get_tool_set, labels=None)
        with self._activate_session(session):
            yield session

    @contextmanager
    def _activate_session(self, session: ToolSession) -> Generator[None]:
        token = self._tracked_session.set(session)
        try:
            yield
        finally:
            self._tracked_session.reset(token)
            session.finish()
