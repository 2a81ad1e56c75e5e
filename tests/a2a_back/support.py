"""Drives a back without a gateway, and scripts an agent byte by byte."""

import asyncio
import json
from contextlib import aclosing
from uuid import uuid4

from aiohttp import web

from dragoman.adapter import Delivery, RemoteTask
from dragoman.lifecycle import SETTLED
from dragoman.v1 import ir_pb2 as ir

CARD_PATH = "/.well-known/agent-card.json"


def message(*parts, role=ir.ROLE_USER, **fields):
    parts = [ir.Part(text=part) if isinstance(part, str) else part for part in parts]
    return ir.Message(message_id=str(uuid4()), role=role, parts=parts, **fields)


def delivery(*messages, headers=None, front="acp", thread=(), **fields):
    async def earlier_turns():
        return list(thread)

    return Delivery(
        agent="lab",
        request=ir.SendRequest(
            messages=[message(each) if isinstance(each, str) else each for each in messages],
            **{"context_id": str(uuid4()), **fields},
        ),
        task=ir.Task(id=str(uuid4())),
        opens_thread="context_id" not in fields and not thread,
        headers=headers or {},
        front=front,
        earlier_turns=earlier_turns,
    )


class Heard:
    """What an agent has said about one task."""

    def __init__(self):
        self.events, self.artifacts = [], {}
        self.task_id = self.context_id = ""
        self.status, self.error = ir.Status(), ir.Error()

    def add(self, event):
        self.events.append(event)
        self.task_id = event.task_id or event.task.id or self.task_id
        self.context_id = event.context_id or event.task.context_id or self.context_id
        match event.WhichOneof("payload"):
            case "task":
                self.status, self.error = event.task.status, event.task.outcome.error
                self.artifacts = {each.artifact_id: list(each.parts) for each in event.task.artifacts}
            case "status":
                self.status, self.error = event.status.status, event.status.outcome.error
            case "message":
                self.status = ir.Status(state=ir.STATE_COMPLETED, message=event.message)
            case "artifact":
                artifact = event.artifact.artifact
                before = self.artifacts.get(artifact.artifact_id, []) if event.artifact.append else []
                self.artifacts[artifact.artifact_id] = [*before, *artifact.parts]

    async def listen(self, batches, until=lambda heard: heard.status.state in SETTLED):
        async with aclosing(batches):
            async for batch in batches:
                for event in batch:
                    self.add(event)
                if until(self):
                    break
        return self

    @property
    def parts(self):
        return [part for parts in self.artifacts.values() for part in parts]

    @property
    def text(self):
        return "".join(part.text for part in self.parts)

    def remote(self, headers=None):
        return RemoteTask("lab", self.task_id, self.context_id, headers or {})


async def run(back, *messages, **options):
    """Sends, then follows until the task pauses or ends, as the engine does."""
    heard = await Heard().listen(back.send(delivery(*messages, **options)))
    while heard.status.state not in SETTLED:
        await asyncio.sleep(0.02)
        await heard.listen(back.follow(heard.remote(options.get("headers"))))
    return heard


def card(url="/", binding="JSONRPC", version="1.0", **fields):
    return {
        "name": "mock",
        "supportedInterfaces": [{"url": url, "protocolBinding": binding, "protocolVersion": version}],
        "capabilities": {"streaming": True},
        **fields,
    }


def task(text="done", state="COMPLETED"):
    artifacts = [{"artifactId": "a", "parts": [{"text": text}]}]
    return {"id": "t", "contextId": "c", "status": {"state": f"TASK_STATE_{state}"}, "artifacts": artifacts}


def chunk(text):
    artifact = {"artifactId": "a", "parts": [{"text": text}]}
    return {"artifactUpdate": {"taskId": "t", "contextId": "c", "append": True, "artifact": artifact}}


def result(value):
    return {"jsonrpc": "2.0", "id": 1, "result": value}


def fault(code, text="refused"):
    return {"jsonrpc": "2.0", "id": 1, "error": {"code": code, "message": text}}


def frames(*documents):
    return b"".join(f"data: {json.dumps(each, ensure_ascii=False)}\n\n".encode() for each in documents)


def streamed(*pieces, headers=None):
    """An answer that writes each piece on its own."""

    async def answer(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream", **(headers or {})})
        await response.prepare(request)
        for piece in pieces:
            await response.write(piece)
            await asyncio.sleep(0.001)
        return response

    return answer


class MockAgent:
    """`pages` maps a path, and `methods` a JSON-RPC method, to JSON or to a handler."""

    def __init__(self):
        self.url = ""
        self.rpc_path = "/"
        self.pages = {CARD_PATH: card()}
        self.methods = {"SendStreamingMessage": streamed(frames(result({"task": task()}))), "GetTask": fault(-32001)}
        self.requests, self.calls = [], []

    async def handle(self, request):
        self.requests.append(request)
        answer = self.pages.get(request.path)
        if answer is None and (request.method, request.path) == ("POST", self.rpc_path):
            self.calls.append(call := await request.json())
            answer = self.methods.get(call["method"], fault(-32601))
        if answer is None:
            raise web.HTTPNotFound
        return await answer(request) if callable(answer) else web.json_response(answer)

    @property
    def sends(self):
        return [call for call in self.calls if call["method"].lower().startswith(("send", "message/"))]


def status(code, **headers):
    async def answer(request):
        return web.Response(status=code, text="at 10.0.0.7", headers=headers)

    return answer
