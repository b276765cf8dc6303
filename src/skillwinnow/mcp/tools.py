"""The tools that the MCP server exposes, in front of a library."""

import asyncio
from typing import Any, Literal

from mcp.server.mcpserver import Context
from msgspec import to_builtins

from skillwinnow.core.errors import InputError
from skillwinnow.library import SkillSpec
from skillwinnow.mcp.live import LiveLibrary
from skillwinnow.routing import format_description
from skillwinnow.runs.record import Run
from skillwinnow.runtime.agent.session import SkillSession, is_executable

Reply = dict[str, Any]
ATTACHMENTS_KEY = "attachments"  # a reply's content blocks, such as images, that follow its JSON
_MAX_SESSIONS = 1000


class ServerTools:
    """The model reads the docstring of each method that `register_tools` makes a tool."""

    def __init__(self, live: LiveLibrary):
        self._live = live
        self._runtime = live.runtime
        self._sessions: dict[str, SkillSession] = {}

    async def refresh(self) -> None:
        """Reload what has changed. This precedes every tool call."""
        await asyncio.to_thread(self._live.reload_if_changed)

    def pop_runs(self) -> list[Run]:
        """Finish all open runs, and return their records."""
        sessions, self._sessions = self._sessions.values(), {}
        for session in sessions:
            session.run.finish()
        return [session.run.record for session in sessions]

    def close(self) -> None:
        self._runtime.close()

    async def search_skills(self, query: str, top: int = 5, run_id: str = "") -> Reply:
        """Find the skills for a request, best first. `fits` is false where none is a good match.

        Give a run_id only to search again for the same request.
        """
        if not query.strip():
            raise InputError("the query is empty")
        session = self._get_session(run_id, self._mask_text(query))
        offered, route = await asyncio.to_thread(
            lambda: session.search_skills(self._live.get_router(), query, top, self._is_reachable)
        )
        skills = [self._format_search_result(skill) for skill in offered]
        return {"skills": skills, "fits": route.fits and bool(skills), "run_id": session.run.id}

    async def load_skill(self, name: str, file: str = "", run_id: str = "") -> Reply:
        """Read a skill's instructions, to follow them; or with `file`, one of its own files."""
        session = self._get_session(run_id)
        return session.load_skill(name, file) | {"run_id": session.run.id}

    async def run_skill(
        self,
        name: str,
        arguments: dict[str, Any] | None = None,
        run_id: str = "",
        *,
        context: Context[Any, Any],
    ) -> Reply:
        """Execute a skill. A large output comes back as a summary with an output_id.

        To pass a stored output on unread, give "$<output_id>[.field]" as an argument's value.
        """
        session = self._get_session(run_id)
        return await session.call_skill(name, arguments) | {"run_id": session.run.id}

    async def fetch_output(self, output_id: str, page: int = 1, field: str = "") -> Reply:
        """Read one page of a stored output, or of a field of it such as `rows.0.name`."""
        return dict(to_builtins(self._runtime.outputs.page(output_id, page, field)))

    async def report_outcome(
        self,
        run_id: str,
        success: bool | None = None,
        score: float | None = None,
        rating: Literal["good", "bad"] | None = None,
        should_have_been: str = "",
        comment: str = "",
    ) -> Reply:
        """Record how a request ended: success, or a score from 0 to 1; and what the user said.

        should_have_been names the skill that was the right one, where another was used.
        """
        await asyncio.to_thread(
            self._runtime.feedback,
            run_id,
            success=success,
            score=score,
            rating=rating,
            should_have_been=should_have_been or None,
            comment=self._mask_text(comment),
        )
        if should_have_been:
            self._live.invalidate_runs()
        return {"recorded": True, "run_id": run_id}

    async def admit_skill(self, text: str) -> Reply:
        """Evaluate a new skill before you save it: probation, merge into another, or reject.

        Give the whole text of its SKILL.md. Nothing is run, and nothing is written.
        """
        from skillwinnow.monitoring import admit

        admission = await asyncio.to_thread(
            lambda: admit(self._runtime.library, text=text, runs=self._live.get_runs())
        )
        return dict(to_builtins(admission, enc_hook=str))

    def _get_session(self, run_id: str, query: str | None = None) -> SkillSession:
        """Return the session of `run_id`, or a new one if that is unknown, as after a restart."""
        session = self._sessions.pop(run_id, None)
        if session is None:
            run = self._runtime.start(query, offer=(), withhold=query is not None)
            if query is None:
                run.record.available = None  # the offered skills are unknown
            session = SkillSession(self._runtime, run)
        self._sessions[session.run.id] = session
        if len(self._sessions) > _MAX_SESSIONS:
            self._sessions.pop(next(iter(self._sessions))).run.finish()
        return session

    def _is_reachable(self, skill: SkillSpec) -> bool:
        """Return whether `skill` can be used at present, so that a search may offer it."""
        return True

    def _mask_text(self, text: str) -> str:
        """Mask the secrets that only a subclass knows, in text that is about to be logged."""
        return text

    def _format_search_result(self, skill: SkillSpec) -> Reply:
        result: Reply = {"name": skill.name, "description": format_description(skill)}
        if is_executable(skill):
            return result | {"use": "run_skill", "input_schema": skill.input_schema}
        return result | {"use": "load_skill"}
