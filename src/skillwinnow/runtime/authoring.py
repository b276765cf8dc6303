"""The interface for skill authors: `Skill`, `Context` and `SkillError`."""

import socket
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path
from threading import Lock
from typing import Any

from skillwinnow.runtime.execution import protocol


class SkillError(Exception):
    """An expected failure of a skill.

    Args:
        message: The message that the caller receives.
        transient: Whether the call had no side effects and can be retried.
        details: Additional lines for the caller.
    """

    def __init__(self, message: str, *, transient: bool = False, details: Iterable[str] = ()):
        super().__init__(message)
        self.transient = transient
        self.details = [str(detail) for detail in details]


class Context:
    """Gives one call access to its dependencies, the language model and shared data.

    Attributes:
        data: A persistent directory that the library's skills share.
        has_model: Whether `ask` has a language model.
    """

    def __init__(self, channel: socket.socket, data: Path, has_model: bool):
        self.data = data
        self.has_model = has_model
        self._channel: socket.socket | None = channel
        self._lock = Lock()

    def call(self, name: str, payload: Mapping[str, Any] | None = None) -> Any:
        """Call a dependency.

        Args:
            name: A skill that the manifest lists under `dependencies`.
            payload: The dependency's input.

        Returns:
            The dependency's output.

        Raises:
            SkillError: The dependency is not declared, or failed.
        """
        return self._send_request(protocol.DependencyRequest(name, payload))

    async def acall(self, name: str, payload: Mapping[str, Any] | None = None) -> Any:
        """Call a dependency asynchronously. See `call`."""
        import asyncio

        return await asyncio.to_thread(self.call, name, payload)

    def ask(self, prompt: str) -> str:
        """Return the language model's response to `prompt`.

        Raises:
            SkillError: No model is configured, or its provider failed.
        """
        return str(self._send_request(protocol.ModelRequest(prompt)))

    def close(self) -> None:
        """Invalidate the context, so that a leftover thread cannot interfere with the next call."""
        with self._lock:
            self._channel = None

    def _send_request(self, request: protocol.DependencyRequest | protocol.ModelRequest) -> Any:
        with self._lock:
            if self._channel is None:
                raise SkillError("the call that this context belongs to has ended")
            self._channel.sendall(protocol.encode_value(request) + b"\n")
            reply = protocol.decode_message(protocol.receive_line(self._channel))
        if isinstance(reply, protocol.Failed):
            # Never transient: the calling skill may already have had side effects.
            raise SkillError(reply.failure.message, details=reply.failure.details)
        assert isinstance(reply, protocol.Succeeded)
        return reply.output


class Skill(ABC):
    """Base class for a skill with state. One instance serves many calls, one at a time."""

    @abstractmethod
    def execute(self, payload: dict[str, Any], context: Context) -> Any:
        """Handle one call. An override may be `async def`.

        Args:
            payload: The validated input, with defaults applied.
            context: Access to dependencies, the language model and shared data.

        Returns:
            A JSON-serializable output.
        """
