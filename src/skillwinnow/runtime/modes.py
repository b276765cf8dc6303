"""Run a merged package, in which each source package is a mode with its files unchanged."""

import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from skillwinnow.library import SkillSpec, read_skill
from skillwinnow.library.names import normalize_name
from skillwinnow.library.versions import split_dependency
from skillwinnow.runtime.authoring import Context
from skillwinnow.runtime.execution.loading import EntryPoint, load_package

if TYPE_CHECKING:
    from skillwinnow.runtime.execution.schema import CompiledSchema


def list_modes(spec: SkillSpec) -> list[SkillSpec]:
    """Return a spec for each mode of `spec`, with the source package's name and directory."""
    modes = spec.fields.get("modes") or {}
    return [replace(spec, name=name, version=None, path=spec.path / modes[name]) for name in modes]


def add_mode_to_payload(spec: SkillSpec, called_name: str, payload: Any) -> Any:
    """Set `mode` in `payload` if `called_name` is the name of one of the source packages."""
    for mode in spec.fields.get("modes") or ():
        is_called = normalize_name(mode) == normalize_name(split_dependency(called_name)[0])
        if is_called and isinstance(payload, Mapping | None):
            return {"mode": mode, **(payload or {})}
    return payload


def by_mode(main: str) -> EntryPoint:
    """Return the `execute` of a merged package. Merged packages in libraries import this name.

    Args:
        main: The path of the package's main.py.
    """
    spec, _ = read_skill(Path(main).parent)
    return _ModeDispatcher(spec).execute


class _ModeDispatcher:
    def __init__(self, spec: SkillSpec):
        self._directories = {mode.name: mode.path for mode in list_modes(spec)}
        self._loaded_modes: dict[str, tuple[CompiledSchema, EntryPoint]] = {}
        self._inactive_modules: dict[str, dict[str, ModuleType]] = {}

    def execute(self, payload: dict[str, Any], context: Context) -> Any:
        mode = payload.pop("mode")
        self._activate_mode(mode)
        if mode not in self._loaded_modes:
            self._loaded_modes[mode] = self._load_mode(mode)
        schema, entry_point = self._loaded_modes[mode]
        return entry_point(schema.validate_input(payload, mode), context)

    def _load_mode(self, mode: str) -> tuple[CompiledSchema, EntryPoint]:
        from skillwinnow.runtime.execution.schema import CompiledSchema

        directory = self._directories[mode]
        source_spec, _ = read_skill(next(directory.glob("manifest.merged.y*ml")))
        return CompiledSchema(source_spec.input_schema), load_package(directory)

    def _activate_mode(self, mode: str) -> None:
        """Make only the modules of `mode` importable, since two modes may use one module name."""
        for other_mode, directory in self._directories.items():
            if other_mode != mode and str(directory) in sys.path:
                sys.path[:] = [entry for entry in sys.path if entry != str(directory)]
                names = [
                    name for name, module in sys.modules.items() if _is_inside(module, directory)
                ]
                self._inactive_modules[other_mode] = {name: sys.modules.pop(name) for name in names}
        if str(self._directories[mode]) not in sys.path:
            sys.path.insert(0, str(self._directories[mode]))
            sys.modules.update(self._inactive_modules.get(mode, {}))


def _is_inside(module: ModuleType, directory: Path) -> bool:
    namespace = getattr(module, "__dict__", {})
    location = namespace.get("__file__") or getattr(namespace.get("__path__"), "_path", [""])[0]
    return str(location).startswith(f"{directory}/")
