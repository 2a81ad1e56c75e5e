"""`metadata["dragoman"]`: where what a dialect has no field for travels, and is restored from."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Raw

from dragoman_adapters.a2a.codec.reader import raw_decoder
from dragoman_adapters.a2a.codec.shapes import Shape
from dragoman_adapters.a2a.codec.struct_fit import Fit, fit, same_in_struct
from dragoman_adapters.wire import json

KEY = "dragoman"
_QUOTED_KEY = b'"dragoman"'

JsonText = Annotated[str, "JSON in a string, which an SDK's Struct leaves alone"]


class Carried(Shape):
    metadata: JsonText | None = None  # the rest of the metadata, exactly

    # On a part
    content: Literal["data", "none", "no-part"] | None = None  # what its text stands for
    data: JsonText | None = None
    media_type: str | None = None
    filename: str | None = None

    # On a message
    reference_task_ids: list[str] | None = None
    messages: JsonText | None = None  # those that were joined into it

    # On a request
    config: JsonText | None = None
    prelude: JsonText | None = None
    provenance: JsonText | None = None
    envelope_id: str | None = None

    # On an artifact update
    withdrawn: bool = False

    # On a task, and on the last event of a stream
    input_hash: str = ""
    output_hash: str = ""
    terminal_reason: str = ""
    error: dict[str, str] | None = None
    qom_report: dict[str, Any] | None = None


NOTHING = Carried()
_carried_decoder = msgspec.json.Decoder(Carried)


def pack(metadata: bytes, carried: Carried, through_struct: bool) -> Raw:
    """The IR's metadata with what is carried beside it."""
    if not metadata:
        return json.ABSENT if carried == NOTHING else Raw(b'{"dragoman":%b}' % json.encode(carried))
    altered = through_struct and fit(metadata) != Fit.EXACT
    if carried == NOTHING and not altered and _QUOTED_KEY not in metadata:
        return Raw(metadata)

    members = json.members(metadata)
    if altered or KEY in members or not members:
        carried = msgspec.structs.replace(carried, metadata=metadata.decode())
    if altered:
        members = {key: value for key, value in members.items() if fit(bytes(value)) != Fit.UNFIT}
    return Raw(metadata if carried == NOTHING else json.encode({**members, KEY: carried}))


def unpack(wire: Raw, field: str) -> tuple[bytes, Carried]:
    """The IR's metadata, and what was carried beside it. A slot that is malformed is ordinary metadata."""
    metadata = json.object_bytes(wire, field)
    if _QUOTED_KEY not in metadata:
        return metadata, NOTHING
    members = json.members(metadata)
    try:
        carried = json.decode(members.pop(KEY, json.ABSENT), _carried_decoder)
        if carried == NOTHING:
            return metadata, NOTHING
        if carried.metadata is not None:
            return _exact(json_object(carried.metadata), members), carried
    except json.WireError:
        return metadata, NOTHING
    return json.encode(members) if members else b"", carried


def _exact(original: bytes, seen: json.Members) -> bytes:
    """The original, except for what was changed on purpose since."""
    members = json.members(original)
    changed = {
        key: value
        for key, value in seen.items()
        if key not in members or not same_in_struct(bytes(value), bytes(members[key]))
    }
    return json.encode(members | changed) if changed else original


def json_value(text: str) -> bytes:
    """Carried JSON as the IR holds it, once it is known to be JSON."""
    return bytes(json.decode(text.encode(), raw_decoder))


def json_object(text: str | None) -> bytes:
    return b"" if text is None else json.object_bytes(Raw(json_value(text)), KEY)
