"""A Bridge caller on the generated stubs."""

from contextlib import asynccontextmanager

import grpc
import pytest
from google.rpc import error_details_pb2, status_pb2

from dragoman.v1 import bridge_pb2_grpc
from dragoman.v1 import ir_pb2 as ir


@asynccontextmanager
async def connect(gateway, credentials=None, options=()):
    options = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1), *options]
    if credentials:
        channel = grpc.aio.secure_channel(gateway.grpc, credentials, options)
    else:
        channel = grpc.aio.insecure_channel(gateway.grpc, options)
    async with channel:
        stub = bridge_pb2_grpc.BridgeStub(channel)
        stub.channel = channel
        yield stub


def ask(*parts, **fields):
    parts = [ir.Part(text=part) if isinstance(part, str) else part for part in parts]
    return ir.SendRequest(messages=[ir.Message(parts=parts)], **fields)


def output(task):
    return "".join(part.text for artifact in task.artifacts for part in artifact.parts)


def chunks(events):
    return [part.text for event in events for part in event.artifact.artifact.parts]


async def events_of(stream):
    return [event async for frame in stream for event in frame.events]


async def refusal_of(call):
    """The status of a call that must fail, and its ErrorInfo's metadata."""
    with pytest.raises(grpc.aio.AioRpcError) as caught:
        await call
    info = error_details_pb2.ErrorInfo()
    details = dict(tuple(caught.value.trailing_metadata())).get("grpc-status-details-bin", b"")
    for detail in status_pb2.Status.FromString(details).details:
        detail.Unpack(info)
    return caught.value.code(), dict(info.metadata)
