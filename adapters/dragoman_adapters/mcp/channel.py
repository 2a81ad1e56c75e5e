"""JSON-RPC with one server over Streamable HTTP, in whichever version it speaks."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from dragoman import offload
from dragoman.adapter import Endpoint, Headers
from dragoman.errors import GatewayError, agent_fault
from dragoman.ids import new_id
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.mcp import protocol
from dragoman_adapters.mcp.failures import decode_error
from dragoman_adapters.wire import json, jsonrpc
from dragoman_adapters.wire.client import HttpClient, Reply
from dragoman_adapters.wire.failures import from_http

T = TypeVar("T")

_POST_HEADERS = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
_STATELESS_META = {protocol.VERSION_KEY: protocol.STATELESS, protocol.CLIENT_KEY: protocol.IDENTITY}
_COURTESY_SECONDS = 2  # for messages whose answer nobody needs


class Message(msgspec.Struct):
    version: str = msgspec.field(name="jsonrpc")
    id: Raw = json.ABSENT
    method: str | None = None
    params: Raw = json.ABSENT
    result: Raw = json.ABSENT
    error: jsonrpc.Fault | None = None


class _Identity(msgspec.Struct):
    version: str | None = None


class _Greeting(msgspec.Struct):
    protocolVersion: str = ""
    supportedVersions: list[str] = []
    serverInfo: _Identity | None = None
    meta: dict[str, Any] | None = msgspec.field(default=None, name="_meta")


_message_decoder = msgspec.json.Decoder(Message)
_greeting_decoder = msgspec.json.Decoder(_Greeting)


@dataclass(slots=True, eq=False)
class Session:
    """What a server and we agreed on. In the stateless version that is only the version."""

    version: str
    server_version: str = ""
    id: str = ""
    expired: bool = False
    calls: int = 0  # in flight
    headers: Headers = field(default_factory=dict)  # the credentials that opened it, which must also end it


class SessionExpiredError(GatewayError):
    """The server no longer knows the session, so it has not run the request."""


class Channel:
    def __init__(self, endpoint: Endpoint) -> None:
        self._url = endpoint.url
        self._client = HttpClient(endpoint)

    async def discover(self, headers: Headers) -> Session:
        """Makes sure that the server speaks the stateless version."""
        session = Session(protocol.STATELESS)
        greeting = await self.ask(session, headers, "server/discover", {}, _greeting_decoder)
        if protocol.STATELESS not in greeting.supportedVersions:
            raise json.nonsense(f"it does not speak MCP {protocol.STATELESS}")
        match greeting.meta:
            case {protocol.SERVER_KEY: {"version": str(version)}}:
                session.server_version = version
        return session

    async def initialize(self, headers: Headers) -> Session:
        session = Session("", headers=headers)
        params = {"protocolVersion": protocol.HANDSHAKE, "capabilities": {}, "clientInfo": protocol.IDENTITY}
        greeting = await self.ask(session, headers, "initialize", params, _greeting_decoder)
        if greeting.protocolVersion not in (*protocol.HANDSHAKE_VERSIONS, "2024-11-05"):
            raise json.nonsense("it speaks no version of MCP that the gateway knows")
        session.version = greeting.protocolVersion
        session.server_version = (greeting.serverInfo and greeting.serverInfo.version) or ""
        await self._tell(session, headers, {"method": "notifications/initialized"})
        return session

    async def ask(
        self,
        session: Session,
        headers: Headers,
        method: str,
        params: Mapping[str, Any],
        decoder: msgspec.json.Decoder[T],
    ) -> T:
        """A request's result, without its notifications."""
        async with aclosing(self.request(session, headers, method, params, new_id())) as batches:
            async for batch in batches:
                if batch[-1].result:
                    return json.from_agent(partial(json.decode, batch[-1].result, decoder))
        raise AssertionError("a request ends with its result")

    async def request(
        self,
        session: Session,
        headers: Headers,
        method: str,
        params: Mapping[str, Any],
        request_id: str,
        capabilities: object = None,
    ) -> AsyncGenerator[list[Message], None]:
        """Yields the notifications as they come. The last message of the last batch has the result."""
        sent = self._headers(session, headers)
        if session.version == protocol.STATELESS:
            meta = {**params.get("_meta", {}), **_STATELESS_META, protocol.CAPABILITIES_KEY: capabilities or {}}
            params = {**params, "_meta": meta}
            sent["Mcp-Method"] = method
            if "name" in params:
                sent["Mcp-Name"] = protocol.encode_header(params["name"])
        with await self._client.open("POST", self._url, sent, jsonrpc.request(method, params, request_id)) as reply:
            if method == "initialize":
                session.id = reply.headers.get("mcp-session-id", "")
            if not reply.is_stream:
                yield [await self._read_result(session, reply)]
                return
            while events := await reply.read_events():
                batch: list[Message] = []
                for message in await offload.sized(sum(map(len, events)), _decode_all, events):
                    if message.method is None:
                        yield [*batch, _checked(message, reply)]
                        return
                    if message.id:
                        await self._turn_down(session, headers, message)
                    else:
                        batch.append(message)
                if batch:
                    yield batch
        raise agent_fault("upstream_unavailable", "The server's stream ended before the tool's result.")

    async def _read_result(self, session: Session, reply: Reply) -> Message:
        body = await reply.read()
        if session.id and reply.status in (400, 404):  # some servers say 400 of a session that they forgot
            session.expired = True
            if reply.status == 404:
                message = "The server forgot its session."
                raise SessionExpiredError("upstream_unavailable", message, ir.ORIGIN_AGENT, maybe_delivered=False)
        try:
            (found,) = await offload.sized(len(body), _decode_all, [body])
        except GatewayError:
            if reply.status == 200:
                raise
            raise from_http(reply.status, reply.headers, body) from None
        return _checked(found, reply)

    async def _turn_down(self, session: Session, headers: Headers, request: Message) -> None:
        """Answers a request from the server, which would otherwise wait for ever."""
        fault = {"code": jsonrpc.METHOD_NOT_FOUND, "message": "This client is a gateway and serves no requests."}
        answer = {"result": {}} if request.method == "ping" else {"error": fault}
        try:
            await self._tell(session, headers, {"id": request.id, **answer})
        except GatewayError as error:
            error.maybe_delivered = True  # the tool is running
            raise

    async def cancel(self, session: Session, headers: Headers, request_id: str) -> None:
        await self._tell(session, headers, {"method": "notifications/cancelled", "params": {"requestId": request_id}})

    async def _tell(self, session: Session, headers: Headers, message: Mapping[str, object]) -> None:
        body = json.encode({"jsonrpc": "2.0", **message})
        with await self._client.open("POST", self._url, self._headers(session, headers), body) as reply:
            if reply.status >= 300:
                raise from_http(reply.status, reply.headers, await reply.read())

    async def end(self, session: Session) -> None:
        if session.id and not session.expired:
            with suppress(GatewayError, TimeoutError):
                async with asyncio.timeout(_COURTESY_SECONDS):
                    with await self._client.open("DELETE", self._url, self._headers(session, session.headers)) as reply:
                        await reply.read()

    def _headers(self, session: Session, headers: Headers) -> dict[str, str]:
        sent = {**headers, **_POST_HEADERS}
        if session.version:
            sent["MCP-Protocol-Version"] = session.version
        if session.id:
            sent["Mcp-Session-Id"] = session.id
        return sent

    async def close(self) -> None:
        await self._client.close()


def _decode_all(documents: list[bytes]) -> list[Message]:
    return [json.from_agent(json.decode, document, _message_decoder) for document in documents]


def _checked(message: Message, reply: Reply) -> Message:
    if message.error:
        raise decode_error(message.error, reply.status, reply.headers)
    if not message.result:
        raise json.nonsense("it has neither a result nor an error")
    return message
