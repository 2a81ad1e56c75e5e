"""One `tools/call`, from its arguments to its result."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

from aiohttp import web
from msgspec import Raw

from dragoman import offload
from dragoman.call import Call
from dragoman.engine.watch import Watch
from dragoman.errors import GatewayError
from dragoman.gateway import Gateway
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.mcp import elicitation, failures, protocol, results
from dragoman_adapters.mcp.calls import Params, decode_call
from dragoman_adapters.mcp.flights import Flight, Flights
from dragoman_adapters.mcp.progress import Reporter
from dragoman_adapters.mcp.tools import Tool
from dragoman_adapters.wire import json, jsonrpc, server

_SERVER_META = {protocol.SERVER_KEY: Raw(json.encode(protocol.IDENTITY))}


@dataclass(slots=True)
class Exchange:
    """A JSON-RPC request, and the ways to answer it."""

    gateway: Gateway
    request: web.Request
    call: Call
    id: Raw
    stateless: bool = False

    def document(self, result: dict[str, Any]) -> bytes:
        if self.stateless:
            result = {"resultType": "complete", **result, "_meta": result.get("_meta", {}) | _SERVER_META}
        return jsonrpc.result(self.id, result)

    def answer(self, result: dict[str, Any], headers: dict[str, str] | None = None) -> web.Response:
        return server.respond(self.call, self.document(result), headers=headers)

    def refuse(self, error: GatewayError) -> web.Response:
        status, body = failures.encode_error(self.id, error, stateless=self.stateless)
        return server.respond(self.call, body, status, {"Allow": "POST"} if status == 405 else None)

    def abort(self, error: GatewayError) -> bytes:
        if failures.is_mendable(error):
            return self.document(results.encode_refusal(error))
        return failures.encode_error(self.id, error, stateless=self.stateless)[1]


class ToolCall:
    __slots__ = ("_exchange", "_flight", "_flights", "_params", "_tool")

    def __init__(self, exchange: Exchange, flights: Flights, tool: Tool, params: Params) -> None:
        self._exchange = exchange
        self._flights = flights
        self._tool = tool
        self._params = params
        self._flight = Flight(exchange.call, exchange.request)

    async def serve(self, size: int) -> web.StreamResponse:
        exchange = self._exchange
        engine = exchange.gateway.engine
        try:
            control, request = await offload.sized(size, json.from_caller, decode_call, self._tool, self._params)
            if control.action == "send":
                return await self._send(request, detached=control.detached)
            act = engine.get if control.action == "get" else engine.cancel
            return server.respond(
                exchange.call, await self._result(await act(exchange.call, request.task_id, request.agent))
            )
        except GatewayError as error:
            if not failures.is_mendable(error):
                raise
            return exchange.answer(results.encode_refusal(exchange.gateway.fail(exchange.call, error)))

    async def _send(self, request: ir.SendRequest, *, detached: bool) -> web.StreamResponse:
        exchange = self._exchange
        gateway, call, flight = exchange.gateway, exchange.call, self._flight
        token = (self._params.meta or {}).get("progressToken")
        reports = token is not None and token != jsonrpc.NO_ID and self._takes_streams()
        request.mode = ir.MODE_STREAM if reports else ir.MODE_WAIT
        flight.ends_with_connection = exchange.stateless and not detached
        if not exchange.stateless and (session := call.headers.get("mcp-session-id")):
            flight.key = call.caller.owner, session, json.from_caller(protocol.parse, exchange.id)

        self._flights.add(flight)
        try:
            watch = await gateway.engine.send(call, request)
            self._flights.started(flight, watch.task_id)
            if token and reports:
                batches = self._with_progress(watch, Reporter(token, watch.opening, to_gateway=detached))
            elif task := await self._wait_a_while(watch):
                return server.respond(call, await self._result(task))
            elif self._takes_streams():
                batches = self._with_keep_alives(watch)
            else:
                return server.respond(call, await self._result(await watch.result()))
            return await server.stream(gateway, exchange.request, call, batches, exchange.abort)
        finally:
            self._flights.remove(flight)

    def _takes_streams(self) -> bool:
        return "text/event-stream" in self._exchange.call.headers.get("accept", "")

    async def _wait_a_while(self, watch: Watch) -> ir.Task | None:
        try:
            async with asyncio.timeout(self._exchange.gateway.settings.limits.keep_alive_seconds):
                return await watch.result()
        except TimeoutError:
            return None

    async def _with_keep_alives(self, watch: Watch) -> AsyncIterator[list[bytes]]:
        yield []
        while (task := await self._wait_a_while(watch)) is None:
            yield []
        yield [await self._result(task)]

    async def _with_progress(self, watch: Watch, reporter: Reporter) -> AsyncIterator[list[bytes]]:
        if opening := reporter.opening():
            yield opening
        async for events in watch.events():
            documents = await offload.sized(sum(event.ByteSize() for event in events), reporter.encode, events)
            if documents or not events:
                yield documents
        if watch.fault:
            raise watch.fault
        yield [await self._result(watch.task)]

    async def _result(self, task: ir.Task) -> bytes:
        self._flight.settled = True
        return await offload.sized(task.ByteSize(), self._encode, task)

    def _encode(self, task: ir.Task) -> bytes:
        elicit = (
            self._exchange.stateless
            and task.status.state == ir.STATE_INPUT_REQUIRED
            and elicitation.can_fill_forms((self._params.meta or {})[protocol.CAPABILITIES_KEY])
        )
        return self._exchange.document(results.encode_result(task, self._tool, elicit=elicit))
