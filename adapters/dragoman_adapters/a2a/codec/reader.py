"""Reads JSON as it is really sent: with nulls, unknown fields and the proto's own field names."""

from functools import cached_property
from typing import Generic, TypeVar

import msgspec
from msgspec import Raw, inspect

from dragoman_adapters.a2a.codec.shapes import NULL
from dragoman_adapters.wire import json

T = TypeVar("T")

raw_decoder = msgspec.json.Decoder(Raw)
_items_decoder = msgspec.json.Decoder(list[Raw])
_PROTO_NAMES_OF_MESSAGE = ("request", "msg", "update")  # 0.3 calls these fields "message" only in JSON


class Reader(Generic[T]):
    def __init__(self, shape: type[T]) -> None:
        self._shape = shape
        self._decoder = msgspec.json.Decoder(shape, strict=False)  # ProtoJSON may quote its numbers

    def __call__(self, text: bytes | Raw) -> T:
        try:
            return json.decode(text, self._decoder)
        except json.NotJsonError:
            raise
        except json.WireError:
            whole = json.decode(text, raw_decoder)
            return json.decode(json.encode(_tidy(whole, self._description)), self._decoder)

    @cached_property
    def _description(self) -> inspect.Type:
        return inspect.type_info(self._shape)


def _tidy(value: Raw, expected: inspect.Type) -> object:
    """Drops what says nothing and respells names. Payloads, and values of the wrong type, stay as they are."""
    opener = bytes(memoryview(value)[:1])
    match expected:
        case inspect.UnionType():
            return _tidy(value, expected.types[0])
        case inspect.ListType() if opener == b"[":
            return [_tidy(item, expected.item_type) for item in _items_decoder.decode(value)]
        case inspect.StructType() if opener == b"{":
            fields = _spellings(expected)
            return {
                field.encode_name: _tidy(member, field.type)
                for name, member in json.members(value).items()
                if (field := fields.get(name)) and (member != NULL or isinstance(field.type, inspect.RawType))
            }
    return value


def _spellings(shape: inspect.StructType) -> dict[str, inspect.Field]:
    fields = {name: field for field in shape.fields for name in (field.name, field.encode_name)}
    if "message" in fields:
        fields.update(dict.fromkeys(_PROTO_NAMES_OF_MESSAGE, fields["message"]))
    return fields
