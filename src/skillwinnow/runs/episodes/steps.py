"""Decide which calls and offered tools of an episode are skills of the library."""

from functools import cache
from typing import TYPE_CHECKING

from skillwinnow.library.names import is_external
from skillwinnow.runs.episodes.episode import Call, Episode
from skillwinnow.runs.record import Step
from skillwinnow.runs.table import Provenance

if TYPE_CHECKING:
    from skillwinnow.library import Library

_MAX_TOOLS_PER_STEP = 100


class StepExtractor:
    """Converts calls to steps. A tool call is a step if the library consists of tools."""

    def __init__(self, library: Library | None):
        self._library = library
        self._has_tool_skills = library is None or any(skill.kind == "tool" for skill in library)
        self._is_step = cache(self._classify_tool)
        self.get_offer = cache(self._build_offer)

    def build_provenance(self, episode: Episode, unexecuted_calls: list[Call]) -> Provenance:
        attempted_names = set(episode.attempted)
        for call in unexecuted_calls:
            if call.skill or self._is_step(call.tool, episode.is_hosted, False):
                attempted_names.add(call.skill or call.tool)
        # A tool with a recognized load was declared as a loader after the episode was stored.
        gaps = [
            (kind, name)
            for kind, name in episode.gaps
            if kind != "possible_loader"
            or not any(call.skill and call.tool == name for call in episode.calls)
        ]
        return Provenance(
            episode.host or episode.source or "stored",
            episode.host,
            episode.working_directory,
            tuple(sorted(attempted_names - {""})),
            tuple(sorted(gaps)),
        )

    def extract_steps(self, episode: Episode, calls: list[Call]) -> list[Step]:
        """Return the steps among `calls`, the executed calls of `episode` in order."""
        load_calls = [call for call in calls if call.use_kind == "load"]
        requested_skills = {call.skill for call in load_calls}
        loaded_skills = {call.skill for call in load_calls if call.status == "success"}
        steps: list[Step] = []
        successful_steps: dict[str, Step] = {}
        counted_skills: set[str] = set()
        active_step = None
        for call in calls:
            if call.tool and self._is_step(call.tool, episode.is_hosted, bool(call.skill)):
                steps.append(_build_step(call.tool, call, tokens=None))
            elif active_step and call.tool and not call.skill:
                active_step.tools = [*(active_step.tools or ()), call.tool][:_MAX_TOOLS_PER_STEP]
            if not call.skill:
                continue
            if call.use_kind == "guess" and not self._is_known_skill(call.skill, episode):
                continue
            if call.use_kind in ("touch", "guess") and (
                call.skill in loaded_skills
                or call.skill in successful_steps
                or (call.skill in counted_skills and call.status != "success")
                or (call.skill in requested_skills and not call.tool)  # a tag of a failed load
            ):
                if call.tokens and (active_step := successful_steps.get(call.skill)):
                    active_step.tokens = (active_step.tokens or 0) + call.tokens
                continue
            step = _build_step(call.skill, call, call.tokens or None)
            steps.append(step)
            counted_skills.add(call.skill)
            if call.status == "success":
                active_step = successful_steps[call.skill] = step
        return steps

    def _build_offer(self, listing: str | None, offered_tools: str | None) -> list[str] | None:
        """Return the offered skills, or None if the log does not record them."""
        tools = [
            tool for tool in (offered_tools or "").splitlines() if self._is_step(tool, False, False)
        ]
        if listing is None:
            return tools or None
        return list(dict.fromkeys(listing.splitlines() + tools))

    def _is_known_skill(self, name: str, episode: Episode) -> bool:
        is_offered = name in (episode.available or "").splitlines()
        if is_offered or is_external(name) or self._library is None:
            return True
        return bool(self._library.resolve(name))

    def _classify_tool(self, tool: str, is_hosted: bool, loads_skill: bool) -> bool:
        """Return whether a call of `tool` is itself a step."""
        for skill in self._library.resolve(tool) if self._library is not None else ():
            # An instruction skill named `read` is not the host's Read tool.
            if skill.kind != "instructions" or (skill.name == tool and not is_hosted):
                return True
        is_built_in = is_hosted and not tool.startswith("mcp__")
        return self._has_tool_skills and not loads_skill and not is_built_in


def _build_step(name: str, call: Call, tokens: int | None) -> Step:
    return Step(name, call.status, call.version, call.duration_ms, tokens, call.tools)
