"""A client for an agent of any protocol."""

import asyncio
import random
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import count
from os import PathLike, fspath
from typing import Any, Self, TypedDict, TypeVar, Unpack
from uuid import NAMESPACE_URL, uuid5

from dragoman.call import Call
from dragoman.client.connection import Connection, connect
from dragoman.client.content import Content, Data, write_part
from dragoman.client.exceptions import exception_for
from dragoman.client.task import Task
from dragoman.client.updates import Chunk, Progress, Updates
from dragoman.engine.watch import Watch
from dragoman.errors import ConfigError, GatewayError
from dragoman.lifecycle import SETTLED
from dragoman.v1 import ir_pb2 as ir

Result = TypeVar("Result")

_FIRST_RETRY_SECONDS = 0.25
_LONGEST_RETRY_SECONDS = 30  # an agent that asks for a longer wait gets no retry


class Options(TypedDict, total=False):
    task: Task | str | None  # the paused task that the message answers
    thread: str | None  # messages with one thread id are one conversation
    skill: str | None
    config: Mapping[str, Any] | None  # settings for the skill
    metadata: Mapping[str, Any] | None
    idempotency_key: str | None


class Client:
    """Talks to the agent at `url`, whatever it speaks. Use it in an `async with` block.

    `agent` chooses among several at one URL. Other keywords are an agent's settings, as in the configuration file.
    """

    def __init__(
        self,
        url: str,
        agent: str | None = None,
        *,
        bearer: str | None = None,
        headers: Mapping[str, str] | None = None,
        retries: int = 2,
        registry: str | PathLike[str] | None = None,
        **settings: Any,
    ) -> None:
        settings["headers"] = with_bearer(headers or {}, bearer)
        self._connect = partial(connect, url, agent or "", fspath(registry) if registry else None, settings)
        self._retries = retries
        self._stack = AsyncExitStack()
        self._open: Connection | None = None

    async def __aenter__(self) -> Self:
        if self._open is not None:
            raise ConfigError("This client is open already.")
        self._open = await self._stack.enter_async_context(self._connect())
        return self

    async def __aexit__(self, *_: object) -> None:
        """Tasks that are still open go on at the agent."""
        self._open = None
        await self._stack.aclose()

    async def describe(self) -> ir.AgentInfo:
        """The agent's name, protocol, skills and contract. It starts no task."""
        agent = await self._attempt(self._connection.open_call("describe"), self._connection.agent)
        return copy(agent.instances[0].info or agent.info)

    async def send(self, *content: Content, **options: Unpack[Options]) -> Task:
        """Sends one message, and returns the task when it has paused or ended. Raises if it fails."""
        call, watch = await self._begin(content, options, ir.MODE_WAIT)
        return await self._settled(call, watch)

    async def answer(self, task: Task | str, /, *content: Content) -> Task:
        """Answers a paused task."""
        return await self.send(*content, task=task)

    async def start(self, *content: Content, **options: Unpack[Options]) -> Task:
        """Sends one message, and returns without waiting for the work. See `get`, `wait` and `cancel`."""
        _, watch = await self._begin(content, options, ir.MODE_ASYNC)
        return await self._connection.view(watch.opening)

    async def stream(
        self, *content: Content, **options: Unpack[Options]
    ) -> AsyncGenerator[Task | Chunk | Progress, None]:
        """Yields the task as it opens, its output and progress as they come, and the task as `send` returns it."""
        call, watch = await self._begin(content, options, ir.MODE_STREAM)
        yield await self._connection.view(watch.opening)
        updates = Updates(watch.opening)
        try:
            async for batch in watch.events():
                for event in batch:
                    for update in updates.of(event):
                        yield update
        except GatewayError as error:
            raise self._failure(call, error) from error
        yield await self._settled(call, watch)

    async def get(self, task: Task | str) -> Task:
        """The task as it is now. A failed one is returned too, with its `error`."""
        return await self._on_task("get", task, self._connection.gateway.engine.get)

    async def wait(self, task: Task | str) -> Task:
        """Returns the task as `send` would have: once it has paused or ended."""
        return _unless_failed(await self._on_task("wait", task, self._until_settled))

    async def cancel(self, task: Task | str) -> Task:
        """Asks the agent to stop, and waits up to 5 seconds to see it do so."""
        return await self._on_task("cancel", task, self._connection.gateway.engine.cancel)

    @property
    def _connection(self) -> Connection:
        if self._open is None:
            raise ConfigError("The client is not open. Use it as `async with Client(url) as agent:`.")
        return self._open

    async def _begin(self, content: Sequence[Content], options: Options, mode: ir.Mode.ValueType) -> tuple[Call, Watch]:
        call = self._connection.open_call("send", options.get("idempotency_key") or "")

        async def send() -> Watch:
            watch = await self._connection.send(call, _request(content, options, mode))
            if mode == ir.MODE_WAIT:
                try:
                    await watch.result()
                except GatewayError as error:
                    if not (watch.fault and error.maybe_delivered):  # else the task is raised with its error
                        raise
            return watch

        return call, await self._attempt(call, send)

    async def _settled(self, call: Call, watch: Watch) -> Task:
        task = await self._connection.view(watch.task)
        if watch.fault is not None:
            raise self._failure(call, watch.fault, task)
        return _unless_failed(task)

    async def _until_settled(self, call: Call, task_id: str) -> ir.Task:
        engine = self._connection.gateway.engine
        live = await engine.owned(call, task_id)
        while live.state not in SETTLED:
            if live.trouble is not None:
                raise replace(live.trouble)
            await live.changed()
        return live.task

    async def _on_task(self, operation: str, task: Task | str, act: Callable[[Call, str], Awaitable[ir.Task]]) -> Task:
        connection = self._connection
        call = connection.open_call(operation)

        async def once() -> Task:
            return await connection.view(await act(call, await connection.our_id(call, _id_of(task))))

        return await self._attempt(call, once)

    async def _attempt(self, call: Call, work: Callable[[], Awaitable[Result]]) -> Result:
        """Tries again only when the agent certainly did not act."""
        attempts = count()
        while True:
            try:
                return await work()
            except GatewayError as error:
                attempt = next(attempts)
                if attempt >= self._retries or not error.retryable or error.retry_after > _LONGEST_RETRY_SECONDS:
                    raise self._failure(call, error) from error.__cause__
                back_off = min(_FIRST_RETRY_SECONDS * 2**attempt, _LONGEST_RETRY_SECONDS) * random.uniform(0.5, 1)
                await asyncio.sleep(max(error.retry_after, back_off))

    def _failure(self, call: Call, error: GatewayError, task: Task | None = None) -> Exception:
        error.request_id = error.request_id or call.request_id
        return exception_for(error, task)


