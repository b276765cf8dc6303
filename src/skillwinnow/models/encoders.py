"""Local and hosted sentence encoders."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skillwinnow.core.errors import InputError
from skillwinnow.models.hub import POOLING_CONFIG, find_weights
from skillwinnow.models.llm import run_blocking, translate_provider_errors
from skillwinnow.models.pooling import pool_tokens, read_pooling_modes
from skillwinnow.models.static import StaticEncoder
from skillwinnow.models.tensors import Vectors
from skillwinnow.models.text import NON_LATIN_LETTER

_MAX_TOKENS = 256
_VOCABULARY_SAMPLE_SIZE = 1000
# English vocabularies have a few percent of non-Latin tokens, mostly single characters.
_MIN_NON_LATIN_FRACTION = 0.15


def import_onnx_runtime() -> Any:
    """Return the `onnxruntime` module, with its telemetry disabled."""
    # Official builds upload telemetry unless this is set before the library initializes.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # the calling program may have imported it first
    return onnxruntime


class LocalEncoder:
    """A sentence encoder in a directory, loaded on first use."""

    def __init__(self, directory: Path):
        self.directory = directory
        self._weights_path = find_weights(directory) or directory
        self._config = json.loads((directory / "config.json").read_bytes())
        model_type = self._config.get("model_type")
        self.is_static = model_type == "model2vec"
        if self._weights_path.suffix != ".onnx" and model_type not in ("bert", "model2vec"):
            raise OSError("only BERT and Model2Vec models can be run without ONNX weights")
        self._pooling_modes = read_pooling_modes(directory / POOLING_CONFIG)
        stat = self._weights_path.stat()
        self.identity = (
            f"{self._weights_path} {stat.st_size} {stat.st_mtime_ns} {self._pooling_modes}"
        )

    def __call__(self, texts: Sequence[str]) -> Vectors:
        if self.is_static:
            with self._translate_errors():
                return self._static_encoder(texts)
        # One text at a time: a quantized model scales a batch as a whole, which would make a
        # text's vector depend on its neighbours. It also avoids padding.
        with self._translate_errors():
            tokenizer, forward = self._tokenizer, self._forward

            def encode(text: str) -> Any:
                token_vectors = forward(np.array(tokenizer.encode(text).ids))
                return pool_tokens(token_vectors, self._pooling_modes)

            # Parallel over texts. BLAS threads on top of that would spin against each other.
            with self._limit_blas_threads():
                if len(texts) == 1:
                    return np.array([encode(texts[0])])
                with ThreadPoolExecutor(min(8, os.process_cpu_count() or 1)) as pool:
                    return np.array(list(pool.map(encode, texts)))

    def _limit_blas_threads(self) -> AbstractContextManager[Any]:
        if self._weights_path.suffix == ".onnx":
            return nullcontext()
        from threadpoolctl import threadpool_limits

        limiter: AbstractContextManager[Any] = threadpool_limits(1, "blas")
        return limiter

    @cached_property
    def latin_only(self) -> bool:
        """Whether the vocabulary has too few tokens of other scripts to represent them."""
        with self._translate_errors():
            vocabulary = json.loads((self.directory / "tokenizer.json").read_bytes())["model"][
                "vocab"
            ]
            stride = max(1, len(vocabulary) // _VOCABULARY_SAMPLE_SIZE)
            # Decoded, because byte-level vocabularies store every script in Latin letters.
            tokens = [
                self._tokenizer.decode([index]) for index in range(0, len(vocabulary), stride)
            ]
        non_latin_count = sum(1 for token in tokens if NON_LATIN_LETTER.search(token))
        return non_latin_count < _MIN_NON_LATIN_FRACTION * len(tokens)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            cause = f"{type(error).__name__}: {error}"
            raise InputError(f"this model cannot be loaded: {cause}", self.directory) from None

    @cached_property
    def _static_encoder(self) -> StaticEncoder:
        return StaticEncoder(self.directory)

    @cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import Tokenizer, Truncation

        if self.is_static:
            return self._static_encoder.tokenizer
        tokenizer = Tokenizer.from_file(self.directory / "tokenizer.json")
        max_tokens = min(_MAX_TOKENS, self._config.get("max_position_embeddings", _MAX_TOKENS))
        tokenizer.truncation, tokenizer.padding = Truncation(max_tokens), None
        return tokenizer.compile()

    @cached_property
    def _forward(self) -> Callable[[NDArray[np.int64]], Any]:
        if self._weights_path.suffix != ".onnx":
            from skillwinnow.models.bert import Bert

            return Bert(self._weights_path, self._config)
        onnxruntime = import_onnx_runtime()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        session = onnxruntime.InferenceSession(
            self._weights_path, options, ["CPUExecutionProvider"]
        )
        input_names = [item.name for item in session.get_inputs()]

        def forward(tokens: NDArray[np.int64]) -> Any:
            ids = tokens[None]
            inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            return session.run(None, {name: inputs[name] for name in input_names})[0][0]

        return forward


class HostedEncoder:
    """An embedding model that pydantic-ai supports, such as `openai:text-embedding-3-small`."""

    latin_only = False
    is_static = False
    directory = None

    def __init__(self, name: str):
        self.identity = name

    def __call__(self, texts: Sequence[str]) -> Vectors:
        with translate_provider_errors(self.identity):
            from pydantic_ai.embeddings import Embedder, infer_embedding_model

            try:
                embedder = Embedder(infer_embedding_model(self.identity))
            except ValueError as error:
                raise InputError(f"model {self.identity}: {error}") from None
            return np.array(run_blocking(embedder.embed_documents(texts)).embeddings, np.float32)
