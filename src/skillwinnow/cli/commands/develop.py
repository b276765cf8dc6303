"""The `new` and `test` commands, for authors of executable skills."""

from textwrap import indent
from typing import Annotated

from typer import Argument, Option

from skillwinnow.cli.options import JsonOption, LibraryArgument, open_library
from skillwinnow.cli.output import print_json, print_line


def new_command(
    *,
    library_path: Annotated[
        str, Argument(metavar="LIBRARY", help="A directory of skills; created if it is missing.")
    ],
    name: Annotated[str, Argument(metavar="NAME", help="NAME or NAMESPACE/NAME.")],
    description: Annotated[str | None, Option(metavar="TEXT", help="What the skill does.")] = None,
    version: Annotated[str, Option(metavar="X.Y.Z", help="The first version.")] = "0.1.0",
    as_json: JsonOption = False,
) -> None:
    """Create an executable skill, with a manifest, code and tests."""
    from skillwinnow.runtime import new_skill

    directory = new_skill(library_path, name, description, version)
    if as_json:
        print_json({"path": directory})
    else:
        print_line(f"Created {directory}. Edit main.py and manifest.yaml there, and then:")
        print_line(f"  skillwinnow test {library_path} {directory.parent.name}")


def test_command(
    *,
    library_path: LibraryArgument = None,
    names: Annotated[
        list[str] | None,
        Argument(metavar="NAME", help="Test only these skills and their dependents."),
    ] = None,
    as_json: JsonOption = False,
) -> int:
    """Run the skills' tests, examples and trigger requests. This runs their code."""
    from skillwinnow.runtime import run_tests

    results = run_tests(open_library(library_path), names or [])
    failures = [result for result in results if not result.passed]
    passed_count = len(results) - len(failures)
    if as_json:
        print_json({"passed": passed_count, "failed": len(failures), "tests": results})
    else:
        for failure in failures:
            print_line(f"FAILED {failure.skill} {failure.version or ''} {failure.test}")
            print_line(indent(failure.message, "  "))
        print_line(f"{passed_count} passed, {len(failures)} failed." if results else "No tests.")
    return 1 if failures else 0
