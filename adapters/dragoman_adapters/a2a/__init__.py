"""A2A 1.0 and 0.3, each on JSON-RPC, HTTP+JSON and gRPC."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dragoman.adapter import Adapter
from dragoman_adapters.a2a.back import connect
from dragoman_adapters.a2a.front import http, push

if TYPE_CHECKING:
    import grpc

    from dragoman.gateway import Gateway


def _serve_grpc(gateway: Gateway, server: grpc.aio.Server) -> list[str]:
    from dragoman_adapters.a2a.front.grpc import serve

    return serve(gateway, server)


adapter = Adapter(
    schemes=("a2a", "novaos"),
    connect=connect,
    probe_rank=10,
    serve_http=http.serve,
    serve_grpc=_serve_grpc,
    caller_paths={"A2A": "/a2a/{agent}"},
    push_formats={"a2a-1.0": push.every_frame, "a2a-0.3": push.whole_task},
)
