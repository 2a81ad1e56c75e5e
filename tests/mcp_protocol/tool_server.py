"""Tools on the mcp SDK that the lab has not: paged, asking, keeping state. Under /old, only after a handshake."""

import asyncio
import json
from collections import Counter

from mcp import MCPError, types
from mcp.server import Server
from starlette.responses import JSONResponse

from tests.peers.mcp_tools import lab_server
from tests.peers.serving import arguments, serve

AGE = {"type": "object", "properties": {"age": {"type": "integer"}}, "required": ["age"]}
TEXT = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
REGION = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}
TOOLS = [
    *(types.Tool(name=name, input_schema=TEXT) for name in ("count", "form", "rounds", "sample", "boom")),
    types.Tool(name="region", input_schema=REGION, title="Region", annotations={"read_only_hint": True}),
]
counts = Counter()


def said(value):
    return types.CallToolResult(content=[types.TextContent(text=json.dumps(value))])


async def list_tools(ctx, params):
    start = int(params.cursor) if params and params.cursor else 0
    return types.ListToolsResult(
        tools=TOOLS[start : start + 2], next_cursor=str(start + 2) if TOOLS[start + 2 :] else None
    )


async def call_tool(ctx, params):
    match params.name:
        case "count":
            counts[params.arguments["text"]] += 1
            return said(
                {"calls": counts[params.arguments["text"]], "session": ctx.request.headers.get("mcp-session-id")}
            )
        case "region":
            return said(ctx.request.headers.get("mcp-param-region"))
        case "form" if ctx.protocol_version != "2026-07-28":
            try:
                await ctx.session.elicit_form("How old?", AGE, related_request_id=ctx.request_id)
            except MCPError as error:
                return said({"refused": error.code})
        case "form" if not params.input_responses:
            form = types.ElicitRequest(params=types.ElicitRequestFormParams(message="How old?", requested_schema=AGE))
            return types.InputRequiredResult(input_requests={"q": form}, request_state="asked")
        case "form":
            answer = params.input_responses["q"]
            return said([params.arguments["text"], params.request_state, answer.action, answer.content])
        case "rounds" if params.request_state is None:
            return types.InputRequiredResult(request_state="warm")
        case "rounds":
            return said(params.request_state)
        case "sample":
            return types.InputRequiredResult(input_requests={"r": types.ListRootsRequest()})
    raise MCPError(-32603, "the tool broke")


class HandshakeOnly:
    """Turns away the stateless version, as a server from before it does."""

    def __init__(self, app):
        self.app, self.router = app, app.router

    async def __call__(self, scope, receive, send):
        if (b"mcp-protocol-version", b"2026-07-28") not in scope["headers"]:
            return await self.app(scope, receive, send)
        error = {"code": -32600, "message": "Bad Request: Missing session ID"}
        return await JSONResponse({"jsonrpc": "2.0", "id": "server-error", "error": error}, 400)(scope, receive, send)


def own_tools():
    return Server("tools", version="3.1", on_list_tools=list_tools, on_call_tool=call_tool).streamable_http_app()


def lab():
    server = lab_server()

    @server.tool()
    def shout(text: str) -> str:
        return text.upper()

    return server


if __name__ == "__main__":
    apps = {
        "": own_tools(),
        "old": HandshakeOnly(own_tools()),
        "lab": lab().streamable_http_app(),
        "old-lab": HandshakeOnly(lab().streamable_http_app()),
        "old-json": HandshakeOnly(lab().streamable_http_app(json_response=True, stateless_http=True)),
    }
    asyncio.run(serve(apps, arguments().port))
