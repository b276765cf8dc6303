"""The lenient parser of run records."""

import re
import sys
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec

from skillwinnow.runs.parsing import timestamps, values
from skillwinnow.runs.record import Amendment, Feedback, Run, Status, Step
from skillwinnow.runs.settings import ERROR_KEYS

_STANDARD_KEYS = {*Run.__struct_fields__, *Step.__struct_fields__}
_STATUS_KEYS = {*ERROR_KEYS, "success"}
_MAPPING_TYPES = (dict, Mapping)


class _StrictStep(Step, forbid_unknown_fields=True):
    pass


class StrictRun(Run, forbid_unknown_fields=True):
    steps: list[_StrictStep]  # type: ignore[assignment]
    score: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None
    tokens: Annotated[int, msgspec.Meta(ge=0)] | None = None
    cost: Annotated[float, msgspec.Meta(ge=0, le=1e30)] | None = None
    duration_ms: Annotated[float, msgspec.Meta(ge=0, le=1e30)] | None = None


_decode_strict = msgspec.json.Decoder(StrictRun).decode


def decode_strict_run(line: bytes) -> Run | None:
    """Fast path: return the run if `line` has only documented keys and types."""
    try:
        run = _decode_strict(line)
        run.run_id = values.parse_text(run.run_id, "run_id")
        run.timestamp = timestamps.normalize_timestamp(run.timestamp)
    except ValueError, RecursionError:
        return None
    return run if all([step.skill.strip() for step in run.steps]) else None  # noqa: C419


def normalize_keys(record: object, description: str = "a record") -> Mapping[str, Any]:
    """Return `record` with normalized keys. An already normalized key has precedence."""
    if not isinstance(record, _MAPPING_TYPES):
        raise ValueError(f"{description} must be a JSON object, got {values.format_value(record)}")
    if record.keys() <= _STANDARD_KEYS:
        return record
    return {values.normalize_key(str(key)): value for key, value in record.items()} | dict(record)


def has_nonstandard_key(record: Mapping[str, Any]) -> bool:
    """Return whether a run or a step has a key that is recognized only after normalization."""
    step_keys = {key for step in record["steps"] for key in step}
    if any(values.normalize_key(key) in _STATUS_KEYS for key in step_keys - _STATUS_KEYS):
        return True
    return any(
        values.normalize_key(key) in _STANDARD_KEYS
        for key in {*record, *step_keys} - _STANDARD_KEYS
    )


def parse_run(record: object) -> Run:
    """Parse a run record leniently.

    Args:
        record: A decoded JSON object. Keys and values may use any of the accepted spellings.

    Returns:
        The run, with normalized ids, timestamp, outcome and statuses.

    Raises:
        ValueError: If `steps` is missing, or a value is invalid or ambiguous.
    """
    data = normalize_keys(record)
    get = data.get
    if not isinstance(get("steps"), (list, tuple)):
        if "steps" not in data:
            raise ValueError("a run requires `steps`")
        raise ValueError(f"steps must be a list, got {values.format_value(data['steps'])}")
    query = get("query")
    probability = get("withhold_probability")
    if isinstance(query, (list, dict)):  # messages, or a request with attachments
        query = values.extract_request(query)
    tokens = values.try_parse_amount(get("tokens"), "tokens")
    return Run(
        steps=[parse_step(step) for step in data["steps"]],
        run_id=values.parse_text(get("run_id"), "run_id"),
        task_id=values.parse_text(get("task_id"), "task_id"),
        task_type=values.parse_text(get("task_type"), "task_type"),
        timestamp=timestamps.normalize_timestamp(get("timestamp")),
        task_success=values.parse_outcome(get("task_success")),
        score=values.parse_score(get("score")),
        query=values.parse_text(query, "query"),
        model=values.parse_text(get("model"), "model"),
        available=parse_names(get("available"), "available"),
        withheld=parse_names(get("withheld"), "withheld"),
        withhold_probability=probability if isinstance(probability, (float, int)) else None,
        feedback=_parse_feedback(get("feedback")),
        tokens=None if tokens is None else round(tokens),
        cost=values.try_parse_amount(get("cost"), "cost"),
        duration_ms=values.try_parse_amount(get("duration_ms"), "duration_ms"),
    )


def parse_line(record: object) -> Run | Amendment:
    """Parse a log record as a run or an amendment."""
    data = normalize_keys(record)
    if "steps" in data or not (run_id := values.parse_text(data.get("amends"), "amends")):
        return parse_run(data)
    return Amendment(
        run_id,
        values.parse_outcome(data.get("task_success")),
        values.parse_score(data.get("score")),
        _parse_feedback(data.get("feedback")),
        values.parse_text(data.get("task_type"), "task_type"),
    )


def parse_step(step: object) -> Step:
    data = normalize_keys({"skill": step} if isinstance(step, str) else step, "a step")
    get = data.get
    if not (skill := values.parse_text(get("skill"), "skill")):
        raise ValueError(f"a step requires `skill`: {values.format_value(step)}")
    if len(data) == 1 + ("status" in data):
        return Step(skill, values.parse_status(get("status")))
    tokens = values.parse_amount(get("tokens"), "tokens")
    output_bytes = get("output_bytes")
    arguments = get("arguments")
    version = get("version")
    if isinstance(version, float):
        version = str(version)
    return Step(
        skill=skill,
        status=_parse_status(data),
        version=values.parse_text(version, "version"),
        duration_ms=values.parse_amount(get("duration_ms"), "duration_ms"),
        tokens=None if tokens is None else round(tokens),
        tools=parse_names(get("tools"), "tools"),
        # Other programs give these keys other types. No statistic uses them, so that is no error.
        timestamp=get("timestamp") if isinstance(get("timestamp"), str) else None,
        arguments=arguments if isinstance(arguments, str) else None,
        output_bytes=output_bytes if isinstance(output_bytes, int) else None,
    )


def _parse_status(step: Mapping[str, Any]) -> Status:
    """Return the status, which is a failure if an error key is set or `success` is false."""
    status = values.parse_status(step.get("status"))
    if status != "success" or _STATUS_KEYS.isdisjoint(step):
        return status
    has_error = any(values.indicates_error(step.get(key)) for key in ERROR_KEYS)
    return "failure" if has_error or values.is_false(step.get("success")) else status


def parse_names(value: Any, field: str) -> list[str] | None:
    """Parse a list of names or of objects with a `name`, or a delimited string."""
    if value is None or values.is_blank(value):
        return None
    if isinstance(value, str):
        # A table cell has `a, b`, or a list in JSON or Python syntax.
        value = [name.strip("\"' ") for name in re.split("[,;|]", value.strip().strip("[]"))]
    if not isinstance(value, list | tuple):
        raise ValueError(f"{field} must be a list of names, got {values.format_value(value)}")
    if {*map(type, value)} <= {str}:
        return list(map(sys.intern, filter(None, map(str.strip, value))))  # names repeat often
    entries = (entry.get("name", entry) if isinstance(entry, dict) else entry for entry in value)
    return [name for entry in entries if (name := values.parse_text(entry, field))]


def _parse_feedback(value: Any) -> Feedback | None:
    """Parse feedback, and ignore other types of value, such as free text or a star rating."""
    if not isinstance(value, dict):
        return None
    texts = {key: str(text) for key, text in value.items() if text is not None}
    rating = texts.get("rating", "").casefold()
    feedback = Feedback(
        "good" if rating == "good" else "bad" if rating == "bad" else None,
        texts.get("should_have_been"),
        texts.get("comment"),
    )
    return None if feedback == Feedback() else feedback
