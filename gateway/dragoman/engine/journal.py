"""When a task's events go to the store."""

import asyncio
import time
from collections.abc import Sequence

from dragoman.engine.live import LiveTask
from dragoman.store.changes import Claim
from dragoman.store.committer import Saved
from dragoman.store.database import Statement
from dragoman.store.store import Store
from dragoman.v1 import ir_pb2 as ir

_LAG_SECONDS = 0.1  # how far chunks, and a plain synchronous call, may run ahead of their commit


class Journal:
    __slots__ = ("_flushed", "_live", "_store", "_timer", "committing", "waiting_since")

    def __init__(self, store: Store, live: LiveTask) -> None:
        self._store = store
        self._live = live
        self._timer: asyncio.TimerHandle | None = None
        self._flushed: Saved | None = None
        self.committing = False
        self.waiting_since = 0.0  # for the store

    def flush_soon(self) -> None:
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_LAG_SECONDS, self._on_time)

    def flush(self) -> Saved:
        """Hands the store what has been shown."""
        self.stop()
        self._flushed = self._store.save(self._live.change(self._store.committer.replica))
        return self._flushed

    async def flush_and_wait(self) -> None:
        self.waiting_since = time.monotonic()
        try:
            await asyncio.shield(self.flush())
        finally:
            self.waiting_since = 0

    def stop(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    async def commit(
        self,
        events: Sequence[ir.Event],
        status: ir.Status,
        *,
        hold: bool,
        takes: bool = False,
        claims: Sequence[Claim] = (),
        statements: Sequence[Statement] = (),
    ) -> None:
        """Shows the events once they are durable. They leave the task in `status`."""
        self.stop()
        live = self._live
        saved = live.saved_count, live.saved_state
        change = live.change(self._store.committer.replica if hold else None, events, status)
        change.takes, change.claims, change.statements = takes, claims, statements
        self.committing, self.waiting_since = True, time.monotonic()
        try:
            await self._store.save(change)
        except Exception:
            live.saved_count, live.saved_state = saved
            raise
        finally:
            self.committing, self.waiting_since = False, 0
        live.trouble = None
        live.show(events)

    def _on_time(self) -> None:
        self._timer = None
        if self._flushed is None or self._flushed.done():
            self.flush()
        else:
            self.flush_soon()
