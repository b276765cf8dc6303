"""Import a package's main.py and find its entry point."""

import sys
from collections.abc import Callable
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from skillwinnow.runtime.authoring import Context, Skill, SkillError

type EntryPoint = Callable[[Any, Context], Any]


def load_package(directory: Path) -> EntryPoint:
    """Import `directory/main.py` as the module `main`, and return its entry point.

    The package must have the process to itself, because its modules are imported by bare name.
    """
    sys.dont_write_bytecode = True  # the runtime never writes into a library
    sys.path.insert(0, str(directory))
    module_spec = spec_from_file_location(
        "main", directory / "main.py", submodule_search_locations=[str(directory)]
    )
    assert module_spec and module_spec.loader
    module = sys.modules["main"] = module_from_spec(module_spec)
    module_spec.loader.exec_module(module)
    return _find_entry_point(vars(module))


def _find_entry_point(namespace: dict[str, Any]) -> EntryPoint:
    """Return `execute`, or else that of the only `@skill` function or leaf `Skill` subclass."""
    execute: EntryPoint | None = namespace.get("execute")
    if callable(execute):
        return execute.execute if isinstance(execute, Skill) else execute
    values = namespace.values()
    classes = {value for value in values if isinstance(value, type) and issubclass(value, Skill)}
    base_classes = {Skill}.union(*(skill_class.__mro__[1:] for skill_class in classes))
    instances = {value for value in values if isinstance(value, Skill)}
    candidates = instances or classes - base_classes
    if len(candidates) != 1:
        raise SkillError("main.py must define execute(payload, context), or one subclass of Skill")
    candidate: Any = candidates.pop()
    instance: Skill = candidate() if isinstance(candidate, type) else candidate
    return instance.execute
