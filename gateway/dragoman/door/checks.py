"""Checks that several parts of the door make."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from yarl import URL

from dragoman.errors import ConfigError, GatewayError, refusal

_HEADER_NAME = re.compile(r"[0-9A-Za-z_.-]+")  # what both HTTP and gRPC take

# These describe one connection or one body, and the gateway makes its own of both.
_OWN_HEADERS = frozenset(
    {
        "accept-encoding",
        "connection",
        "content-encoding",
        "content-length",
        "content-type",
        "expect",
        "host",
        "keep-alive",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    }
)


@contextmanager
def setting(key: str) -> Iterator[None]:
    """Names the key in a ConfigError from the block."""
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{key}: {error}") from None


def check_header_name(name: str) -> None:
    if not _HEADER_NAME.fullmatch(name):
        raise ConfigError(f'"{name}" is not a header name. Use letters, digits and hyphens.')
    if name.lower() in _OWN_HEADERS:
        raise ConfigError(f"{name} belongs to one connection and cannot be passed on. Remove it.")


def is_header_text(value: str) -> bool:
    return value.isascii() and value.isprintable()


def web_url(text: str) -> URL:
    try:
        url = URL(text)
        if url.scheme in ("http", "https") and url.host and url.port:
            return url
    except ValueError:
        pass
    raise ConfigError(f'"{text}" is not a URL. Write it as https://HOST or http://HOST:PORT.')


def unauthenticated(message: str) -> GatewayError:
    error = refusal("invalid_api_key", message)
    error.challenge = 'Bearer realm="dragoman"'
    return error
