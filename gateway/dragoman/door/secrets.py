"""Secrets that the configuration points to."""

import os
from pathlib import Path

from dragoman.config.settings import SecretSource
from dragoman.errors import ConfigError


def read_secret(source: SecretSource) -> str:
    """The secret, without white space around it. The error names its place and never its value."""
    if source.env and not source.file:
        place, text = f"The variable {source.env}", os.environ.get(source.env, "")
    elif source.file and not source.env:
        place, text = f"The file {source.file}", _read_file(source.file)
    else:
        raise ConfigError('A secret has one source. Write { env = "NAME" } or { file = "PATH" }.')
    if not (secret := text.strip()):
        raise ConfigError(f"{place} holds nothing. Put the secret in it.")
    return secret


def _read_file(path: str) -> str:
    try:
        return Path(path).expanduser().read_text("utf-8-sig")
    except OSError as error:
        raise ConfigError(f"The file {path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"The file {path} is not UTF-8 text. Save it as UTF-8.") from None
