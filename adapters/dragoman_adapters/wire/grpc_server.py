"""gRPC methods for callers. Every call passes the same phases here, whatever its front."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import unquote

import grpc
from google.protobuf.message import DecodeError, Message

from dragoman.call import Call
from dragoman.errors import GatewayError, refusal
from dragoman_adapters.wire import grpc_status
from dragoman_adapters.wire.grpc_status import Label

if TYPE_CHECKING:
    from dragoman.gateway import Gateway

    Context = grpc.aio.ServicerContext[bytes, bytes]

Request = TypeVar("Request", bound=Message)


class Service:
    """One gRPC service. Its handlers take the request and the call, and raise `GatewayError` freely."""

    def __init__(
        self,
        gateway: Gateway,
        name: str,
        *,
        front: str,
        label: Callable[[GatewayError], Label] = grpc_status.plain_label,
        own_stamps: Callable[[Call], Mapping[str, str]] = lambda call: {},
    ) -> None:
        self._gateway = gateway
        self._name = name
        self._front = front
        self._label = label
        self._own_stamps = own_stamps
        self._methods: dict[str, grpc.RpcMethodHandler[Any, Any]] = {}

    def unary(
        self, method: str, kind: type[Request], handler: Callable[[Request, Call], Awaitable[Message]], operation: str
    ) -> None:
        async def answer(request: Request, call: Call, context: Context) -> bytes:
            response = (await handler(request, call)).SerializeToString()
            await context.send_initial_metadata(stamps := self._stamps(call))
            context.set_trailing_metadata(stamps)
            return response

        self._methods[method] = grpc.stream_unary_rpc_method_handler(self._in_phases(kind, answer, operation))

    def stream(
        self,
        method: str,
        kind: type[Request],
        handler: Callable[[Request, Call], AsyncGenerator[Message, None]],
        operation: str,
    ) -> None:
        async def answer(request: Request, call: Call, context: Context) -> None:
            begun = False
            async with aclosing(handler(request, call)) as responses:
                async for response in responses:
                    data = response.SerializeToString()
                    if not begun:
                        begun = True
                        await context.send_initial_metadata(self._stamps(call))
                    await self._write(context, data)
            context.set_trailing_metadata(self._stamps(call))

        self._methods[method] = grpc.stream_stream_rpc_method_handler(self._in_phases(kind, answer, operation))

    def add_to(self, server: grpc.aio.Server) -> str:
        """Serves the methods, and returns the service's name."""
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(self._name, self._methods)])
        return self._name

    def _in_phases(
        self, kind: type[Request], answer: Callable[[Request, Call, Context], Awaitable[bytes | None]], operation: str
    ) -> Callable[..., Any]:
        # Taken as a stream of one request, which is the same on the wire, so that the door comes before the body.
        gateway = self._gateway

        async def serve(_: object, context: Context) -> bytes | None:
            call = gateway.open_call(self._front, operation, grpc_status.text_metadata(context.invocation_metadata()))
            try:
                gateway.check_room()
                await gateway.door.admit(call, _peer_address(context), self._certificate_names(context))
                return await answer(await self._read(context, kind), call, context)
            except grpc.aio.InternalError:  # the caller left; its task goes on
                return None
            except Exception as exception:
                error = gateway.fail(call, exception)
            finally:
                gateway.close_call(call)
            label = self._label(error)
            text, details = grpc_status.render(error, label)
            return await context.abort(label.status, text, (*self._stamps(call), (grpc_status.DETAILS_KEY, details)))

        return serve

    async def _read(self, context: Context, kind: type[Request]) -> Request:
        limits = self._gateway.settings.limits
        try:
            async with asyncio.timeout(limits.request_seconds):
                data = await context.read()
        except TimeoutError:
            message = f"The request took over {limits.request_seconds:g} s to arrive (limits.request_seconds)."
            raise refusal("request_timeout", message) from None
        if not isinstance(data, bytes):
            message = f"The request is missing, or over {limits.body_bytes} bytes (limits.body_bytes)."
            raise refusal("invalid_request", message)
        try:
            return kind.FromString(data)
        except DecodeError as error:
            raise refusal("invalid_request", f"The request is not a valid {kind.DESCRIPTOR.full_name}.") from error

    async def _write(self, context: Context, data: bytes) -> None:
        seconds = self._gateway.settings.limits.write_seconds
        try:
            async with asyncio.timeout(seconds):
                await context.write(data)
        except TimeoutError:
            message = f"The stream was not read for {seconds:g} s (limits.write_seconds). Its task goes on."
            error = refusal("request_timeout", message)
            error.maybe_delivered = True
            raise error from None

    def _stamps(self, call: Call) -> tuple[tuple[str, str], ...]:
        stamps = {**call.stamps(), **self._own_stamps(call)}
        return tuple((name.lower(), value) for name, value in stamps.items() if value.isascii() and value.isprintable())

    def _certificate_names(self, context: Context) -> tuple[str, ...]:
        tls = self._gateway.settings.tls
        if tls is None or tls.client_ca is None:
            return ()
        peer = context.auth_context()
        names = (*peer.get("x509_subject_alternative_name", ()), *peer.get("x509_common_name", ()))
        return tuple(name.decode(errors="replace") for name in names)


def _peer_address(context: Context) -> str:
    """The address in "ipv4:127.0.0.1:5000" or "ipv6:%5B::1%5D:5000"."""
    return unquote(context.peer().partition(":")[2].rpartition(":")[0]).strip("[]")
