"""`/mcp`: a Streamable HTTP server with one tool for each agent."""

import secrets

from aiohttp import web

from dragoman import offload
from dragoman.call import Call
from dragoman.door.site import Site
from dragoman.errors import GatewayError, refusal
from dragoman.gateway import Gateway
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.mcp import envelope, protocol
from dragoman_adapters.mcp.calls import Params
from dragoman_adapters.mcp.exchange import Exchange, ToolCall
from dragoman_adapters.mcp.failures import bad_params
from dragoman_adapters.mcp.flights import Flights
from dragoman_adapters.mcp.tools import Tool, encode_tool
from dragoman_adapters.wire import json, jsonrpc

PATH = "/mcp"

_CAPABILITIES: dict[str, object] = {"tools": {}}
_UNCACHED = {"cacheScope": "private", "ttlMs": 0}  # agents come and go, and each caller sees its own
_METHODS = frozenset({"initialize", "server/discover", "ping", "tools/list", "tools/call"})


class Front:
    def __init__(self, gateway: Gateway, site: Site) -> None:
        self._gateway = gateway
        self._site = site
        self._flights = Flights(gateway)
        self._tools: dict[str, Tool] = {}

    def add_routes(self) -> None:
        self._site.add("POST", PATH, self._post, front="mcp", operation="other", render_error=self._render_error)
        for method in ("GET", "DELETE"):
            self._site.add(
                method, PATH, self._only_post, front="mcp", operation="other", render_error=self._render_error
            )

    def _render_error(self, request: web.Request, call: Call, error: GatewayError) -> web.StreamResponse:
        return Exchange(self._gateway, request, call, jsonrpc.NO_ID).refuse(error)

    async def _only_post(self, request: web.Request, call: Call) -> web.StreamResponse:
        raise refusal("method_not_allowed", "This MCP endpoint takes only POST: it keeps no session and no stream.")

    async def _post(self, request: web.Request, call: Call) -> web.StreamResponse:
        body = await self._site.read_body(request)
        message = await offload.sized(len(body), json.from_caller, json.decode, body, jsonrpc.request_decoder)
        exchange = Exchange(self._gateway, request, call, message.reply_id)
        try:
            params = await offload.sized(len(body), envelope.read_params, message)
            if not message.id:
                return self._notified(call, message.method, params)
            if message.method in _METHODS:
                call.operation = message.method
            exchange.stateless = envelope.is_stateless(request.headers, message.method, params)
            if exchange.stateless:
                envelope.check_stateless(request.headers, message.method, params)
            if message.method == "tools/call":
                return await self._call_tool(exchange, params, len(body))
            return await self._describe(exchange, message.method, params)
        except Exception as error:
            return exchange.refuse(self._gateway.fail(call, error))

    def _notified(self, call: Call, method: str, params: Params) -> web.Response:
        call.operation = "notification"
        if not method.startswith("notifications/"):
            raise refusal("invalid_request", "A request needs an `id`.")
        if method == "notifications/cancelled" and (session := call.headers.get("mcp-session-id")):
            self._flights.cancel(call, (call.caller.owner, session, params.requestId))
        return web.Response(status=202, headers=call.stamps())

    async def _call_tool(self, exchange: Exchange, params: Params, size: int) -> web.StreamResponse:
        if not params.name:
            raise bad_params("`params.name` must name a tool.")
        tool = self._tool((await self._gateway.agents.find(exchange.call, params.name)).info)
        if exchange.stateless and tool.header_parameters:
            envelope.check_mirrored(exchange.request.headers, tool, params)
        return await ToolCall(exchange, self._flights, tool, params).serve(size)

    async def _describe(self, exchange: Exchange, method: str, params: Params) -> web.Response:
        match method:
            case "initialize":
                asked = params.protocolVersion
                version = asked if asked in protocol.HANDSHAKE_VERSIONS else protocol.HANDSHAKE
                result = {"protocolVersion": version, "capabilities": _CAPABILITIES, "serverInfo": protocol.IDENTITY}
                # Nothing is kept under this id. It tells apart the request ids of one owner's clients.
                return exchange.answer(result, {"Mcp-Session-Id": secrets.token_hex(16)})
            case "server/discover" if exchange.stateless:
                return exchange.answer(
                    {"supportedVersions": protocol.VERSIONS, "capabilities": _CAPABILITIES, **_UNCACHED}
                )
            case "ping":
                return exchange.answer({})
            case "tools/list":
                agents = sorted(await self._gateway.agents.visible(exchange.call), key=lambda agent: agent.name)
                tools = [self._tool(agent.info).listing for agent in agents]
                return exchange.answer({"tools": tools, **(_UNCACHED if exchange.stateless else {})})
        raise refusal("method_not_found", "This MCP server has only tools: use `tools/list` and `tools/call`.")

    def _tool(self, info: ir.AgentInfo) -> Tool:
        tool = self._tools.get(info.name)
        if tool is None or tool.info is not info:
            tool = self._tools[info.name] = encode_tool(info)
        return tool
