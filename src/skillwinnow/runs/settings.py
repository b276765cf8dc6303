"""Options for reading logs: the [logs] table of skillwinnow.toml, and its overrides."""

import math
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

from msgspec import structs

from skillwinnow.core.config import LogOptions
from skillwinnow.core.errors import InputError
from skillwinnow.runs.parsing import values

if TYPE_CHECKING:
    from skillwinnow.library import Library

# The keys or columns that mark a step as failed, with a flag or an error message.
ERROR_KEYS = ("failed", "is_error", "error")
# The fields that a column can be mapped to, and the names that need no mapping.
DEFAULT_COLUMN_NAMES = {
    "run_id": ("run_id", "trace_id", "episode_id", "conversation_id", "session_id", "run"),
    "skill": ("skill", "skill_name", "tool", "tool_name"),
    "status": ("status", "step_status"),
    "failed": ERROR_KEYS,
    "step": ("step", "step_index"),
    "task_id": ("task_id",),
    "task_type": ("task_type",),
    "timestamp": ("timestamp",),
    "task_success": ("task_success",),
    "score": ("score",),
    "query": ("query",),
    "model": ("model",),
    "available": ("available",),
    "steps": ("steps",),
    "version": ("version",),
    "duration_ms": ("duration_ms",),
    "tokens": ("tokens",),
    "cost": ("cost",),
    "tools": ("tools",),
}
# Only these names imply that higher is better: `hallucination: 1` is not a success.
DEFAULT_SCORE_NAMES = ("task_success", "reward")
SCORE_FIELD_NAME = ""  # the stored score name of the `score` field of a record or table


class LogSettings(LogOptions, frozen=True):
    """Validated options for reading logs."""

    def __post_init__(self) -> None:
        if not math.isfinite(self.threshold or 0):
            raise InputError(f"threshold must be a finite number, got {self.threshold}")
        for field in self.columns.keys() - DEFAULT_COLUMN_NAMES.keys():
            if close_matches := get_close_matches(field, DEFAULT_COLUMN_NAMES, 1):
                hint = f"did you mean {close_matches[0]}?"
            else:
                hint = f"the fields are {', '.join(DEFAULT_COLUMN_NAMES)}"
            raise InputError(f"unknown field {field!r} in the mapping FIELD=COLUMN; {hint}")

    def __repr__(self) -> str:
        """The store hashes this text, so a field added after format 1 appears only if set."""
        return super().__repr__().replace(", loaders={}", "")

    @property
    def uses_native_outcome(self) -> bool:
        """Whether a run record's `score` and `task_success` are parsed without conversion."""
        is_unit_threshold = 0 < (self.threshold or 1) <= 1
        return self.score in (None, "score") and is_unit_threshold and not self.lower_is_better

    def find_column(self, field: str, keys: Iterable[str], *fallback_names: str) -> str | None:
        """Return the entry of `keys` that is mapped to `field` or has one of its default names."""
        if field in self.columns:
            names = [self.columns[field]]
        else:
            names = [*DEFAULT_COLUMN_NAMES[field], *fallback_names]
        keys_by_normalized = {values.normalize_key(key): key for key in keys}
        for name in map(values.normalize_key, names):
            if name in keys_by_normalized:
                return keys_by_normalized[name]
        return None

    def find_score_key(self, keys: Iterable[str]) -> str | None:
        """Return the key that matches the selected score, or None."""
        if not self.score:
            return None
        requested = values.normalize_key(self.score)
        return next(
            (key for key in keys if values.normalize_key(key or "score") == requested), None
        )

    def compute_outcome(
        self, scores: Mapping[str, Mapping[str, Any]]
    ) -> tuple[bool | None, float | None]:
        """Return `task_success` and `score` from the mean of the selected score."""
        if self.score:
            name = self.find_score_key(scores)
        else:
            default_names = (SCORE_FIELD_NAME, *DEFAULT_SCORE_NAMES)
            name = next((name for name in default_names if name in scores), None)
        if name is None:
            return None, None
        label = name or "score"
        parsed_values = [_parse_score_value(value, label) for value in scores[name].values()]
        numbers = [value for value in parsed_values if value is not None]
        if not numbers:
            return None, None
        mean = sum(numbers) / len(numbers)
        if self.threshold is not None:
            is_success = mean <= self.threshold if self.lower_is_better else mean >= self.threshold
            return is_success, None
        if not 0 <= mean <= 1:
            raise ValueError(f"{label} {mean:g} is not between 0 and 1; give --threshold")
        score = 1 - mean if self.lower_is_better else mean
        return (bool(score), None) if score in (0, 1) else (None, score)


def resolve_log_settings(
    library: Library | None, options: Mapping[str, Any], saved_settings: LogSettings
) -> LogSettings:
    """Merge `options`, the [logs] table and `saved_settings`, in that precedence."""
    configured = LogSettings() if library is None else _read_configured_settings(library)
    explicit = LogSettings(**{key: value for key, value in options.items() if value is not None})
    score_layer = next((layer for layer in (explicit, configured) if layer.score), saved_settings)
    # A threshold belongs to its score, so a layer that names a score hides the thresholds below.
    threshold_layer = score_layer
    for layer in (explicit, configured):
        if layer is score_layer or layer.threshold is not None:
            threshold_layer = layer
            break
    outcomes = explicit.outcomes or configured.outcomes
    return LogSettings(
        score=score_layer.score,
        threshold=threshold_layer.threshold,
        lower_is_better=any(
            layer.lower_is_better for layer in (explicit, threshold_layer, score_layer)
        ),
        outcomes=str(outcomes) if outcomes else None,
        columns=configured.columns | explicit.columns,
        loaders=configured.loaders | explicit.loaders,
    )


def _read_configured_settings(library: Library) -> LogSettings:
    """Return the [logs] table, with `outcomes` resolved against the directory of its file."""
    settings = LogSettings(**structs.asdict(library.config.logs))
    if settings.outcomes and library.config.path:
        outcomes = library.config.path.parent / settings.outcomes
        return structs.replace(settings, outcomes=str(outcomes))
    return settings


def _parse_score_value(value: Any, name: str) -> float | None:
    try:
        return value if isinstance(value, bool) else values.parse_number(value, name)
    except ValueError:
        return values.parse_outcome(value, name)
