"""Messages, artifacts and outcomes as they stand in `_meta.dragoman`."""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated

import msgspec
from msgspec import Raw

from dragoman.lifecycle import state_name
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.mcp import carried
from dragoman_adapters.mcp.parts import Block, decode_blocks, encode_parts
from dragoman_adapters.wire import json

STATE_NAMES = {state: state_name(state) for state in ir.State.values() if state}
STATES = {name: state for state, name in STATE_NAMES.items()}


class Holder(carried.Record):
    """A message or an artifact. Its parts are here in `content`, or are the next `blocks` of a result's content."""

    id: str = ""
    role: str = ""
    name: str = ""
    description: str = ""
    metadata: str = ""
    extensions: list[str] = msgspec.field(default_factory=list)
    reference_task_ids: list[str] = msgspec.field(default_factory=list)
    content: list[Raw] = msgspec.field(default_factory=list)
    blocks: Annotated[int, msgspec.Meta(ge=0, le=1 << 30)] = 0


_ROLES = {"user": ir.ROLE_USER, "agent": ir.ROLE_AGENT}
_ROLE_NAMES = {role: name for name, role in _ROLES.items()}


def encode_holder(source: ir.Message | ir.Artifact, shown: list[Block] | None = None) -> Holder:
    """Adds the parts to `shown`, if that is given, rather than holding them."""
    holder = Holder(metadata=source.metadata.decode(), extensions=list(source.extensions))
    if isinstance(source, ir.Message):
        holder.id, holder.role = source.message_id, _ROLE_NAMES.get(source.role, "")
        holder.reference_task_ids += source.reference_task_ids
    else:
        holder.id, holder.name, holder.description = source.artifact_id, source.name, source.description
    blocks = encode_parts(source.parts)
    if shown is None:
        holder.content = [Raw(json.encode(block)) for block in blocks]
    else:
        holder.blocks = len(blocks)
        shown += blocks
    return holder


def _parts(holder: Holder, shown: Iterator[Raw] | None) -> list[ir.Part]:
    blocks = list(islice(shown or (), holder.blocks))
    if len(blocks) < holder.blocks:
        raise json.WireError("`blocks` counts more content than there is")
    return decode_blocks(blocks or holder.content)


def decode_message(holder: Holder, shown: Iterator[Raw] | None = None) -> ir.Message:
    return ir.Message(
        message_id=holder.id,
        role=_ROLES.get(holder.role, ir.ROLE_USER),
        parts=_parts(holder, shown),
        metadata=carried.object_text(holder.metadata),
        extensions=holder.extensions,
        reference_task_ids=holder.reference_task_ids,
    )


def decode_artifact(holder: Holder, shown: Iterator[Raw] | None = None) -> ir.Artifact:
    return ir.Artifact(
        artifact_id=holder.id,
        name=holder.name,
        description=holder.description,
        parts=_parts(holder, shown),
        metadata=carried.object_text(holder.metadata),
        extensions=holder.extensions,
    )


def decode_state(name: str) -> ir.State.ValueType:
    if name not in STATES:
        raise json.WireError(f"`{name}` is no state of a task")
    return STATES[name]
