"""MPL over a WebSocket. Each frame gets exactly one back, since the Python Session takes the next as its answer."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Literal

from aiohttp import WSCloseCode, WSMsgType, web

from dragoman.call import Call
from dragoman.errors import refusal
from dragoman.offload import sized
from dragoman_adapters.mpl import exchange, replies, requests
from dragoman_adapters.wire import json

if TYPE_CHECKING:
    from dragoman.gateway import Gateway

_Socket = web.WebSocketResponse[Literal[False]]  # gives text frames as bytes

_MOST_IN_FLIGHT = 32  # past this, a socket is not read until one of its calls ends
# These describe one request, so those of the upgrade must not stand for every frame.
_OF_ONE_REQUEST = ("idempotency-key", "x-mpl-sem-hash")


class Sockets:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._open: set[_Connection] = set()

    async def serve(self, request: web.Request, call: Call) -> web.StreamResponse:
        await self._gateway.agents.find(call, request.match_info["agent"])
        limits = self._gateway.settings.limits
        socket: _Socket = web.WebSocketResponse(
            max_msg_size=limits.body_bytes + 1, heartbeat=2 * limits.write_seconds, compress=False, decode_text=False
        )
        if not socket.can_prepare(request).ok:
            raise refusal("method_not_allowed", "POST a payload or an envelope here, or open a WebSocket.")
        socket.headers.update(call.stamps())
        await socket.prepare(request)
        connection = _Connection(self._gateway, request, socket)
        self._open.add(connection)
        try:
            await connection.run()
        finally:
            self._open.discard(connection)
        return socket

    async def close_all(self, app: web.Application) -> None:
        await asyncio.gather(*(connection.drain() for connection in self._open))


class _Connection:
    def __init__(self, gateway: Gateway, request: web.Request, socket: _Socket) -> None:
        self._gateway = gateway
        self._request = request
        self._socket = socket
        self._limits = gateway.settings.limits
        self._headers = {
            name.lower(): value for name, value in request.headers.items() if name.lower() not in _OF_ONE_REQUEST
        }
        self._agreed_profile = ""
        self._in_flight: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        try:
            frame = await self._socket.receive(timeout=self._limits.request_seconds)
            while frame.type in (WSMsgType.TEXT, WSMsgType.BINARY):
                answering = asyncio.create_task(self._answer(frame.data))
                self._in_flight.add(answering)
                answering.add_done_callback(self._in_flight.discard)
                if len(self._in_flight) >= _MOST_IN_FLIGHT:
                    await asyncio.wait(self._in_flight, return_when=asyncio.FIRST_COMPLETED)
                frame = await self._socket.receive()
        except TimeoutError:
            await self._socket.close(code=WSCloseCode.POLICY_VIOLATION, message=b"No frame (limits.request_seconds)")
        finally:
            for answering in self._in_flight:  # the caller has left; its tasks go on
                answering.cancel()

    async def drain(self) -> None:
        if self._in_flight:
            await asyncio.wait(self._in_flight, timeout=self._limits.drain_seconds)
        await self._socket.close(code=WSCloseCode.GOING_AWAY, message=b"The gateway is stopping")

    async def _answer(self, text: bytes) -> None:
        gateway, name = self._gateway, self._request.match_info["agent"]
        call = gateway.open_call("mpl", "send", self._headers)
        incoming = requests.Incoming("envelope")
        try:
            try:
                incoming = await sized(len(text), json.from_caller, requests.classify, text, False)
                await gateway.door.admit_http(call, self._request, False)  # again, since a token may have expired
                reply = await self._reply(call, name, incoming)
            except Exception as error:
                incoming.form = "envelope" if incoming.form == "bare" else incoming.form
                reply = replies.encode_error(incoming, gateway.fail(call, error), self._request.path)
            await self._write(reply)
            if incoming.form == "hello" and call.error:
                await self._socket.close(code=WSCloseCode.POLICY_VIOLATION, message=b"E-HANDSHAKE-FAILED")
        finally:
            gateway.close_call(call)

    async def _reply(self, call: Call, name: str, incoming: requests.Incoming) -> bytes:
        if incoming.form == "hello":
            selection = await exchange.shake_hands(self._gateway, call, name, incoming.body)
            self._agreed_profile = selection["selected_profile"]
            return json.encode(selection)
        if incoming.form == "bare":
            raise refusal("invalid_request", "A frame must be a hello, or an envelope with `stype` and `payload`.")
        return (await exchange.send(self._gateway, call, name, incoming, self._agreed_profile)).body

    async def _write(self, text: bytes) -> None:
        try:
            async with asyncio.timeout(self._limits.write_seconds):
                await self._socket.send_frame(text, WSMsgType.TEXT)
        except (ConnectionError, TimeoutError):
            if transport := self._request.transport:
                transport.abort()
