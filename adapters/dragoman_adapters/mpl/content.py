"""Between a list of parts and the one JSON value that MPL calls a payload."""

from collections.abc import Sequence

import msgspec
from msgspec import Raw

from dragoman.hashing import hash_json
from dragoman.payload import is_content, is_json, payload_of, pieces_of
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.mpl.envelope import CarriedPart, raw
from dragoman_adapters.wire import json

_text_decoder = msgspec.json.Decoder(str)


def to_payload(parts: Sequence[ir.Part], typed: bool) -> bytes:
    """Under an SType, the payload that was checked. Otherwise one value as it is, or any other number as an array."""
    if typed:
        return payload_of(parts)
    files = (part for part in parts if part.WhichOneof("content") in ("raw", "url"))
    values: list[object] = []
    for kind, content in pieces_of(parts):
        if kind in ("raw", "url"):
            file = next(files)
            named = {"media_type": file.media_type, "filename": file.filename}
            values.append({"bytes" if kind == "raw" else "url": content, **{k: v for k, v in named.items() if v}})
        else:
            values.append(content if kind == "text" else Raw(content))
    return json.encode(values[0] if len(values) == 1 else values)


def to_part(payload: Raw, typed: bool) -> ir.Part:
    """A string becomes text, unless a contract would then read it as other JSON. Any other value becomes data."""
    if memoryview(payload)[0] == ord('"'):
        text = json.decode(payload, _text_decoder)
        if not (typed and is_json(text)):
            return ir.Part(text=text)
    return ir.Part(data=bytes(payload))


def carry_parts(parts: Sequence[ir.Part], typed: bool) -> list[CarriedPart] | None:
    """The parts in full, or None if `to_part` makes the same of their payload."""
    if len(parts) == 1 and not (parts[0].metadata or parts[0].filename):
        part = parts[0]
        if part.HasField("text") and part.media_type in ("", "text/plain") and not (typed and is_json(part.text)):
            return None
        if part.data and part.media_type in ("", "application/json") and not part.data.startswith(b'"'):
            return None
    return list(map(carry_part, parts))


def carry_part(part: ir.Part) -> CarriedPart:
    carried = CarriedPart(media_type=part.media_type, filename=part.filename, metadata=raw(part.metadata))
    if kind := part.WhichOneof("content"):
        setattr(carried, kind, Raw(part.data) if kind == "data" else getattr(part, kind))
    return carried


def restore_parts(carried: Sequence[CarriedPart]) -> list[ir.Part]:
    return list(map(_restore_part, carried))


def _restore_part(carried: CarriedPart) -> ir.Part:
    metadata = json.object_bytes(carried.metadata, "dragoman: a part's metadata")
    part = ir.Part(media_type=carried.media_type, filename=carried.filename, metadata=metadata)
    if carried.data:
        part.data = bytes(carried.data)
    for kind in ("text", "raw", "url"):
        if (value := getattr(carried, kind)) is not None:
            setattr(part, kind, value)
    return part


def says_the_same(parts: Sequence[ir.Part], payload: Raw, typed: bool) -> bool:
    """Whether carried parts are those of this payload. If not, something on the way has changed it, and it wins."""
    ours, theirs = to_payload(parts, typed), bytes(payload)
    return ours == theirs or hash_json(ours) == hash_json(theirs)


def beyond_mpl(parts: Sequence[ir.Part]) -> str:
    """Names the content that one payload cannot hold, if there is any."""
    for part in filter(is_content, parts):
        if (kind := part.WhichOneof("content")) in ("raw", "url"):
            name = part.filename or part.media_type
            return ("a file" if kind == "raw" else "a link") + (f' ("{name[:100]}")' if name else "")
    pieces = pieces_of(parts)
    if len(pieces) > 1:
        return f"{len(pieces)} separate parts of text and JSON"
    return ""
