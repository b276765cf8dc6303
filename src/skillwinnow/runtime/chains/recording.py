"""The write-ahead record of one chain: its definition, its input and each call's output.

Resuming needs the exact values, so they cannot be masked. In format 2 each line is an encrypted
JSON entry in base64; in format 1 it is the JSON entry itself.
"""

import fcntl
import hashlib
import logging
import re
from base64 import b64decode, b64encode
from collections import Counter
from pathlib import Path
from typing import Any, Self

from msgspec import json

from skillwinnow.core.errors import InputError, RefusedError
from skillwinnow.core.jsonl import JsonlAppender, decode_valid_lines
from skillwinnow.library.versions import split_dependency
from skillwinnow.runtime.encryption import Cipher
from skillwinnow.runtime.execution.protocol import convert_to_builtin
from skillwinnow.runtime.outputs import evict_oldest_files
from skillwinnow.runtime.result import Result
from skillwinnow.runtime.run_log import generate_id

_MAX_TOTAL_BYTES = 1 << 30  # for all recordings of a library


class ChainRecording:
    """An exclusively locked recording, so that two processes cannot both repeat a step.

    Attributes:
        id: The chain id.
        chain: The latest definition of the chain.
        input: The chain's input.
        outputs: The output of each successful call, by its key from `compute_call_keys`.
    """

    def __init__(self, path: Path):
        self.id = path.stem
        self.chain: Any = None
        self.input: Any = None
        self.outputs: dict[str, Any] = {}
        self._interrupted_keys: set[str] = set()
        self._cipher = Cipher()
        self._file = JsonlAppender(path)
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._file.close()
            raise RefusedError(f"chain {self.id} is running in another process") from None

    @classmethod
    def create(cls, state_directory: Path, chain: Any, chain_input: Any) -> Self:
        """Start a recording with a new id."""
        chain_id = generate_id()
        if chain_id.startswith("0"):  # amortize the directory listing over sixteen chains
            evict_oldest_files(state_directory / "chains", _MAX_TOTAL_BYTES)
        recording = cls(state_directory / "chains" / f"{chain_id}.jsonl")
        recording._append_entry(format=2, chain=chain, input=chain_input)
        return recording

    @classmethod
    def open(cls, state_directory: Path, chain_id: str) -> Self:
        """Read an existing recording, or raise `InputError`."""
        path = state_directory / "chains" / f"{chain_id}.jsonl"
        if not re.fullmatch(r"[0-9a-f]+", chain_id) or not path.exists():
            raise InputError(f"no chain {chain_id!r} is recorded for this library")
        recording = cls(path)
        with path.open("rb") as file:
            for entry in decode_valid_lines(file, recording._decode_entry):
                recording._apply_entry(entry)
        if recording.chain is None:
            recording._file.close()
            raise InputError(
                "the recording is damaged, or needs the encryption.key of another SKILLWINNOW_HOME",
                path,
            )
        return recording

    def record_call_start(self, key: str) -> None:
        """Record that a call starts, and warn if an earlier attempt was interrupted."""
        if key in self._interrupted_keys:
            message = "step %s was interrupted and may have had side effects; calling it again"
            logging.getLogger(__name__).warning(message, _get_step_id(key))
        self._append_entry(key=key)

    def record_call_result(self, key: str, result: Result) -> None:
        self._append_entry(key=key, status=result.status, output=result.output, error=result.error)

    def record_revision(self, chain: Any) -> None:
        self._append_entry(chain=chain)

    def copy_outputs(self, source: Self, step_ids: set[str]) -> None:
        """Record the successful calls that `source` has for `step_ids`."""
        for key, output in source.outputs.items():
            if _get_step_id(key) in step_ids:
                self._append_entry(key=key, status="success", output=output)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def _append_entry(self, **entry: Any) -> None:
        ciphertext = self._cipher.encrypt(json.encode(entry, enc_hook=convert_to_builtin))
        self._file.append_line(b64encode(ciphertext))
        self._apply_entry(entry)

    def _decode_entry(self, line: bytes) -> Any:
        return json.decode(line if line.startswith(b"{") else self._cipher.decrypt(b64decode(line)))

    def _apply_entry(self, entry: dict[str, Any]) -> None:
        self.chain = entry.get("chain", self.chain)
        self.input = entry.get("input", self.input)
        key = entry.get("key")
        if not key:
            return
        status = entry.get("status")
        if status in (None, "timeout"):
            self._interrupted_keys.add(key)
        else:
            self._interrupted_keys.discard(key)
        if status == "success":
            self.outputs[key] = entry["output"]


def compute_call_keys(step_id: str, skill: str, payloads: list[Any]) -> list[str]:
    """Return a key for each call of a step, which depends on its payload and not on its index."""
    skill_name = split_dependency(skill)[0]
    occurrences: Counter[str] = Counter()
    keys = []
    for payload in payloads:
        data = json.encode([skill_name, payload], enc_hook=convert_to_builtin, order="sorted")
        digest = hashlib.sha256(data).hexdigest()[:24]
        occurrences[digest] += 1
        keys.append(f"{step_id}/{digest}/{occurrences[digest]}")
    return keys


def _get_step_id(key: str) -> str:
    return key.partition("/")[0]
