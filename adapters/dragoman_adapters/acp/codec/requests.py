"""The requests that create and resume a run."""

from typing import Literal
from uuid import UUID

from msgspec import Raw, Struct

from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.acp.codec.carried import (
    Json,
    RequestDetails,
    carrier,
    dump_object,
    exact_decoder,
    load_object,
    read_as,
    read_carried,
)
from dragoman_adapters.acp.codec.messages import Await, Message, decode_message, encode_message
from dragoman_adapters.wire import json
from dragoman_adapters.wire.json import WireError

_MODES = {None: ir.MODE_WAIT, "sync": ir.MODE_WAIT, "async": ir.MODE_ASYNC, "stream": ir.MODE_STREAM}


class Session(Struct):
    id: UUID | None = None
    history: list[str] | None = None
    state: str | None = None


class _Request(Struct, kw_only=True):
    mode: Literal["sync", "async", "stream"] | None = None
    skill: str | None = None
    config: Json | None = None


class Create(_Request):
    agent_name: str
    input: list[Message]
    session_id: UUID | None = None
    session: Session | None = None


class _Resume(_Request):
    await_resume: Await


session_decoder = exact_decoder(Session)
_create_decoder = exact_decoder(Create)
_resume_decoder = exact_decoder(_Resume)


def decode_create(body: bytes) -> tuple[ir.SendRequest, Session | None]:
    """Also returns the `session` object, if there is one, for the front to resolve."""
    wire = json.decode(body, _create_decoder)
    if not wire.input:
        raise WireError("`input` must hold at least one message")
    request = _decode(wire, wire.input)
    request.agent = wire.agent_name
    if session_id := wire.session_id or (wire.session and wire.session.id):
        request.context_id = str(session_id)
    return request, wire.session


def decode_resume(body: bytes, run_id: str) -> ir.SendRequest:
    wire = json.decode(body, _resume_decoder)
    request = _decode(wire, [wire.await_resume.message])
    request.task_id = run_id
    return request


def _decode(wire: _Request, messages: list[Message]) -> ir.SendRequest:
    request = ir.SendRequest(messages=[decode_message(message) for message in messages], mode=_MODES[wire.mode])
    skill = wire.skill
    if wire.config is not None:
        request.config = json.encode(wire.config)
        skill = wire.config.get("skill") or skill
        if not isinstance(skill, str | None):
            raise WireError("`config.skill` must be a string")
    if skill:
        request.skill = skill
    if (parts := messages[-1].parts) and (details := read_carried(parts[0]).request):
        request.metadata = dump_object(details.metadata)
        request.accepted_output_modes.extend(details.accepted_output_modes)
        request.extensions.extend(details.extensions)
        if (history := read_as(list[Message], details.history)) is not None:
            request.prelude.CopyFrom(ir.Transcript(messages=map(decode_message, history)))
    return request


def encode_create(agent: str, request: ir.SendRequest, session_id: str | None) -> bytes:
    """Names the session but never sends a `session` object, which would overwrite the agent's history."""
    messages = [encode_message(message) for message in request.messages]
    _carry_details(request, messages[-1])
    return json.encode({"agent_name": agent, "session_id": session_id, "input": messages} | _options(request))


def encode_resume(request: ir.SendRequest) -> bytes:
    *earlier, answer = [encode_message(message) for message in request.messages]
    answer["parts"][:0] = [part for message in earlier for part in message["parts"]]  # ACP takes one message here
    _carry_details(request, answer)
    wire = {"run_id": request.task_id, "await_resume": {"type": "message", "message": answer}}
    return json.encode(wire | _options(request))


def _carry_details(request: ir.SendRequest, last_message: Json) -> None:
    details = RequestDetails(
        load_object(request.metadata),
        list(request.accepted_output_modes),
        list(request.extensions),
        [encode_message(message) for message in request.prelude.messages] if request.HasField("prelude") else None,
    )
    if details != RequestDetails():
        carrier(last_message["parts"]).request = details


def _options(request: ir.SendRequest) -> Json:
    options: Json = {"mode": "stream"}
    if request.skill:
        options["skill"] = request.skill
    if request.config:
        options["config"] = Raw(request.config)
    return options
