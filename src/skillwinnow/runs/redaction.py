"""Remove credentials from records before they are written, without changing their identity.

An id that contains a credential is replaced by a surrogate with the same key. So runs group
into the same tasks, and outcomes and amendments join the same runs, before and after redaction.
"""

from functools import lru_cache
from itertools import chain, compress

from skillwinnow.runs.episodes.episode import Episode
from skillwinnow.runs.keys import compute_id_key, compute_request_key, format_surrogate_id
from skillwinnow.runs.parsing import values
from skillwinnow.runs.parsing.batches import get_column, set_column
from skillwinnow.runs.record import Amendment, Feedback, Run
from skillwinnow.runs.secrets import find_suspect_names, find_suspect_texts, mask_name, mask_secrets

MAX_TEXT_LENGTH = 1000
_mask_repeated_name = lru_cache(maxsize=4096)(mask_name)


def redact_id(identifier: str) -> str:
    """Return `identifier`, or its surrogate if it contains a credential."""
    if mask_name(identifier) == identifier:
        return identifier
    return format_surrogate_id(compute_id_key(identifier.strip()))


def redact_text(text: str, max_length: int | None = MAX_TEXT_LENGTH) -> str:
    """Mask `text`, then truncate it: a truncated credential would not be recognized."""
    if max_length is None:
        return mask_secrets(text)
    return mask_secrets(text[: 2 * max_length])[:max_length]


def redact_record(record: Run | Amendment, max_length: int | None = MAX_TEXT_LENGTH) -> None:
    """Redact a record in place, and truncate its request and comment to `max_length`."""
    if feedback := record.feedback:
        record.feedback = Feedback(
            feedback.rating,
            feedback.should_have_been and mask_name(feedback.should_have_been),
            feedback.comment and redact_text(feedback.comment, max_length),
        )
    if isinstance(record, Amendment):
        record.amends = redact_id(record.amends)
        record.task_type = record.task_type and _mask_repeated_name(record.task_type)
        return
    record.run_id = record.run_id and redact_id(record.run_id)
    _redact_task(record, max_length)
    for step in record.steps:
        step.arguments = None  # another program may have logged the argument values here


def redact_runs(runs: list[Run]) -> None:
    """Apply `redact_record` to each of `runs`, but skip in bulk those that it would not change."""
    indices = set(compress(range(len(runs)), get_column(runs, "feedback")))
    for field in ("run_id", "task_id", "task_type", "model", "query"):
        column = get_column(runs, field)
        if suspects := _find_suspect_values(field, list(set(column) - {None})):
            indices.update(compress(range(len(runs)), map(suspects.__contains__, column)))
    for index in indices:
        redact_record(runs[index])
    steps = list(chain.from_iterable(get_column(runs, "steps")))
    if get_column(steps, "arguments") != [None] * len(steps):
        set_column(steps, "arguments", [None] * len(steps))


def _find_suspect_values(field: str, texts: list[str]) -> set[str]:
    """Return a superset of the values of `field` that `redact_record` would change."""
    if field == "query":
        suspects = {text for text in texts if not 0 < len(text) <= MAX_TEXT_LENGTH}
        suspects.update(text for text in texts if text.strip() != text)
        return suspects | find_suspect_texts([text for text in texts if text not in suspects])
    suspects = find_suspect_names(texts)
    if field == "task_id" and not values.are_normalized_ids(texts):
        suspects.update(text for text in texts if values.parse_text(text, field) != text)
    return suspects


def redact_episode(episode: Episode) -> None:
    """Redact an episode in place, and truncate its request."""
    episode.id = redact_id(episode.id)
    episode.aliases = [redact_id(alias) for alias in episode.aliases]
    episode.includes = [redact_id(included) for included in episode.includes]
    _redact_task(episode, MAX_TEXT_LENGTH)


def _redact_task(record: Run | Episode, max_length: int | None) -> None:
    record.task_type = record.task_type and _mask_repeated_name(record.task_type)
    record.model = record.model and _mask_repeated_name(record.model)
    task_id = values.parse_text(record.task_id, "task_id")
    record.task_id = task_id and redact_id(task_id)
    query = (record.query or "").strip()
    record.query = redact_text(query, max_length) or None
    if query and record.query != query and not task_id:
        record.task_id = format_surrogate_id(compute_request_key(query))
