"""MPL's envelope, and what Dragoman keeps beside it so that nothing is lost either way."""

from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct

from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.wire import json
from dragoman_adapters.wire.json import ABSENT, Members, WireError

T = TypeVar("T")

SLOT = "dragoman"  # the member of an envelope that holds a `Carried`
METADATA_KEY = "dragoman/mpl"  # the key of the IR's metadata that holds a `Kept`
# An envelope must name an SType, and MPL has none for content without a contract.
UNTYPED = "org.dragoman.Untyped.v1"


class Envelope(Struct, omit_defaults=True):
    id: str | int | None = None
    stype: str | None = None
    payload: Raw = ABSENT
    args_stype: str | None = None
    profile: str | None = None
    sem_hash: str | None = None
    features: Raw = ABSENT
    timestamp: str | None = None
    provenance: Raw = ABSENT
    qom_report: Raw = ABSENT
    dragoman: Raw = ABSENT


class Kept(Struct, omit_defaults=True):
    """What MPL has and the IR has not."""

    stype: str | None = None
    tool: str | None = None
    args_stype: str | None = None
    features: Raw = ABSENT
    timestamp: str | None = None
    provenance: Raw = ABSENT
    qom_report: Raw = ABSENT
    qom_result: str | None = None
    warnings: list[str] = []  # what development mode let through


class CarriedPart(Struct, omit_defaults=True):
    text: str | None = None
    data: Raw = ABSENT
    raw: bytes | None = None
    url: str | None = None
    media_type: str = ""
    filename: str = ""
    metadata: Raw = ABSENT


class CarriedArtifact(Struct, omit_defaults=True):
    artifact_id: str = ""
    name: str = ""
    description: str = ""
    parts: list[CarriedPart] | None = None  # absent when the payload says it all
    metadata: Raw = ABSENT
    extensions: list[str] = []


class CarriedMessage(Struct, omit_defaults=True):
    parts: list[CarriedPart] | None = None
    metadata: Raw = ABSENT
    extensions: list[str] = []
    reference_task_ids: list[str] = []


class Carried(Struct, omit_defaults=True):
    """What the IR has and MPL has not."""

    task_id: str = ""
    context_id: str = ""
    metadata: Raw = ABSENT
    message: CarriedMessage | None = None
    # In a request
    skill: str = ""
    config: Raw = ABSENT
    accepted_output_modes: list[str] = []
    extensions: list[str] = []
    # In a reply
    state: str = ""
    artifacts: list[CarriedArtifact] = []


envelope_decoder = msgspec.json.Decoder(Envelope)
carried_decoder = msgspec.json.Decoder(Carried)
raw_decoder = msgspec.json.Decoder(Raw)
any_decoder: msgspec.json.Decoder[Any] = msgspec.json.Decoder()
_kept_decoder = msgspec.json.Decoder(Kept)
_NOTHING_KEPT = Kept()


def state_name(state: ir.State.ValueType) -> str:
    return ir.State.Name(state).removeprefix("STATE_").lower()


def read_or(text: Raw | None, decoder: msgspec.json.Decoder[T], default: T) -> T:
    """Reads something that is only a hint, so may be absent or malformed."""
    try:
        return json.decode(text, decoder) if text else default
    except WireError:
        return default


def members_if_object(value: Raw) -> Members:
    return json.members(value) if memoryview(value)[0] == ord("{") else {}


def said(value: Raw) -> Raw:
    """`value`, unless it is the null or the empty list that the SDKs send for nothing."""
    return ABSENT if len(value) <= 4 and bytes(value) in (b"null", b"[]") else value


def raw(text: bytes) -> Raw:
    return Raw(text) if text else ABSENT


def with_kept(metadata: bytes, kept: Kept) -> bytes:
    if kept == _NOTHING_KEPT:
        return metadata
    return json.encode({**json.members(metadata), METADATA_KEY: kept})


def take_kept(metadata: bytes) -> tuple[Kept, bytes]:
    """Splits metadata into what this adapter put there and the rest."""
    if METADATA_KEY.encode() in metadata:
        members = json.members(metadata)
        if (kept := read_or(members.pop(METADATA_KEY, None), _kept_decoder, _NOTHING_KEPT)) is not _NOTHING_KEPT:
            return kept, json.encode(members) if members else b""
    return _NOTHING_KEPT, metadata
