"""Pauses as the input requests of protocol version 2026-07-28, both ways."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec
from msgspec import Raw

from dragoman.errors import GatewayError, agent_fault, refusal
from dragoman.payload import payload_of
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.mcp import carried
from dragoman_adapters.mcp.parts import text_of
from dragoman_adapters.mcp.protocol import parse
from dragoman_adapters.mcp.tools import properties_of, sole_parameter, type_of
from dragoman_adapters.wire import json

_METHOD = "elicitation/create"
_ANSWER, _FORM = "answer", "form"  # our input requests: a question in words, and a tool's own form
_ANSWER_SCHEMA = {"type": "object", "properties": {_ANSWER: {"type": "string"}}, "required": [_ANSWER]}


class Form(carried.Record):
    message: str = ""
    mode: str | None = None
    requestedSchema: dict[str, Any] = msgspec.field(default_factory=dict)


class InputRequest(msgspec.Struct):
    method: str
    params: Form | None = None


class Response(msgspec.Struct):
    action: Literal["accept", "decline", "cancel"]
    content: Raw = json.ABSENT


class Pending(carried.Record):
    """What a tool asked. It stays on the question, so any replica can send the answer, also after a restart."""

    forms: dict[str, Form]
    state: str | None = None


_pending_decoder = msgspec.json.Decoder(Pending)


def can_fill_forms(capabilities: Raw) -> bool:
    try:
        modes = json.members(json.members(capabilities)["elicitation"])
    except (KeyError, json.WireError):
        return False
    return not modes or "form" in modes


def encode_request(question: ir.Message) -> dict[str, object] | None:
    """A pause's input requests, or None if a form cannot show the question."""
    pending, _ = carried.take(question.metadata, _pending_decoder)
    if pending and len(pending.forms) == 1:
        (form,) = pending.forms.values()
        return {_FORM: InputRequest(_METHOD, Form(message=form.message, requestedSchema=form.requestedSchema))}
    if not question.parts or not all(part.HasField("text") for part in question.parts):
        return None
    return {_ANSWER: InputRequest(_METHOD, Form(message=text_of(question.parts), requestedSchema=_ANSWER_SCHEMA))}


def decode_response(responses: dict[str, Response]) -> ir.Part | Literal["get", "cancel"]:
    """The caller's answer, or what to do for want of one."""
    response = responses.get(_ANSWER) or responses.get(_FORM)
    if response is None:
        return "get"
    if response.action != "accept":
        return "cancel" if _ANSWER in responses else ir.Part(data=json.encode({"action": response.action}))
    content = json.object_bytes(response.content, "content") or b"{}"
    if _ANSWER not in responses:
        return ir.Part(data=content)
    answer = json.members(content).get(_ANSWER)
    return value_part(answer) if answer else "get"


def value_part(value: Raw) -> ir.Part:
    return ir.Part(text=parse(value)) if bytes(value).startswith(b'"') else ir.Part(data=bytes(value))


def decode_question(requests: dict[str, InputRequest], state: str | None) -> ir.Message:
    forms = {}
    for key, request in requests.items():
        if request.method != _METHOD or request.params is None or request.params.mode not in (None, "form"):
            message = f"The tool needs its client to serve `{request.method}`; the gateway can only pass on forms."
            raise agent_fault("unsupported_operation", message)
        forms[key] = request.params
    pending = Pending(forms=forms, state=state)
    text = "\n".join(form.message for form in forms.values())
    return ir.Message(role=ir.ROLE_AGENT, parts=[ir.Part(text=text)], metadata=carried.keep(pending))


def encode_retry(question: ir.Message, answer: Sequence[ir.Part]) -> dict[str, object]:
    """What a call gains when it is repeated with an answer."""
    pending, _ = carried.take(question.metadata, _pending_decoder)
    if pending is None:
        raise refusal("run_not_active", "The tool is not waiting for an answer.")
    value = parse(payload_of(answer))
    if len(pending.forms) == 1:
        responses = {key: _fill(form, value, text_of(answer)) for key, form in pending.forms.items()}
    elif isinstance(value, dict) and value.keys() == pending.forms.keys():
        responses = {key: _fill(form, value[key], "") for key, form in pending.forms.items()}
    else:
        raise _misfit(
            "an object with an answer under each of", {key: f.requestedSchema for key, f in pending.forms.items()}
        )
    return {"inputResponses": responses} | ({} if pending.state is None else {"requestState": pending.state})


def _fill(form: Form, value: Any, text: str) -> dict[str, object]:
    schema = form.requestedSchema
    fields = list(properties_of(schema))
    if value in ({"action": "decline"}, {"action": "cancel"}) and "action" not in fields:
        return dict(value)
    if isinstance(value, dict):
        return {"action": "accept", "content": value}
    field = fields[0] if len(fields) == 1 else sole_parameter(schema)
    if field is not None:
        if type_of(schema, field) == "string":
            return {"action": "accept", "content": {field: text or value}}
        if not isinstance(value, str):
            return {"action": "accept", "content": {field: value}}
    raise _misfit("a JSON object that fits", schema)


def _misfit(wanted: str, schema: object) -> GatewayError:
    message = f"The answer must be {wanted} {json.encode(schema).decode()}"
    return refusal("invalid_request", message, schema=schema)
