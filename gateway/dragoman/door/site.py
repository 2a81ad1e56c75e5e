"""The HTTP listener's routes. Every request passes the same phases here, whatever its front."""

from __future__ import annotations

import asyncio
import io
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from aiohttp import web
from aiohttp.http import HttpProcessingError

from dragoman.call import Call
from dragoman.door.cors import serve_cors
from dragoman.errors import GatewayError, refusal

if TYPE_CHECKING:
    from dragoman.gateway import Gateway

Handler = Callable[[web.Request, Call], Awaitable[web.StreamResponse]]
ErrorRenderer = Callable[[web.Request, Call, GatewayError], web.StreamResponse]

_PIECE = 256 << 10


async def write_in_pieces(response: web.StreamResponse, data: bytes, seconds: float) -> None:
    """Raises `TimeoutError` if the caller stops reading, but gives a slow one all the time it needs."""
    for start in range(0, len(data), _PIECE):
        async with asyncio.timeout(seconds):
            await response.write(data[start : start + _PIECE])


class Site:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self.app = web.Application()
        serve_cors(gateway, self.app)

    def add(
        self,
        method: str,
        path: str,
        handler: Handler,
        *,
        front: str,
        operation: str,
        render_error: ErrorRenderer,
        public: bool = False,
    ) -> None:
        """Serves `path`, with or without a trailing slash. A `public` route asks for no authentication."""
        gateway = self._gateway

        async def serve(request: web.Request) -> web.StreamResponse:
            call = gateway.open_call(front, operation, request.headers)
            try:
                gateway.check_room()
                await gateway.door.admit_http(call, request, public)
                response = await handler(request, call)
                if type(response) is web.Response and isinstance(body := response.body, bytes) and len(body) > _PIECE:
                    return await self._send_large(request, response, body)
                return response
            except Exception as error:
                return render_error(request, call, gateway.fail(call, error))
            finally:
                gateway.close_call(call)

        self.app.router.add_route(method, path, serve)
        if not path.endswith(("/", ".*}")):
            self.app.router.add_route(method, path + "/", serve)

    async def _send_large(self, request: web.Request, whole: web.Response, body: bytes) -> web.StreamResponse:
        """Left to aiohttp, the body would be held for ever for a caller that does not read it."""
        response = web.StreamResponse(status=whole.status, headers=whole.headers)
        response.content_length = len(body)
        try:
            await response.prepare(request)
            if request.method != "HEAD":
                await write_in_pieces(response, body, self._gateway.settings.limits.write_seconds)
        except (ConnectionError, TimeoutError):
            if request.transport:
                request.transport.abort()
        return response

    def base_url(self, request: web.Request) -> str:
        """The gateway's URL as this caller reaches it, without a trailing slash."""
        return self._gateway.door.base_url(request)

    async def read_body(self, request: web.Request) -> bytes:
        """The request's body, decompressed, within the limits on size and time."""
        limits = self._gateway.settings.limits
        content = request.content
        try:
            if content.is_eof() and content.total_bytes <= limits.body_bytes:  # it came with the headers
                return content.read_nowait()
            body = io.BytesIO()
            async with asyncio.timeout(limits.request_seconds):
                while max(body.tell(), request.content_length or 0) <= limits.body_bytes:
                    if not (chunk := await content.readany()):
                        return body.getvalue()
                    body.write(chunk)
        except TimeoutError:
            message = f"The request took over {limits.request_seconds:g} s to arrive (limits.request_seconds)."
            raise refusal("request_timeout", message) from None
        except (web.RequestPayloadError, HttpProcessingError, ConnectionError) as error:
            raise refusal("invalid_request", "The request's body is cut short or wrongly encoded.") from error
        raise refusal("payload_too_large", f"The request is over {limits.body_bytes} bytes (limits.body_bytes).")
