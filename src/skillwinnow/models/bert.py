"""BERT in NumPy, for models without ONNX weights and Pythons without ONNX Runtime."""

from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (registers bfloat16 with NumPy)
import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file


class Bert:
    def __init__(self, safetensors: Path, config: dict[str, Any]):
        activation = config.get("hidden_act", "gelu")
        if not activation.startswith("gelu"):
            raise ValueError(f"hidden_act must be gelu without ONNX weights, got {activation!r}")
        self._config = config
        self._weights = {
            name.removeprefix("bert."): tensor.astype(np.float32, copy=False)
            for name, tensor in load_file(safetensors).items()
        }

    def __call__(self, tokens: NDArray[np.int64]) -> Any:
        """Return the last hidden state, with one row per token."""
        word, position, token_type = (
            self._weights[f"embeddings.{table}_embeddings.weight"]
            for table in ("word", "position", "token_type")
        )
        hidden = self._apply_layer_norm(
            "embeddings", word[tokens] + position[: len(tokens)] + token_type[0]
        )
        for layer_index in range(self._config["num_hidden_layers"]):
            layer = f"encoder.layer.{layer_index}"
            attended = self._apply_linear(
                f"{layer}.attention.output.dense", self._apply_attention(layer, hidden)
            )
            hidden = self._apply_layer_norm(f"{layer}.attention.output", hidden + attended)
            inner = self._apply_linear(f"{layer}.intermediate.dense", hidden)
            gelu = inner / 2 * (1 + np.tanh(0.7978846 * (inner + 0.044715 * inner * inner * inner)))
            hidden = self._apply_layer_norm(
                f"{layer}.output", hidden + self._apply_linear(f"{layer}.output.dense", gelu)
            )
        return hidden

    def _apply_attention(self, layer: str, hidden: Any) -> Any:
        query, key, value = (
            self._apply_linear(f"{layer}.attention.self.{part}", hidden)
            .reshape(len(hidden), self._config["num_attention_heads"], -1)
            .swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        scores = query @ key.swapaxes(1, 2) / query.shape[-1] ** 0.5
        weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
        return (
            (weights / weights.sum(axis=-1, keepdims=True) @ value)
            .swapaxes(0, 1)
            .reshape(hidden.shape)
        )

    def _apply_linear(self, name: str, hidden: Any) -> Any:
        return hidden @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]

    def _apply_layer_norm(self, name: str, hidden: Any) -> Any:
        standard_deviation = np.sqrt(
            hidden.var(axis=-1, keepdims=True) + self._config["layer_norm_eps"]
        )
        hidden = (hidden - hidden.mean(axis=-1, keepdims=True)) / standard_deviation
        return (
            hidden * self._weights[f"{name}.LayerNorm.weight"]
            + self._weights[f"{name}.LayerNorm.bias"]
        )
