"""What fronts can do with tasks."""

from __future__ import annotations

import asyncio
import builtins
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar
from weakref import WeakValueDictionary

from dragoman import incidents, offload
from dragoman.adapter import Back, RemoteTask
from dragoman.agents.agent import Instance
from dragoman.call import Call
from dragoman.config.settings import AgentSettings
from dragoman.engine import access, adoption
from dragoman.engine.cancel import Cancels
from dragoman.engine.driver import Driver, Interruption
from dragoman.engine.fold import replay
from dragoman.engine.intake import Intake
from dragoman.engine.live import LiveTask
from dragoman.engine.watch import Watch
from dragoman.errors import agent_fault, refusal
from dragoman.lifecycle import ENDED, RUNNING, state_name
from dragoman.store.store import StoredTask
from dragoman.transcript import thread_messages
from dragoman.v1 import ir_pb2 as ir
from dragoman.v1.record_pb2 import Route

if TYPE_CHECKING:
    from dragoman.gateway import Gateway

Answer = TypeVar("Answer")

_ASK_SECONDS = 30
_CATCH_UP_SECONDS = 2
_NEWEST = (1 << 62, "")
_UNKNOWN_AGENT = AgentSettings(url="")


class Engine:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._store = gateway.store
        self.tasks = WeakValueDictionary[str, LiveTask]()  # a task is in memory while it is driven or watched
        self.drivers: set[Driver] = set()
        self.cancels = Cancels(gateway)

    def send(self, call: Call, request: ir.SendRequest) -> Awaitable[Watch]:
        """Starts a task, or answers a paused one. The engine may change `request`."""
        return Intake(self._gateway, call, request).run()

    async def get(self, call: Call, task_id: str, agent: str = "") -> ir.Task:
        return (await self._current(call, task_id, agent)).task

    async def log(self, call: Call, task_id: str) -> builtins.list[ir.Event]:
        return [ir.Event.FromString(event) for event in (await self._current(call, task_id)).log]

    async def subscribe(self, call: Call, task_id: str, agent: str = "") -> Watch:
        live = await self._active(call, task_id, agent)
        return Watch(live, call, len(live.log), self._gateway.settings.limits.keep_alive_seconds, stops=ENDED)

    async def cancel(self, call: Call, task_id: str, agent: str = "") -> ir.Task:
        live = await self._active(call, task_id, agent)
        await self.cancels.cancel(live, call)
        return live.task

    async def cancel_requested(self, task_id: str) -> bool:
        return bool(await self._store.open_tasks("id = ? AND cancel_requested = 1", task_id))

    async def list(self, call: Call, request: ir.ListTasksRequest) -> ir.ListTasksResponse:
        size = request.page_size or 50
        if size > 100:
            raise refusal("invalid_request", "The page size must be from 1 to 100.")
        before = _read_page_token(request.page_token) if request.page_token else _NEWEST
        request.agent = (await self._gateway.agents.find(call, request.agent)).name
        owner = call.caller.owner
        if request.context_id:
            if not access.is_id(request.context_id):
                return ir.ListTasksResponse(page_size=size)
            latest = await access.latest_in_thread(self._gateway, call, request.context_id, request.agent)
            owner = latest.owner if latest else owner
        places = await self._store.page(owner, request, before, size + 1)
        return ir.ListTasksResponse(
            tasks=await self._snapshots([task_id for _, task_id in places[:size]]),
            next_page_token="{}_{}".format(*places[size - 1]) if len(places) > size else "",
            page_size=size,
            total_size=await self._store.count(owner, request),
        )

    async def thread(self, call: Call, context_id: str) -> builtins.list[ir.Task]:
        """The thread's tasks with all agents, oldest first, from the last prelude on."""
        gateway, rows = self._gateway, []
        if access.is_id(context_id) and not (rows := await access.thread_rows(gateway, call, context_id)):
            agents = [agent for agent in gateway.agents.agents.values() if call.caller.may_use(agent.name)]
            if await adoption.adopt_thread(gateway, call, context_id, agents):
                rows = await access.thread_rows(gateway, call, context_id)
        if not rows:
            raise refusal("thread_not_found", f"There is no thread {context_id[:200]!r}.")
        tasks = await self._snapshots([row.id for row in rows])
        return tasks[max((i for i, task in enumerate(tasks) if task.HasField("prelude")), default=0) :]

    async def earlier_turns(self, live: LiveTask) -> builtins.list[ir.Message]:
        task = live.task
        if task.HasField("prelude"):
            return builtins.list(task.prelude.messages)
        rows = await self._store.thread(task.context_id, task.agent, live.owner)
        return thread_messages(await self._snapshots([row.id for row in rows if row.id != task.id]))

    async def peek(self, task_id: str) -> ir.Task:
        """The task, whoever's it is."""
        if (live := await self.load(task_id)) is None:
            raise _not_found(task_id)
        return live.task

    async def owned(self, call: Call, task_id: str, agent: str = "", what: str = "task") -> LiveTask:
        """The task, if it is the caller's. One that waited for its caller's credentials is followed again."""
        gateway, caller = self._gateway, call.caller
        live = await self.load(task_id)
        if live is None and access.is_id(task_id) and await adoption.adopt_task(gateway, call, task_id):
            live = await self.load(task_id)
        if live is None or not caller.may_use(live.task.agent) or (caller.authenticated and live.owner != caller.owner):
            raise _not_found(task_id)
        if agent and agent != live.task.agent and (await gateway.agents.find(call, agent)).name != live.task.agent:
            raise _not_found(task_id)
        await access.check_owner(gateway, call, live.owner, live.task.agent, live.route, what)
        call.agent = live.task.agent
        if live.route.needs_credentials and live.state in RUNNING:
            if live.driver is not None:
                live.driver.uplink.credentials = call
            elif gateway.ready and await self._store.is_unheld(task_id) and (driver := self.take_over(live, call)):
                await live.until(lambda: driver.uplink.spoke or live.driver is not driver, _CATCH_UP_SECONDS)
        return live

    async def load(self, task_id: str) -> LiveTask | None:
        if (live := self.tasks.get(task_id)) is not None:
            if self._store.database.shared and live.driver is None and live.state not in ENDED:
                for stored in await self._store.load([task_id], after=len(live.log)):
                    live.catch_up(stored)
            return live
        if not access.is_id(task_id):
            return None
        for stored in await self._store.load([task_id]):
            restored = await offload.sized(_size(stored), LiveTask.restore, stored)
            return self.tasks.setdefault(task_id, restored)
        return None

    def take_over(self, live: LiveTask, call: Call | None, interruption: Interruption | None = None) -> Driver | None:
        """Starts to drive an open task, unless it has a driver here. Another replica may still win it."""
        if live.driver is not None or live.state in ENDED:
            return None
        driver = Driver(self._gateway, live, self.settings_of(live.task.agent), call)
        driver.acknowledged = True
        driver.take_over(interruption)
        return driver

    def settings_of(self, agent: str) -> AgentSettings:
        """A stored task's agent may not be found yet, or not be configured any more."""
        known = self._gateway.agents.agents.get(agent)
        return known.settings if known else _UNKNOWN_AGENT

    def abandon(self, live: LiveTask, cause: BaseException) -> None:
        """Forgets a task whose log here has parted from the store's. Recovery goes on from the store."""
        self.tasks.pop(live.task.id, None)
        live.trouble = incidents.report(cause, "", live.task.agent)
        live.trouble.maybe_delivered = True
        live.wake()
        self._store.let_go(live.task.id)

    async def remote(self, agent: str, route: Route, call: Call | None, skill: str = "") -> tuple[Instance, RemoteTask]:
        found, instance = await self._gateway.agents.locate(agent, route.instance, call)
        headers = await self._gateway.door.agent_headers(found.settings, call)
        return instance, RemoteTask(instance.name, route.task_id, route.context_id, headers, skill)

    async def ask(
        self, agent: str, route: Route, call: Call | None, question: Callable[[Back, RemoteTask], Awaitable[Answer]]
    ) -> Answer:
        """Puts a short question about a task to its agent."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_ASK_SECONDS):
                instance, remote = await self.remote(agent, route, call)
                return await question(instance.back, remote)
        raise agent_fault("upstream_timeout", f"The agent did not answer within {_ASK_SECONDS} s.")

    async def _current(self, call: Call, task_id: str, agent: str = "") -> LiveTask:
        live = await self.owned(call, task_id, agent)
        call.task = live.task
        return live

    async def _active(self, call: Call, task_id: str, agent: str) -> LiveTask:
        live = await self._current(call, task_id, agent)
        if live.state in ENDED:
            state = state_name(live.state)
            raise refusal("run_not_active", f"The task has ended: it is {state}.", state=state)
        return live

    async def _snapshots(self, task_ids: builtins.list[str]) -> builtins.list[ir.Task]:
        stored = await self._store.load(task_ids)
        return await offload.sized(sum(map(_size, stored)), lambda: [replay(task.log).task for task in stored])


def _size(stored: StoredTask) -> int:
    return sum(map(len, stored.log))


def _not_found(task_id: str) -> Exception:
    return refusal("run_not_found", f"There is no task {task_id[:200]!r}.")


def _read_page_token(token: str) -> tuple[int, str]:
    time, _, task_id = token.partition("_")
    if not (time.isascii() and time.isdigit() and len(time) < 19 and access.is_id(task_id)):
        raise refusal("invalid_request", "The page token is not one that this gateway gave out.")
    return int(time), task_id
