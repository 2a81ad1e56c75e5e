"""A caller's `tools/call` as a request to the engine, and such a request as a call to another gateway."""

from typing import Literal

import msgspec
from msgspec import Raw

from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.mcp import carried, elicitation
from dragoman_adapters.mcp.records import Holder, decode_message, encode_holder
from dragoman_adapters.mcp.tools import CONTROL_ARGUMENT, INPUT_WRAPPER, Tool
from dragoman_adapters.wire import json


class Params(msgspec.Struct):
    """The parameters of every method that the front serves."""

    name: str | None = None
    arguments: Raw = json.ABSENT
    meta: json.Members | None = msgspec.field(default=None, name="_meta")
    requestState: str | None = None
    inputResponses: dict[str, elicitation.Response] | None = None
    protocolVersion: str | None = None
    requestId: int | str | None = None


class Control(carried.Record):
    """A request's `_meta.dragoman`."""

    action: Literal["send", "get", "cancel"] = "send"
    task_id: str | None = None
    context_id: str | None = None
    skill: str | None = None
    detached: bool = False  # the caller wants the task's id first, and a lost connection to cancel nothing
    messages: list[Holder] = msgspec.field(default_factory=list)  # in place of arguments
    prelude: list[Holder] | None = None
    config: str = ""
    metadata: str = ""
    accepted_output_modes: list[str] = msgspec.field(default_factory=list)
    extensions: list[str] = msgspec.field(default_factory=list)


class _Steering(msgspec.Struct, forbid_unknown_fields=True):
    task_id: str | None = None
    context_id: str | None = None
    skill: str | None = None


class _ControlArgument(_Steering, forbid_unknown_fields=True):
    answer: Raw = json.ABSENT


class _File(msgspec.Struct, forbid_unknown_fields=True):
    name: str | None = None
    mime_type: str | None = None
    url: str | None = None
    base64: str | None = None


class _Arguments(_Steering, forbid_unknown_fields=True):
    """An unknown argument is refused: it is a model's guess at a name, and the agent would never see its value."""

    message: str | None = None
    data: Raw = json.ABSENT
    files: list[_File] | None = None


params_decoder = msgspec.json.Decoder(Params)
_control_decoder = msgspec.json.Decoder(Control)
_control_argument_decoder = msgspec.json.Decoder(_ControlArgument)
_arguments_decoder = msgspec.json.Decoder(_Arguments)
_NO_CONTROL = Control()


def decode_call(tool: Tool, params: Params) -> tuple[Control, ir.SendRequest]:
    meta = dict(params.meta or ())
    request = ir.SendRequest(agent=tool.info.name)
    control = _NO_CONTROL
    if carried.META_KEY in meta:
        control = json.decode(meta.pop(carried.META_KEY), _control_decoder)
        _apply(control, request)
    if meta:
        request.metadata = carried.keep_meta(meta, request.metadata)

    arguments = json.object_bytes(params.arguments, "arguments") or b"{}"
    if params.requestState is not None:  # the arguments repeat those of the call that paused
        request.task_id = params.requestState
        answer = elicitation.decode_response(params.inputResponses or {})
        if isinstance(answer, str):
            return Control(action=answer), request
        request.messages.add(role=ir.ROLE_USER, parts=[answer])
    elif control.messages:
        if json.members(arguments):
            raise json.WireError("give either `arguments` or `_meta.dragoman.messages`")
        request.messages.extend(decode_message(holder) for holder in control.messages)
    elif control.action == "send":
        read = _payload_parts if tool.takes_payload else _message_parts
        request.messages.add(role=ir.ROLE_USER, parts=read(tool, arguments, request))
    elif not request.task_id:
        raise json.WireError(f"`{control.action}` needs a `task_id`")
    return control, request


def _apply(control: Control, request: ir.SendRequest) -> None:
    _steer(control, request)
    request.config = carried.object_text(control.config)
    request.metadata = carried.object_text(control.metadata)
    request.accepted_output_modes.extend(control.accepted_output_modes)
    request.extensions.extend(control.extensions)
    if control.prelude is not None:
        request.prelude.CopyFrom(ir.Transcript(messages=[decode_message(holder) for holder in control.prelude]))


def _steer(steering: _Steering | Control, request: ir.SendRequest) -> None:
    if steering.task_id:
        request.task_id = steering.task_id
    if steering.context_id:
        request.context_id = steering.context_id
    if steering.skill:
        request.skill = steering.skill


def _message_parts(tool: Tool, text: bytes, request: ir.SendRequest) -> list[ir.Part]:
    try:
        arguments = json.decode(text, _arguments_decoder)
    except json.WireError as error:
        raise json.WireError(f"{error}. The arguments are {', '.join(_Arguments.__struct_fields__)}") from error
    _steer(arguments, request)
    parts = [_file_part(file) for file in arguments.files or ()]
    if (data := bytes(arguments.data)) and data != b"null":
        parts.insert(0, ir.Part(data=data))
    if arguments.message or (arguments.message is not None and not parts):
        parts.insert(0, ir.Part(text=arguments.message))
    if not parts:
        raise json.WireError("give `message`, `data` or `files`")
    return parts


def _file_part(file: _File) -> ir.Part:
    part = ir.Part(filename=file.name or "", media_type=file.mime_type or "")
    if file.url and not file.base64:
        part.url = file.url
    elif file.base64 is not None and not file.url:
        part.raw = json.decode_base64(file.base64, "files[].base64")
    else:
        raise json.WireError("each of `files` needs either `url` or `base64`")
    return part


def _payload_parts(tool: Tool, payload: bytes, request: ir.SendRequest) -> list[ir.Part]:
    if CONTROL_ARGUMENT.encode() in payload and CONTROL_ARGUMENT in (members := json.members(payload)):
        control = json.decode(members.pop(CONTROL_ARGUMENT), _control_argument_decoder)
        _steer(control, request)
        if bool(control.answer) != bool(request.task_id):
            raise json.WireError(f"`{CONTROL_ARGUMENT}` needs both `task_id` and `answer` to answer a question")
        if control.answer:
            return [elicitation.value_part(control.answer)]
        payload = json.encode(members)
    if tool.wraps_input and not request.task_id:
        members = json.members(payload)
        if members.keys() != {INPUT_WRAPPER}:
            raise json.WireError(f"the only argument is `{INPUT_WRAPPER}`")
        payload = bytes(members[INPUT_WRAPPER])
    return [ir.Part(data=payload)]


def encode_control(request: ir.SendRequest) -> dict[str, object]:
    """The `_meta` that hands a whole request to another gateway."""
    meta, metadata = carried.take_meta(request.metadata)
    meta[carried.META_KEY] = Control(
        task_id=request.task_id or None,
        context_id=request.context_id or None,
        skill=request.skill or None,
        detached=True,
        messages=[encode_holder(message) for message in request.messages],
        prelude=[encode_holder(turn) for turn in request.prelude.messages] if request.HasField("prelude") else None,
        config=request.config.decode(),
        metadata=metadata.decode(),
        accepted_output_modes=list(request.accepted_output_modes),
        extensions=list(request.extensions),
    )
    return meta
