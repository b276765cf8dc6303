import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from skillwinnow.core.errors import InputError
from skillwinnow.models import hub
from skillwinnow.models.encoders import LocalEncoder

# Each row has zero mean and unit variance, so layer normalization preserves it.
TOKEN_VECTORS = np.array([[1, -1, 1, -1], [1, 1, -1, -1], [-1, 1, 1, -1]])


@pytest.fixture
def write_model(tmp_path):
    """Write a BERT without layers, whose tokens are [UNK] and `words`."""

    def write(words=("one", "two"), dtype=np.float32, pooling=None, **config):
        tensors = {
            "embeddings.word_embeddings.weight": TOKEN_VECTORS,
            "embeddings.position_embeddings.weight": np.zeros((8, 4)),
            "embeddings.token_type_embeddings.weight": np.zeros((1, 4)),
            "embeddings.LayerNorm.weight": np.ones(4),
            "embeddings.LayerNorm.bias": np.zeros(4),
        }
        tensors = {name: tensor.astype(dtype) for name, tensor in tensors.items()}
        save_file(tensors, tmp_path / "model.safetensors")
        word_piece = {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {word: index for index, word in enumerate(["[UNK]", *words])},
        }
        defaults = {"model_type": "bert", "num_hidden_layers": 0, "layer_norm_eps": 1e-12}
        documents = {
            "config.json": defaults | config,
            "tokenizer.json": {
                "version": "1.0",
                "added_tokens": [],
                "pre_tokenizer": {"type": "Whitespace"},
                "model": word_piece,
            },
            hub.POOLING_CONFIG: pooling or {},
        }
        for name, document in documents.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(json.dumps(document))
        return tmp_path

    return write


def run_embedder(**environment):
    code = "from skillwinnow.models.embeddings import load_embedder as f; f(['a']).embed(['a'])"
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64])
def test_encoder_reads_float_types(write_model, dtype):
    assert np.allclose(LocalEncoder(write_model(dtype=dtype))(["one", "two"]), TOKEN_VECTORS[1:])


@pytest.mark.parametrize(
    ("pooling", "expected"),
    [
        (None, [0, 1, 0, -1]),
        ({"pooling_mode": "cls"}, [1, 1, -1, -1]),
        ({"pooling_mode_cls_token": True}, [1, 1, -1, -1]),
        ({"pooling_mode": "lasttoken"}, [-1, 1, 1, -1]),
        ({"pooling_mode": ["max", "mean"]}, [1, 1, 1, -1, 0, 1, 0, -1]),
    ],
)
def test_encoder_applies_pooling_config(write_model, pooling, expected):
    assert np.allclose(LocalEncoder(write_model(pooling=pooling))(["one two"])[0], expected)


def test_encoder_reports_missing_tensor(write_model):
    with pytest.raises(InputError, match="cannot be loaded"):
        LocalEncoder(write_model(num_hidden_layers=1, num_attention_heads=1))(["one"])


@pytest.mark.parametrize(("words", "expected"), [(["one", "two"], True), (["주문", "취소"], False)])
def test_encoder_detects_scripts_from_vocabulary(write_model, words, expected):
    assert LocalEncoder(write_model(words, vocab_size=32_000)).latin_only is expected


def test_default_model_runs_without_onnx_runtime(monkeypatch):
    texts = ["book a flight", "reserve a plane ticket", "bake sourdough bread"]
    default_vectors = LocalEncoder(hub.fetch_model_directory(hub.ENGLISH_MODEL))(texts)
    monkeypatch.setattr(hub, "has_onnx_runtime", lambda: False)
    directory = hub.fetch_model_directory(hub.ENGLISH_MODEL)
    assert directory.name == hub.PINNED_REVISIONS[hub.ENGLISH_SAFETENSORS]
    for actual, expected in zip(LocalEncoder(directory)(texts), default_vectors, strict=True):
        assert np.corrcoef(actual, expected)[0, 1] > 0.97


def test_onnx_runtime_is_imported_with_telemetry_disabled(tmp_path, write_model):
    directory = write_model()
    (directory / "model.onnx").touch()
    stub = "import os; raise ImportError(f\"disabled={os.getenv('ORT_DISABLE_TELEMETRY')}\")"
    (tmp_path / "onnxruntime.py").write_text(stub)
    process = run_embedder(
        PYTHONPATH=str(tmp_path), SKILLWINNOW_EMBEDDINGS=str(directory), ORT_DISABLE_TELEMETRY=""
    )
    assert "disabled=1" in process.stderr


def test_download_accepts_timeouts_beyond_the_socket_limit(tmp_path, write_model):
    files = {path.name: path.read_bytes() for path in write_model().iterdir() if path.is_file()}
    listing = json.dumps({"id": "owner/model", "siblings": [{"rfilename": n} for n in files]})

    class Handler(BaseHTTPRequestHandler):  # HTTP/1.0, so each request opens a connection
        def do_GET(self):
            name = self.path.rpartition("/")[2]
            content = files.get(name, listing.encode())
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("X-Repo-Commit", "0" * 40)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(content)

        def do_HEAD(self):
            self.do_GET()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        process = run_embedder(
            HF_HUB_CACHE=str(tmp_path / "hub"),
            HF_ENDPOINT=f"http://127.0.0.1:{server.server_port}",
            HF_HUB_ETAG_TIMEOUT="1500000000",
            HF_HUB_DOWNLOAD_TIMEOUT="1500000000",
            NO_PROXY="127.0.0.1",
            SKILLWINNOW_EMBEDDINGS="owner/model",
        )
        server.shutdown()
    assert process.returncode == 0, process.stderr
    assert list(tmp_path.glob("hub/*/snapshots/*/tokenizer.json"))


def test_hub_receives_only_a_request_for_the_pinned_revision(tmp_path):
    paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        run_embedder(
            HF_HOME=str(tmp_path),
            HF_ENDPOINT=f"http://127.0.0.1:{server.server_port}",
            NO_PROXY="127.0.0.1",
            SKILLWINNOW_EMBEDDINGS="multilingual",
        )
        server.shutdown()
    revision = hub.PINNED_REVISIONS[hub.MULTILINGUAL]
    assert paths == [f"/api/models/{hub.MULTILINGUAL}/revision/{revision}"]
