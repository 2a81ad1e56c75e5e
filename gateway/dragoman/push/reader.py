"""A webhook's place in its task's log."""

import time
from collections import deque

from dragoman import offload
from dragoman.engine.fold import Fold
from dragoman.lifecycle import ENDED
from dragoman.store.store import Store
from dragoman.v1 import ir_pb2 as ir


class LogReader:
    """Gives each committed event with the task as of that event. Each is loaded and folded once."""

    def __init__(self) -> None:
        self._fold = Fold(ir.Task())
        self._unread = deque[bytes]()
        self._current: ir.Event | None = None
        self._loaded = 0
        self.position = 0  # of the current event
        self.size = 0
        self.used = time.monotonic()

    @property
    def task(self) -> ir.Task:
        return self._fold.task

    @property
    def finished(self) -> bool:
        """Whether nothing is left, and nothing can follow."""
        return self.position == self._loaded and self.task.status.state in ENDED

    async def catch_up(self, store: Store, task_id: str, position: int) -> None:
        """Loads what is new, and moves on to `position`."""
        self.used = time.monotonic()
        for stored in await store.load([task_id], after=self._loaded):
            self._unread.extend(stored.log)
            self._loaded += len(stored.log)
            self.size += sum(map(len, stored.log))
        if position > self.position:
            await offload.sized(self.size, self._skip_to, position)

    def current(self) -> ir.Event | None:
        if self._current is None and self._unread:
            data = self._unread.popleft()
            self._current = ir.Event.FromString(data)
            if self.position == 0:
                self._fold = Fold(self._current.task)
            self._fold.apply(self._current)
        return self._current

    def advance(self) -> None:
        self._current = None
        self.position += 1

    def _skip_to(self, position: int) -> None:
        while self.position < position and self.current() is not None:
            self.advance()
