import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest

from skillwinnow.core.errors import InputError
from skillwinnow.core.paths import get_data_directory
from skillwinnow.models.embeddings import ENGLISH_MODEL, load_embedder
from skillwinnow.models.hub import fetch_model_directory

TEXTS = ["book a flight", "reserve a plane ticket", "bake sourdough bread"]
EMBED = """
import sys
from skillwinnow.models.embeddings import load_embedder
load_embedder(["a"])
if embedder := load_embedder(["b"]):
    print(embedder.embed([f"text {i}" for i in range(120)]).sum(), "onnxruntime" in sys.modules)
"""


def start_embedding_process(**environment):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", EMBED], env=os.environ | environment, **pipes)


def test_embed_is_independent_of_batch():
    embedder = load_embedder(TEXTS)
    vectors = embedder.embed([*TEXTS, TEXTS[0], "", "\ud800", "long " * 100_000])
    assert vectors.dtype == np.float32
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1)
    assert vectors[0] @ vectors[1] > 0.5 > 0.3 > vectors[0] @ vectors[2]
    assert (vectors[0] == vectors[3]).all()
    assert (vectors[1] == embedder.embed_uncached([TEXTS[1]])[0]).all()


def test_english_model_does_not_support_other_scripts():
    embedder = load_embedder(TEXTS)
    assert embedder.supports_text("Réserver a flight to 北京 for tomorrow")
    assert not embedder.supports_text("帮我把这个 PDF 转成表格")
    assert not embedder.supports_text("Забронировать билет")
    assert embedder.embed_supported(["订机票", "flight"]).any(axis=1).tolist() == [False, True]


def test_cache_is_shared_and_avoids_loading_model():
    load_embedder(TEXTS)
    cold = [
        process.communicate()[0].split()
        for process in [start_embedding_process(), start_embedding_process()]
    ]
    warm = start_embedding_process().communicate()[0].split()
    assert cold[0][0] == cold[1][0] == warm[0]
    assert warm[1] == "False"


def test_embed_recovers_from_corrupt_cache():
    embedder = load_embedder(TEXTS)
    before = embedder.embed(TEXTS)
    (file,) = get_data_directory("cache", "embeddings").iterdir()
    file.write_bytes(b"not a database" * 100)
    assert (embedder.embed(TEXTS) == before).all()


def test_unreachable_hub_logs_one_warning(tmp_path):
    with socket.socket() as closed:  # bound, but not listening
        closed.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{closed.getsockname()[1]}"
        process = start_embedding_process(
            HF_HUB_CACHE=str(tmp_path), HF_ENDPOINT=endpoint, NO_PROXY="127.0.0.1"
        )
        out, err = process.communicate(timeout=60)
    assert (process.returncode, out) == (0, "")
    assert err.count("comparing words only") == 1


def test_environment_overrides_configured_model(monkeypatch):
    assert load_embedder(TEXTS, "None") is None
    monkeypatch.setenv("SKILLWINNOW_EMBEDDINGS", "none")
    assert load_embedder(TEXTS, ENGLISH_MODEL) is None


def test_hosted_model_uses_pydantic_ai(monkeypatch):
    from pydantic_ai import embeddings

    class Letters(embeddings.TestEmbeddingModel):
        async def embed(self, inputs, **options):
            result = await super().embed(inputs, **options)
            result.embeddings = [[text.count(c) for c in "abcdefgh"] for text in inputs]
            return result

    with pytest.raises(InputError, match="nobody:nothing"):
        load_embedder(TEXTS, "nobody:nothing").embed(TEXTS)
    monkeypatch.setattr(embeddings, "infer_embedding_model", lambda *_, **__: Letters())
    embedder = load_embedder(TEXTS, "provider:letters")
    first, second, third = embedder.embed(["abc", "cab", "ghh"])
    assert embedder.supports_text("中文")
    assert first @ second > 0.99 > first @ third


def test_safetensors_directory_runs_as_bert(tmp_path):
    """With attention and feed-forward weights at zero, BERT only normalizes its embeddings."""
    table = np.random.default_rng(0).normal(size=(30522, 8))
    tensors = {"embeddings.word_embeddings.weight": table}
    for name in ("position", "token_type"):
        tensors[f"embeddings.{name}_embeddings.weight"] = np.zeros((512, 8))
    layer = "encoder.layer.0."
    for name in ("embeddings", layer + "attention.output", layer + "output"):
        tensors |= {f"{name}.LayerNorm.weight": np.ones(8), f"{name}.LayerNorm.bias": np.zeros(8)}
    linear = [f"attention.self.{part}" for part in ("query", "key", "value")]
    for name in [*linear, "attention.output.dense", "intermediate.dense", "output.dense"]:
        tensors |= {f"{layer}{name}.weight": np.zeros((8, 8)), f"{layer}{name}.bias": np.zeros(8)}
    header, data = {}, b""
    for name, tensor in tensors.items():
        span = [len(data), len(data) + tensor.size * 4]
        header[name] = {"dtype": "F32", "shape": tensor.shape, "data_offsets": span}
        data += tensor.astype("<f4").tobytes()
    header = json.dumps(header).encode()
    (tmp_path / "model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + data)
    config = {"num_hidden_layers": 1, "num_attention_heads": 2, "layer_norm_eps": 1e-12}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "bert", **config}))
    (tmp_path / "tokenizer.json").symlink_to(
        fetch_model_directory(ENGLISH_MODEL) / "tokenizer.json"
    )

    first, second, third = load_embedder(TEXTS, str(tmp_path)).embed(["red cat", "cat red", "dog"])
    assert first @ second > 0.9999 > first @ third
    assert abs(first.sum()) < 1e-4
