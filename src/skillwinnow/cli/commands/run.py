"""The `run`, `chain`, `output` and `feedback` commands."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn

from typer import Argument, Option

from skillwinnow.cli.options import JsonOption, LibraryArgument, open_library
from skillwinnow.cli.output import print_diagnostic, print_json, print_line
from skillwinnow.core.errors import InputError

_INPUT_ERROR_KINDS = ("unknown_skill", "not_executable", "invalid_input")

InputOption = Annotated[
    str | None,
    Option("--input", metavar="JSON", help="A JSON object, @FILE, or - for standard input."),
]
QueryOption = Annotated[str | None, Option(metavar="TEXT", help="The user's request, for the log.")]


def run_command(
    *,
    library_path: LibraryArgument = None,
    name: Annotated[str, Argument(metavar="NAME", help="The skill, as NAME or NAME@VERSION.")],
    input_source: InputOption = None,
    query: QueryOption = None,
    as_json: JsonOption = False,
) -> int:
    """Run one executable skill, and log the call."""
    from skillwinnow.runtime import Failure, Result, Runtime

    with Runtime(open_library(library_path)) as runtime:
        try:
            payload = _read_payload(input_source)
        except InputError as error:
            failure = Failure("invalid_input", str(error))
            result = Result(status="failure", error=failure, skill=name)
        else:
            caller = runtime.start(query, withhold=False) if query else runtime
            result = caller.call(name, payload)
        if as_json:
            full_output = {"output": result.output} if result.ok else {}
            details = {
                "skill": result.skill,
                "version": result.version,
                "attempts": result.attempts,
                "duration_ms": result.duration_ms,
                "run_id": result.run_id,
            }
            print_json(
                {"status": result.status, **full_output, **runtime.observe(result), **details}
            )
        elif result.ok:
            _print_value(result.output)
    if result.error:
        print_diagnostic(str(result.error), "error")
    if result.attempts and not as_json:
        print_diagnostic(str(result.run_id), "run")
    if result.error and result.error.kind in _INPUT_ERROR_KINDS:
        return InputError.exit_status
    return 0 if result.ok else 1


def chain_command(
    *,
    library_path: LibraryArgument = None,
    chain_path: Annotated[str | None, Argument(metavar="FILE", help="The chain, in YAML.")] = None,
    input_source: InputOption = None,
    query: QueryOption = None,
    check_only: Annotated[
        bool, Option("--check", help="Only check the chain against the schemas.")
    ] = False,
    resume_id: Annotated[
        str | None, Option("--resume", metavar="ID", help="Continue from this chain's failed step.")
    ] = None,
    replay_id: Annotated[
        str | None, Option("--replay", metavar="ID", help="Rerun this chain on its recorded input.")
    ] = None,
    start_step: Annotated[
        str | None, Option("--from", metavar="STEP", help="The first step to replay.")
    ] = None,
    as_json: JsonOption = False,
) -> int:
    """Run a chain of skills; or check, resume or replay one.

    With --resume or --replay, FILE replaces the recorded chain.
    """
    from skillwinnow.runtime import Chain, Runtime

    if sum([check_only, resume_id is not None, replay_id is not None]) > 1:
        raise InputError("--check, --resume and --replay are mutually exclusive")
    if start_step and not replay_id:
        raise InputError("--from goes with --replay")
    if input_source and (resume_id or replay_id):
        raise InputError("--resume and --replay use the recorded input; leave --input out")
    chain = Chain.load(chain_path) if chain_path else None
    with Runtime(open_library(library_path)) as runtime:
        if resume_id:
            result = Chain.resume(runtime, resume_id, chain)
        elif replay_id:
            result = Chain.replay(runtime, replay_id, start_step, chain)
        elif chain is None:
            raise InputError("name a chain file, or give --resume or --replay")
        elif check_only:
            errors = chain.check(runtime)
            if as_json:
                print_json({"faults": errors})
            else:
                print_line("\n".join(errors) or "No errors.")
            return 1 if errors else 0
        else:
            result = chain.run(runtime, _read_payload(input_source), query)
    if as_json:
        print_json(result)
    elif result.ok:
        _print_value(result.output)
        print_diagnostic(f"{result.run_id}, recorded as chain {result.chain_id}", "run")
    if result.error:
        print_diagnostic(f"step {result.failed_step or 'output'}: {result.error}", "error")
        print_diagnostic(
            f"skillwinnow chain {library_path} --resume {result.chain_id}", "to resume"
        )
    return 0 if result.ok else 1


def output_command(
    *,
    library_path: LibraryArgument = None,
    output_id: Annotated[str, Argument(metavar="ID", help="An output id, as in out_0123456789ab.")],
    page_number: Annotated[
        int | None, Option("--page", metavar="N", help="Print only this page.")
    ] = None,
    field: Annotated[
        str | None, Option(metavar="PATH", help="Print one field, such as text or rows.0.name.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Print a stored output, in full or one page at a time."""
    from skillwinnow.runtime import Runtime

    outputs = Runtime(open_library(library_path)).outputs
    if page_number is None:
        value = outputs.get(output_id, field)
        document: object = {"output": value}
    else:
        page = outputs.page(output_id, page_number, field)
        document, value = page, page.text
    if as_json:
        print_json(document)
    else:
        _print_value(value)


def feedback_command(
    *,
    library_path: LibraryArgument = None,
    run_id: Annotated[str, Argument(metavar="RUN_ID", help="As printed by `run` and `chain`.")],
    outcome: Annotated[
        Literal["success", "failure"] | None, Option(help="The outcome of the task.")
    ] = None,
    score: Annotated[float | None, Option(metavar="X", help="A score between 0 and 1.")] = None,
    rating: Annotated[Literal["good", "bad"] | None, Option(help="The user's rating.")] = None,
    should_have_been: Annotated[
        str | None, Option(metavar="SKILL", help="The correct skill for the request.")
    ] = None,
    comment: Annotated[str | None, Option(metavar="TEXT", help="The user's comment.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Attach an outcome, or the user's feedback, to a logged run."""
    from skillwinnow.runtime import Runtime

    amendment = Runtime(open_library(library_path)).feedback(
        run_id,
        success=None if outcome is None else outcome == "success",
        score=score,
        rating=rating,
        should_have_been=should_have_been,
        comment=comment,
    )
    if as_json:
        print_json(amendment)
    else:
        print_line(f"Attached to run {run_id}.")


def _read_payload(input_source: str | None) -> Any:
    """Parse the value of `--input`: JSON text, `@FILE`, or `-` for standard input."""
    from skillwinnow.library.files import read_text
    from skillwinnow.runtime.execution.protocol import MAX_MESSAGE_BYTES

    text = input_source or "{}"
    source_name = "--input"
    try:
        if text == "-":
            text = sys.stdin.buffer.read(MAX_MESSAGE_BYTES + 1).decode("utf-8-sig")
        elif text.startswith("@"):
            path = text.removeprefix("@")
            text = read_text(Path(path), MAX_MESSAGE_BYTES)
            source_name = path
        return json.loads(text, parse_constant=_reject_constant)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON: {error}", source_name) from None


def _reject_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a number")


def _print_value(value: Any) -> None:
    print_line(value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False))
