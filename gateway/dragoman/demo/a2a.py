"""Just enough of an A2A 1.0 server, on JSON-RPC, to carry the sample agents."""

import json
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from aiohttp import web

Json = dict[str, Any]

_KEPT_TASKS = 1000


@dataclass(frozen=True)
class Question:
    text: str


# Takes what the caller has said in this task so far. Yields text, JSON, or a question that pauses the task.
Skill = Callable[[list[str]], AsyncIterator[str | Json | Question]]


class RpcError(Exception):
    """Its arguments are the code and the message."""


class A2aAgent:
    def __init__(self, skill: Skill, example: str) -> None:
        self._skill = skill
        self._example = example
        self._tasks = OrderedDict[str, Json]()

    def add_routes(self, app: web.Application, path: str) -> None:
        app.router.add_get(f"{path}/.well-known/agent-card.json", self._card)
        app.router.add_post(path or "/", self._call)

    async def _card(self, request: web.Request) -> web.Response:
        about = {"name": self._skill.__name__, "description": self._skill.__doc__ or ""}
        url = str(request.url).partition("/.well-known/")[0]
        card = about | {
            "version": "1.0.0",
            "supportedInterfaces": [{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}],
            "capabilities": {"streaming": True},
            "defaultInputModes": ["text/plain", "application/json"],
            "defaultOutputModes": ["text/plain", "application/json"],
            "skills": [about | {"id": about["name"], "tags": ["sample"], "examples": [self._example]}],
        }
        return web.json_response(card)

    async def _call(self, request: web.Request) -> web.StreamResponse:
        envelope: Json = {"jsonrpc": "2.0", "id": None}
        try:
            body = await request.json()
            envelope["id"] = body.get("id")
            if body["method"] == "SendStreamingMessage":
                return await _stream(request, envelope, self._work(self._take(body["params"]["message"])))
            return web.json_response(envelope | {"result": await self._answer(body["method"], body.get("params"))})
        except RpcError as error:
            code, message = error.args
        except (ValueError, LookupError, TypeError, AttributeError):
            code, message = -32600, "This is not an A2A request."
        return web.json_response(envelope | {"error": {"code": code, "message": message}})

    async def _answer(self, method: str, params: Json) -> Json:
        if method == "SendMessage":
            async for _ in self._work(task := self._take(params["message"])):
                pass
            return {"task": task}
        if method not in ("GetTask", "CancelTask"):
            raise RpcError(-32601, "The sample agents can send, stream, get and cancel.")
        task = self._find(params["id"])
        if method == "CancelTask":
            if _state(task) not in ("WORKING", "INPUT_REQUIRED"):
                raise RpcError(-32002, "The task has ended.")
            _set_state(task, "CANCELED")
        return task

    def _find(self, task_id: str) -> Json:
        if task_id not in self._tasks:
            raise RpcError(-32001, "There is no such task.")
        return self._tasks[task_id]

    def _take(self, message: Json) -> Json:
        """The task that the message opens or answers."""
        _text(message)  # refuses a message that has no parts
        if message.get("taskId"):
            task = self._find(message["taskId"])
            if _state(task) != "INPUT_REQUIRED":
                raise RpcError(-32004, "The task awaits no answer.")
        else:
            task = {"id": str(uuid4()), "contextId": message.get("contextId") or str(uuid4()), "history": []}
            self._tasks[task["id"]] = task
            if len(self._tasks) > _KEPT_TASKS:
                self._tasks.popitem(last=False)
        task["history"].append(message)
        _set_state(task, "WORKING")
        return task

    async def _work(self, task: Json) -> AsyncIterator[Json]:
        ids = {"taskId": task["id"], "contextId": task["contextId"]}
        yield {"task": task}
        try:
            async for said in self._skill([_text(message) for message in task["history"]]):
                if isinstance(said, Question) and _state(task) == "WORKING":
                    _set_state(task, "INPUT_REQUIRED", said.text)
                if _state(task) != "WORKING":
                    break
                part = {"text" if isinstance(said, str) else "data": said}
                parts = task.setdefault("artifacts", [{"artifactId": "output", "parts": []}])[0]["parts"]
                parts.append(part)
                update = {"artifact": {"artifactId": "output", "parts": [part]}, "append": len(parts) > 1}
                yield {"artifactUpdate": ids | update}
            if _state(task) == "WORKING":
                _set_state(task, "COMPLETED")
        except (ValueError, LookupError, TypeError, ArithmeticError):
            _set_state(task, "FAILED", f"I take input such as: {self._example}")
        yield {"statusUpdate": ids | {"status": task["status"]}}


async def _stream(request: web.Request, envelope: Json, frames: AsyncIterator[Json]) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    async for frame in frames:
        with suppress(ConnectionError):  # the work goes on if its caller has left
            await response.write(f"data: {json.dumps(envelope | {'result': frame})}\n\n".encode())
    return response


def _text(message: Json) -> str:
    return "".join(json.dumps(part["data"]) if "data" in part else part.get("text", "") for part in message["parts"])


def _state(task: Json) -> str:
    return str(task["status"]["state"]).removeprefix("TASK_STATE_")


def _set_state(task: Json, state: str, text: str = "") -> None:
    task["status"] = {"state": f"TASK_STATE_{state}"}
    if text:
        task["status"]["message"] = {"messageId": str(uuid4()), "role": "ROLE_AGENT", "parts": [{"text": text}]}
