"""The Model Context Protocol: agents as tools, and tools as agents."""

from dragoman.adapter import Adapter
from dragoman_adapters.mcp.back import McpBack
from dragoman_adapters.mcp.front import PATH, Front

adapter = Adapter(
    schemes=("mcp",),
    connect=McpBack,
    probe_rank=40,
    serve_http=lambda gateway, site: Front(gateway, site).add_routes(),
    caller_paths={"MCP": PATH},
)
