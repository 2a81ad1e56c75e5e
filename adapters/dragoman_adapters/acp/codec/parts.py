"""Message parts. They are read as dicts, because ACP keeps a part's unknown keys."""

from collections.abc import Iterable
from typing import Any

import msgspec
import pybase64
from msgspec import Raw, Struct
from yarl import URL

from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.acp.codec.carried import (
    KEY,
    NOTHING,
    Carried,
    Json,
    load_object,
    object_decoder,
    read_as,
    split_residue,
    with_residue,
)
from dragoman_adapters.wire import json
from dragoman_adapters.wire.json import WireError

TEXT = "text/plain"
JSON = "application/json"
_BYTES = "application/octet-stream"

_FIELDS = frozenset({"name", "content_type", "content", "content_encoding", "content_url", "metadata"})
_SOURCE = "content"  # in a residue: JSON as its sender laid it out
_IMPLIED_TYPE = {"text": TEXT, "data": JSON, None: TEXT}  # what an empty media type means in the IR

_any_json = msgspec.json.Decoder(Raw)


class _Citation(Struct, tag_field="kind", tag="citation"):
    start_index: int | None = None
    end_index: int | None = None
    url: str | None = None
    title: str | None = None
    description: str | None = None


class _Trajectory(Struct, tag_field="kind", tag="trajectory"):
    message: str | None = None
    tool_name: str | None = None
    tool_input: Json | None = None
    tool_output: Json | None = None


class _Fields(Struct):
    name: str | None = None
    content_type: str | None = TEXT
    content: str | None = None
    content_encoding: str | None = None
    content_url: str | None = None
    metadata: _Citation | _Trajectory | None = None


def decode_parts(parts: Iterable[Json], previous: ir.Part | None = None) -> list[ir.Part]:
    decoded = []
    for wire in parts:
        if (part := _decode_part(wire, previous)) is not None:
            decoded.append(previous := part)
    return decoded


def _decode_part(wire: Json, previous: ir.Part | None) -> ir.Part | None:
    try:
        fields = msgspec.convert(wire, _Fields)
    except msgspec.ValidationError as error:
        raise WireError(f"In a message part: {error}") from error
    carried = read_as(Carried, wire.get(KEY))
    if carried and carried.kind == "filler" and fields.content is None and fields.content_url is None:
        return None

    part = ir.Part()
    kind = _decode_content(part, fields, carried or NOTHING, previous)
    if carried and carried.media_type is not None and fields.content_type == _content_type(kind, carried.media_type):
        part.media_type = carried.media_type
    elif fields.content_type and fields.content_type != _IMPLIED_TYPE.get(kind):
        part.media_type = fields.content_type
    if fields.name:
        part.filename = fields.name
    residue = _residue(wire, fields, kind, has_carried=carried is not None)
    if residue or carried:
        part.metadata = with_residue(carried.metadata if carried else None, residue)
    return part


def _decode_content(part: ir.Part, fields: _Fields, carried: Carried, previous: ir.Part | None) -> str | None:
    """Sets the content, and returns which kind it is."""
    content = fields.content
    if fields.content_encoding not in (None, "plain", "base64"):
        raise WireError('`content_encoding` must be "plain" or "base64"')
    if fields.content_url is not None:
        if content is not None:
            raise WireError("A part has either `content` or `content_url`, not both")
        if not is_absolute_url(fields.content_url):
            raise WireError("`content_url` must be an absolute URL")
        part.url = fields.content_url
        return "url"
    if content is None:
        return None
    if fields.content_encoding == "base64":
        part.raw = json.decode_base64(content, "content")
        return "raw"
    if carried.kind == "url":
        part.url = content
        return "url"
    may_be_data = carried.kind == "data" if carried.kind else _expects_data(fields.content_type, previous)
    if may_be_data and (data := _json_value(content, strict=True)):
        part.data = data
        return "data"
    part.text = content
    return "text"


def _residue(wire: Json, fields: _Fields, kind: str | None, has_carried: bool) -> Json:
    residue = {}
    if not wire.keys() <= _FIELDS:
        residue = {key: value for key, value in wire.items() if key not in _FIELDS and not (key == KEY and has_carried)}
    if fields.metadata is not None:
        residue["metadata"] = wire["metadata"]
    if fields.name == "":
        residue["name"] = ""
    if fields.content_type == "" or (fields.content_type is None and kind != "text"):
        residue["content_type"] = fields.content_type  # "unknown", where absence would mean text
    if fields.content is None:
        if fields.content_encoding == "base64":
            residue["content_encoding"] = "base64"
    elif kind == "data" and _has_layout(fields.content):
        residue[_SOURCE] = fields.content
    return residue


