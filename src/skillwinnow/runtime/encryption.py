"""Local keys, and encryption of the inputs and outputs that the runtime must restore verbatim."""

import os
from contextlib import suppress
from tempfile import NamedTemporaryFile

from skillwinnow.core.paths import get_data_directory

_NONCE_LENGTH = 12


class DecryptionError(ValueError):
    """The data is truncated, or was encrypted with another key."""


def load_key(name: str) -> bytes:
    """Return the key in `SKILLWINNOW_HOME/<name>.key`, which is created on first use."""
    path = get_data_directory() / f"{name}.key"
    if not path.exists():
        with NamedTemporaryFile(dir=path.parent, buffering=0) as temporary:
            temporary.write(os.urandom(32))
            with suppress(FileExistsError):
                try:
                    path.hardlink_to(temporary.name)  # atomic, and the first process wins
                except OSError:  # the key exists by now, or the file system has no hard links
                    path.touch(0o600, exist_ok=False)
                    path.write_bytes(os.urandom(32))
    return path.read_bytes()


class Cipher:
    """AES-256-GCM with the key in `SKILLWINNOW_HOME/encryption.key`."""

    def __init__(self) -> None:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        self._aes = AESGCM(load_key("encryption"))

    def encrypt(self, plaintext: bytes) -> bytes:
        nonce = os.urandom(_NONCE_LENGTH)
        return nonce + self._aes.encrypt(nonce, plaintext, None)

    def decrypt(self, data: bytes) -> bytes:
        """Raise DecryptionError unless `data` came from `encrypt` with the same key."""
        from cryptography.exceptions import InvalidTag

        try:
            return self._aes.decrypt(data[:_NONCE_LENGTH], data[_NONCE_LENGTH:], None)
        except InvalidTag, ValueError:
            raise DecryptionError from None
