"""The gRPC listener: the adapters' services, health and reflection."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import grpc
from grpc_health.v1 import health_pb2_grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_reflection.v1alpha import reflection

from dragoman.adapter import installed_adapters
from dragoman.config.settings import ListenerTls, Settings
from dragoman.errors import ConfigError

if TYPE_CHECKING:
    from dragoman.gateway import Gateway

_HEALTH_SERVICE = "grpc.health.v1.Health"
_WATCH_SECONDS = 0.2


class _Health(health_pb2_grpc.HealthServicer):
    """Says of the server, and of each of its services, what /readyz says."""

    def __init__(self, gateway: Gateway, services: list[str]) -> None:
        self._gateway = gateway
        self._services = {"", *services}
        self.stopping = False

    def _report(self, service: str) -> HealthCheckResponse:
        if service not in self._services:
            return HealthCheckResponse(status="SERVICE_UNKNOWN")
        return HealthCheckResponse(status="SERVING" if self._gateway.ready and not self.stopping else "NOT_SERVING")

    async def Check(self, request: HealthCheckRequest, context: Any) -> HealthCheckResponse:
        if request.service not in self._services:
            await context.abort(grpc.StatusCode.NOT_FOUND, "There is no such service.")
        return self._report(request.service)

    async def Watch(self, request: HealthCheckRequest, context: Any) -> AsyncIterator[HealthCheckResponse]:
        told = self._report(request.service)
        yield told
        while not self.stopping:  # a watcher must not hold up the drain
            await asyncio.sleep(_WATCH_SECONDS)
            if (report := self._report(request.service)) != told:
                yield (told := report)


@dataclass(frozen=True)
class GrpcListener:
    port: int
    _server: grpc.aio.Server
    _health: _Health

    async def stop(self, grace: float) -> None:
        """Takes no new call, and gives those in flight `grace` seconds to finish."""
        self._health.stopping = True
        await self._server.stop(grace)


async def start_grpc(gateway: Gateway, host: str, port: int) -> GrpcListener:
    settings = gateway.settings
    server = grpc.aio.server(options=_options(settings))
    serving = [adapter.serve_grpc for adapter in installed_adapters() if adapter.serve_grpc]
    services = [name for serve in serving for name in serve(gateway, server)]
    health = _Health(gateway, services)
    health_pb2_grpc.add_HealthServicer_to_server(health, server)
    reflection.enable_server_reflection([*services, _HEALTH_SERVICE, reflection.SERVICE_NAME], server)

    address = f"[{host.strip('[]')}]:{port}" if ":" in host else f"{host}:{port}"
    try:
        if settings.tls is None:
            port = server.add_insecure_port(address)
        else:
            port = server.add_secure_port(address, _credentials(settings.tls))
    except RuntimeError as error:
        cause = "the port is taken, or the address is not this machine's"
        cause += ", or `tls` has no matching certificate and key" if settings.tls else ""
        raise ConfigError(f"Cannot listen for gRPC on {address}: {cause}. Choose another --grpc-listen.") from error
    await server.start()
    return GrpcListener(port, server, health)


def _options(settings: Settings) -> list[tuple[str, int]]:
    limits = settings.limits
    return [
        ("grpc.so_reuseport", int(settings.workers > 1)),  # else a second gateway would share the port unnoticed
        ("grpc.max_receive_message_length", min(limits.body_bytes, 2**31 - 1)),
        ("grpc.max_allowed_incoming_connections", limits.connections),
        ("grpc.max_concurrent_streams", limits.connections),
        ("grpc.server.max_pending_requests", limits.connections),
        ("grpc.server.max_pending_requests_hard_limit", limits.connections),
        ("grpc.server_handshake_timeout_ms", int(limits.request_seconds * 1000)),
        # Pings keep a quiet stream open through proxies, and find callers that have vanished.
        ("grpc.keepalive_time_ms", int(limits.keep_alive_seconds * 1000)),
        ("grpc.http2.max_pings_without_data", 0),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.http2.min_ping_interval_without_data_ms", 5000),
    ]


def _credentials(tls: ListenerTls) -> grpc.ServerCredentials:
    try:
        pair = Path(tls.key).read_bytes(), Path(tls.cert).read_bytes()
        client_ca = Path(tls.client_ca).read_bytes() if tls.client_ca else None
    except OSError as error:
        raise ConfigError(f"`tls` names a file that cannot be read: {error}") from error
    # grpcio either requires a client certificate or does not ask for one.
    return grpc.ssl_server_credentials([pair], client_ca, require_client_auth=client_ca is not None)
