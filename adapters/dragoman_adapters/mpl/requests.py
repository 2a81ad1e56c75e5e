"""What MPL's clients send, read into the IR: a JSON-RPC `tools/call`, an envelope, or a bare payload."""

from dataclasses import dataclass, field
from typing import Literal

import msgspec
from msgspec import Raw, Struct

from dragoman.contracts import hash_mismatch
from dragoman.errors import refusal
from dragoman.hashing import hash_parts
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.mpl import content, handshake
from dragoman_adapters.mpl.envelope import (
    SLOT,
    UNTYPED,
    Carried,
    Envelope,
    Kept,
    any_decoder,
    carried_decoder,
    envelope_decoder,
    members_if_object,
    raw_decoder,
    read_or,
    said,
    with_kept,
)
from dragoman_adapters.wire import json, jsonrpc
from dragoman_adapters.wire.json import ABSENT, Members, WireError

# Only a payload gets through all of MPL's clients, so this member of it names the task that is being answered.
RESUME = "dragoman_task_id"


@dataclass(slots=True)
class Incoming:
    """A request that is known well enough to be answered in its own form, if only with an error."""

    form: Literal["call", "envelope", "bare", "hello"]
    body: Raw = field(default_factory=Raw)
    id: Raw = field(default_factory=lambda: jsonrpc.NO_ID)


class _Meta(Struct):
    dragoman: Raw = ABSENT


class _ToolCall(Struct):
    name: str
    arguments: Raw = ABSENT
    meta: _Meta | None = msgspec.field(name="_meta", default=None)


class _Answer(Struct):
    task_id: str = msgspec.field(name=RESUME)
    answer: Raw


_tool_call_decoder = msgspec.json.Decoder(_ToolCall)
_answer_decoder = msgspec.json.Decoder(_Answer)
_NO_ARGUMENTS = Raw(b"{}")


def classify(text: bytes, has_stype_header: bool) -> Incoming:
    body = json.decode(text, raw_decoder)
    members = members_if_object(body)
    request_id = members.get("id", jsonrpc.NO_ID)
    # Beside the header, a payload may have members of these names. An envelope there has an id too.
    if "payload" in members and "stype" in members and ("id" in members or not has_stype_header):
        return Incoming("envelope", body, request_id)
    if "jsonrpc" in members and "method" in members:
        return Incoming("call", body, json.decode(body, jsonrpc.request_decoder).reply_id)
    if _is_hello(members):
        return Incoming("hello", body)
    return Incoming("bare", body, request_id)


def _is_hello(members: Members) -> bool:
    return "stypes" in members and read_or(members.get("type"), any_decoder, None) == handshake.HELLO


def decode(incoming: Incoming, info: ir.AgentInfo, header_stype: str) -> ir.SendRequest:
    kept, skill = Kept(), ""
    if incoming.form == "envelope":
        envelope = json.decode(incoming.body, envelope_decoder)
    elif incoming.form == "call":
        call = _tool_call(incoming.body)
        envelope = Envelope(payload=call.arguments or _NO_ARGUMENTS, dragoman=(call.meta or _Meta()).dragoman)
        if any(call.name == known.id for known in info.skills):
            skill = call.name
        elif call.name != info.name:
            kept.tool = call.name
    else:
        envelope = Envelope(payload=incoming.body)
    carried = _carried(envelope.dragoman)
    request = ir.SendRequest(
        agent=info.name,
        task_id=carried.task_id,
        context_id=carried.context_id,
        skill=carried.skill or skill,
        config=json.object_bytes(carried.config, f"{SLOT}.config"),
        metadata=json.object_bytes(carried.metadata, f"{SLOT}.metadata"),
        accepted_output_modes=carried.accepted_output_modes,
        extensions=carried.extensions,
    )
    if incoming.form == "envelope":
        kept = _declare(request.declaration, envelope)
    _add_message(request, envelope, carried, kept, typed=bool(header_stype or info.contract.input))
    return request


def _tool_call(body: Raw) -> _ToolCall:
    request = json.decode(body, jsonrpc.request_decoder)
    if request.problem:
        raise WireError(request.problem)
    if request.method != "tools/call":
        message = f'MPL has only the method "tools/call", not "{request.method[:100]}". MCP is served at /mcp.'
        raise refusal("method_not_found", message)
    if not request.params:
        raise WireError("`params` must hold `name` and `arguments`")
    call = json.decode(request.params, _tool_call_decoder)
    if len(call.arguments) == 4 and bytes(call.arguments) == b"null":
        call.arguments = ABSENT
    return call


def _carried(slot: Raw) -> Carried:
    try:
        return json.decode(slot, carried_decoder) if said(slot) else Carried()
    except WireError as error:  # to pass over it could turn an answer into a new task
        raise WireError(f"in `{SLOT}`: {error}") from error


def _declare(declaration: ir.Declaration, envelope: Envelope) -> Kept:
    stype = "" if envelope.stype == UNTYPED else envelope.stype or ""
    declaration.stype = stype
    declaration.profile = envelope.profile or ""
    declaration.sem_hash = envelope.sem_hash or ""
    declaration.provenance = json.object_bytes(envelope.provenance, "provenance")
    declaration.envelope_id = "" if envelope.id is None else str(envelope.id)
    return Kept(
        stype=stype or None,
        args_stype=envelope.args_stype,
        features=said(envelope.features),
        timestamp=envelope.timestamp,
        provenance=said(envelope.provenance),
    )


def _add_message(request: ir.SendRequest, envelope: Envelope, carried: Carried, kept: Kept, typed: bool) -> None:
    declaration, payload = request.declaration, envelope.payload
    message = request.messages.add(role=ir.ROLE_USER, message_id=declaration.envelope_id)
    if carried.message:
        message.metadata = json.object_bytes(carried.message.metadata, f"{SLOT}.message.metadata")
        message.extensions.extend(carried.message.extensions)
        message.reference_task_ids.extend(carried.message.reference_task_ids)
        if carried.message.parts is not None:
            parts = content.restore_parts(carried.message.parts)
            if content.says_the_same(parts, payload, bool(declaration.stype)):
                message.parts.extend(parts)
    if message.parts:
        _rehash(declaration, payload, message)
    elif RESUME.encode() in bytes(payload) and RESUME in members_if_object(payload):
        answer = json.decode(payload, _answer_decoder)
        if not answer.task_id:
            raise WireError(f"`{RESUME}` must name a task")
        request.task_id = answer.task_id
        message.parts.append(content.to_part(answer.answer, typed=False))
        _rehash(declaration, payload, message)
    else:
        message.parts.append(content.to_part(payload, (typed or bool(declaration.stype)) and not request.task_id))
    message.metadata = with_kept(message.metadata, kept)


def _rehash(declaration: ir.Declaration, payload: Raw, message: ir.Message) -> None:
    """A hash that is right for the payload stands for the parts that were taken from it. A wrong one stays wrong."""
    if declaration.sem_hash and not hash_mismatch(declaration.sem_hash, [ir.Part(data=bytes(payload))]):
        declaration.sem_hash = hash_parts(message.parts)
