"""The state of one agent run: the tools on offer, and the calls to them."""

import json
from collections.abc import Callable, Collection, Sequence
from threading import RLock
from time import perf_counter
from typing import Any, NamedTuple

from skillwinnow.integrations.catalog import ToolSet
from skillwinnow.integrations.export import ToolDefinition
from skillwinnow.integrations.failures import log_failure
from skillwinnow.runs.record import Status, Step
from skillwinnow.runtime.active_run import ActiveRun
from skillwinnow.runtime.run_log import get_timestamp

_SEARCH_TOOL_NAME = "find_tools"
_SEARCH_TOOL_DESCRIPTION = (
    "Only some of your tools are listed. Find the others by purpose or name, and then call them."
)
_SEARCH_TOOL_SCHEMA = {
    "type": "object",
    "properties": {"query": {"type": "string", "description": "What the tool should do."}},
    "required": ["query"],
    "additionalProperties": False,
}
_SEARCH_RESULT_COUNT = 5
_MAX_LISTED_NAMES = 200
_MAX_ROUTED_REQUESTS = 3  # a reply such as "yes, go ahead" needs the tools of earlier messages


class Conversation(NamedTuple):
    """What a framework knows before a model call."""

    requests: Sequence[str]  # the user's messages, oldest first
    called_tools: Collection[str]  # called earlier, or forced by `tool_choice`
    instructions: str = ""
    model: str | None = None
    is_resumed: bool = False  # continues an interrupted turn, whose tools must stay available
    needs_all_tools: bool = False  # the calls that are pending are unknown


class ToolSelection(NamedTuple):
    """The tools to show in one model call."""

    descriptions: dict[str, str]  # by name
    needs_search_tool: bool


