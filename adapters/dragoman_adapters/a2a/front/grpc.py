"""The gRPC binding. Import it only when it is used: gRPC and the A2A messages are slow to load."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial
from typing import TYPE_CHECKING

import grpc
from google.protobuf.message import Message
from msgspec import Raw

from dragoman import offload
from dragoman.call import Call
from dragoman.errors import GatewayError
from dragoman_adapters.a2a import errors, protobuf
from dragoman_adapters.a2a.front.service import STREAMS, UNARY, Ask
from dragoman_adapters.a2a.front.versions import FRONTS, check_version, known_version, protobuf_dialect, stamps
from dragoman_adapters.a2a.operations import ROUTES, Operation
from dragoman_adapters.wire import json
from dragoman_adapters.wire.grpc_server import Service
from dragoman_adapters.wire.grpc_status import Label

if TYPE_CHECKING:
    from dragoman.gateway import Gateway


def serve(gateway: Gateway, server: grpc.aio.Server) -> list[str]:
    return [_GrpcFront(gateway, version).service().add_to(server) for version in ROUTES]


class _GrpcFront:
    def __init__(self, gateway: Gateway, version: str) -> None:
        self._gateway = gateway
        self._version = version

    def service(self) -> Service:
        version = self._version
        service = Service(
            self._gateway,
            protobuf.SERVICES[version].full_name,
            front=FRONTS[version],
            label=self._label,
            own_stamps=lambda call: stamps(call, version),
        )
        for operation, route in ROUTES[version].items():
            if route.grpc:
                kind = protobuf.method(version, operation).request
                if operation in UNARY:
                    service.unary(route.grpc, kind, partial(self._unary, operation), operation)
                else:
                    service.stream(route.grpc, kind, partial(self._stream, operation), operation)
        return service

    async def _unary(self, operation: Operation, request: Message, call: Call) -> Message:
        return await self._response(operation, await UNARY[operation](self._gateway, await self._ask(request, call)))

    async def _stream(self, operation: Operation, request: Message, call: Call) -> AsyncGenerator[Message, None]:
        async with aclosing(await STREAMS[operation](self._gateway, await self._ask(request, call))) as batches:
            async for frames in batches:
                for frame in frames:
                    yield await self._response(operation, frame)

    async def _ask(self, request: Message, call: Call) -> Ask:
        stated = call.headers.get("a2a-version", "")
        if known_version(stated) is None:  # otherwise the service's name tells the version
            check_version(stated, self._version)
        params = await offload.sized(request.ByteSize(), json.from_caller, protobuf.to_json, request)
        return Ask(call, protobuf_dialect(call, self._version, "GRPC"), params, lambda: self._gateway.url)

    async def _response(self, operation: Operation, text: bytes) -> Message:
        kind = protobuf.method(self._version, operation).response
        return await offload.sized(len(text), protobuf.from_json, Raw(text), kind)

    def _label(self, error: GatewayError) -> Label:
        named = errors.name(error)
        prefix = f"{named.class_name}: " if self._version == "0.3" else ""
        return Label(grpc.StatusCode[named.grpc_status], named.reason, named.domain, prefix)
