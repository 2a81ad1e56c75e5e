"""Server-sent events, without I/O."""

from codecs import BOM_UTF8
from collections.abc import Iterable

from dragoman.errors import agent_fault

KEEP_ALIVE = b": keep-alive\n\n"


def frames(documents: Iterable[bytes]) -> bytes:
    """One event for each JSON document. A line break in JSON is only white space, so it is dropped."""
    return b"".join([b"data: %b\n\n" % document.replace(b"\n", b"").replace(b"\r", b"") for document in documents])


class EventReader:
    """Takes a stream in pieces cut anywhere, and gives the data of each whole event."""

    __slots__ = ("_after_cr", "_at_start", "_limit", "_pending")

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._pending = bytearray()
        self._after_cr = False
        self._at_start = True

    def feed(self, chunk: bytes) -> list[bytes]:
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")

        pending = self._pending
        searched = max(len(pending) - 1, 0)  # so that a long event costs no more than its length
        pending += chunk
        end = pending.rfind(b"\n\n", searched)
        if end < 0:
            self._check(len(pending))
            return []
        whole = bytes(memoryview(pending)[:end])
        del pending[: end + 2]
        if self._at_start:
            whole, self._at_start = whole.removeprefix(BOM_UTF8), False

        blocks = whole.split(b"\n\n")
        if end > self._limit:
            self._check(max(map(len, blocks)))
        return [data for block in blocks if (data := _data(block))]

    def _check(self, size: int) -> None:
        if size > self._limit:
            message = f"The agent sent an event of more than {self._limit} bytes (limits.body_bytes)."
            raise agent_fault("invalid_agent_response", message)


def _data(block: bytes) -> bytes:
    return b"\n".join([line[5:].removeprefix(b" ") for line in block.split(b"\n") if line.startswith(b"data:")])
