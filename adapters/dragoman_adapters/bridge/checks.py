"""What the IR assumes and protobuf does not check. Other fronts splice its JSON fields into their own JSON."""

import math
from codecs import BOM_UTF8
from collections.abc import Callable
from functools import cache
from typing import Any

import msgspec
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from dragoman.payload import check_nesting
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.wire.json import WireError

_LAST_TIME = 253_402_300_799_999_999  # the end of the year 9999
_OPENERS = {"data": b"", "security_requirements": b"["}  # every other JSON field holds an object

_any_json = msgspec.json.Decoder(msgspec.Raw)
_details = msgspec.json.Decoder(dict[str, Any])


class _FieldError(ValueError):
    def __init__(self, field: str, problem: str) -> None:
        self.path = [field]
        self.problem = problem


def clean(message: Message, sender: ir.Role.ValueType, nesting: int) -> None:
    """Checks all of `message`, and tidies it in place. A message without a role is taken to be the sender's."""
    message.DiscardUnknownFields()  # they would be stored and passed on unchecked
    try:
        _walk(message, sender, nesting)
    except _FieldError as error:
        raise WireError(f"`{'.'.join(reversed(error.path))}` {error.problem}") from error


def _walk(message: Message, sender: ir.Role.ValueType, nesting: int) -> None:
    for field, value in message.ListFields():
        name, kind = _describe(field)
        if kind == "message":
            try:
                _walk(value, sender, nesting)
            except _FieldError as error:
                error.path.append(name)
                raise
        elif kind == "messages":
            for index, item in enumerate(value):
                try:
                    _walk(item, sender, nesting)
                except _FieldError as error:
                    error.path.append(f"{name}[{index}]")
                    raise
        elif kind == "json":
            if (text := _clean_json(name, value, nesting)) != value:
                setattr(message, name, text)
        elif kind:
            _check_scalar(field, kind, value)
    if rule := _RULES.get(type(message)):
        rule(message, sender)


@cache
def _describe(field: Any) -> tuple[str, str]:
    """A field's name, and the check that it needs. It goes by type, so a new field of the IR is checked too."""
    if field.type == FieldDescriptor.TYPE_MESSAGE:
        is_map = field.message_type.GetOptions().map_entry
        return field.name, "metrics" if is_map else "messages" if field.is_repeated else "message"
    kinds = {
        FieldDescriptor.TYPE_BYTES: "" if field.name == "raw" else "json",
        FieldDescriptor.TYPE_ENUM: "enum",
        FieldDescriptor.TYPE_INT64: "time",
        FieldDescriptor.TYPE_DOUBLE: "seconds",
    }
    return field.name, kinds.get(field.type, "")


def _clean_json(name: str, value: bytes, nesting: int) -> bytes:
    text = value.removeprefix(BOM_UTF8).strip(b" \t\r\n")
    opener = _OPENERS.get(name, b"{")
    if opener and text in (b"", b"null"):
        return b""
    if not check_nesting(text, nesting):
        raise _FieldError(name, f"is nested over {nesting} levels deep (limits.nesting)")
    try:
        text.decode()
        (_details if name == "details" else _any_json).decode(text)
    except (ValueError, RecursionError) as error:
        raise _FieldError(name, f"is not valid UTF-8 JSON: {error}") from error
    if not text.startswith(opener):
        raise _FieldError(name, f"must be a JSON {'array' if opener == b'[' else 'object'}")
    return text


def _check_scalar(field: Any, kind: str, value: Any) -> None:
    if kind == "enum" and value not in field.enum_type.values_by_number:
        raise _FieldError(field.name, f"is {value}, which is no {field.enum_type.name}")
    if kind == "time" and not 0 <= value <= _LAST_TIME:
        raise _FieldError(field.name, "must be microseconds since the Unix epoch")
    if kind == "seconds" and not 0 <= value < 1e9:
        raise _FieldError(field.name, "must be a number of seconds")
    if kind == "metrics" and not all(map(math.isfinite, value.values())):
        raise _FieldError(field.name, "must be finite numbers")


def _message_rule(message: ir.Message, sender: ir.Role.ValueType) -> None:
    message.role = message.role or sender


def _status_rule(holder: ir.Task | ir.StatusUpdate, sender: ir.Role.ValueType) -> None:
    if not holder.status.state:
        raise _FieldError("status.state", "is required")
    if holder.outcome.fault and (holder.status.state == ir.STATE_COMPLETED or not holder.outcome.HasField("error")):
        raise _FieldError("outcome.fault", "needs an `error`, and a task that has not completed")


def _error_rule(error: ir.Error, sender: ir.Role.ValueType) -> None:
    if error.http_status and not 400 <= error.http_status < 600:
        raise _FieldError("http_status", "must be from 400 to 599")
    if not (error.challenge.isascii() and error.challenge.isprintable()):
        raise _FieldError("challenge", "must be printable ASCII")
    error.code = error.code or "run_failed"


def _agent_rule(agent: ir.AgentInfo, sender: ir.Role.ValueType) -> None:
    if not agent.name:
        raise _FieldError("name", "is required")


_RULES: dict[type[Message], Callable[[Any, ir.Role.ValueType], None]] = {
    ir.Message: _message_rule,
    ir.Task: _status_rule,
    ir.StatusUpdate: _status_rule,
    ir.Error: _error_rule,
    ir.AgentInfo: _agent_rule,
}
