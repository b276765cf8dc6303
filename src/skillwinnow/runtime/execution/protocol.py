"""The protocol between the runtime and a worker: alternating lines of JSON on a socket."""

import socket
from pathlib import PurePath
from typing import Any

from msgspec import Struct, json

from skillwinnow.runtime.result import Failure

MAX_MESSAGE_BYTES = 64 << 20
RECEIVE_BUFFER_SIZE = 1 << 16
ENCODING_ERRORS = (TypeError, ValueError, RecursionError)


class Ready(Struct, tag=True, array_like=True):
    """The worker has loaded its skill."""


class Succeeded(Struct, tag=True, array_like=True):
    """The output of a call or of a worker's request."""

    output: Any
    byte_count: int = 0


class Failed(Struct, tag=True, array_like=True):
    """The failure of a call or of a worker's request."""

    failure: Failure


class DependencyRequest(Struct, tag=True, array_like=True):
    """A skill calls one of its dependencies."""

    skill: str
    payload: Any


class ModelRequest(Struct, tag=True, array_like=True):
    """A skill prompts the language model."""

    prompt: str


Message = Ready | Succeeded | Failed | DependencyRequest | ModelRequest


def convert_to_builtin(value: Any) -> Any:
    """Convert a path, pydantic model or NumPy value. This is msgspec's `enc_hook`."""
    if isinstance(value, PurePath):
        return str(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} is not JSON serializable")


_encoder = json.Encoder(enc_hook=convert_to_builtin)
decode_message = json.Decoder(Message).decode


def encode_value(value: Any) -> bytes:
    """Encode `value` as one line of JSON within `MAX_MESSAGE_BYTES`, or raise `ENCODING_ERRORS`."""
    data = _encoder.encode(value)
    if len(data) > MAX_MESSAGE_BYTES:
        raise ValueError(
            f"JSON must be at most {MAX_MESSAGE_BYTES >> 20} MiB, got {len(data) >> 20} MiB"
        )
    return data


def encode_message(message: Message) -> bytes:
    """Encode `message` with its terminating newline."""
    return json.encode(message) + b"\n"


def receive_line(channel: socket.socket) -> bytes:
    """Block until one line arrives. Return empty bytes if the peer closed the socket."""
    chunks = [channel.recv(RECEIVE_BUFFER_SIZE)]
    while chunks[-1] and not chunks[-1].endswith(b"\n"):
        chunks.append(channel.recv(RECEIVE_BUFFER_SIZE))
    return b"".join(chunks) if chunks[-1] else b""
