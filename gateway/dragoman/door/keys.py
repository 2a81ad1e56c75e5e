"""API keys. The configuration holds only their hashes."""

import hashlib
import secrets

KEY_PREFIX = "dgm_"


def new_key() -> str:
    return KEY_PREFIX + secrets.token_urlsafe(32)


def hash_key(key: str) -> str:
    """A fast hash is enough, because a key is random and too long to guess."""
    return "sha256:" + hashlib.sha256(key.encode()).hexdigest()
