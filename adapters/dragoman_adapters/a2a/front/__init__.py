"""Serves A2A callers: 1.0 and 0.3, each on JSON-RPC, HTTP+JSON and gRPC."""
