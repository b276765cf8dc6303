"""Extract scores from evaluation events, annotations and the attributes of a span."""

import re
from collections.abc import Iterator
from typing import Any

from skillwinnow.runs.episodes.episode import Episode
from skillwinnow.runs.readers.traces.span import Span
from skillwinnow.runs.settings import LogSettings

_EVALUATION_NAME = re.compile(r"(?:(trace|session)\.)?(evaluation|annotation)s\.\d+\.\2\.name")
_OUTCOME_ATTRIBUTES = {"task_success": ("task_success", "task.success"), "reward": ("reward",)}


def build_verdict(target_id: object, name: object, value: Any, score_id: object) -> Episode:
    """Return one score for the trace, session or response with the id `target_id`."""
    verdict = Episode(str(target_id), "verdict")
    verdict.add_score(name, value, score_id)
    return verdict


def extract_verdicts(span: Span) -> Iterator[Episode]:
    """Yield the evaluations on `span`. They apply to the trace that it links to, if any."""
    trace_id = span.linked_trace_id or span.trace_id
    if name := span.get_attribute("gen_ai.evaluation.name"):
        value = span.get_attribute("gen_ai.evaluation.score.value", "gen_ai.evaluation.score.label")
        if target_id := trace_id or span.get_text("gen_ai.response.id"):
            yield build_verdict(target_id, name, value, span.id)
    for key, name in span.attributes.items():
        if key.endswith("ion.name") and (match := _EVALUATION_NAME.fullmatch(key)):
            prefix = key.removesuffix("name")
            value = span.get_attribute(f"{prefix}score", f"{prefix}label")
            session_id = span.get_text("session.id") if match[1] == "session" else None
            if target_id := session_id or trace_id:
                yield build_verdict(target_id, name, value, span.id)


def add_attribute_scores(episode: Episode, span: Span, settings: LogSettings) -> None:
    """Add outcomes that the application wrote as attributes or metadata."""
    for name, keys in _OUTCOME_ATTRIBUTES.items():
        value = span.get_attribute(*keys)
        episode.add_score(name, span.metadata.get(name) if value is None else value)
    if settings.score:
        episode.add_score(settings.score, span.find_field(settings.score))
