"""A pydantic-ai toolset that offers a model only the skills routed for its request."""

import asyncio
import re
from typing import Any

from msgspec import to_builtins

from skillwinnow.core.errors import InputError, MissingExtraError
from skillwinnow.library import SkillSpec
from skillwinnow.routing import Route, Router, format_description
from skillwinnow.runs import Runs, read_runs
from skillwinnow.runtime.agent.session import SkillSession, is_executable
from skillwinnow.runtime.runtime import LibraryLike, Runtime

try:
    from pydantic import TypeAdapter
    from pydantic_ai import AbstractToolset, RunContext, Tool, ToolDefinition, ToolsetTool
except ImportError:
    raise MissingExtraError("llm") from None

# The runtime validates a skill's arguments, so that an invalid call is logged.
_ANY_OBJECT_VALIDATOR = TypeAdapter(dict[str, Any]).validator
_MIN_RELATIVE_SCORE = 0.05  # of the best skill's score, for a full tool definition
_MIN_DEFERRED_SKILLS = 2  # deferring fewer saves no more tokens than `search_skills` costs
_MAX_TOOL_NAME_LENGTH = 56  # providers allow 64; the rest is for disambiguating suffixes
_MAX_RETRIES = 3
_BUILTIN_TOOL_NAMES = ("search_skills", "load_skill", "fetch_output")


class SkillToolset(AbstractToolset[Any]):
    """A library as a toolset that agents can share. Each agent run is routed and logged.

    Args:
        library: A runtime, or a library or its path.
        top: The number of skills offered at first, and by each search.
        runs: The runs that routing learns from; by default the library's logs.
    """

    id = "skillwinnow"

    def __init__(self, library: LibraryLike | Runtime, *, top: int = 5, runs: Runs | None = None):
        self.runtime = library if isinstance(library, Runtime) else Runtime(library)
        self.top = top
        self._runs = read_runs(library=self.runtime.library) if runs is None else runs
        self._router: Router | None = None

    @property
    def router(self) -> Router:
        """The router for the runtime's current library."""
        if self._router is None or self._router.library is not self.runtime.library:
            self._router = Router(self.runtime.library, self._runs, self._router)
        return self._router

    def start(self, request: str, **labels: Any) -> RequestToolset:
        """Start a run explicitly, in order to report its outcome.

        Args:
            request: The user's request.
            **labels: Keyword arguments of `Runtime.start`, such as `task_type`.

        Returns:
            The toolset for this request. Its `run.finish` takes the outcome.
        """
        return RequestToolset(self, request, labels)

    async def for_run(self, ctx: RunContext[Any]) -> RequestToolset:
        request = get_prompt_text(ctx.prompt)
        toolset = await asyncio.to_thread(self.start, request, model=ctx.model.model_name)
        called_tool_names = {
            part.tool_name
            for message in ctx.messages
            for part in message.parts
            if part.part_kind == "tool-call"
        }
        toolset.retain_tools(called_tool_names)
        return toolset

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        return {}  # `for_run` returns the toolset that has the tools

    async def call_tool(self, name: str, *_: Any, **__: Any) -> Any:
        raise InputError(f"tool {name} was called outside a request")


