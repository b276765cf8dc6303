"""Find a model's files: in a directory, in the Hugging Face cache, or on the hub."""

import json
from importlib.util import find_spec
from pathlib import Path

from skillwinnow.core.progress import show_progress

ENGLISH_MODEL = "Xenova/all-MiniLM-L6-v2"
ENGLISH_SAFETENSORS = "sentence-transformers/all-MiniLM-L6-v2"  # the same model, not quantized
ENGLISH_STATIC = "minishlab/potion-base-8M"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# Thresholds and routing coefficients depend on these exact weights.
PINNED_REVISIONS = {
    ENGLISH_MODEL: "751bff37182d3f1213fa05d7196b954e230abad9",
    ENGLISH_SAFETENSORS: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    ENGLISH_STATIC: "bf8b056651a2c21b8d2565580b8569da283cab23",
    MULTILINGUAL: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
}
POOLING_CONFIG = "1_Pooling/config.json"
_ONNX_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_REQUIRED_FILES = ("config.json", "tokenizer.json")
_HUB_TIMEOUT_SECONDS = 5
_MAX_TRANSFER_TIMEOUT_SECONDS = 86_400


def has_onnx_runtime() -> bool:
    """Return whether ONNX Runtime is installed, without importing it."""
    return find_spec("onnxruntime") is not None


def list_supported_weights() -> tuple[str, ...]:
    """Return the weight files that this installation can run, fastest first."""
    return (*_ONNX_WEIGHTS, "model.safetensors") if has_onnx_runtime() else ("model.safetensors",)


def _list_model_weights(directory: Path) -> tuple[str, ...]:
    """Like `list_supported_weights`, without the ONNX export of a static model, which is slower."""
    is_static = (
        json.loads((directory / "config.json").read_bytes()).get("model_type") == "model2vec"
    )
    return ("model.safetensors",) if is_static else list_supported_weights()


def find_weights(directory: Path) -> Path | None:
    """Return the fastest supported weights in `directory`, or None if the model is incomplete."""
    if not all((directory / name).is_file() for name in _REQUIRED_FILES):
        return None
    paths = (directory / name for name in _list_model_weights(directory))
    return next((path for path in paths if path.is_file()), None)


def fetch_model_directory(name: str) -> Path:
    """Return a model's directory, downloading the model if it is not cached.

    Args:
        name: A directory, `owner/name` or `owner/name@revision`.

    Raises:
        OSError: The model is missing or incomplete. The hub client's errors also propagate.
    """
    if (directory := Path(name).expanduser()).is_dir():
        if not find_weights(directory):
            raise OSError(
                f"it needs {', '.join(_REQUIRED_FILES)} and {_describe_required_weights()}"
            )
        return directory.resolve()
    if name.startswith((".", "~")) or directory.is_absolute():
        raise OSError("no such directory")
    if name == ENGLISH_MODEL and not has_onnx_runtime():
        name = ENGLISH_SAFETENSORS
    repository, _, revision = name.partition("@")
    revision = revision or PINNED_REVISIONS.get(repository, "main")
    snapshot = _get_snapshot_path(repository, revision)
    return snapshot if find_weights(snapshot) else download_model(repository, revision)


def _describe_required_weights() -> str:
    if has_onnx_runtime():
        return f"one of {', '.join(list_supported_weights())}"
    return "model.safetensors, because ONNX Runtime is not installed"


def _get_snapshot_path(repository: str, revision: str) -> Path:
    # The cache's documented layout: importing the client takes longer than routing.
    from huggingface_hub.constants import HF_HUB_CACHE

    cached = Path(HF_HUB_CACHE, f"models--{repository.replace('/', '--')}")
    ref = cached / "refs" / revision
    return cached / "snapshots" / (ref.read_text().strip() if ref.is_file() else revision)


def download_model(repository: str, revision: str, weights: str | None = None) -> Path:
    """Download a model with the file `weights`, by default the fastest, and return its directory.

    Raises:
        OSError: The model has no supported weights. The hub client's errors also propagate.
    """
    from huggingface_hub import constants, hf_hub_download, model_info

    # Otherwise requests name the calling coding agent, and hf_xet reports transfer statistics.
    # HF_HUB_DISABLE_TELEMETRY is read at import, which the calling program may have done already.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    # A timeout of years, as set for a caching proxy, raises OverflowError in the HTTP client.
    for setting in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
        setattr(constants, setting, min(getattr(constants, setting), _MAX_TRANSFER_TIMEOUT_SECONDS))
    # A download retries for minutes when the network is down; this request does not.
    info = model_info(repository, revision=revision, timeout=_HUB_TIMEOUT_SECONDS)
    files = {file.rfilename for file in info.siblings or []}
    with show_progress(f"Downloading {repository}"):
        directory = Path(hf_hub_download(repository, "config.json", revision=revision)).parent
        candidates = [weights] if weights else _list_model_weights(directory)
        weights = next((file for file in candidates if file in files), None)
        if weights is None:
            raise OSError(f"it needs {_describe_required_weights()}")
        for file in (*files & {POOLING_CONFIG}, weights, "tokenizer.json"):
            hf_hub_download(repository, file, revision=revision)
    return directory
