"""Model2Vec static embeddings: a text's vector is the mean of its distinct tokens' vectors.

The model2vec package takes longer to import than a prompt hook may run, so this reads its format.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from skillwinnow.models.tensors import Vectors, map_tensors, normalize_rows


class StaticEncoder:
    """The Model2Vec model in `directory`, with memory-mapped weights.

    Raises:
        OSError: A file is missing.
        ValueError: A file is malformed, or the model's vocabulary is quantized.
    """

    def __init__(self, directory: Path):
        tensors, _ = map_tensors(directory / "model.safetensors")
        if tensors.keys() != {"embeddings"}:
            raise ValueError(f"expected only the tensor 'embeddings', got {sorted(tensors)}")
        self._token_vectors = tensors["embeddings"]
        tokenizer = Tokenizer.from_file(directory / "tokenizer.json")
        tokenizer.truncation = None
        tokenizer.padding = None
        self.tokenizer = tokenizer.compile()

    def __call__(self, texts: Sequence[str]) -> Vectors:
        """Return a unit vector for each text, or a zero vector if it has no tokens."""
        sums = np.zeros((len(texts), self._token_vectors.shape[1]), np.float32)
        for row, text in zip(sums, texts, strict=True):
            # Without repeats, so that pasted logs or tables do not dominate a request.
            token_ids = sorted(set(self.tokenizer.encode(text, add_special_tokens=False).ids))
            self._token_vectors[token_ids].sum(axis=0, dtype=np.float32, out=row)
        return normalize_rows(sums)
