"""The two slots for what one side has no field for: `_meta.dragoman` in MCP, and "dragoman/mcp" in IR metadata."""

from typing import TypeVar

import msgspec
from msgspec import Raw

from dragoman.payload import is_json
from dragoman_adapters.wire import json

T = TypeVar("T")

META_KEY = "dragoman"
IR_KEY = "dragoman/mcp"

_ONE_HOP = ("io.modelcontextprotocol/", "progressToken", "traceparent", "tracestate", "baggage")


class Record(msgspec.Struct, omit_defaults=True, kw_only=True):
    """Carried JSON stands in these as a string, which no SDK on the way can round or reorder."""


def object_text(text: str) -> bytes:
    """Checks a carried JSON object before it enters the IR."""
    encoded = text.encode()
    if encoded and not (encoded.lstrip().startswith(b"{") and is_json(encoded)):
        raise json.WireError("carried metadata must be a JSON object")
    return encoded


def take(metadata: bytes, decoder: msgspec.json.Decoder[T]) -> tuple[T | None, bytes]:
    """Splits IR metadata into what this adapter kept there, and the rest."""
    if IR_KEY.encode() not in metadata:
        return None, metadata
    try:
        members = json.members(metadata)
        kept = json.decode(members.pop(IR_KEY), decoder)
    except (KeyError, json.WireError):
        return None, metadata
    return kept, json.encode(members) if members else b""


def keep(value: object, metadata: bytes = b"") -> bytes:
    return json.encode({**json.members(metadata), IR_KEY: value})


class _KeptMeta(msgspec.Struct, forbid_unknown_fields=True):
    meta: json.Members = msgspec.field(name="_meta")


_kept_meta_decoder = msgspec.json.Decoder(_KeptMeta)


def _end_to_end(meta: json.Members) -> dict[str, Raw]:
    return {key: value for key, value in meta.items() if not key.startswith(_ONE_HOP)}


def keep_meta(meta: json.Members, metadata: bytes = b"") -> bytes:
    """Adds to IR metadata those keys of a request's or result's `_meta` that are meant for the far end."""
    others = _end_to_end(meta)
    return keep(_KeptMeta(others), metadata) if others else metadata


def take_meta(metadata: bytes) -> tuple[dict[str, object], bytes]:
    kept, rest = take(metadata, _kept_meta_decoder)
    if kept is None or META_KEY in kept.meta:
        return {}, metadata
    return {**_end_to_end(kept.meta)}, rest
