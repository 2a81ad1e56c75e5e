"""MCP's versions, reserved names and HTTP headers."""

import re
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

import msgspec
import pybase64

from dragoman_adapters.wire import json

STATELESS = "2026-07-28"
HANDSHAKE = "2025-11-25"
HANDSHAKE_VERSIONS = (HANDSHAKE, "2025-06-18", "2025-03-26")
VERSIONS = (STATELESS, *HANDSHAKE_VERSIONS)

IDENTITY = {"name": "dragoman", "version": version("dragoman")}

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
CLIENT_KEY = "io.modelcontextprotocol/clientInfo"
SERVER_KEY = "io.modelcontextprotocol/serverInfo"

HEADER_MISMATCH = -32020
UNSUPPORTED_VERSION = -32022

HeaderParameters = dict[str, tuple[str, ...]]  # header: the path of the argument that it mirrors

_ENCODED = re.compile(r"=\?base64\?(.*)\?=")
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def encode_header(value: str) -> str:
    if value.isascii() and value.isprintable() and value == value.strip() and not _ENCODED.fullmatch(value):
        return value
    return f"=?base64?{pybase64.b64encode_as_string(value.encode())}?="


def decode_header(value: str | None) -> str | None:
    """None if the header is absent or wrongly encoded."""
    if value is None or not (encoded := _ENCODED.fullmatch(value)):
        return value
    try:
        return pybase64.b64decode(encoded[1], validate=True).decode()
    except ValueError:
        return None


def header_parameters(schema: object) -> HeaderParameters:
    """The arguments that a tool's schema wants repeated in `Mcp-Param-*` headers."""
    return dict(_annotated(schema, ()))


def _annotated(schema: object, path: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
    if not isinstance(schema, dict):
        return
    if path and isinstance(name := schema.get("x-mcp-header"), str) and _TOKEN.fullmatch(name):
        yield f"Mcp-Param-{name}", path
    if isinstance(properties := schema.get("properties"), dict):
        for key, inner in properties.items():
            yield from _annotated(inner, (*path, key))


_any_decoder = msgspec.json.Decoder[Any]()


def parse(text: bytes | msgspec.Raw) -> Any:
    return json.decode(text, _any_decoder)


def mirrored_values(parameters: HeaderParameters, arguments: bytes) -> dict[str, str]:
    """What those headers must say, before `encode_header`."""
    values = {}
    parsed = parse(arguments) if parameters else None
    for header, path in parameters.items():
        value = parsed
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if isinstance(value, str | int | float):
            values[header] = value if isinstance(value, str) else json.encode(value).decode()
    return values
