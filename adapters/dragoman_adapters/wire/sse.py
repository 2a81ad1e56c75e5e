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

    __slots__ = ("_after_cr", "_at_start", "_data", "_limit", "_line", "_size")

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._line: list[bytes] = []  # the pieces of an unfinished line
        self._data: list[bytes] = []  # the lines of an unfinished event
        self._size = 0  # of both
        self._after_cr = False
        self._at_start = True

    def feed(self, chunk: bytes) -> list[bytes]:
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        events: list[bytes] = []
        lines = chunk.split(b"\n") if b"\n" in chunk else [chunk]  # `in` is far quicker on a long line
        rest = lines.pop()
        if lines:
            self._size -= sum(map(len, self._line))
            lines[0], self._line = b"".join([*self._line, lines[0]]), []
            if self._at_start:
                lines[0], self._at_start = lines[0].removeprefix(BOM_UTF8), False
            events = self._take(lines)
        if rest:
            self._line.append(rest)
            self._size += len(rest)
        if self._size > self._limit:
            message = f"The agent sent an event of more than {self._limit} bytes (limits.body_bytes)."
            raise agent_fault("invalid_agent_response", message)
        return events

    def _take(self, lines: list[bytes]) -> list[bytes]:
        events, data, size, limit = [], self._data, self._size, self._limit
        for line in lines:
            if line:
                if line.startswith(b"data:"):
                    data.append(line[6:] if line[5:6] == b" " else line[5:])
                    if (size := size + len(line)) > limit:
                        break
            elif data:
                if event := b"\n".join(data):
                    events.append(event)
                data, size = [], 0
        self._data, self._size = data, size
        return events
