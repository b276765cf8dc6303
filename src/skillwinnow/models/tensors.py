"""Array helpers that depend only on NumPy, so that importing them is fast."""

import json
import mmap
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Vectors = NDArray[np.float32]
type Tensors = dict[str, NDArray[Any]]

_DTYPES = {"F16": "<f2", "F32": "<f4", "I8": "i1", "I32": "<i4", "I64": "<i8"}
_DTYPES |= {"U8": "u1", "U32": "<u4"}
_HEADER_LENGTH_BYTES = 8


def normalize_rows(vectors: Vectors) -> Vectors:
    """Scale each row to unit length. A zero row stays zero."""
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / norms.clip(1e-9), np.float32)


def map_tensors(path: Path | str) -> tuple[Tensors, dict[str, str]]:
    """Memory-map a safetensors file. The safetensors package would copy every tensor.

    Returns:
        The read-only tensors by name, and the file's metadata.

    Raises:
        OSError: The file cannot be read.
        ValueError: The file is malformed or truncated, or has an unsupported data type.
    """
    with Path(path).open("rb") as file:
        buffer = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    data_start = _HEADER_LENGTH_BYTES + int.from_bytes(buffer[:_HEADER_LENGTH_BYTES], "little")
    header = json.loads(bytes(buffer[_HEADER_LENGTH_BYTES:data_start]))
    tensors = {}
    try:
        metadata = header.pop("__metadata__", {})
        for name, layout in header.items():
            data = buffer[data_start:][slice(*layout["data_offsets"])]
            tensors[name] = np.frombuffer(data, _DTYPES[layout["dtype"]]).reshape(layout["shape"])
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"unsupported safetensors header: {error!r}") from None
    return tensors, metadata
