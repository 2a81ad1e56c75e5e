"""A gateway with its listeners, from start to drain."""

from __future__ import annotations

import asyncio
import errno
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

from aiohttp import web

from dragoman.adapter import installed_adapters
from dragoman.admin.routes import serve_admin
from dragoman.config.load import join_address, split_address
from dragoman.config.settings import Settings
from dragoman.console import serve_console
from dragoman.door.site import Site
from dragoman.errors import ConfigError
from dragoman.gateway import Gateway
from dragoman.ids import new_request_id

_FIRST_LOOK_SECONDS = 3  # agents that take longer are found later
_FAREWELL_SECONDS = 2


@dataclass(frozen=True)
class Service:
    gateway: Gateway
    url: str  # where the HTTP listener is
    grpc: str | None


@asynccontextmanager
async def serving(settings: Settings) -> AsyncIterator[Service]:
    """Serves within the block, and drains on leaving it."""
    async with AsyncExitStack() as stack:
        gateway = await Gateway.open(settings)
        stack.push_async_callback(gateway.close)
        await asyncio.wait(
            [gateway.spawn(gateway.agents.discover(gateway.agents.servers))], timeout=_FIRST_LOOK_SECONDS
        )
        if conflicts := gateway.agents.conflicts:
            raise ConfigError(f"Two URLs offer an agent named {conflicts[0]!r} (name_conflict). Use NAME=URL for one.")
        grpc = await _listen_grpc(gateway, stack) if settings.grpc_listen else None
        url = await _listen_http(gateway, stack)
        gateway.url = (settings.public_url or url).rstrip("/")
        gateway.start()
        gateway.telemetry.start()
        stack.push_async_callback(gateway.drain)
        yield Service(gateway, url, grpc)


async def _listen_http(gateway: Gateway, stack: AsyncExitStack) -> str:
    settings = gateway.settings
    site = Site(gateway)
    _add_probes(gateway, site.app)
    serve_admin(gateway, site)
    serve_console(site)
    for adapter in installed_adapters():
        if adapter.serve_http is not None:
            adapter.serve_http(gateway, site)

    runner = web.AppRunner(
        site.app, access_log=None, shutdown_timeout=_FAREWELL_SECONDS, keepalive_timeout=settings.limits.idle_seconds
    )
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    host, port = split_address(settings.listen, "listen")
    tls = gateway.door.ssl_context()
    try:
        await web.TCPSite(runner, host, port, ssl_context=tls, backlog=4096, reuse_port=settings.workers > 1).start()
    except OSError as error:
        cause = "the port is in use" if error.errno == errno.EADDRINUSE else error.strerror
        raise ConfigError(f"Cannot listen on {settings.listen}: {cause}. Choose another with --listen.") from error
    return f"{'https' if tls else 'http'}://{join_address(host, runner.addresses[0][1])}"


async def _listen_grpc(gateway: Gateway, stack: AsyncExitStack) -> str:
    from dragoman.door.grpc_listener import start_grpc

    settings = gateway.settings
    host, port = split_address(settings.grpc_listen or "", "grpc_listen")
    listener = await start_grpc(gateway, host, port)
    stack.push_async_callback(listener.stop, _FAREWELL_SECONDS)
    public_host = urlsplit(settings.public_url or "").hostname or host
    gateway.grpc_address = settings.public_grpc or join_address(public_host, listener.port)
    return join_address(host, listener.port)


def _add_probes(gateway: Gateway, app: web.Application) -> None:
    async def probe(request: web.Request) -> web.Response:
        well = gateway.ready or request.path.startswith("/healthz")
        status = "ok" if well else "draining" if gateway.draining else "store failing"
        headers = {"X-Request-Id": new_request_id()}
        return web.json_response({"status": status}, status=200 if well else 503, headers=headers)

    for path in ("/healthz", "/healthz/", "/readyz", "/readyz/"):
        app.router.add_get(path, probe)
