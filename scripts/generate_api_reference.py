"""Generate docs/api.md from the docstrings of the public API. Run it with `make docs`."""

import sys
from collections.abc import Iterator
from pathlib import Path

import griffe

REPOSITORY_ROOT = Path(__file__).parent.parent
HEADER = """\
# Python API

Generated from the docstrings by `make docs`. Import these names from `skillwinnow`.
"""
# Documented names that the top-level package does not export.
SUBPACKAGE_NAMES = (
    "changes.recover",
    "changes.stage",
    "curation.rewrites.diff",
    "demo.create",
    "library.hosts.discover",
    "mcp.create_server",
    "runtime.new_skill",
    "runtime.run_tests",
    "runtime.sync_requirements",
)


def format_signature(name: str, function: griffe.Function) -> str:
    """Return the call signature with defaults and without annotations."""
    parameters = []
    needs_keyword_marker = True
    for parameter in function.parameters:
        if parameter.name in ("self", "cls"):
            continue
        if parameter.kind is griffe.ParameterKind.var_positional:
            needs_keyword_marker = False
            parameters.append(f"*{parameter.name}")
        elif parameter.kind is griffe.ParameterKind.var_keyword:
            parameters.append(f"**{parameter.name}")
        else:
            if parameter.kind is griffe.ParameterKind.keyword_only and needs_keyword_marker:
                needs_keyword_marker = False
                parameters.append("*")
            default = "" if parameter.required else f"={parameter.default}"
            parameters.append(parameter.name + default)
    return f"{name}({', '.join(parameters)})"


def render_docstring(definition: griffe.Object) -> Iterator[str]:
    """Yield one Markdown block for each section of a Google-style docstring."""
    if definition.docstring is None:
        return
    options = {"returns_multiple_items": False, "returns_named_value": False, "warnings": False}
    for section in definition.docstring.parse("google", **options):
        if section.kind is griffe.DocstringSectionKind.text:
            yield section.value
        elif section.kind is griffe.DocstringSectionKind.admonition:
            yield f"{section.title}: {section.value.description}"
        else:
            yield "\n".join(render_section_item(section.kind, item) for item in section.value)


def render_section_item(kind: griffe.DocstringSectionKind, item: griffe.DocstringElement) -> str:
    if kind is griffe.DocstringSectionKind.raises:
        label = f"Raises `{item.annotation}`"
    elif name := getattr(item, "name", ""):
        label = f"`{name}`"
    else:
        label = kind.value.capitalize()
    return f"- {label}: {' '.join(item.description.split())}"


def render_definition(name: str, definition: griffe.Object, level: int = 2) -> Iterator[str]:
    """Yield the Markdown blocks of a function, or of a class and its documented methods."""
    yield f"{'#' * level} `{name}`"
    function = definition.members.get("__init__") if definition.is_class else definition
    if isinstance(function, griffe.Function):
        yield f"`{format_signature(name, function)}`"
    yield from render_docstring(definition)
    if not definition.is_class:
        return
    if function is not None:
        yield from render_docstring(function)
    for method_name, method in definition.functions.items():
        if not method_name.startswith("_") and method.docstring:
            yield from render_definition(f"{name}.{method_name}", method, level + 1)


def render_api_reference() -> str:
    package = griffe.load("skillwinnow", search_paths=[REPOSITORY_ROOT / "src"])
    exported_names = [
        name
        for name, member in package.members.items()
        if member.is_alias and member.target_path.startswith("skillwinnow.")
    ]
    blocks = [HEADER.strip()]
    for name in [*sorted(exported_names, key=str.casefold), *SUBPACKAGE_NAMES]:
        member = package[name]
        blocks += render_definition(name, member.final_target if member.is_alias else member)
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    sys.stdout.write(render_api_reference())
