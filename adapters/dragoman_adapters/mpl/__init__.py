"""MPL, the Meaning Protocol Layer: typed payloads in envelopes, over HTTP and WebSocket."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dragoman.adapter import Adapter, Back, Endpoint

if TYPE_CHECKING:
    from dragoman.door.site import Site
    from dragoman.gateway import Gateway


def _connect(endpoint: Endpoint) -> Back:
    from dragoman_adapters.mpl.back import MplBack

    return MplBack(endpoint)


def _serve_http(gateway: Gateway, site: Site) -> None:
    from dragoman_adapters.mpl.front import serve

    serve(gateway, site)


adapter = Adapter(
    schemes=("mpl",), connect=_connect, probe_rank=30, serve_http=_serve_http, caller_paths={"MPL": "/mpl/{agent}"}
)
