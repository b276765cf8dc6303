"""Combine the tools in an agent's code with the plan that was applied to their tool list."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from threading import RLock, Thread
from time import monotonic

import msgspec
from msgspec.structs import replace

from skillwinnow.core.config import Config
from skillwinnow.integrations.export import ToolDefinition, export_tools
from skillwinnow.integrations.failures import log_failure
from skillwinnow.library import Library, SkillSpec
from skillwinnow.library.config import FILE_NAME, read_config
from skillwinnow.library.library import apply_description_edit
from skillwinnow.routing import OfferBuilder, Router
from skillwinnow.runs import Runs, read_runs
from skillwinnow.runtime import Runtime

_RUNS_TTL_SECONDS = 600
_MAX_CACHED_TOOL_SETS = 32


class ToolSet:
    """One agent's tools under one plan.

    Attributes:
        library: The tools that the plan permits, with their edited descriptions.
        names: All of the agent's tools, including the removed ones.
        offer_builder: None if the router could not be built.
    """

    def __init__(self, library: Library, names: frozenset[str], runs: Runs | None):
        self.library = library
        self.names = names
        self.offer_builder: OfferBuilder | None = None
        self.learn_from_runs(runs)

    def learn_from_runs(self, runs: Runs | None) -> None:
        previous = self.offer_builder.router if self.offer_builder else None
        with log_failure("build the router"):
            self.offer_builder = OfferBuilder(Router(self.library, runs, previous), runs)

    @cached_property
    def runtime(self) -> Runtime:
        """Starts and logs runs. It executes nothing: the framework calls the tools."""
        return Runtime(self.library)


class ToolCatalog:
    """A tool list and its skillwinnow.toml, reloaded when they change. Threads can share it."""

    def __init__(self, path: Path):
        self._path = path
        self._lock = RLock()
        self._library = Library([path], [], Config())
        self._signature: object = None
        self._exported: dict[str, ToolDefinition] = {}
        self._tool_sets: dict[bytes, ToolSet] = {}
        self._runs: Runs | None = None
        self._runs_expiry_time: float | None = None

    def load_library(self) -> Library:
        """Return the library in the files. If one is invalid, its last valid content is used."""
        with self._lock:
            paths = [
                path for path in (self._path, self._path.with_name(FILE_NAME)) if path.exists()
            ]
            signature = [(s.st_ino, s.st_ctime_ns, s.st_size) for s in map(Path.stat, paths)]
            if signature != self._signature:
                self._signature = signature
                self._tool_sets.clear()
                with log_failure(f"read the plan for {self._path}"):
                    self._library = self._library.replace(config=read_config([self._path.parent]))
                    if self._path.exists():
                        self._library = Library.open(self._path)
            return self._library

    def get_tool_set(self, definitions: Sequence[ToolDefinition]) -> ToolSet:
        """Return an agent's tools under the applied plan, and export those that are new."""
        with self._lock:
            changed = [d for d in definitions if self._exported.get(d.name) != d]
            if changed:
                self._exported |= {definition.name: definition for definition in changed}
                with log_failure(f"export the tools to {self._path}"):
                    export_tools(self._path, changed, read_config([self._path.parent]))
            library = self.load_library()
            self._refresh_runs()
            return self._build_tool_set(msgspec.json.encode(definitions), library, definitions)

    def get_variant_tool_set(
        self, variant: Library, definitions: Sequence[ToolDefinition]
    ) -> ToolSet:
        """Return an agent's tools in a rollout, which has only the tools of `variant`."""
        absent = tuple(d.name for d in definitions if d.name not in variant)
        config = replace(variant.config, disabled=absent, path=None)
        key = msgspec.json.encode([definitions, config])
        with self._lock:
            if self._runs_expiry_time is None:
                self.load_library()
                self._refresh_runs()
            return self._build_tool_set(key, variant.replace(config=config), definitions)

    def _build_tool_set(
        self, key: bytes, library: Library, definitions: Sequence[ToolDefinition]
    ) -> ToolSet:
        tool_set = self._tool_sets.pop(key, None)
        if tool_set is None:
            skills = [
                apply_description_edit(self._create_spec(library, definition), library.config)
                for definition in definitions
                if definition.name not in library.config.disabled
            ]
            names = frozenset(definition.name for definition in definitions)
            tool_set = ToolSet(Library([self._path], skills, library.config), names, self._runs)
        self._tool_sets[key] = tool_set  # reinserted as the most recently used
        if len(self._tool_sets) > _MAX_CACHED_TOOL_SETS:
            del self._tool_sets[next(iter(self._tool_sets))]
        return tool_set

    def _create_spec(self, library: Library, definition: ToolDefinition) -> SkillSpec:
        """Combine a definition with the other fields of its entry, such as `dependencies`."""
        name, path = definition.name, self._path
        bare_spec = SkillSpec(name=name, kind="tool", path=path, file=path, root=path)
        spec = library[name] if name in library else bare_spec
        return replace(
            spec, description=definition.description, input_schema=definition.input_schema
        )

    def _refresh_runs(self) -> None:
        """Read the logs at first, and later at intervals in the background."""
        previous_expiry_time = self._runs_expiry_time
        if previous_expiry_time is not None and monotonic() < previous_expiry_time:
            return
        self._runs_expiry_time = monotonic() + _RUNS_TTL_SECONDS
        if previous_expiry_time is None:
            self._read_runs([])
        else:
            Thread(target=self._read_runs, args=(list(self._tool_sets.values()),)).start()

    def _read_runs(self, tool_sets: list[ToolSet]) -> None:
        with log_failure("read the logs"):
            self._runs = read_runs(library=self._library)
            for tool_set in tool_sets:
                tool_set.learn_from_runs(self._runs)
