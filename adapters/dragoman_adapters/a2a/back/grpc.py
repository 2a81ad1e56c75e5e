"""The gRPC binding. Import it only when it is used: gRPC and the A2A messages are slow to load."""

from collections.abc import Callable
from contextlib import aclosing
from typing import TypeVar

from google.protobuf.message import Message

from dragoman import offload
from dragoman.adapter import Endpoint, Events, Headers
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.a2a import errors, protobuf
from dragoman_adapters.a2a.back.transport import Transport
from dragoman_adapters.a2a.codec import Dialect
from dragoman_adapters.a2a.operations import Operation, read_extensions
from dragoman_adapters.wire import json
from dragoman_adapters.wire.grpc_client import GrpcClient

T = TypeVar("T")


class GrpcTransport(Transport):
    def __init__(self, dialect: Dialect, address: str, tenant: str, endpoint: Endpoint, secure: bool) -> None:
        super().__init__(dialect, address, tenant)
        self._client = GrpcClient(endpoint, address, secure=secure, own_error=errors.from_grpc)

    async def send(self, operation: Operation, params: object, headers: Headers) -> Events:
        method = protobuf.method(self.dialect.version, operation)
        request = json.from_caller(protobuf.from_json, params, method.request)
        headers = self._versioned(headers)
        seen: dict[str, str] = {}
        if not method.streams:
            response = await self._client.unary(method.path, request, method.response, headers, seen)
            yield [await self._event(response, seen)]
            return
        async with aclosing(self._client.stream(method.path, request, method.response, headers, seen)) as responses:
            async for response in responses:
                yield [await self._event(response, seen)]

    def subscribe(self, task_id: str, headers: Headers) -> Events:
        return self.send(Operation.SUBSCRIBE, self.dialect.write_task_query(task_id, self.tenant), headers)

    async def task(self, operation: Operation, task_id: str, headers: Headers) -> ir.Task:
        params = self.dialect.write_task_query(task_id, self.tenant)
        return await _read(await self._call(operation, params, headers), self.dialect.read_task)

    async def extended_card(self, headers: Headers) -> bytes:
        params = {"tenant": self.tenant} if self.tenant else {}
        return await _read(await self._call(Operation.EXTENDED_CARD, params, headers), self.dialect.read_result)

    async def close(self) -> None:
        await self._client.close()

    async def _call(self, operation: Operation, params: object, headers: Headers) -> Message:
        method = protobuf.method(self.dialect.version, operation)
        request = protobuf.from_json(params, method.request)
        return await self._client.unary(method.path, request, method.response, self._versioned(headers))

    async def _event(self, response: Message, metadata: dict[str, str]) -> ir.Event:
        event = await _read(response, self.dialect.read_event)
        if metadata:
            event.extensions.extend(read_extensions(metadata))
            metadata.clear()
        return event

    def _versioned(self, headers: Headers) -> Headers:
        return {**headers, "A2A-Version": self.dialect.version}


async def _read(response: Message, read: Callable[[bytes], T]) -> T:
    return await offload.sized(response.ByteSize(), json.from_agent, lambda: read(protobuf.to_json(response)))
