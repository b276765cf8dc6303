"""Serve an agent that has the middleware as a runner for `trial` and `verify`."""

import asyncio
import inspect
import json
import sys
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, redirect_stdout
from functools import cache
from threading import Thread
from typing import Any

from msgspec import to_builtins

from skillwinnow.core.errors import InputError
from skillwinnow.integrations.session import ToolSession
from skillwinnow.library import Library
from skillwinnow.runs import Run
from skillwinnow.runtime.agent.rollout import Grader, Rollout


class MiddlewareRunner:
    """A Python runner, which `serve` turns into a command. Rollouts stay out of the logs."""

    applies_weights = True  # the offer applies them, so `verify` skips its check for that

    def __init__(
        self,
        start_rollout: Callable[[Library], AbstractContextManager[ToolSession]],
        agent: Any,
        run_agent: Callable[[Any, str], Awaitable[str]],
        judge: Grader,
        limit_errors: tuple[type[Exception], ...],
    ):
        self._start_rollout = start_rollout
        self._agent = agent
        self._run_agent = run_agent
        self._grader = judge
        self._limit_errors = limit_errors
        self._loop = _get_event_loop()

    def __call__(self, request: dict[str, Any]) -> dict[str, Any]:
        """Return the run record of one rollout, or `{"error": message}`."""
        try:
            return dict(to_builtins(self._run_rollout(Rollout(request, self._grader))))
        except Exception as error:
            return {"error": f"{type(error).__name__}: {error}"}

    def serve(self) -> None:
        """Answer the requests on standard input. The agent's own prints go to standard error."""
        output = sys.stdout
        with redirect_stdout(sys.stderr):
            for line in filter(str.strip, sys.stdin):
                print(json.dumps(self(json.loads(line))), file=output, flush=True)

    def _run_rollout(self, rollout: Rollout) -> Run:
        answer = None
        try:
            with self._start_rollout(rollout.library) as session:
                answer = self._get_answer(rollout)
        except self._limit_errors:
            pass
        except Exception:
            # A tool that ends the run fails the task. Another error, such as an outage of the
            # model's provider, says nothing about the library.
            if not session.steps or session.steps[-1].status == "success":
                raise
        if not session.is_active:
            raise InputError("the agent ran without this middleware, so the variant had no effect")
        return rollout.grade_run(Run(session.steps, **rollout.labels), answer)

    def _get_answer(self, rollout: Rollout) -> str:
        if callable(self._agent):
            answer = self._agent(rollout.task)
        else:
            answer = self._run_agent(self._agent, rollout.get_query())
        if inspect.iscoroutine(answer):
            answer = asyncio.run_coroutine_threadsafe(answer, self._loop).result()
        return str(answer)


@cache
def _get_event_loop() -> asyncio.AbstractEventLoop:
    """Return one event loop for all rollouts, since a model's client is bound to its first loop."""
    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, daemon=True).start()
    return loop