def with_bearer(headers: Mapping[str, str], bearer: str | None) -> dict[str, str]:
    if not bearer:
        return dict(headers)
    if "authorization" in map(str.lower, headers):
        raise ConfigError("A bearer token and an Authorization header are both given. Keep one of them.")
    return {**headers, "Authorization": "Bearer " + bearer.strip().removeprefix("Bearer ")}


def _request(content: Sequence[Content], options: Options, mode: ir.Mode.ValueType) -> ir.SendRequest:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"There is no option {min(unknown)!r}. The options are: {', '.join(Options.__annotations__)}.")
    if not content:
        raise TypeError("A message needs content: text, a dict, a Path, Data, a File or a Link.")
    message = ir.Message(parts=map(write_part, content))
    request = ir.SendRequest(
        mode=mode,
        task_id=_id_of(options.get("task") or ""),
        skill=options.get("skill") or "",
        config=_object(options.get("config")),
        metadata=_object(options.get("metadata")),
    )
    thread = options.get("thread")
    if key := options.get("idempotency_key"):  # the request must be the same when another process repeats it
        message.message_id = str(uuid5(NAMESPACE_URL, f"dragoman:message:{key}"))
        thread = thread or str(uuid5(NAMESPACE_URL, f"dragoman:thread:{key}"))
    if thread and not request.task_id:
        request.context_id = thread
    request.messages.append(message)
    return request


def _object(members: Mapping[str, Any] | None) -> bytes:
    return Data.of(dict(members)).json.encode() if members else b""


def _id_of(task: Task | str) -> str:
    return task if isinstance(task, str) else task.id


def _unless_failed(task: Task) -> Task:
    if task.state in ("failed", "rejected") and (error := task.error):
        raise error
    return task
