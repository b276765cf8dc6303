"""The `route`, `agent` and `serve` commands."""

import os
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from skillwinnow.cli.log_options import LogOptions
from skillwinnow.cli.options import JsonOption, LibraryArgument, open_library
from skillwinnow.cli.output import print_diagnostic, print_json, print_line
from skillwinnow.core.errors import InputError

ModelOption = Annotated[
    str | None,
    Option(
        metavar="PROVIDER:NAME", help="A pydantic-ai model. Default: `model` in skillwinnow.toml."
    ),
]


def route_command(
    *,
    library_path: LibraryArgument = None,
    request: Annotated[str | None, Argument(metavar="REQUEST", help="The user's request.")] = None,
    queries_path: Annotated[
        str | None,
        Option("--queries", metavar="FILE", help='Many requests, as {"query": ...} lines.'),
    ] = None,
    top: Annotated[int, Option(metavar="K", help="The number of skills to list.")] = 5,
    include_offer: Annotated[
        bool, Option("--offer", help="Also list the whole set of skills to show a model.")
    ] = False,
    use_model: Annotated[
        bool, Option("--select", help="Let a language model select one skill.")
    ] = False,
    model: ModelOption = None,
    log_options: LogOptions,
    as_json: JsonOption = False,
) -> None:
    """Rank the skills for a request, or for a file of requests."""
    from msgspec.structs import asdict

    from skillwinnow.models.text import is_latin
    from skillwinnow.routing import OfferBuilder, Router, select

    # A single argument that is not an existing path is the request. It may be too long for a path.
    if request is None and queries_path is None and not os.path.exists(library_path or "."):  # noqa: PTH110
        library_path, request = None, library_path
    queries = _read_queries(request, queries_path)
    library = open_library(library_path)
    runs = log_options.load_runs(library)
    router = Router(library, runs)
    results = [asdict(route) for route in router.route_many(queries, top)]
    if include_offer:
        offers = OfferBuilder(router, runs).build_many(queries)
        for result, names in zip(results, offers, strict=True):
            result["offer"] = names
    if use_model or model:
        for result in results:
            result["selected"] = select(router, result["query"], model)

    uses_default_embeddings = not (
        library.config.embeddings or os.environ.get("SKILLWINNOW_EMBEDDINGS")
    )
    if uses_default_embeddings and any(not r["fits"] and not is_latin(r["query"]) for r in results):
        print_diagnostic(
            'to match across languages, set embeddings = "multilingual" in skillwinnow.toml', "note"
        )
    if as_json:
        print_json({"results": results})
        return
    for result in results:
        if queries_path:
            print_line(" ".join(result["query"].split()))
        _print_ranking(result)


def agent_command(
    *,
    library_path: LibraryArgument = None,
    request: Annotated[str, Argument(metavar="REQUEST", help="The user's request.")],
    model: ModelOption = None,
    max_steps: Annotated[int, Option(metavar="N", help="The limit on model turns.")] = 12,
    max_tokens: Annotated[int, Option(metavar="N", help="The limit on total tokens.")] = 200_000,
    top: Annotated[int, Option(metavar="K", help="The number of skills to offer.")] = 5,
    log_options: LogOptions,
    as_json: JsonOption = False,
) -> int:
    """Have a language model answer a request with the library's skills, and log the run."""
    from skillwinnow.runtime import Agent

    library = open_library(library_path)
    runs = log_options.load_runs(library)
    with Agent(
        library, model, runs=runs, max_steps=max_steps, max_tokens=max_tokens, top=top
    ) as agent:
        answer = agent.run(request)
    if as_json:
        print_json(answer)
    elif answer.text is not None:
        print_line(answer.text)
        print_diagnostic(str(answer.run.run_id), "run")
    if answer.text is None:
        option = "--max-steps" if answer.status == "step_limit" else "--max-tokens"
        print_diagnostic(f"the model gave no answer within {option}", "error")
        return 1
    return 0


def serve_command(
    *,
    library_path: LibraryArgument = None,
    port: Annotated[
        int | None, Option(min=0, max=65535, help="Serve streamable HTTP on this port, at /mcp.")
    ] = None,
    host: Annotated[
        str, Option(help="The address for --port. Any but loopback requires SKILLWINNOW_TOKEN.")
    ] = "127.0.0.1",
    log_options: LogOptions,
    as_json: JsonOption = False,
) -> None:
    """Serve a library, or the servers in an MCP client's config file, to an MCP client."""
    from skillwinnow import mcp
    from skillwinnow.library.mcp_config import initialize_recorded_tools, is_mcp_config

    if library_path and is_mcp_config(library_path):
        initialize_recorded_tools(Path(library_path).expanduser())
    library = open_library(library_path)
    runs = log_options.load_runs(library) if log_options.paths else None
    mcp.serve(library, runs, port=port, host=host)


def _print_ranking(result: dict[str, Any]) -> None:
    if not result["fits"]:
        print_line("  None fits. The nearest:" if result["skills"] else "  None fits.")
    for match in result["skills"]:
        print_line(f"  {match.score:5.3f}  {match.name}")
    if "offer" in result:
        print_line(f"  Offer: {', '.join(result['offer']) or 'none'}")
    if "selected" in result:
        print_line(f"  The model picks {result['selected'] or 'none'}.")


def _read_queries(request: str | None, queries_path: str | None) -> list[str]:
    from skillwinnow.runs import read_objects

    if request is not None and queries_path is None:
        if not request.strip():
            raise InputError("the request is empty")
        return [request.encode(errors="replace").decode()]
    if request is not None or queries_path is None:
        raise InputError("give either a request or --queries FILE")
    queries = []
    for number, record in enumerate(read_objects(queries_path), 1):
        query = next((v for key, v in record.items() if key.strip().casefold() == "query"), None)
        if not isinstance(query, str):
            raise InputError(f'record {number} needs a text under "query"', queries_path)
        queries.append(query)
    return queries
