"""Messages. One that a run puts out is an artifact in the IR."""

import re
from datetime import datetime
from functools import lru_cache
from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType

from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.acp.codec.carried import (
    KEY,
    NO_MARK,
    Heading,
    Json,
    Mark,
    carrier,
    exact_decoder,
    read_carried,
    read_mark,
    split_residue,
    with_residue,
)
from dragoman_adapters.acp.codec.parts import decode_parts, encode_parts

Role = Annotated[str, Meta(pattern=r"^(user|agent(/[a-zA-Z0-9_-]+)?)\Z")]
Times = tuple[datetime, datetime | None]  # created and completed, for a message that has none of its own

_NO_HEADING = Heading()


class Message(Struct):
    parts: list[Json]
    role: Role | None = None
    created_at: datetime | UnsetType | None = UNSET
    completed_at: datetime | UnsetType | None = UNSET
    dragoman: Any = None


class Await(Struct):
    message: Message
    type: Annotated[str, Meta(pattern="^message$")] | None = None


class Error(Struct):
    code: str
    message: str
    data: Json | None = None


class Residue(Struct, omit_defaults=True, forbid_unknown_fields=True):
    role: Role | None = None
    created_at: datetime | UnsetType | None = UNSET
    completed_at: datetime | UnsetType | None = UNSET
    error: Error | None = None  # on the last word of a failed run


message_decoder = exact_decoder(Message)
residue_decoder = exact_decoder(Residue)
_NO_RESIDUE = Residue()


@lru_cache(maxsize=1024)
def agent_role(agent: str) -> str:
    name = re.sub(r"[^a-zA-Z0-9_-]", "-", agent)
    return f"agent/{name}" if name else "agent"


def output_id(position: int) -> str:
    """The artifact id of a run's message, the same at every reading."""
    return f"message-{position + 1}"


def decode_message(wire: Message, own_role: str = "") -> ir.Message:
    """`own_role` is the role of the run's agent, which goes without saying."""
    role = ir.ROLE_USER if wire.role is None or wire.role == "user" else ir.ROLE_AGENT
    message = ir.Message(role=role, parts=decode_parts(wire.parts))
    mark = read_mark(wire.dragoman)
    heading = read_carried(wire.parts[0]).message if wire.parts else None
    if mark.id:
        message.message_id = mark.id
    if heading:
        message.extensions.extend(heading.extensions)
        message.reference_task_ids.extend(heading.reference_task_ids)
    if metadata := _metadata(wire, mark, heading, own_role):
        message.metadata = metadata
    return message


def decode_artifact(wire: Message, position: int, own_role: str) -> ir.Artifact:
    mark = read_mark(wire.dragoman)
    heading = (read_carried(wire.parts[0]).artifact if wire.parts else None) or _NO_HEADING
    return ir.Artifact(
        artifact_id=mark.id or output_id(position),
        name=heading.name,
        description=heading.description,
        parts=decode_parts(wire.parts),
        metadata=_metadata(wire, mark, heading, own_role),
        extensions=heading.extensions,
    )


def _metadata(wire: Message, mark: Mark, heading: Heading | None, own_role: str) -> bytes:
    role = None if wire.role == "user" or wire.role == own_role else wire.role
    residue = _NO_RESIDUE if mark.minted else Residue(role, wire.created_at, wire.completed_at)
    return with_residue(heading.metadata if heading else None, None if residue == _NO_RESIDUE else residue)


def encode_message(message: ir.Message, own_role: str = "agent", times: Times | None = None) -> Json:
    metadata, residue = split_residue(message.metadata, residue_decoder)
    parts = encode_parts(message.parts)
    if metadata is not None or message.extensions or message.reference_task_ids:
        carrier(parts).message = Heading(
            metadata=metadata, extensions=list(message.extensions), reference_task_ids=list(message.reference_task_ids)
        )
    role = own_role if message.role == ir.ROLE_AGENT else "user"
    return _envelope(role, parts, message.message_id, residue, times)


def encode_artifact(artifact: ir.Artifact, position: int | None, own_role: str, times: Times | None) -> Json:
    """`position` is the message's place in the run's output, if that is known."""
    metadata, residue = split_residue(artifact.metadata, residue_decoder)
    parts = encode_parts(artifact.parts)
    if metadata is not None or artifact.name or artifact.description or artifact.extensions:
        carrier(parts).artifact = Heading(artifact.name, artifact.description, metadata, list(artifact.extensions))
    artifact_id = artifact.artifact_id
    is_implied = position is not None and parts and artifact_id == output_id(position)
    return _envelope(own_role, parts, "" if is_implied else artifact_id, residue, times)


def _envelope(role: str, parts: list[Json], identity: str, residue: Residue | None, times: Times | None) -> Json:
    wire: Json = {"role": role, "parts": parts}
    if residue is not None:
        if residue.role and role != "user":
            wire["role"] = residue.role
        if residue.created_at is not UNSET:
            wire["created_at"] = residue.created_at
        if residue.completed_at is not UNSET:
            wire["completed_at"] = residue.completed_at
    elif times:
        wire["created_at"], wire["completed_at"] = times
    mark = Mark(identity, minted=residue is None and (times is not None or role != "user"))
    if mark != NO_MARK:
        wire[KEY] = mark
    return wire


def mark_of(wire: Json) -> Mark:
    """The mark of an encoded message or event, to add to."""
    mark: Mark = wire.setdefault(KEY, Mark())
    return mark
