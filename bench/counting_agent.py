"""A small A2A 1.0 agent for the soak. It keeps its tasks, can be polled, and counts every message that reaches it.

A message is `COMMAND TOKEN`. `work` streams five chunks, `ask` pauses, and `flood` streams 64 MiB. Any other
command returns the token: at once, or for `dawdle` after a silence in which the gateway does not know the task's id.
"""

import asyncio
import json
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from aiohttp import web

Json = dict[str, Any]

FLOOD_CHUNKS, FLOOD_CHUNK_BYTES = 1024, 64 << 10


def chunks_for(command: str, token: str) -> list[str]:
    if command == "flood":
        return ["x" * FLOOD_CHUNK_BYTES] * FLOOD_CHUNKS
    return [f"{token}/{index} " for index in range(5)] if command == "work" else [token]


@dataclass
class Task:
    id: str = field(default_factory=lambda: str(uuid4()))
    status: Json = field(default_factory=dict)
    parts: list[Json] = field(default_factory=list)
    updates: asyncio.Queue[Json | None] = field(default_factory=asyncio.Queue)
    job: asyncio.Task[None] | None = None

    def snapshot(self) -> Json:
        artifacts = [{"artifactId": "output", "parts": list(self.parts)}] if self.parts else []
        return {"id": self.id, "contextId": self.id, "status": self.status, "artifacts": artifacts}

    def begin(self, command: str, token: str) -> None:
        self.status, self.updates = {"state": "TASK_STATE_WORKING"}, asyncio.Queue()
        self.updates.put_nowait({"task": self.snapshot()})
        self.job = asyncio.create_task(self._work(command, token))  # it goes on when the gateway dies

    def settle(self, state: str, **more: object) -> None:
        self.status = {"state": f"TASK_STATE_{state}", **more}
        self.updates.put_nowait({"statusUpdate": {"taskId": self.id, "contextId": self.id, "status": self.status}})
        self.updates.put_nowait(None)

    async def _work(self, command: str, token: str) -> None:
        if command == "ask":
            question = {"messageId": token, "role": "ROLE_AGENT", "parts": [{"text": "which?"}]}
            return self.settle("INPUT_REQUIRED", message=question)
        for text in chunks_for(command, token):
            if command == "work":
                await asyncio.sleep(0.04)
            artifact = {"artifactId": "output", "parts": [{"text": text}]}
            update = {"taskId": self.id, "contextId": self.id, "artifact": artifact, "append": bool(self.parts)}
            self.parts.append({"text": text})
            self.updates.put_nowait({"artifactUpdate": update})
        return self.settle("COMPLETED")

    async def batches(self) -> AsyncIterator[list[Json]]:
        updates = self.updates
        while True:
            batch = [await updates.get()]
            while len(batch) < 8 and not updates.empty():
                batch.append(updates.get_nowait())
            yield [update for update in batch if update]
            if None in batch:
                return


class CountingAgent:
    def __init__(self, remembers: bool) -> None:
        self.deliveries = Counter[str]()
        self._tasks: dict[str, Task] = {}
        self._remembers = remembers
        self.app = web.Application()
        self.app.router.add_get("/.well-known/agent-card.json", self._card)
        self.app.router.add_post("/", self._call)

    async def _card(self, request: web.Request) -> web.Response:
        interface = {"url": f"http://{request.host}/", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
        card = {"name": "soak", "description": "Counts.", "version": "1", "capabilities": {"streaming": True}}
        return web.json_response(card | {"supportedInterfaces": [interface], "skills": []})

    async def _call(self, request: web.Request) -> web.StreamResponse:
        call = await request.json()
        envelope, task = {"jsonrpc": "2.0", "id": call["id"]}, self._tasks.get(call["params"].get("id"))
        if call["method"] == "SendStreamingMessage":
            return await self._stream(request, envelope, call["params"]["message"])
        if call["method"] not in ("GetTask", "CancelTask"):
            return web.json_response(envelope | {"error": {"code": -32601, "message": "Poll instead."}})
        if task is None:
            return web.json_response(envelope | {"error": {"code": -32001, "message": "No such task."}})
        if call["method"] == "CancelTask" and task.job and task.status["state"] != "TASK_STATE_COMPLETED":
            task.job.cancel()
            task.settle("CANCELED")
        return web.json_response(envelope | {"result": task.snapshot()})

    async def _stream(self, request: web.Request, envelope: Json, message: Json) -> web.StreamResponse:
        command, token = message["parts"][0]["text"].split()
        task = self._tasks[message["taskId"]] if message.get("taskId") else Task()
        if self._remembers:
            self.deliveries[token] += 1
            self._tasks[task.id] = task
        task.begin(command, token)
        if command == "dawdle":
            await asyncio.sleep(0.4)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        with suppress(ConnectionError):
            await response.prepare(request)
            async for batch in task.batches():
                frames = (f"data: {json.dumps(envelope | {'result': update})}\n\n" for update in batch)
                await response.write("".join(frames).encode())
        return response
