"""The operator's routes on the HTTP listener: /api/v1 behind the admin token, and /metrics."""

import asyncio
import hmac
from collections.abc import AsyncIterator, Sequence
from functools import partial

import msgspec
from aiohttp import web

from dragoman import offload
from dragoman.admin import openapi, shapes
from dragoman.admin.operations import OPERATIONS, Ask, Nothing, Operation
from dragoman.admin.token import admin_token
from dragoman.call import Call, Caller
from dragoman.door.site import Site
from dragoman.errors import GatewayError, refusal
from dragoman.gateway import Gateway
from dragoman.payload import check_nesting
from dragoman.telemetry.observer import LOOK
from dragoman.telemetry.record import ADMIN

PREFIX = "/api/v1"

_OPERATOR = Caller(owner="admin", name="admin", authenticated=True)
_KEPT_HEADERS = ("idempotency-key", "traceparent", "tracestate")
_PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def serve_admin(gateway: Gateway, site: Site) -> None:
    api = _Api(gateway, site)
    # `public`, since the operator is none of the door's callers.
    add = partial(site.add, front=ADMIN, operation=LOOK, render_error=render_error, public=True)
    for operation in OPERATIONS:
        add(operation.method, PREFIX + operation.path, partial(api.serve, operation), operation=operation.name)
    add("GET", PREFIX + "/openapi.json", api.describe)
    add("*", PREFIX + "/{rest:.*}", api.unknown)
    add("GET", "/metrics", api.metrics)


def render_error(request: web.Request, call: Call, error: GatewayError) -> web.Response:
    return _respond(call, msgspec.json.encode({"error": error.fields()}), error.status)


class _Api:
    def __init__(self, gateway: Gateway, site: Site) -> None:
        self._gateway = gateway
        self._site = site
        self._settings = gateway.settings
        self._token = admin_token(gateway.settings, gateway.secret)

    async def serve(self, operation: Operation, request: web.Request, call: Call) -> web.StreamResponse:
        self._admit(call)
        ask = Ask(self._gateway, call, self._site.base_url(request), request.match_info.get("id", ""))
        answer = await operation.handler(ask, await self._read(operation, request))
        if operation.streams:
            return await self._stream(request, call, answer)
        return _respond(call, msgspec.json.encode(answer))

    async def describe(self, request: web.Request, call: Call) -> web.Response:
        self._admit(call)
        return _respond(call, msgspec.json.encode(openapi.document(self._site.base_url(request) + PREFIX)))

    async def unknown(self, request: web.Request, call: Call) -> web.Response:
        self._admit(call)
        message = f"The API has no {request.method} {request.path[:200]!a}. See {PREFIX}/openapi.json."
        raise refusal("resource_not_found", message)

    async def metrics(self, request: web.Request, call: Call) -> web.Response:
        headers = {**call.stamps(), "Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(body=await self._gateway.telemetry.metrics(), headers=headers)

    def _admit(self, call: Call) -> None:
        gateway = self._gateway
        if gateway.settings is not self._settings:  # reloaded
            self._token, self._settings = admin_token(gateway.settings, gateway.secret), gateway.settings
        scheme, _, given = call.headers.get("authorization", "").strip().partition(" ")
        if scheme.lower() != "bearer" or not (given.isascii() and hmac.compare_digest(given.strip(), self._token)):
            message = (
                "This needs the admin token, as `Authorization: Bearer TOKEN`. `dragoman console --token` prints it."
            )
            error = refusal("invalid_api_key", message)
            error.challenge = 'Bearer realm="dragoman admin"'
            raise error
        # The token must not travel on to an agent, whatever is set to be forwarded.
        call.caller = _OPERATOR
        call.headers = {name: call.headers[name] for name in _KEPT_HEADERS if name in call.headers}

    async def _read(self, operation: Operation, request: web.Request) -> msgspec.Struct:
        try:
            if operation.method == "GET" or operation.takes is Nothing:
                query = {name: value.strip() for name, value in request.query.items() if value.strip()}
                return msgspec.convert(query, operation.takes, strict=False)
            body = await self._site.read_body(request)
            return await offload.sized(len(body), self._decode, body, operation.takes)
        except msgspec.ValidationError as error:
            raise refusal("invalid_request", f"{str(error)[:300]}. See {PREFIX}/openapi.json.") from None
        except (msgspec.DecodeError, UnicodeError) as error:
            raise refusal("malformed_json", f"The request is not JSON in UTF-8: {error}.") from None

    def _decode(self, body: bytes, kind: type[msgspec.Struct]) -> msgspec.Struct:
        if not check_nesting(body, limit := self._gateway.settings.limits.nesting):
            raise refusal("invalid_request", f"The JSON is nested more than {limit} levels deep (limits.nesting).")
        return msgspec.json.decode(body.decode("utf-8-sig"), type=kind)

    async def _stream(
        self, request: web.Request, call: Call, batches: AsyncIterator[list[shapes.Event]]
    ) -> web.StreamResponse:
        headers = {**call.stamps(), **_PRIVATE, "Content-Type": "application/x-ndjson", "X-Accel-Buffering": "no"}
        response = web.StreamResponse(headers=headers)

        async def write(documents: Sequence[object]) -> None:
            async with asyncio.timeout(self._gateway.settings.limits.write_seconds):
                await response.write(b"\n".join(map(_one_line, documents)) + b"\n")

        try:
            await response.prepare(request)
            try:
                async for batch in batches:
                    await write(batch)
            except GatewayError as error:
                await write([{"error": self._gateway.fail(call, error).fields()}])
        except (ConnectionError, TimeoutError):  # the reader left or stopped reading
            if request.transport:
                request.transport.abort()
        return response


def _one_line(document: object) -> bytes:
    """Data parts keep their sender's white space, and in JSON a line break can be nothing else."""
    return msgspec.json.encode(document).replace(b"\n", b" ").replace(b"\r", b" ")


def _respond(call: Call, body: bytes, status: int = 200) -> web.Response:
    return web.Response(body=body, status=status, content_type="application/json", headers=call.stamps() | _PRIVATE)
