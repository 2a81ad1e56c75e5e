"""The acp-sdk client."""

import json
from base64 import b64decode, b64encode
from contextlib import contextmanager
from uuid import UUID

from acp_sdk import ACPError, Message, MessageAwaitResume, MessagePart, Session
from acp_sdk.client import Client

from tests.matrix.callers.base import HEADERS, Caller, Part, Refused, Reply, Tap, text_of

STATES = {"awaiting": "input-required", "cancelled": "canceled", "in-progress": "working", "created": "submitted"}


class AcpCaller(Caller):
    async def connect(self, stack):
        self.tap = Tap()
        client = Client(base_url=self.gateway.url, headers=HEADERS, event_hooks={"response": [self.tap]}, timeout=30)
        self.client = await stack.enter_async_context(client)

    async def exchange(self, agent, parts, task, context, metadata, on_text):
        message = Message(parts=[write(part) for part in parts])
        if metadata:
            message.parts[0].dragoman = {"message": {"metadata": metadata}}
        client = self.client.session(Session(id=UUID(context))) if context else self.client
        if task:
            call = client.run_resume_stream if on_text else client.run_resume_sync
            call = call(MessageAwaitResume(message=message), run_id=task)
        else:
            call = (client.run_stream if on_text else client.run_sync)(message, agent=agent)
        with refusals():
            return self.reply(await follow(call, on_text) if on_text else await call)

    async def start(self, agent, text):
        return self.reply(await self.client.run_async(text, agent=agent))

    async def get(self, agent, task):
        with refusals():
            return self.reply(await self.client.run_status(run_id=task))

    async def cancel(self, agent, task):
        with refusals():
            await self.client.run_cancel(run_id=task)

    def reply(self, run):
        state, said = STATES.get(run.status.value, run.status.value), ""
        if run.error:
            said = run.error.message
            state = dict(run.error.data).get("dragoman", {}).get("run", {}).get("state", state)
        elif state == "input-required":
            said = str(run.await_request.message)
        parts = [read(part) for message in run.output for part in message.parts]
        return Reply(state, str(run.run_id), str(run.session_id), parts, said, self.hashes(run))

    def hashes(self, run):
        if run.status.value != "completed":
            return ()
        document = self.tap.last_document()
        stamps = document.get("run", document)["dragoman"]
        return stamps["input_hash"], stamps["output_hash"]


async def follow(events, on_text):
    parts = []
    async for event in events:
        if event.type == "message.part":
            parts.append(read(event.part))
            on_text(text_of(parts))
    return event.run


@contextmanager
def refusals():
    try:
        yield
    except ACPError as raised:
        error = raised.error
        raise Refused(error.data.code, getattr(error.code, "value", error.code), error.message) from raised


def write(part):
    match part.kind:
        case "text":
            fields = {"content": part.value}
        case "data":
            fields = {"content": json.dumps(part.value), "content_type": "application/json"}
        case "raw":
            fields = {"content": b64encode(part.value).decode(), "content_encoding": "base64"}
        case "url":
            fields = {"content_url": part.value}
    if part.media_type:
        fields["content_type"] = part.media_type
    if part.metadata:
        fields["dragoman"] = {"metadata": part.metadata}
    return MessagePart(name=part.name or None, **fields)


def read(part):
    if part.content_url:
        kind, value = "url", str(part.content_url)
    elif part.content_encoding == "base64":
        kind, value = "raw", b64decode(part.content)
    elif part.content_type == "application/json":
        kind, value = "data", json.loads(part.content)
    else:
        kind, value = "text", part.content or ""
    media_type = "" if part.content_type in ("text/plain", "application/json") else part.content_type
    return Part(kind, value, media_type, part.name or "", getattr(part, "dragoman", {}).get("metadata", {}))
