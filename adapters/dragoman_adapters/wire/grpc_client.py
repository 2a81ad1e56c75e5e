"""gRPC towards agents. It repeats no call and uses no proxy."""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TypeVar

import grpc
from google.protobuf.message import DecodeError, Message
from grpc import ChannelConnectivity

from dragoman.adapter import Endpoint, Headers
from dragoman.config.settings import AgentTls
from dragoman.errors import ConfigError, GatewayError, agent_fault, refusal
from dragoman_adapters.wire import failures, grpc_status, json
from dragoman_adapters.wire.error_texts import from_texts
from dragoman_adapters.wire.grpc_status import Failure

Response = TypeVar("Response", bound=Message)

_OPTIONS = (
    ("grpc.enable_retries", 0),
    ("grpc.service_config_disable_resolution", 1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),  # so that a new channel does not inherit an old one's back-off
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.keepalive_time_ms", 310_000),  # servers hang up on more than one ping in five minutes
    ("grpc.http2.max_pings_without_data", 0),
)
_METADATA_NAME = re.compile(r"[0-9a-z_.-]+(?<!-bin)")


class GrpcClient:
    """The channel to one endpoint. `own_error` reads the errors of a protocol's own, and returns None for others."""

    def __init__(
        self,
        endpoint: Endpoint,
        target: str,
        *,
        secure: bool,
        own_error: Callable[[Failure], GatewayError | None] = lambda failure: None,
    ) -> None:
        self._target = f"dns:///{target}"  # else a host named "unix" would be read as a scheme
        self._credentials = _trust(endpoint.settings.tls or AgentTls()) if secure else None
        self._options = (*_OPTIONS, ("grpc.max_receive_message_length", endpoint.limits.body_bytes))
        self._connect_seconds = endpoint.settings.connect_seconds
        self._own_error = own_error
        self._channel: grpc.aio.Channel | None = None
        self._open_calls = 0

    async def unary(
        self, method: str, request: Message, kind: type[Response], headers: Headers, seen: dict[str, str] | None = None
    ) -> Response:
        """Calls "/package.Service/Method". The response's metadata is put into `seen`."""
        data, metadata = request.SerializeToString(), _metadata(headers)
        async with self._connected() as channel:
            begin: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(method)
            call = begin(data, metadata=metadata)
            try:
                response = _parse(kind, await call)
            except grpc.aio.AioRpcError as error:
                raise self._error(error, answered=False) from error
            if seen is not None:
                seen.update(grpc_status.text_metadata(await call.trailing_metadata()))
                seen.update(grpc_status.text_metadata(await call.initial_metadata()))
            return response

    async def stream(
        self, method: str, request: Message, kind: type[Response], headers: Headers, seen: dict[str, str] | None = None
    ) -> AsyncGenerator[Response, None]:
        """Like `unary`, with `seen` filled before the first response. Use it under `contextlib.aclosing`."""
        data, metadata = request.SerializeToString(), _metadata(headers)
        async with self._connected() as channel:
            begin: grpc.aio.UnaryStreamMultiCallable[bytes, bytes] = channel.unary_stream(method)
            call = begin(data, metadata=metadata)
            answered = False
            try:
                async for response in call:
                    if seen is not None and not answered:
                        seen.update(grpc_status.text_metadata(await call.initial_metadata()))
                    answered = True
                    yield _parse(kind, response)
            except grpc.aio.AioRpcError as error:
                raise self._error(error, answered) from error
            finally:
                call.cancel()

    async def close(self) -> None:
        if self._channel is not None:
            await self._channel.close()

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[grpc.aio.Channel]:
        """Connects before any call begins: a failed call does not tell whether it was sent."""
        channel, failed = self._channel, None
        if channel and not self._open_calls and channel.get_state() is ChannelConnectivity.TRANSIENT_FAILURE:
            channel, failed = None, channel  # the agent may be back, and a new channel tries at once
        if channel is None:
            channel = self._channel = self._open_channel()
        self._open_calls += 1
        try:
            if failed is not None:
                await failed.close()
            if channel.get_state() is not ChannelConnectivity.READY:
                await self._connect(channel)
            yield channel
        finally:
            self._open_calls -= 1

    def _open_channel(self) -> grpc.aio.Channel:
        if self._credentials is None:
            return grpc.aio.insecure_channel(self._target, self._options)
        return grpc.aio.secure_channel(self._target, self._credentials, self._options)

    async def _connect(self, channel: grpc.aio.Channel) -> None:
        try:
            async with asyncio.timeout(self._connect_seconds):
                while (state := channel.get_state(True)) in (ChannelConnectivity.IDLE, ChannelConnectivity.CONNECTING):
                    await channel.wait_for_state_change(state)
        except TimeoutError:
            cause = "connecting timed out (connect_seconds)"
        else:
            if state is ChannelConnectivity.READY:
                return
            cause = "no gRPC connection could be made" + (", or TLS failed (tls)" if self._credentials else "")
        raise agent_fault("upstream_unavailable", f"The agent cannot be reached: {cause}.", maybe_delivered=False)

    def _error(self, rpc_error: grpc.aio.AioRpcError, answered: bool) -> GatewayError:
        trailers = tuple(rpc_error.trailing_metadata() or ())
        failure = grpc_status.read_failure(rpc_error.code(), rpc_error.details() or "", trailers)
        error = from_texts(failure.fields) or self._own_error(failure) or grpc_status.plain_error(failure)
        error.maybe_delivered |= answered
        return failures.with_headers(error, failure.trailers)


def _metadata(headers: Headers) -> tuple[tuple[str, str], ...]:
    metadata = tuple((name.lower(), value) for name, value in headers.items())
    for name, value in metadata:
        if not (_METADATA_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
            message = f"The header {name} cannot go to a gRPC agent: metadata must be printable ASCII."
            raise refusal("invalid_request", message, field=name)
    return metadata


def _parse(kind: type[Response], data: bytes | None) -> Response:
    if data is None:
        raise json.nonsense("it has no message")
    try:
        return kind.FromString(data)
    except DecodeError as error:
        raise json.nonsense(f"it is not a valid {kind.DESCRIPTOR.full_name}") from error


def _trust(tls: AgentTls) -> grpc.ChannelCredentials:
    try:
        ca, key, cert = (Path(file).read_bytes() if file else None for file in (tls.ca, tls.key or tls.cert, tls.cert))
    except OSError as error:
        raise ConfigError(f"An agent's `tls` names a file that cannot be read: {error}") from error
    return grpc.ssl_channel_credentials(ca, key, cert)
