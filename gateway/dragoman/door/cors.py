"""Lets the pages of `allowed_origins` call the gateway from a browser."""

from __future__ import annotations

from typing import TYPE_CHECKING

from aiohttp import web
from aiohttp.typedefs import Handler

if TYPE_CHECKING:
    from dragoman.gateway import Gateway


def serve_cors(gateway: Gateway, app: web.Application) -> None:
    if not gateway.settings.allowed_origins:
        return  # a middleware slows every request

    def is_allowed(request: web.Request) -> bool:
        return "origin" in request.headers and gateway.door.hosts.allows_origin(request.headers["origin"])

    @web.middleware
    async def answer_preflight(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.method != "OPTIONS" or not is_allowed(request):
            return await handler(request)
        headers = {
            "Access-Control-Allow-Methods": "GET, POST, DELETE",
            "Access-Control-Allow-Headers": "*, Authorization",  # the star leaves that one out
            "Access-Control-Max-Age": "600",
        }
        return web.Response(status=204, headers=headers)

    async def let_page_read(request: web.Request, response: web.StreamResponse) -> None:
        response.headers.add("Vary", "Origin")
        if is_allowed(request):
            response.headers["Access-Control-Allow-Origin"] = request.headers["origin"]
            response.headers["Access-Control-Expose-Headers"] = "*"

    app.middlewares.append(answer_preflight)
    app.on_response_prepare.append(let_page_read)