class RequestToolset(AbstractToolset[Any]):
    """The tools for one request, which is logged as `run`.

    The model reads the docstrings of `search_skills`, `load_skill` and `fetch_output`.
    """

    id = "skillwinnow"

    def __init__(self, parent: SkillToolset, request: str, labels: dict[str, Any]):
        runtime = parent.runtime
        self.run = runtime.start(request, offer=(), **labels)
        self._parent = parent
        self._session = SkillSession(runtime, self.run)
        self._skills_by_tool_name: dict[str, SkillSpec] = {}
        self._tools: dict[str, ToolsetTool[Any]] = {}
        self._builtin_methods: dict[str, Any] = {}
        offered, route = self._session.search_skills(parent.router, request, parent.top)
        offers_all_skills = len(runtime.library) <= parent.top
        if offers_all_skills:
            offered = self._session.offer_skills(runtime.library.skills, parent.top)
        deferred = _select_deferred_skills(offered, route)
        if offers_all_skills and len(deferred) < _MIN_DEFERRED_SKILLS:
            deferred = []
        else:
            names = ", ".join(skill.name for skill in deferred)
            suffix = f" There are also: {names}." if names else ""
            self._add_builtin_tool(self.search_skills, suffix)
        self._listing = self._add_skills([skill for skill in offered if skill not in deferred])

    def retain_tools(self, tool_names: set[str]) -> None:
        """Offer the tools called earlier in a conversation, whatever their rank."""
        if "fetch_output" in tool_names:
            self._add_builtin_tool(self.fetch_output)
        if tool_names:
            library = self._session.runtime.library
            skills = [skill for skill in library if _format_tool_name(skill) in tool_names]
            self._add_skills(self._session.offer_skills(skills, len(skills) + 1))

    async def get_instructions(self, ctx: RunContext[Any]) -> str | None:
        if not self._listing:
            return None
        lines = [f"- {name}: {description}" for name, description in self._listing.items()]
        return "\n".join(["Where one of these fits, read it with load_skill:", *lines])

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        return dict(self._tools)

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        try:
            if skill := self._skills_by_tool_name.get(name):
                reply = await self._session.call_skill(skill.name, tool_args)
            else:
                reply = await self._builtin_methods[name](**tool_args)
        except InputError as error:
            return {"status": "failure", "error": {"message": str(error)}}
        if "output_id" in reply:
            self._add_builtin_tool(self.fetch_output)
        return reply

    async def search_skills(self, query: str) -> dict[str, Any]:
        """Get more tools, by name or purpose."""
        offered, route = await asyncio.to_thread(
            self._session.search_skills, self._parent.router, query, self._parent.top
        )
        deferred = _select_deferred_skills(offered, route)
        listing = self._add_skills([skill for skill in offered if skill not in deferred])
        defined = self._skills_by_tool_name
        reply: dict[str, Any] = {"tools": [name for name in defined if defined[name] in offered]}
        if listing:
            reply["for_load_skill"] = listing
        if undefined_names := [skill.name for skill in deferred if skill not in defined.values()]:
            reply["to_search_by_name"] = undefined_names
        return reply

    async def load_skill(self, name: str, file: str = "") -> dict[str, Any]:
        """Read a skill's instructions, or one of its files."""
        return self._session.load_skill(name, file)

    async def fetch_output(self, output_id: str, page: int = 1, field: str = "") -> dict[str, Any]:
        """Read a stored output. To pass it to a tool unread, write "$<output_id>[.field]"."""
        return dict(to_builtins(self._session.runtime.outputs.page(output_id, page, field)))

    def _add_skills(self, skills: list[SkillSpec]) -> dict[str, str]:
        """Define a tool for each executable skill, and return the others' descriptions by name."""
        listing = {}
        for skill in skills:
            if not is_executable(skill):
                listing[skill.name] = format_description(skill)
                self._add_builtin_tool(self.load_skill)
                continue
            name = _format_tool_name(skill)
            while self._skills_by_tool_name.setdefault(name, skill).name != skill.name:
                name += "_"
            schema = {"type": "object", "properties": {}} | (skill.input_schema or {})
            self._tools[name] = create_toolset_tool(self, name, format_description(skill), schema)
        return listing

    def _add_builtin_tool(self, method: Any, description_suffix: str = "") -> None:
        if method.__name__ in self._builtin_methods:
            return
        tool = Tool(method, takes_ctx=False)
        self._builtin_methods[tool.name] = method
        full_schema = tool.function_schema.json_schema
        properties = {
            name: {"type": field["type"]} for name, field in full_schema["properties"].items()
        }
        schema = {"type": "object", "properties": properties, "required": full_schema["required"]}
        description = f"{tool.description}{description_suffix}"
        self._tools[tool.name] = create_toolset_tool(
            self, tool.name, description, schema, tool.function_schema.validator
        )


def create_toolset_tool(
    toolset: AbstractToolset[Any],
    name: str,
    description: str,
    schema: dict[str, Any],
    validator: Any = _ANY_OBJECT_VALIDATOR,
) -> ToolsetTool[Any]:
    """Define a tool that `toolset.call_tool` executes."""
    # Not strict: any argument may be a reference to a stored output.
    definition = ToolDefinition(
        name=name, description=description, parameters_json_schema=schema, strict=False
    )
    return ToolsetTool(
        toolset=toolset, tool_def=definition, max_retries=_MAX_RETRIES, args_validator=validator
    )


def get_prompt_text(prompt: Any) -> str:
    """Return the text of a user prompt, without its images and files."""
    parts = [prompt] if isinstance(prompt, str) else prompt or []
    return " ".join(part for part in parts if isinstance(part, str))


def _select_deferred_skills(offered: list[SkillSpec], route: Route) -> list[SkillSpec]:
    """Return the low-scoring tools that are only named, since definitions cost tokens each turn."""
    if not route.fits:
        return []
    scores = {match.name: match.score for match in route.skills}
    best_score = max((scores.get(skill.name, 0) for skill in offered), default=0)
    return [
        skill
        for skill in offered
        if is_executable(skill) and scores.get(skill.name, 0) < _MIN_RELATIVE_SCORE * best_score
    ]


def _format_tool_name(skill: SkillSpec) -> str:
    """Return a name of ASCII letters, digits, hyphens and underscores, as providers require."""
    name = re.sub(r"[^\w-]", "_", skill.name, flags=re.ASCII)[:_MAX_TOOL_NAME_LENGTH]
    return f"{name}_" if name in _BUILTIN_TOOL_NAMES else name
