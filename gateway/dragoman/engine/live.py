"""A task in memory, shared by whoever follows or watches it."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Self

from dragoman.engine.fold import Fold, replay
from dragoman.errors import GatewayError
from dragoman.lifecycle import PAUSED, RUNNING
from dragoman.store.changes import Change, TaskRow
from dragoman.store.store import StoredTask, encode_page
from dragoman.v1 import ir_pb2 as ir
from dragoman.v1.record_pb2 import Route

if TYPE_CHECKING:
    from dragoman.engine.driver import Driver


class LiveTask:
    """Watchers are positions in its log, so a slow one holds up nobody and has no queue."""

    __slots__ = (
        "__weakref__",
        "_waiters",
        "caller",
        "driver",
        "fold",
        "front",
        "log",
        "order",
        "owner",
        "route",
        "saved_count",
        "saved_state",
        "size",
        "task",
        "trouble",
    )

    def __init__(self, fold: Fold, log: list[bytes], route: Route, owner: str, front: str, caller: str) -> None:
        self.fold = fold
        self.task = fold.task
        self.log = log  # the events that callers may see, serialised
        self.route = route
        self.owner = owner
        self.front = front
        self.caller = caller
        self.order = fold.task.created_at  # its place in its thread
        self.size = 0  # of the events after the first
        self.saved_count = 0  # how much of the log the store has been given
        self.saved_state: ir.State.ValueType | None = None
        self.driver: Driver | None = None
        self.trouble: GatewayError | None = None  # why those who wait for it should stop
        self._waiters: list[asyncio.Future[None]] = []

    @classmethod
    def restore(cls, stored: StoredTask) -> Self:
        row, log = stored
        live = cls(replay(log), log, Route.FromString(row.route), row.owner, row.front, row.caller)
        live.order = row.created_at
        live.size = sum(map(len, log)) - len(log[0])
        live.saved_count, live.saved_state = len(log), row.state
        return live

    @property
    def state(self) -> ir.State.ValueType:
        return self.task.status.state

    @property
    def watched(self) -> bool:
        return bool(self._waiters)

    def show(self, events: Sequence[ir.Event]) -> None:
        for event in events:
            self.fold.apply(event)  # first, so that the log holds no event that cannot be replayed
            self.record(event)

    def record(self, event: ir.Event) -> None:
        """Logs an event that has been applied."""
        self.log.append(serialised := event.SerializeToString())
        self.size += len(serialised)

    def catch_up(self, stored: StoredTask) -> None:
        """Takes in what another replica has added to the log."""
        missing = stored.row.event_count - len(self.log)
        if missing < 0 or self.driver is not None:
            return
        self.route = Route.FromString(stored.row.route)
        if missing:
            self.show([ir.Event.FromString(event) for event in stored.log[-missing:]])
            self.saved_count, self.saved_state, self.trouble = len(self.log), stored.row.state, None
            self.wake()

    def change(self, holder: str | None, unseen: Sequence[ir.Event] = (), status: ir.Status | None = None) -> Change:
        """What the store lacks, followed by `unseen` events that may be shown only once they are committed."""
        task, route = self.task, self.route
        status = status or task.status
        events = self.log[self.saved_count :] + [event.SerializeToString() for event in unseen]
        row = TaskRow(
            task.id,
            self.owner,
            task.agent,
            task.context_id,
            self.front,
            self.caller,
            self.order,
            status.state,
            status.time,
            self.saved_count + len(events),
            holder,
            int(route.needs_credentials and bool(route.task_id) and status.state in RUNNING),
            route.SerializeToString(),
        )
        change = Change(row, self.saved_state, self.saved_count, encode_page(events) if events else b"")
        self.saved_count, self.saved_state = row.event_count, row.state
        return change

    def task_at(self, position: int) -> ir.Task:
        """The task as it was when its log had this length."""
        return self.task if position == len(self.log) else replay(self.log[:position]).task

    def turn_began_at(self) -> int:
        """When the last pause was answered, or else the task began."""
        began, paused = self.task.created_at, False
        for event in map(ir.Event.FromString, self.log if self.route.worked_seconds else ()):
            if event.HasField("status"):
                began = event.status.status.time if paused else began
                paused = event.status.status.state in PAUSED
        return began

    def wake(self) -> None:
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)

    async def changed(self, timeout: float | None = None) -> bool:
        """Waits for the next `wake`. Returns False if the time ran out first."""
        waiter = asyncio.get_running_loop().create_future()
        self._waiters.append(waiter)
        try:
            if timeout is None:
                await waiter
                return True
            async with asyncio.timeout(timeout):
                await waiter
                return True
        except TimeoutError:
            return False
        finally:
            if waiter in self._waiters:
                self._waiters.remove(waiter)

    async def until(self, condition: Callable[[], object], timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while not condition() and await self.changed(deadline - time.monotonic()):
            pass
