"""The envelope that goes to an MPL agent, and its reply read into the IR."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec import Raw

from dragoman.contracts import hash_mismatch, plain_stype
from dragoman.errors import GatewayError, refusal
from dragoman.hashing import hash_json
from dragoman.payload import metadata_text
from dragoman.transcript import output_parts
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.mpl import content, errors
from dragoman_adapters.mpl.envelope import (
    UNTYPED,
    Carried,
    CarriedMessage,
    Envelope,
    Kept,
    any_decoder,
    carried_decoder,
    envelope_decoder,
    members_if_object,
    raw,
    raw_decoder,
    read_or,
    said,
    take_kept,
)
from dragoman_adapters.wire import failures, json
from dragoman_adapters.wire.json import Members, WireError

_PAUSES = {"input_required": ir.STATE_INPUT_REQUIRED, "auth_required": ir.STATE_AUTH_REQUIRED}


@dataclass(slots=True)
class Received:
    """A reply that is no error."""

    task: ir.Task
    stype: str = ""
    hash_error: GatewayError | None = None
    kept: Kept = field(default_factory=Kept)


def stype_of(request: ir.SendRequest, configured: str | None) -> str:
    """The SType that the message was checked against; none for an answer to a pause."""
    if request.task_id:
        return ""
    of_parts = (metadata_text(part, "stype") for message in request.messages for part in message.parts if part.metadata)
    return plain_stype(configured or request.declaration.stype or next(filter(None, of_parts), ""))


def encode(request: ir.SendRequest, stype: str, profile: str | None, to_gateway: bool) -> bytes:
    """Another Dragoman restores the carried parts. Any other server reads only the payload, which must hold it all."""
    parts = [part for message in request.messages for part in message.parts]
    if not to_gateway and (excess := content.beyond_mpl(parts)):
        message = f"This agent speaks MPL, which takes one text or one JSON value, and so cannot take {excess}."
        raise refusal("content_type_not_supported", message)
    newest = request.messages[-1]
    kept, metadata = take_kept(newest.metadata)
    payload = content.to_payload(parts, typed=bool(stype))
    carried_message = CarriedMessage(
        content.carry_parts(parts, bool(stype)), raw(metadata), list(newest.extensions), list(newest.reference_task_ids)
    )
    carried = Carried(
        task_id=request.task_id,
        context_id=request.context_id,
        metadata=raw(request.metadata),
        message=None if carried_message == CarriedMessage() else carried_message,
        skill=request.skill,
        config=raw(request.config),
        accepted_output_modes=list(request.accepted_output_modes),
        extensions=list(request.extensions),
    )
    envelope = Envelope(
        id=newest.message_id,
        stype=stype or UNTYPED,
        payload=Raw(payload),
        args_stype=kept.args_stype,
        profile=request.declaration.profile or profile,
        sem_hash=hash_json(payload),
        # MPL's proxy forwards an envelope unchecked if it cannot parse one of these.
        features=kept.features if bytes(kept.features).startswith(b"[") else Raw(b"[]"),
        timestamp=kept.timestamp,
        provenance=_provenance(request, kept, stype, to_gateway),
        dragoman=Raw(json.encode(carried)),
    )
    return json.encode(envelope)


def _provenance(request: ir.SendRequest, kept: Kept, stype: str, to_gateway: bool) -> Raw:
    given = raw(request.declaration.provenance) or kept.provenance
    members = members_if_object(given) if given else {}
    if "intent" in members:
        return given
    if to_gateway and not (members or kept.tool):  # ours would reach its agent as if the caller had sent it
        return json.ABSENT
    return Raw(
        json.encode({"intent": kept.tool or request.skill or stype or "message", "agent": "dragoman", **members})
    )


def decode(status: int, headers: Mapping[str, str], body: bytes, from_gateway: bool) -> Received:
    """Reads an envelope, a JSON-RPC result or a bare payload. Raises the error that the reply reports, if any."""
    succeeded = 200 <= status < 300
    try:
        document = json.decode(body, raw_decoder)
    except WireError:
        if succeeded:
            raise
        raise failures.from_http(status, headers, body) from None
    members = members_if_object(document)
    if members and (not succeeded or _reports_error(members)):
        raise errors.read(json.decode(document, any_decoder), status, headers)
    if not succeeded:
        raise failures.from_http(status, headers, body)
    if _is_envelope(members):
        envelope = json.decode(document, envelope_decoder)
        if not (envelope.stype or envelope.sem_hash) and _reports_error(members_if_object(envelope.payload)):
            raise errors.read(json.decode(envelope.payload, any_decoder), status, headers)
    else:
        envelope = Envelope(payload=_result(members) or document, sem_hash=headers.get("x-mpl-sem-hash"))
    envelope.stype = envelope.stype or headers.get("x-mpl-stype")
    received = _received(envelope, from_gateway)
    if headers.get("x-mpl-qom-result", "pass").lower() != "pass":
        received.kept.qom_result = "fail"
    return received


def _is_envelope(members: Members) -> bool:
    marked = "stype" in members or "sem_hash" in members or members.keys() == {"id", "payload"}
    return marked and "payload" in members


def _reports_error(members: Members) -> bool:
    if "error" in members:
        return bool(read_or(members["error"], any_decoder, True))
    code = read_or(members.get("code"), any_decoder, None) if "message" in members else None
    return isinstance(code, str) and code.startswith("E-")


def _result(members: Members) -> Raw | None:
    if "jsonrpc" in members and "result" not in members:
        raise WireError("a JSON-RPC response has neither `result` nor `error`")
    return members["result"] if "jsonrpc" in members else None


def _received(envelope: Envelope, from_gateway: bool) -> Received:
    stype = "" if envelope.stype == UNTYPED else envelope.stype or ""
    carried = read_or(envelope.dragoman, carried_decoder, Carried()) if from_gateway else Carried()
    part = content.to_part(envelope.payload, typed=bool(stype))
    received = Received(_restore(carried, envelope.payload, part, bool(stype)) if carried.state else ir.Task(), stype)
    if envelope.sem_hash:
        received.hash_error = hash_mismatch(envelope.sem_hash, [ir.Part(data=bytes(envelope.payload))])
    if not received.task.status.state:
        if stype:
            part.metadata = json.encode({"stype": stype})
        received.task.status.state = ir.STATE_COMPLETED
        received.task.artifacts.add(artifact_id="output", parts=[part])
        received.kept = Kept(
            args_stype=envelope.args_stype,
            features=said(envelope.features),
            timestamp=envelope.timestamp,
            provenance=said(envelope.provenance),
            qom_report=said(envelope.qom_report),
        )
    return received


def _restore(carried: Carried, payload: Raw, part: ir.Part, typed: bool) -> ir.Task:
    """The task of another Dragoman; only its ids, if what it carried is not what the payload says."""
    task = ir.Task(id=carried.task_id, context_id=carried.context_id)
    task.metadata = json.object_bytes(carried.metadata, "dragoman.metadata")
    task.status.state = _PAUSES.get(carried.state, ir.STATE_COMPLETED)
    for artifact in carried.artifacts:
        task.artifacts.add(
            artifact_id=artifact.artifact_id,
            name=artifact.name,
            description=artifact.description,
            parts=[part] if artifact.parts is None else content.restore_parts(artifact.parts),
            metadata=json.object_bytes(artifact.metadata, "dragoman.artifacts.metadata"),
            extensions=artifact.extensions,
        )
    if message := carried.message:
        task.status.message.role = ir.ROLE_AGENT
        task.status.message.parts.extend(content.restore_parts(message.parts or ()))
        task.status.message.metadata = json.object_bytes(message.metadata, "dragoman.message.metadata")
        task.status.message.extensions.extend(message.extensions)
    if carried.state in _PAUSES or content.says_the_same(output_parts(task), payload, typed):
        return task
    return ir.Task(id=carried.task_id, context_id=carried.context_id)
