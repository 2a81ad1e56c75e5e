"""Serves each agent to MPL's clients at /mpl/NAME."""

from __future__ import annotations

from functools import partial
from importlib.metadata import version
from typing import TYPE_CHECKING

from aiohttp import web

from dragoman.call import Call
from dragoman.errors import GatewayError
from dragoman.offload import sized
from dragoman_adapters.mpl import exchange, handshake, replies, requests
from dragoman_adapters.mpl.requests import Incoming
from dragoman_adapters.mpl.websocket import Sockets
from dragoman_adapters.wire import json
from dragoman_adapters.wire.server import respond

if TYPE_CHECKING:
    from dragoman.door.site import Site
    from dragoman.gateway import Gateway

_BASE = "/mpl/{agent}"


def serve(gateway: Gateway, site: Site) -> None:
    front, sockets = _Front(gateway, site), Sockets(gateway)
    site.app.on_shutdown.append(sockets.close_all)
    # Until a body has been read, only an envelope's form of error reaches the user of every client.
    add = partial(site.add, front="mpl", render_error=partial(_render_error, Incoming("envelope")))
    add("POST", _BASE, front.send, operation="send")
    add("POST", _BASE + "/mcp", front.send, operation="send")
    add("GET", _BASE, sockets.serve, operation="websocket")
    add("GET", _BASE + "/ws", sockets.serve, operation="websocket")
    add("GET", _BASE + "/health", front.health, operation="health")
    add("GET", _BASE + "/capabilities", front.capabilities, operation="capabilities")
    refuse_hello = partial(_render_error, Incoming("hello"))
    add("POST", _BASE + handshake.PATH, front.handshake, operation="handshake", render_error=refuse_hello)


def _render_error(incoming: Incoming, request: web.Request, call: Call, error: GatewayError) -> web.Response:
    return respond(call, replies.encode_error(incoming, error, request.path), error.status)


class _Front:
    def __init__(self, gateway: Gateway, site: Site) -> None:
        self._gateway = gateway
        self._site = site
        self._version = version("dragoman")

    async def send(self, request: web.Request, call: Call) -> web.Response:
        body = await self._site.read_body(request)
        incoming = await sized(len(body), json.from_caller, requests.classify, body, "x-mpl-stype" in call.headers)
        name = request.match_info["agent"]
        try:
            if incoming.form == "hello":
                return respond(call, json.encode(await exchange.shake_hands(self._gateway, call, name, incoming.body)))
            reply = await exchange.send(self._gateway, call, name, incoming)
        except Exception as error:
            return _render_error(incoming, request, call, self._gateway.fail(call, error))
        return respond(call, reply.body, reply.status, reply.headers)

    async def handshake(self, request: web.Request, call: Call) -> web.Response:
        body = await self._site.read_body(request)
        selection = await exchange.shake_hands(self._gateway, call, request.match_info["agent"], body)
        return respond(call, json.encode(selection))

    async def health(self, request: web.Request, call: Call) -> web.Response:
        await self._gateway.agents.find(call, request.match_info["agent"])
        return respond(call, json.encode({"status": "healthy", "version": self._version}))

    async def capabilities(self, request: web.Request, call: Call) -> web.Response:
        agent = await self._gateway.agents.find(call, request.match_info["agent"])
        contracts, contract = self._gateway.contracts, agent.info.contract
        features = ("schema_validation", "qom_evaluation", "semantic_hashing", "websocket")
        capabilities = {
            "version": self._version,
            "mpl_version": handshake.VERSION,
            "capabilities": dict.fromkeys(features, True),
            "stypes": handshake.served_stypes(contracts, contract),
            "profiles": contracts.profiles,
            "mode": "strict" if agent.settings.mode == "production" else "transparent",
            "contract": {name: getattr(contract, name) or None for name in ("input", "output", "profile")},
        }
        return respond(call, json.encode(capabilities))
