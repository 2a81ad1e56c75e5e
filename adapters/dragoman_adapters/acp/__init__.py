"""ACP, the Agent Communication Protocol, as its Python SDK speaks it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dragoman.adapter import Adapter, Back, Endpoint

if TYPE_CHECKING:
    from dragoman.door.site import Site
    from dragoman.gateway import Gateway

__all__ = ["adapter"]


def _connect(endpoint: Endpoint) -> Back:
    from dragoman_adapters.acp.back import AcpBack

    return AcpBack(endpoint)


def _serve_http(gateway: Gateway, site: Site) -> None:
    from dragoman_adapters.acp.front import Front

    Front(gateway, site).add_routes()


adapter = Adapter(schemes=("acp",), connect=_connect, probe_rank=20, serve_http=_serve_http, caller_paths={"ACP": "/"})
