"""Session history, served as keyed URLs.

Others load history without the caller's credentials, so a URL is itself the right to read its one message.
"""

import hmac
import re

from dragoman.call import Call
from dragoman.errors import GatewayError, refusal
from dragoman.gateway import Gateway
from dragoman.transcript import turn_messages
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.acp.codec.requests import Session

_KEY = re.compile(r"([0-9a-f-]{36})\.([0-9]{1,9})\.([0-9a-f]{32})")

Place = tuple[str, int]  # a task's id, and a position among the messages that the task added to its thread


class Sessions:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    async def history(self, call: Call, session_id: str, base_url: str) -> list[str]:
        return [
            f"{base_url}/resources/{task_id}.{position}.{self._digest(task_id, position)}"
            for task_id, position in await self._places(call, session_id)
        ]

    async def resource(self, key: str) -> tuple[ir.Task, ir.Message]:
        if (place := self._unlock(key)) is None:
            raise _no_resource()
        task = await self._task(place[0])
        return task, _message_at(turn_messages(task), place[1])

    async def apply(self, call: Call, session: Session, request: ir.SendRequest) -> None:
        """Makes a request's `session` object its prelude, unless it says what is stored anyway."""
        if session.id and str(session.id) != request.context_id:
            error = refusal("invalid_request", "`session_id` differs from `session.id`.")
            error.status = 400
            raise error
        if session.state is not None:
            raise _not_allowed("session.state")
        places = [self._place_of(url, number) for number, url in enumerate(session.history or ())]
        if places == await self._stored(call, request.context_id):
            return

        request.prelude.SetInParent()
        turns: dict[str, list[ir.Message]] = {}
        room = limit = self._gateway.settings.limits.body_bytes
        for task_id, position in places:
            if task_id not in turns:
                turns[task_id] = turn_messages(await self._task(task_id))
            message = _message_at(turns[task_id], position)
            if (room := room - message.ByteSize()) < 0:
                raise refusal("payload_too_large", f"The session's history is over {limit} bytes (limits.body_bytes).")
            request.prelude.messages.append(message)

    async def _places(self, call: Call, session_id: str) -> list[Place]:
        tasks = await self._gateway.engine.thread(call, session_id)
        return [(task.id, position) for task in tasks for position in range(len(turn_messages(task)))]

    async def _stored(self, call: Call, session_id: str) -> list[Place]:
        try:
            return await self._places(call, session_id) if session_id else []
        except GatewayError as error:
            if error.code != "thread_not_found":
                raise
            return []

    async def _task(self, task_id: str) -> ir.Task:
        try:
            return await self._gateway.engine.peek(task_id)
        except GatewayError as error:
            raise (_no_resource() if error.code == "run_not_found" else error) from None

    def _place_of(self, url: str, number: int) -> Place:
        # The key proves that the URL is ours, by whichever name the caller reaches the gateway.
        if (place := self._unlock(url.rpartition("/resources/")[2])) is None:
            raise _not_allowed(f"session.history[{number}]")
        return place

    def _unlock(self, key: str) -> Place | None:
        match = _KEY.fullmatch(key)
        if match and hmac.compare_digest(match[3], self._digest(match[1], int(match[2]))):
            return match[1], int(match[2])
        return None

    def _digest(self, task_id: str, position: int) -> str:
        return self._gateway.secret.digest("acp-resource", task_id, str(position))


def _message_at(messages: list[ir.Message], position: int) -> ir.Message:
    if position >= len(messages):
        raise _no_resource()
    return messages[position]


def _no_resource() -> GatewayError:
    return refusal("resource_not_found", "No such resource. History is kept for limits.retention_seconds.")


def _not_allowed(field: str) -> GatewayError:
    message = f"`{field}` is not a URL of this gateway, which fetches no others. Send earlier turns in `input`."
    return refusal("url_not_allowed", message, field=field)
