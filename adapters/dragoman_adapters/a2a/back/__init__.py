"""Calls A2A agents: 1.0 and 0.3, each over JSON-RPC, HTTP+JSON and gRPC, and NovaOS."""

from dragoman.adapter import Back, Endpoint
from dragoman_adapters.a2a.back.agent import A2aBack

__all__ = ["connect"]


def connect(endpoint: Endpoint) -> Back:
    return A2aBack(endpoint)
