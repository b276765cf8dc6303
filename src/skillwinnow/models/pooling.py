"""Pool token vectors into one sentence vector, as a sentence-transformers model specifies."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

_POOLERS: dict[str, Callable[[Any], Any]] = {
    "cls": lambda tokens: tokens[0],
    "max": lambda tokens: tokens.max(axis=0),
    "mean": lambda tokens: tokens.mean(axis=0),
    "mean_sqrt_len_tokens": lambda tokens: tokens.sum(axis=0) / len(tokens) ** 0.5,
    "weightedmean": lambda tokens: np.average(tokens, axis=0, weights=range(1, len(tokens) + 1)),
    "lasttoken": lambda tokens: tokens[-1],
}
# Older sentence-transformers releases save one boolean per mode instead of `pooling_mode`.
_MODES_BY_FLAG = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}


def read_pooling_modes(config_path: Path) -> list[str]:
    """Return the modes in a pooling config, or mean pooling if the file does not exist.

    Raises:
        ValueError: The file is not JSON, or names an unknown mode.
    """
    config = json.loads(config_path.read_bytes()) if config_path.exists() else {}
    flagged = [mode for flag, mode in _MODES_BY_FLAG.items() if config.get(flag)]
    declared = config.get("pooling_mode") or flagged or "mean"
    modes = [declared] if isinstance(declared, str) else list(declared)
    for mode in modes:
        if mode not in _POOLERS:
            raise ValueError(f"pooling_mode must be one of {', '.join(_POOLERS)}, got {mode!r}")
    return modes


def pool_tokens(token_vectors: Any, modes: Sequence[str]) -> Any:
    """Concatenate the result of each mode over a (token count, dimension) array."""
    return np.concatenate([_POOLERS[mode](token_vectors) for mode in modes])
