"""A request as a NovaOS skill can take it: one message of text, and the rest in the platform context."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

import msgspec
from msgspec import Raw

from dragoman.adapter import Delivery
from dragoman.errors import refusal
from dragoman.payload import is_content, is_json_type
from dragoman.transcript import count_resent, turn_messages
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.wire import json

CONTEXT_KEY = "novaos.platform/context"

# The other keys say who is calling and where the agent sends its own calls and tokens. It takes them on trust.
_CALLERS_KEYS = ("config", "history", "schema")
_COMPLETED = ir.Status(state=ir.STATE_COMPLETED)


class Turn(msgspec.Struct, frozen=True):
    role: str
    content: str


_turns_decoder = msgspec.json.Decoder(list[Turn])


def reshape(
    delivery: Delivery, run_id: str, thread: list[ir.Message], info: ir.AgentInfo, takes_files: bool
) -> ir.SendRequest:
    given = delivery.request
    context = platform_context(given, delivery.direct)
    if not takes_files:
        _refuse_files(given.messages)
    context["run_id"] = Raw(json.encode(run_id))
    if given.config:
        context["config"] = Raw(given.config)
    if history := _history(delivery, thread, context.get("history")):
        context["history"] = Raw(json.encode(history))

    request = ir.SendRequest()
    request.CopyFrom(given)
    del request.messages[:-1]
    request.ClearField("config")
    request.ClearField("prelude")
    request.metadata = json.encode({**json.members(given.metadata), CONTEXT_KEY: context})
    request.accepted_output_modes[:] = _exact_modes(given, info)
    for part in request.messages[0].parts:
        if part.HasField("data") and is_content(part):
            part.text = part.data.decode()
            part.media_type = part.media_type or "application/json"
        elif (text := _text_of_file(part)) is not None:
            part.text = text
    return request


def platform_context(request: ir.SendRequest, trusted: bool) -> json.Members:
    """What the caller put in the platform context. Refuses the keys that are not a caller's to set."""
    context: json.Members = {}
    for metadata in (*(message.metadata for message in request.messages), request.metadata):
        if value := json.members(metadata).get(CONTEXT_KEY):
            context |= json.members(json.from_caller(json.object_bytes, value, CONTEXT_KEY))
    if not trusted and (forbidden := [key for key in context if key not in _CALLERS_KEYS]):
        message = (
            f"A caller may not set {', '.join(f'`{key}`' for key in forbidden)} in `{CONTEXT_KEY}`: "
            f"the agent would take it on trust. Callers may set {', '.join(_CALLERS_KEYS)}."
        )
        raise refusal("invalid_request", message, field=CONTEXT_KEY, keys=forbidden)
    return context


def _refuse_files(messages: Iterable[ir.Message]) -> None:
    for message in messages:
        for part in message.parts:
            if part.HasField("url") or (part.HasField("raw") and _text_of_file(part) is None):
                name = part.filename or part.media_type or "unnamed"
                text = (
                    f"A NovaOS skill is given text alone and would never see the file ({name}). "
                    "Send its content as text, or set `files = true` for the agent if it reads files itself."
                )
                raise refusal("content_type_not_supported", text, setting="files")


def _text_of_file(part: ir.Part) -> str | None:
    """Unnamed text or JSON that came as bytes is input like any other."""
    readable = part.media_type.lower().startswith("text/") or is_json_type(part.media_type)
    if readable and part.HasField("raw") and not part.filename:
        try:
            return part.raw.decode("utf-8-sig")
        except UnicodeDecodeError:
            pass
    return None


def _exact_modes(request: ir.SendRequest, info: ir.AgentInfo) -> list[str]:
    """NovaOS compares modes as plain strings, so it would refuse `*/*` and `text/plain; charset=utf-8`."""
    offered = next((skill.output_modes for skill in info.skills if skill.id == request.skill), None)
    offered_modes = list(offered or info.output_modes or ("text/plain", "application/json"))
    accepted = [mode.partition(";")[0].strip().lower() for mode in request.accepted_output_modes]
    if "*/*" in accepted:
        return []
    matching = [mode for mode in offered_modes if any(fnmatchcase(mode.lower(), each) for each in accepted)]
    return matching or list(request.accepted_output_modes)


def _history(delivery: Delivery, thread: list[ir.Message], supplied: Raw | None) -> list[Turn]:
    request = delivery.request
    known = _turns(thread)
    if request.task_id:
        # A resumed skill starts afresh, so it needs the task's own request and questions too.
        task = delivery.task
        as_if_done = ir.Task(history=task.history, input_count=task.input_count, status=_COMPLETED)
        answers = {message.message_id for message in request.messages}
        own = turn_messages(as_if_done)
        while len(own) > task.input_count and own[-1].message_id in answers:
            own.pop()
        opening = task.input_count - 1
        known = _joined(known, _turns(own[:opening])) + _turns(own[opening:])
    if supplied and bytes(supplied) != b"null":
        known = _joined(known, json.from_caller(json.decode, supplied, _turns_decoder))
    return _joined(known, _turns(request.messages[:-1]))


def _turns(messages: Iterable[ir.Message]) -> list[Turn]:
    return [
        Turn("assistant" if message.role == ir.ROLE_AGENT else "user", "".join(map(_text, message.parts)))
        for message in messages
        if any(map(is_content, message.parts))
    ]


def _text(part: ir.Part) -> str:
    if part.HasField("data"):
        return part.data.decode() if is_content(part) else ""
    return part.text or _text_of_file(part) or ""


def _joined(known: list[Turn], sent: list[Turn]) -> list[Turn]:
    return known + sent[count_resent(known, sent) :]
