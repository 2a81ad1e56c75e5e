"""Envelopes over HTTP, as MPL's Session sends them."""

from base64 import b64decode, b64encode
from uuid import uuid4

import httpx

from tests.matrix.callers.base import HEADERS, Caller, Lacking, Part, Refused, Reply


class MplCaller(Caller):
    async def connect(self, stack):
        self.http = await stack.enter_async_context(
            httpx.AsyncClient(base_url=f"{self.gateway.url}/mpl", headers=HEADERS, timeout=30)
        )

    async def exchange(self, agent, parts, task, context, metadata, on_text):
        """MPL has no streams, so `on_text` hears only the whole answer."""
        values, message = [value_of(part) for part in parts], {"metadata": metadata} if metadata else {}
        payload = values[0] if len(values) == 1 else values
        if len(parts) > 1:
            message["parts"] = [write(part) for part in parts]
        if task:
            payload = {"dragoman_task_id": task, "answer": payload}
        envelope = {"id": str(uuid4()), "stype": None, "payload": payload}
        if context or message:
            envelope["dragoman"] = {"context_id": context, "message": message}
        answer = reply(await self.http.post(f"/{agent}", json=envelope))
        if on_text:
            on_text(answer.text)
        return answer

    async def get(self, agent, task):
        raise Lacking("reading a task")

    async def cancel(self, agent, task):
        raise Lacking("cancelling")


def reply(response):
    envelope = response.json()
    if error := envelope.get("error"):
        details = error["details"]
        if "task_state" not in details:
            raise Refused(details["code"], error["code"], error["message"])
        return Reply(details["task_state"], details["task_id"], "", [], error["message"].partition("] ")[2])
    payload, slot = envelope["payload"], envelope["dragoman"]
    if response.status_code == 202:
        return Reply("input-required", payload["dragoman_task_id"], slot["context_id"], [], payload["question"])
    parts = [read(part) for artifact in slot.get("artifacts", []) for part in artifact.get("parts", [])]
    parts = parts or [Part("text" if isinstance(payload, str) else "data", payload)]
    hashes = response.headers["X-MPL-Request-Hash"], response.headers["X-MPL-Sem-Hash"]
    return Reply(slot["state"], slot["task_id"], slot["context_id"], parts, hashes=hashes)


def value_of(part):
    if part.kind in ("text", "data"):
        return part.value
    content = {"bytes": b64encode(part.value).decode()} if part.kind == "raw" else {"url": part.value}
    return content | {"media_type": part.media_type, "filename": part.name}


def write(part):
    content = b64encode(part.value).decode() if part.kind == "raw" else part.value
    wire = {part.kind: content, "media_type": part.media_type, "filename": part.name}
    return wire | ({"metadata": part.metadata} if part.metadata else {})


def read(wire):
    (kind,) = wire.keys() & {"text", "data", "raw", "url"}
    value = b64decode(wire[kind]) if kind == "raw" else wire[kind]
    return Part(kind, value, wire.get("media_type", ""), wire.get("filename", ""), wire.get("metadata", {}))