class ToolSession:
    """One run of an agent. Its offer only grows, so that the model can repeat any earlier call.

    Attributes:
        id: The `run_id` in the log.
        steps: The calls so far.
        search_tool: The tool through which the model reaches those that are not on offer.
    """

    def __init__(
        self,
        run_id: str,
        get_tool_set: Callable[[Sequence[ToolDefinition]], ToolSet],
        labels: dict[str, Any] | None,
    ):
        """`labels` are keyword arguments of `Runtime.start`. If None, the run is not logged."""
        self.id = run_id
        self.steps: list[Step] = []
        self.search_tool = ToolDefinition(
            _SEARCH_TOOL_NAME, _SEARCH_TOOL_DESCRIPTION, _SEARCH_TOOL_SCHEMA
        )
        self._get_tool_set = get_tool_set
        self._labels = labels
        self._lock = RLock()
        self._run: ActiveRun | None = None
        self._tool_sets: dict[frozenset[str], ToolSet] = {}  # several if agents hand off
        self._routed: set[tuple[frozenset[str], str]] = set()
        self._selected: set[str] = set()
        self._pending_calls: dict[str, tuple[str, float]] = {}

    @property
    def is_active(self) -> bool:
        """Whether the middleware has selected tools in this run."""
        return bool(self._tool_sets)

    def select_tools(
        self, definitions: Sequence[ToolDefinition], conversation: Conversation
    ) -> ToolSelection:
        """Return which of `definitions` to show in the next model call, and log the offer."""
        names = frozenset(definition.name for definition in definitions)
        with self._lock:
            tool_set = self._tool_sets.pop(names, None) or self._get_tool_set(definitions)
            self._tool_sets[names] = tool_set  # the last one is the current agent's
            while self.search_tool.name in names:
                self.search_tool = self.search_tool._replace(name=f"{self.search_tool.name}_")
            self._start_run(tool_set, conversation)
            library = tool_set.library
            selected = self._route_requests(tool_set, conversation)
            selected.update(s.name for n in conversation.called_tools for s in library.resolve(n))
            self._add_to_offer(selected)
            permitted = [skill for skill in library if skill.name not in self._get_withheld()]
            descriptions = {s.name: s.description for s in permitted if s.name in self._selected}
            return ToolSelection(descriptions, len(descriptions) < len(permitted))

    def search_tools(self, query: object) -> str:
        """Add the best tools for `query` to the offer, and return the reply for the model."""
        with self._lock:
            tool_set = next(reversed(self._tool_sets.values()))
            library, builder, withheld = (
                tool_set.library,
                tool_set.offer_builder,
                self._get_withheld(),
            )
            found = {skill.name for skill in library}
            with log_failure("search the tools"):
                if builder:
                    route = builder.router.route(str(query), _SEARCH_RESULT_COUNT)
                    named = {skill.name for skill in library.resolve(str(query))}
                    found = builder.add_requirements(named | {m.name for m in route.skills})
            self._add_to_offer(found)
            if found - withheld:
                return json.dumps({"added_tools": sorted(found - withheld)}, ensure_ascii=False)
            others = [s.name for s in library if s.name not in self._selected | withheld]
            reply = {"added_tools": [], "search_again_by_name": others[:_MAX_LISTED_NAMES]}
            return json.dumps(reply, ensure_ascii=False)

    def resolve_call(self, name: str) -> str | None:
        """Return the tool that serves a call to `name`, or None if it is removed or withheld."""
        with self._lock:
            for tool_set in reversed(self._tool_sets.values()):
                library = tool_set.library
                target = name if name in library else library.config.aliases.get(name)
                if target is not None and target in library:
                    return None if target in self._get_withheld() else target
                if name in tool_set.names:
                    return None
        return name

    def start_call(self, call_id: str, name: str) -> None:
        """Start timing a call, unless `name` is not one of the library's tools."""
        with self._lock:
            if self._is_managed(name):
                self._add_to_offer({name})
                self._pending_calls[call_id] = name, perf_counter()

    def finish_call(self, call_id: str, status: Status | None) -> None:
        """Log a started call as a step. Pass None for a call that awaits approval or a result."""
        with self._lock, log_failure("log a tool call"):
            call = self._pending_calls.pop(call_id, None)
            if call and status:
                name, start_time = call
                duration_ms = round(1000 * (perf_counter() - start_time), 3)
                step = Step(name, status, duration_ms=duration_ms, timestamp=get_timestamp())
                self.steps.append(step)
                if self._run:
                    self._run.append_steps([step])

    def finish(self) -> None:
        """Log the calls that never returned as failures, and any unlogged steps."""
        for call_id in list(self._pending_calls):
            self.finish_call(call_id, "failure")
        if self._run:
            self._run.finish()

    def _start_run(self, tool_set: ToolSet, conversation: Conversation) -> None:
        if self._labels is None or (conversation.is_resumed and not conversation.requests):
            return
        labels, self._labels = {"model": conversation.model} | self._labels, None
        with log_failure("log the run"):
            self._run = tool_set.runtime.start(
                conversation.requests[-1] if conversation.requests else None,
                offer=self._selected,
                run_id=self.id,
                withhold=not conversation.is_resumed,
                **labels,
            )

    def _route_requests(self, tool_set: ToolSet, conversation: Conversation) -> set[str]:
        """Return the offers for the requests not yet routed, or all tools if routing fails."""
        library, builder = tool_set.library, tool_set.offer_builder
        requests = conversation.requests[-_MAX_ROUTED_REQUESTS:]
        with log_failure("build the offer"):
            if builder and any(map(str.strip, requests)) and not conversation.needs_all_tools:
                mentioned = library.find_mentioned_skills(conversation.instructions)
                selected = {name for name in mentioned if library.weight(name) == 1}
                for request in requests:
                    if (tool_set.names, request) not in self._routed:
                        selected.update(builder.build(request))
                        self._routed.add((tool_set.names, request))
                return selected
        return {skill.name for skill in library}

    def _add_to_offer(self, names: set[str]) -> None:
        new_names = names - self._selected
        self._selected |= names
        if self._run and new_names:
            with log_failure("log the offer"):
                self._run.offer(sorted(new_names))

    def _get_withheld(self) -> frozenset[str]:
        return self._run.withheld if self._run else frozenset()

    def _is_managed(self, name: str) -> bool:
        with self._lock:
            return any(name in tool_set.library for tool_set in self._tool_sets.values())
