"""IR messages as readable JSON, for descriptions that ACP only carries along."""

from typing import Any, TypeVar

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message
from msgspec import Raw

from dragoman_adapters.acp.codec.carried import Json
from dragoman_adapters.wire import json

M = TypeVar("M", bound=Message)


def to_json(message: Message) -> Json:
    """The fields that are set. Bytes are taken to hold JSON."""
    return {field.name: _value(value) for field, value in message.ListFields()}


def _value(value: Any) -> Any:
    if isinstance(value, Message):
        return to_json(value)
    if isinstance(value, bytes):
        return Raw(value)
    if isinstance(value, str | int | float):
        return value
    return [_value(item) for item in value]


def from_json(kind: type[M], value: object) -> M | None:
    """The reverse; None if `value` is not in that form."""
    try:
        return kind(**_arguments(kind.DESCRIPTOR, value))
    except (AttributeError, KeyError, TypeError, ValueError):
        return None


def _arguments(descriptor: Any, value: Any) -> Json:
    arguments: Json = {}
    for name, item in value.items():
        field = descriptor.fields_by_name[name]
        if field.type == FieldDescriptor.TYPE_BYTES:
            if not isinstance(item, list if name == "security_requirements" else dict):
                raise TypeError(name)
            item = json.encode(item)
        elif inner := field.message_type:
            item = [_arguments(inner, each) for each in item] if field.is_repeated else _arguments(inner, item)
        arguments[name] = item
    return arguments
