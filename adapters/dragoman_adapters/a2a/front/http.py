"""The JSON-RPC and HTTP+JSON bindings, and the card."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from aiohttp import web
from blake3 import blake3
from msgspec import Raw

from dragoman.call import Call
from dragoman.errors import GatewayError, refusal
from dragoman_adapters.a2a import errors
from dragoman_adapters.a2a.codec import dialect_for
from dragoman_adapters.a2a.front import cards
from dragoman_adapters.a2a.front.service import STREAMS, UNARY, Ask, Frames
from dragoman_adapters.a2a.front.versions import FRONTS, check_version, known_version, protobuf_dialect, stamps
from dragoman_adapters.a2a.operations import ROUTES, Operation
from dragoman_adapters.wire import json, jsonrpc, server

if TYPE_CHECKING:
    from dragoman.door.site import Site
    from dragoman.gateway import Gateway

_BASES = ("/a2a/{agent}", "")
_CARD_PATHS = ("/.well-known/agent-card.json", "/.well-known/agent.json")
# Some clients take only a base URL, or drop a query. These stand for `A2A-Version: 1.0` and for `?grpc=off`.
_NARROW_CARD_PATH = r"/{only:1\.0|http}/.well-known/agent-card.json"
_MEDIA_TYPES = {"1.0": "application/a2a+json", "0.3": "application/json"}
_METHODS = {route.rpc: (version, operation) for version in ROUTES for operation, route in ROUTES[version].items()}
_NO_PARAMS = Raw(b"{}")


def serve(gateway: Gateway, site: Site) -> None:
    front = _HttpFront(gateway, site)
    add = partial(site.add, front=FRONTS["1.0"])
    for base in _BASES:
        add("POST", base or "/", front.jsonrpc, operation="jsonrpc", render_error=_refuse_at_the_door)
        for path in (*_CARD_PATHS, _NARROW_CARD_PATH):
            add("GET", base + path, front.card, operation="card", render_error=_refuse_plainly, public=True)
        for version, prefix in (("0.3", base), ("1.0", base), ("1.0", base + "/{tenant}")):
            for operation, route in ROUTES[version].items():
                handler, render = partial(front.rest, version, operation), partial(_rest_error, version)
                for verb in route.verbs:
                    site.add(
                        verb,
                        prefix + route.path,
                        handler,
                        front=FRONTS[version],
                        operation=operation,
                        render_error=render,
                    )
    add("GET", "/a2a" + _CARD_PATHS[0], front.sole_card, operation="card", render_error=_refuse_plainly, public=True)
    add("*", "/a2a/{rest:.*}", _no_such_route, operation="unknown", render_error=_refuse_plainly, public=True)


class _HttpFront:
    def __init__(self, gateway: Gateway, site: Site) -> None:
        self._gateway = gateway
        self._site = site

    async def jsonrpc(self, request: web.Request, call: Call) -> web.StreamResponse:
        gateway, request_id = self._gateway, jsonrpc.NO_ID
        try:
            envelope = _read_envelope(await self._site.read_body(request))
            request_id = envelope.reply_id
            version, operation = _look_up(envelope, _stated_version(request))
            call.front, call.operation = FRONTS[version], operation
            params = envelope.params if envelope.params and envelope.params != jsonrpc.NO_ID else _NO_PARAMS
            agent = request.match_info.get("agent", "")
            ask = Ask(call, dialect_for(version, "JSONRPC"), params, partial(self._site.base_url, request), agent)
            if operation in UNARY:
                result = Raw(await UNARY[operation](gateway, ask))
                return server.respond(call, jsonrpc.result(request_id, result), 200, stamps(call, version))
            frames = _enveloped(request_id, await STREAMS[operation](gateway, ask))
        except Exception as error:
            return _jsonrpc_error(request_id, request, call, gateway.fail(call, error))

        def abort(error: GatewayError) -> bytes:
            return _jsonrpc_fault(request_id, error)[1]

        return await server.stream(gateway, request, call, frames, abort, stamps(call, version))

    async def rest(self, version: str, operation: Operation, request: web.Request, call: Call) -> web.StreamResponse:
        gateway, path = self._gateway, request.match_info
        check_version(_stated_version(request), version)
        body = await self._site.read_body(request) if request.method == "POST" else b""
        ask = Ask(
            call,
            protobuf_dialect(call, version, "HTTP+JSON"),
            body or json.encode({name: value for name, value in request.query.items() if value}),
            partial(self._site.base_url, request),
            path.get("agent") or path.get("tenant", ""),
            path.get("task_id", ""),
            path.get("webhook_id", ""),
        )
        if operation in UNARY:
            result = await UNARY[operation](gateway, ask)
            return server.respond(call, result, 200, _rest_stamps(call, version))
        frames = await STREAMS[operation](gateway, ask)

        def abort(error: GatewayError) -> bytes:
            return json.encode(errors.to_http(error, errors.name(error), version)[1])

        return await server.stream(gateway, request, call, frames, abort, stamps(call, version), abort_event=b"error")

    async def card(self, request: web.Request, call: Call) -> web.StreamResponse:
        gateway = self._gateway
        agent = await gateway.agents.find(call, request.match_info.get("agent", ""))
        only = request.match_info.get("only")
        with_grpc = only != "http" and request.query.get("grpc") != "off"
        place = await cards.place_of(gateway, call, agent.name, self._site.base_url(request), with_grpc)
        # The JavaScript client states 1.0, and misreads security schemes that have 0.3's fields too.
        version = "1.0" if only == "1.0" else _reply_version(request)
        body = json.encode(cards.write_card(agent.info, place, gateway.settings, with_v03_fields=version == "0.3"))
        tag = blake3(body).hexdigest(16)
        headers = {"A2A-Version": version, "ETag": f'"{tag}"', "Cache-Control": "max-age=60", "Vary": "A2A-Version"}
        if any(known.value in (tag, "*") for known in request.if_none_match or ()):
            return server.respond(call, b"", 304, headers)
        return server.respond(call, body, 200, headers)

    async def sole_card(self, request: web.Request, call: Call) -> web.StreamResponse:
        """The JavaScript client looks here when given /a2a/NAME. The name is lost, so no default may stand in."""
        settings = self._gateway.settings
        if len(settings.agents) + len(settings.urls) > 1 or len(await self._gateway.agents.visible(call)) > 1:
            message = (
                "This URL names no agent. A card is at /a2a/NAME/.well-known/agent-card.json, "
                "so give the client /a2a/NAME/ with the last slash."
            )
            raise refusal("agent_not_found", message)
        return await self.card(request, call)


async def _no_such_route(request: web.Request, call: Call) -> web.StreamResponse:
    message = (
        f"A2A has no {request.method} at this path. JSON-RPC is a POST to /a2a/NAME, "
        "and the card is at /a2a/NAME/.well-known/agent-card.json."
    )
    raise refusal("method_not_found", message)


def _stated_version(request: web.Request) -> str:
    stated = request.headers.get("A2A-Version")
    return request.query.get("A2A-Version", "") if stated is None else stated


def _reply_version(request: web.Request) -> str:
    return known_version(_stated_version(request)) or "1.0"


# ---- JSON-RPC ----


def _read_envelope(body: bytes) -> jsonrpc.Request:
    try:
        return json.from_caller(lambda: json.decode(body, jsonrpc.request_decoder))
    except GatewayError as error:
        if error.code == "invalid_request":
            error.details["a2a_reason"] = "INVALID_REQUEST"
        raise


def _look_up(envelope: jsonrpc.Request, stated: str) -> tuple[str, Operation]:
    if problem := envelope.problem:
        raise refusal("invalid_request", f"The request is not JSON-RPC: {problem}", a2a_reason="INVALID_REQUEST")
    found = _METHODS.get(envelope.method)
    if found is None or (found[0] == "0.3" and known_version(stated) == "1.0"):
        check_version(stated, version := known_version(stated) or "1.0")
        raise refusal("method_not_found", f"A2A {version} has no method {envelope.method[:80]!r}.")
    check_version(stated, found[0])
    return found


async def _enveloped(request_id: Raw, frames: Frames) -> Frames:
    opening = jsonrpc.result(request_id, None).removesuffix(b"null}")
    async for batch in frames:
        yield [b"%b%b}" % (opening, frame) for frame in batch]


def _jsonrpc_fault(request_id: Raw, error: GatewayError) -> tuple[int, bytes]:
    status, fault = errors.to_jsonrpc(error, errors.name(error))
    return status, jsonrpc.error(request_id, fault.code, fault.message, fault.data)


def _jsonrpc_error(request_id: Raw, request: web.Request, call: Call, error: GatewayError) -> web.Response:
    status, body = _jsonrpc_fault(request_id, error)
    return server.respond(call, body, status, stamps(call, _reply_version(request)))


_refuse_at_the_door = partial(_jsonrpc_error, jsonrpc.NO_ID)


# ---- HTTP+JSON ----


def _rest_stamps(call: Call, version: str) -> dict[str, str]:
    return {**stamps(call, version), "Content-Type": _MEDIA_TYPES[version]}


def _rest_error(version: str, request: web.Request, call: Call, error: GatewayError) -> web.Response:
    status, body = errors.to_http(error, errors.name(error), version)
    return server.respond(call, json.encode(body), status, _rest_stamps(call, version))


_refuse_plainly = partial(_rest_error, "1.0")
