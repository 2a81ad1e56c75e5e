"""The gateway's secret, behind keyed hashes and sealed values."""

import os
import secrets
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from blake3 import blake3
from msgspec import msgpack

from dragoman.errors import ConfigError
from dragoman.store.store import is_postgresql

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

_NONCE_BYTES = 12


class Secret:
    def __init__(self, text: str) -> None:
        self._digest_key = blake3(text.encode(), derive_key_context="dragoman digest 1").digest()
        self._seal_key = blake3(text.encode(), derive_key_context="dragoman seal 1").digest()

    @classmethod
    def for_store(cls, store: str) -> Self:
        """From DRAGOMAN_SECRET, else from a file beside the store, which is made on first use."""
        if text := os.environ.get("DRAGOMAN_SECRET", "").strip():
            if len(text) < 16:
                raise ConfigError("DRAGOMAN_SECRET is too short. Use 16 random characters or more.")
            return cls(text)
        if is_postgresql(store):
            raise ConfigError("A PostgreSQL store needs DRAGOMAN_SECRET, the same for every replica.")
        path = Path(f"{Path(store).expanduser().resolve()}.secret")
        if not path.exists() or not path.stat().st_size:
            with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
                print(secrets.token_urlsafe(32), file=file, flush=True)
                os.fsync(file)
        return cls(path.read_text().strip())

    def digest(self, purpose: str, *values: str | bytes) -> str:
        """32 hex digits that nobody can work out without the secret."""
        return blake3(msgpack.encode((purpose, values)), key=self._digest_key).hexdigest(16)

    def seal(self, plain: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, plain, None)

    def unseal(self, sealed: bytes) -> bytes:
        return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)

    @cached_property
    def _cipher(self) -> "ChaCha20Poly1305":
        from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

        return ChaCha20Poly1305(self._seal_key)
