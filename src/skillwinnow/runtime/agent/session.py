"""Search, load and call skills for one request. The toolset and the MCP server share this."""

import os
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from skillwinnow.core.errors import InputError
from skillwinnow.library import SkillSpec
from skillwinnow.library.files import parse_bool, read_text
from skillwinnow.library.scanner import SKIPPED_DIRECTORIES
from skillwinnow.models.text import count_tokens
from skillwinnow.routing import Route, Router, shortlist
from skillwinnow.runtime.active_run import ActiveRun, describe_unavailable_skill
from skillwinnow.runtime.runtime import Runtime

_MAX_TOP = 25
_MAX_INLINE_TEXT_LENGTH = 60_000  # a longer text is stored, and read by page
_MAX_LISTED_FILES = 100
_DEFINITION_FIELDS = ("name", "version", "description", "input_schema", "output_schema")


class SkillSession:
    """A model's access to a library during one request. Offers and uses are logged in `run`."""

    def __init__(self, runtime: Runtime, run: ActiveRun):
        self.runtime = runtime
        self.run = run

    def search_skills(
        self,
        router: Router,
        query: str,
        top: int = 5,
        is_reachable: Callable[[SkillSpec], bool] | None = None,
    ) -> tuple[list[SkillSpec], Route]:
        """Offer the `top` best available skills, and return them with the underlying ranking."""
        if not 1 <= top <= _MAX_TOP:
            raise InputError(f"top must be between 1 and {_MAX_TOP}, got {top}")
        excluded = {s.name for s in router.library if not is_reachable(s)} if is_reachable else ()
        route = shortlist(router, query, top + _MAX_TOP + len(excluded))
        ranked = [router.library[m.name] for m in route.skills if m.name not in excluded]
        return self.offer_skills(ranked, top), route

    def offer_skills(self, skills: list[SkillSpec], top: int) -> list[SkillSpec]:
        """Offer the first `top` available skills. A withheld one is replaced by the next."""
        invocable = [skill for skill in skills if _is_model_invocable(skill)]
        offered = [skill for skill in invocable if skill.name not in self.run.withheld][:top]
        # Withheld skills count as withheld only if they ranked high enough to be offered.
        considered_count = invocable.index(offered[-1]) + 1 if len(offered) == top else None
        self.run.offer(skill.name for skill in invocable[:considered_count])
        return offered

    def load_skill(self, name: str, file: str | None = None) -> dict[str, Any]:
        """Return a skill's instructions or definition, or else one `file` from its directory."""
        skill = self._find_available_skill(name)
        if file:
            return self._format_text(_read_skill_file(skill, file))
        if skill.kind != "instructions":
            return {key: value for key in _DEFINITION_FIELDS if (value := getattr(skill, key))}
        self.run.record_step(skill.name, tokens=count_tokens(skill.body))
        reply = self._format_text(skill.body)
        if files := list(islice(_list_skill_files(skill), _MAX_LISTED_FILES)):
            reply |= {"files": files, "folder": str(skill.path)}
        return reply

    async def call_skill(self, name: str, arguments: Mapping[str, Any] | None) -> dict[str, Any]:
        """Execute a skill, and return the view of its result from `Runtime.observe`."""
        self._find_available_skill(name)
        return self.runtime.observe(await self.run.acall(name, arguments))

    def _find_available_skill(self, name: str) -> SkillSpec:
        skill = self.runtime.library.find(name)
        if skill.name in self.run.withheld or not _is_model_invocable(skill):
            raise InputError(describe_unavailable_skill(name))
        return skill

    def _format_text(self, text: str) -> dict[str, Any]:
        if len(text) <= _MAX_INLINE_TEXT_LENGTH:
            return {"text": text}
        return self.runtime.outputs.abridge(text)


def is_executable(skill: SkillSpec) -> bool:
    """Return whether `skill` is a package or a `@skill` function."""
    # Functions and tool list entries both have the kind "tool". Only an entry's path is its root.
    return skill.kind == "package" or (skill.kind == "tool" and skill.path != skill.root)


def _is_model_invocable(skill: SkillSpec) -> bool:
    if parse_bool(skill.fields.get("disable-model-invocation")):
        return False
    if skill.kind == "tool" or not skill.file.is_symlink():
        return True
    # Dotfile managers link a SKILL.md to its original. A link to any other file could leak it.
    target = skill.file.resolve()
    return target.name == skill.file.name or target.is_relative_to(skill.root.resolve())


def _read_skill_file(skill: SkillSpec, file: str) -> str:
    """Read a non-hidden file inside the skill's directory, after resolving links and `..`."""
    directory = os.path.realpath(skill.path)
    path = Path(os.path.realpath(Path(directory, file.replace("\0", ""))))
    if (
        skill.kind == "tool"
        or not path.is_relative_to(directory)
        or any(part.startswith(".") for part in path.relative_to(directory).parts)
    ):
        raise InputError(f"{file!r} is not among the files of {skill.name}")
    return read_text(path)


def _list_skill_files(skill: SkillSpec) -> Iterator[str]:
    for directory, subdirectories, file_names in os.walk(skill.path):
        subdirectories[:] = sorted(
            name
            for name in subdirectories
            if name not in SKIPPED_DIRECTORIES and not name.startswith(".")
        )
        for name in sorted(file_names):
            path = Path(directory, name)
            if not name.startswith(".") and path != skill.file:
                yield path.relative_to(skill.path).as_posix()
