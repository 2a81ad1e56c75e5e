"""One caller's view of a task, from some point of its log on."""

import asyncio
from bisect import bisect
from collections.abc import AsyncIterator, Set
from copy import copy
from itertools import accumulate

from dragoman.call import Call
from dragoman.engine.live import LiveTask
from dragoman.errors import GatewayError
from dragoman.lifecycle import SETTLED
from dragoman.v1 import ir_pb2 as ir

# At a time, so that a long backlog leaves room for other calls, and a slow reader holds little of it.
_BATCH_EVENTS = 500
_BATCH_BYTES = 1 << 20


class Watch:
    """Ends at the first state among `stops`. Use either `result` or `events`."""

    __slots__ = ("_call", "_keep_alive", "_live", "_opening", "_position", "_start", "_stops", "fault")

    def __init__(
        self, live: LiveTask, call: Call, start: int, keep_alive: float, stops: Set[ir.State.ValueType] = SETTLED
    ) -> None:
        self._live = live
        self._call = call
        self._start = self._position = start
        self._keep_alive = keep_alive
        self._stops = stops
        self._opening: ir.Task | None = None
        self.fault: GatewayError | None = None  # why the task stopped, if it was not the agent's doing

    @property
    def opening(self) -> ir.Task:
        """The task as it was before the first of `events`."""
        if self._opening is None:
            self._opening = self._live.task_at(self._start)
            if self._opening is self._live.task:
                self._opening = copy(self._opening)
        return self._opening

    @property
    def task(self) -> ir.Task:
        """The task as of the last batch of `events`."""
        return self._live.task_at(self._position)

    @property
    def task_id(self) -> str:
        return self._live.task.id

    @property
    def bare_reply(self) -> bool:
        return self._live.task.outcome.bare_reply

    async def result(self) -> ir.Task:
        live = self._live
        while live.state not in SETTLED or len(live.log) <= self._start:
            self._check()
            await live.changed()
        self._position = len(live.log)
        self.raise_fault()
        return live.task

    def raise_fault(self) -> None:
        """Raises the error of a turn that is over already and ended in one."""
        live = self._live
        if len(live.log) > self._start and live.state in SETTLED and live.state != ir.STATE_COMPLETED:
            self._note_fault(ir.Event.FromString(live.log[-1]).status)
            if self.fault:
                raise self.fault

    async def events(self) -> AsyncIterator[list[ir.Event]]:
        """What happens next, in batches. An empty batch says that nothing has happened for a while."""
        live = self._live
        while True:
            backlog = live.log[self._position : self._position + _BATCH_EVENTS]
            if len(backlog) > 1:
                del backlog[1 + bisect(list(accumulate(map(len, backlog))), _BATCH_BYTES) :]
            batch = list(map(ir.Event.FromString, backlog))
            if not batch:
                self._check()
                if not await live.changed(self._keep_alive):
                    yield []
                continue
            for count, event in enumerate(batch, 1):
                if event.HasField("status") and event.status.status.state in self._stops:
                    self._position += count
                    self._note_fault(event.status)
                    yield batch[:count]
                    return
            self._position += len(batch)
            yield batch
            if self._position < len(live.log):
                await asyncio.sleep(0)

    def _check(self) -> None:
        if self._live.trouble is not None:
            raise GatewayError.from_ir(self._live.trouble.to_ir())  # a copy, since each call stamps its own

    def _note_fault(self, update: ir.StatusUpdate) -> None:
        if update.outcome.fault:
            self.fault = self._call.error = GatewayError.from_ir(update.outcome.error)
