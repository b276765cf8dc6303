"""A skill with its schemas compiled, dependencies resolved and limits read."""

import logging

from skillwinnow.core.config import RuntimeSettings
from skillwinnow.core.errors import InputError
from skillwinnow.library import Library, SkillSpec
from skillwinnow.library.versions import format_deprecation_warning, split_dependency
from skillwinnow.runtime.execution.schema import CompiledSchema
from skillwinnow.runtime.result import CallError


class PreparedSkill:
    """Everything about one version of a skill that does not change between calls.

    Raises:
        CallError: The skill or one of its transitive dependencies has a manifest error.
    """

    def __init__(self, spec: SkillSpec, library: Library, settings: RuntimeSettings):
        message = f"{spec.name} cannot be run"
        errors = [
            f"{finding.skill}: {finding.message}"
            for member in find_dependency_closure(spec, library)
            for finding in library.find_errors(member)
        ]
        if errors:
            raise CallError("faulty", message, list(dict.fromkeys(errors)))
        try:
            self.input_schema = CompiledSchema(spec.input_schema)
            self.output_schema = CompiledSchema(spec.output_schema)
            resolved = {
                requirement: library.find(requirement, spec) for requirement in spec.dependencies
            }
        except (ValueError, InputError) as error:
            raise CallError("faulty", message, str(error).splitlines()[:1]) from None
        if warning := format_deprecation_warning(spec):
            logging.getLogger(__name__).warning("%s", warning)
        self.spec = spec
        self.timeout_seconds = float(spec.fields.get("timeout_seconds") or settings.timeout_seconds)
        retries = spec.fields.get("retries")
        self.max_retries = settings.retries if retries is None else int(float(retries))
        self.is_idempotent = spec.fields.get("idempotent") is True
        # Keyed by the requirement, its bare name and the resolved name, which differs for an alias.
        self.dependencies = {
            name: dependency
            for requirement, dependency in resolved.items()
            for name in (requirement, split_dependency(requirement)[0], dependency.name)
        }


def find_dependency_closure(spec: SkillSpec, library: Library) -> list[SkillSpec]:
    """Return `spec` and its transitive dependencies, in breadth-first order."""
    closure = [spec]
    visited = {(spec.name, spec.version)}
    for member in closure:
        for dependency in library.dependencies(member):
            if (dependency.name, dependency.version) not in visited:
                visited.add((dependency.name, dependency.version))
                closure.append(dependency)
    return closure
