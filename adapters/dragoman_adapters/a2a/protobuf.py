"""A2A's gRPC messages, to and from the JSON form that the dialects speak."""

from functools import cache
from typing import NamedTuple

import msgspec
from a2a.compat.v0_3 import a2a_v0_3_pb2
from a2a.types import a2a_pb2
from google.protobuf import json_format
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from dragoman_adapters.a2a.operations import ROUTES, Operation
from dragoman_adapters.wire import json

SERVICES = {
    "1.0": a2a_pb2.DESCRIPTOR.services_by_name["A2AService"],
    "0.3": a2a_v0_3_pb2.DESCRIPTOR.services_by_name["A2AService"],
}

# A Struct's keys come in any order. Sorting them makes the same request read the same each time.
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


class Method(NamedTuple):
    path: str
    request: type[Message]
    response: type[Message]
    streams: bool


@cache
def method(version: str, operation: Operation) -> Method:
    service = SERVICES[version]
    found = service.methods_by_name[ROUTES[version][operation].grpc]
    request, response = GetMessageClass(found.input_type), GetMessageClass(found.output_type)
    return Method(f"/{service.full_name}/{found.name}", request, response, found.server_streaming)


def from_json(wire: object, kind: type[Message]) -> Message:
    return json_format.ParseDict(msgspec.json.decode(json.encode(wire)) or {}, kind(), ignore_unknown_fields=True)


def to_json(message: Message) -> bytes:
    try:
        return _encode_sorted(json_format.MessageToDict(message))
    except (json_format.Error, ValueError) as error:
        raise json.WireError(f"it has no JSON form: {error}") from error