def encode_parts(parts: Iterable[ir.Part], previous: ir.Part | None = None) -> list[Json]:
    encoded = []
    for part in parts:
        encoded.append(_encode_part(part, previous))
        previous = part
    return encoded


def _encode_part(part: ir.Part, previous: ir.Part | None) -> Json:
    kind = part.WhichOneof("content")
    media_type = part.media_type
    content_type = _content_type(kind, media_type)
    wire: Json = {
        "name": part.filename or None,
        "content_type": content_type,
        "content": None,
        "content_encoding": "plain",
        "content_url": None,
        "metadata": None,
    }
    carried = Carried()
    if kind == "text":
        wire["content"] = text = part.text
        if _expects_data(content_type, previous) and _json_value(text):
            carried.kind = "text"
    elif kind == "data":
        wire["content"] = part.data.decode()
        if not _expects_data(content_type, previous):
            carried.kind = "data"
    elif kind == "raw":
        wire["content"], wire["content_encoding"] = pybase64.b64encode_as_string(part.raw), "base64"
    elif kind == "url" and is_absolute_url(part.url):
        wire["content_url"] = part.url
    elif kind == "url":  # the SDK would refuse the whole run
        wire["content"], carried.kind = part.url, "url"

    if metadata := part.metadata:
        carried.metadata = _restore_residue(wire, part, metadata)
    if wire["content_type"] and media_type != ("" if content_type == _IMPLIED_TYPE.get(kind) else content_type):
        carried.media_type = media_type
    if carried != NOTHING:
        wire[KEY] = carried
    return wire


def _restore_residue(wire: Json, part: ir.Part, metadata: bytes) -> Json | None:
    """Puts ACP's own fields back, and returns the rest of the metadata."""
    rest, residue = split_residue(metadata, object_decoder)
    if residue is None:
        return rest
    key_is_needed = KEY in residue and rest is not None
    if key_is_needed or not all(_fits(key, value, wire, part) for key, value in residue.items()):
        return load_object(metadata)
    source = residue.pop(_SOURCE, None)
    if source is not None and (data := _json_value(source)) and _compact(data) == _compact(part.data):
        wire["content"] = source
    wire.update(residue)
    return rest


def _fits(key: str, value: Any, wire: Json, part: ir.Part) -> bool:
    """A residue may add to a part, but neither change its content nor make it unreadable."""
    match key:
        case "metadata":
            return read_as(_Fields, {key: value}) is not None
        case "name":
            return value == "" and not part.filename
        case "content_type":
            return value in ("", None) and not part.media_type and not part.data
        case "content_encoding":
            return value == "base64" and wire["content"] is None
        case "content":
            return isinstance(value, str) and bool(part.data)
        case "content_url":
            return False
    return key != KEY or read_as(Carried, value) is None


def _content_type(kind: str | None, media_type: str) -> str:
    return media_type or _IMPLIED_TYPE.get(kind, _BYTES)


def _is_json_type(content_type: str) -> bool:
    essence = content_type.partition(";")[0].strip().lower()
    return essence == JSON or essence.endswith("+json")


def _expects_data(content_type: str | None, previous: ir.Part | None) -> bool:
    if content_type == TEXT or not content_type or not _is_json_type(content_type):
        return False
    # After a piece of a JSON text comes another piece, even one that happens to parse alone.
    return previous is None or previous.media_type != content_type or not previous.HasField("text")


def _json_value(text: str, strict: bool = False) -> bytes | None:
    try:
        return bytes(_any_json.decode(text))
    except msgspec.DecodeError:
        return None
    except RecursionError:
        if strict:
            raise WireError("JSON content is nested too deeply (limits.nesting)") from None
        return None


def _has_layout(text: str) -> bool:
    """Whether some of the white space would not survive being spliced into an event."""
    return "\n" in text or "\r" in text or text[0].isspace() or text[-1].isspace()


def _compact(data: bytes) -> bytes:
    return msgspec.json.format(data, indent=-1)


def is_absolute_url(text: str) -> bool:
    try:
        url = URL(text)
        needs_host = url.scheme in ("http", "https", "ws", "wss", "ftp")
        return bool(url.scheme) and " " not in (url.host or "") and (bool(url.host) or not needs_host)
    except ValueError:
        return False
