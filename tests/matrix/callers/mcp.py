"""The mcp SDK's client."""

import json
from base64 import b64decode, b64encode

from mcp import MCPError

from tests.matrix.callers.base import HEADERS, Caller, Part, Refused, Reply, text_of
from tests.mcp_protocol.callers import connect


class McpCaller(Caller):
    async def connect(self, stack):
        self.client = await stack.enter_async_context(connect(self.gateway, headers=HEADERS))
        tools = (await self.client.list_tools()).tools
        self.takes_message = {tool.name for tool in tools if "message" in tool.input_schema["properties"]}

    async def exchange(self, agent, parts, task, context, metadata, on_text):
        """Plain text goes in the arguments, as a model would send it. Anything else goes as a whole message."""
        ids = {name: value for name, value in (("task_id", task), ("context_id", context)) if value}
        if agent in self.takes_message and parts == [Part("text", parts[0].value)] and not metadata:
            return await self.call(agent, {"message": parts[0].value, **ids}, None, on_text)
        message = {"content": [write(part) for part in parts], "metadata": json.dumps(metadata) if metadata else ""}
        return await self.call(agent, {}, {"messages": [message], **ids}, on_text)

    async def get(self, agent, task):
        return await self.call(agent, {}, {"action": "get", "task_id": task})

    async def cancel(self, agent, task):
        await self.call(agent, {}, {"action": "cancel", "task_id": task})

    async def call(self, agent, arguments, slot, on_text=None):
        chunks = []

        async def on_progress(progress, total, message):
            chunks.append(message or "")
            on_text("".join(chunks))

        try:
            result = await self.client.call_tool(
                agent, arguments, meta=slot and {"dragoman": slot}, progress_callback=on_text and on_progress
            )
        except MCPError as error:
            raise Refused(error.data["code"], str(error.code), error.message) from error
        return reply(result)


def reply(result):
    task = result.meta["dragoman"]
    if "state" not in task:
        raise Refused(task["error"]["code"], "isError" if result.is_error else "", result.content[0].text)
    parts, said = [read(block) for block in result.content], ""
    assert result.is_error == (task["state"] in ("failed", "rejected", "canceled"))
    if task["state"] != "completed":
        parts, said = [], text_of(parts[: task.get("message", {}).get("blocks", 0)])
    hashes = task.get("input_hash"), task.get("output_hash")
    return Reply(task["state"], task["task_id"], task["context_id"], parts, said, hashes)


def write(part):
    slot = {"metadata": json.dumps(part.metadata)} if part.metadata else {}
    match part.kind:
        case "text":
            block = {"type": "text", "text": part.value}
        case "data":
            block, slot = {"type": "text", "text": json.dumps(part.value)}, slot | {"kind": "data"}
        case "raw":
            file = {"uri": f"file:///{part.name}", "mimeType": part.media_type, "blob": b64encode(part.value).decode()}
            block = {"type": "resource", "resource": file}
        case "url":
            block = {"type": "resource_link", "uri": part.value, "name": part.name, "mimeType": part.media_type}
    return block | ({"_meta": {"dragoman": slot}} if slot else {})


def read(block):
    slot = (block.meta or {}).get("dragoman", {})
    match block.type:
        case "resource":
            file = block.resource
            part = Part("raw", b64decode(file.blob), file.mime_type, str(file.uri).removeprefix("file:///"))
        case "resource_link":
            part = Part("url", str(block.uri), block.mime_type, block.name)
        case _:
            part = Part("data", json.loads(block.text)) if slot.get("kind") == "data" else Part("text", block.text)
    part.metadata = json.loads(slot.get("metadata", "{}"))
    return part
