"""Standard error, written on a thread: a reader that stalls or has gone holds up no call."""

import atexit
import os
import select
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_MOST_WAITING = 4 << 20  # bytes; later lines are dropped and counted
_PARTING_SECONDS = 1


class Outlet:
    def __init__(self, descriptor: int, shared_folder: Path | None) -> None:
        self.dropped = 0  # lines
        self._descriptor = descriptor
        self._turn = os.open(shared_folder / "log.lock", os.O_CREAT | os.O_RDWR, 0o600) if shared_folder else None
        self._waiting = bytearray()
        self._writing = False
        self._changed = threading.Condition()
        threading.Thread(target=self._run, name="log", daemon=True).start()
        atexit.register(self.drain)

    def put(self, lines: bytes) -> None:
        with self._changed:
            if len(self._waiting) > _MOST_WAITING:
                self.dropped += lines.count(b"\n")
            else:
                self._waiting += lines
                self._changed.notify_all()

    def drain(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._waiting and not self._writing, _PARTING_SECONDS)

    def _run(self) -> None:
        while True:
            with self._changed:
                self._writing = False
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._waiting)
                lines, self._waiting, self._writing = self._waiting, bytearray(), True
            with self._our_turn():
                self._write(lines)

    def _write(self, lines: bytearray) -> None:
        try:
            while lines:
                try:
                    del lines[: os.write(self._descriptor, lines)]
                except BlockingIOError:
                    select.select([], [self._descriptor], [])
        except OSError:
            with self._changed:
                self.dropped += lines.count(b"\n")

    @contextmanager
    def _our_turn(self) -> Iterator[None]:
        """A pipe mixes the long writes of several workers, so they take turns."""
        if self._turn is None:
            yield
            return
        import fcntl

        with suppress(OSError):
            fcntl.flock(self._turn, fcntl.LOCK_EX)
        yield
        with suppress(OSError):
            fcntl.flock(self._turn, fcntl.LOCK_UN)
