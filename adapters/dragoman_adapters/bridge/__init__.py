"""`dragoman.v1.Bridge`: the IR itself over gRPC."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dragoman.adapter import Adapter, Back, Endpoint
from dragoman_adapters.bridge import codec

if TYPE_CHECKING:
    import grpc

    from dragoman.gateway import Gateway


# The front and the back import grpc, which takes a while, so each is loaded when it is used.
def _connect(endpoint: Endpoint) -> Back:
    from dragoman_adapters.bridge.back import BridgeBack

    return BridgeBack(endpoint)


def _serve(gateway: Gateway, server: grpc.aio.Server) -> list[str]:
    from dragoman_adapters.bridge.front import Front

    return [Front(gateway).service().add_to(server)]


adapter = Adapter(
    schemes=("bridge",), connect=_connect, serve_grpc=_serve, push_formats={codec.PUSH_FORMAT: codec.notification}
)
