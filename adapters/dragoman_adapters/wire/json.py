"""Wire JSON, read so that a payload keeps its exact bytes."""

from codecs import BOM_UTF8
from collections.abc import Callable
from typing import TypeVar

import msgspec
import pybase64
from msgspec import Raw

from dragoman.errors import GatewayError, agent_fault, refusal

T = TypeVar("T")

ABSENT = Raw()  # the default of a `Raw` field
Members = dict[str, Raw]  # an object whose values stay unparsed

encode = msgspec.json.Encoder().encode
members_decoder = msgspec.json.Decoder(Members)


class WireError(ValueError):
    """A codec cannot read something. `from_caller` and `from_agent` say whose fault that is."""


class NotJsonError(WireError):
    pass


def decode(text: bytes | Raw, decoder: msgspec.json.Decoder[T]) -> T:
    try:
        if isinstance(text, bytes) and not text.isascii():
            text.decode()  # `Raw` would let invalid UTF-8 through
            text = text.removeprefix(BOM_UTF8)
        return decoder.decode(text)
    except msgspec.ValidationError as error:
        raise WireError(str(error)) from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise NotJsonError(str(error)) from error
    except RecursionError:
        raise WireError("JSON is nested too deeply (limits.nesting)") from None


def from_caller(read: Callable[..., T], *args: object) -> T:
    """Runs a decoder on what a caller sent."""
    try:
        return read(*args)
    except NotJsonError as error:
        raise refusal("malformed_json", f"The request is not valid JSON: {error}") from error
    except WireError as error:
        raise refusal("invalid_request", f"The request is not valid: {error}") from error


def from_agent(read: Callable[..., T], *args: object) -> T:
    """Runs a decoder on what an agent sent."""
    try:
        return read(*args)
    except WireError as error:
        raise nonsense(str(error)) from error


def nonsense(cause: str) -> GatewayError:
    return agent_fault("invalid_agent_response", f"The agent's answer cannot be read: {cause}")


def object_bytes(value: Raw, field: str) -> bytes:
    """An optional JSON object as the IR holds it: empty if absent or null."""
    if not value:
        return b""
    text = bytes(value)
    if text.startswith(b"{"):
        return text
    if text == b"null":
        return b""
    raise WireError(f"`{field}` must be an object")


def members(text: bytes | Raw) -> Members:
    """Splits an object, or the IR's empty bytes, one level deep."""
    return decode(text, members_decoder) if text else {}


_FROM_URL_SAFE = str.maketrans("-_", "+/", " \t\r\n=")


def decode_base64(text: str, field: str) -> bytes:
    """Takes either alphabet, padded or not, wrapped or not. Anything else is an error, never empty bytes."""
    try:
        try:
            return pybase64.b64decode(text, validate=True)
        except ValueError:
            if "=" in text.rstrip("= \t\r\n"):
                raise
            digits = text.translate(_FROM_URL_SAFE)
            return pybase64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
    except ValueError as error:
        raise WireError(f"`{field}` is not valid base64") from error
