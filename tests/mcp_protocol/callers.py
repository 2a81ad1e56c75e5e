from contextlib import asynccontextmanager

import httpx
import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

STATELESS = "2026-07-28"
both_versions = pytest.mark.parametrize("mode", ["legacy", "auto"])


@asynccontextmanager
async def connect(gateway, mode="auto", headers=None, **options):
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
        Client(streamable_http_client(f"{gateway.url}/mcp", http_client=http), mode=mode, **options) as client,
    ):
        yield client


async def call(gateway, name, arguments, mode="auto", headers=None, **options):
    async with connect(gateway, mode, headers) as client:
        return await client.call_tool(name, arguments, **options)


def texts(result):
    return [block.text for block in result.content]


def task_of(result):
    return result.meta["dragoman"]


def stateless(method, **params):
    """The body and headers of a request."""
    meta = {"io.modelcontextprotocol/protocolVersion": STATELESS, "io.modelcontextprotocol/clientCapabilities": {}}
    body = {"jsonrpc": "2.0", "id": 7, "method": method, "params": {**params, "_meta": meta}}
    headers = {"MCP-Protocol-Version": STATELESS, "Mcp-Method": method, "Mcp-Name": params.get("name", "none")}
    return body, headers


async def post(gateway, body, headers=None):
    headers = {"Accept": "application/json, text/event-stream", **(headers or {})}
    async with httpx.AsyncClient(trust_env=False, timeout=60) as http:
        content = {"content" if isinstance(body, bytes) else "json": body}
        return await http.post(f"{gateway.url}/mcp", headers=headers, **content)
