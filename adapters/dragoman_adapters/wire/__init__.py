"""Plumbing that the adapters share: JSON, JSON-RPC, SSE, HTTP and gRPC."""
