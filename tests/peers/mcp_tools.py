"""The lab agent, and tools of each kind of result, on the mcp SDK's Streamable HTTP server."""

import asyncio
import json
from base64 import b64decode, b64encode
from uuid import uuid4

from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.types import BlobResourceContents, CallToolResult, EmbeddedResource, TextContent
from pydantic import BaseModel

from tests.peers import lab
from tests.peers.serving import arguments, serve

PIXEL = b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg==")
VARIANTS = {"": {}, "json": {"json_response": True, "stateless_http": True}, "bearer": {}}


class Sum(BaseModel):
    total: int


async def perform(text, ctx):
    turn = lab.Turn([text], dict(ctx.headers), task_id=str(uuid4()), metadata=dict(ctx.request_context.meta or {}))
    turn.context = {"protocol_version": ctx.protocol_version}
    artifacts, notes = {}, 0
    try:
        async for step in lab.perform(turn):
            match step:
                case lab.Working(str(note)):
                    notes += 1
                    await ctx.report_progress(notes, message=note)
                case lab.Echo():
                    artifacts["output"] = text
                case lab.Text(chunk, artifact, append):
                    artifacts[artifact] = artifacts[artifact] + chunk if append else chunk
                case lab.Bare(reply) | lab.Ask(reply):
                    artifacts["output"] = reply
                case lab.Data(value):
                    return CallToolResult(content=[TextContent(text=json.dumps(value))], structured_content=value)
                case lab.File():
                    blob = b64encode(lab.FILE_BYTES).decode()
                    file = BlobResourceContents(uri=f"file:///{lab.FILE_NAME}", mime_type=lab.FILE_TYPE, blob=blob)
                    return CallToolResult(content=[EmbeddedResource(resource=file)])
                case lab.Fail(reason) | lab.Reject(reason):
                    return CallToolResult(content=[TextContent(text=reason)], is_error=True)
    except asyncio.CancelledError:
        lab.journal.cancels.append(turn.task_id)
        raise
    return CallToolResult(content=[TextContent(text=output) for output in artifacts.values()])


def lab_server():
    server = MCPServer("lab", log_level="WARNING")

    @server.tool(name="lab", description=lab.SKILLS["lab"])
    async def lab_tool(text: str, ctx: Context) -> CallToolResult:
        return await perform(text, ctx)

    @server.tool(description="Returns the text.")
    async def echo(text: str, ctx: Context) -> CallToolResult:
        return await perform(f"say {text}", ctx)

    @server.tool(description="Adds two integers, with structured output.")
    async def add(a: int, b: int) -> Sum:
        return Sum(total=a + b)

    @server.tool(description="Reports three steps.")
    async def progress(ctx: Context, text: str = "") -> CallToolResult:
        return await perform(f"progress {text}", ctx)

    @server.tool(description="Waits until it is cancelled or the time is up.")
    async def slow(ctx: Context, seconds: float = 60, text: str = "") -> CallToolResult:
        return await perform(f"sleep {seconds} {text}", ctx)

    @server.tool(description="Always fails.")
    async def fail(ctx: Context, text: str = "") -> CallToolResult:
        return await perform(f"fail {text}", ctx)

    @server.tool(description="Returns a PNG of one pixel.")
    async def image() -> Image:
        return Image(data=PIXEL, format="png")

    return server


if __name__ == "__main__":
    apps = {
        prefix: lab_server().streamable_http_app(max_request_body_size=64 << 20, **options)
        for prefix, options in VARIANTS.items()
    }
    asyncio.run(serve(apps, arguments().port))
