"""Sessions at a server that wants a handshake. A server may keep state in one, so each caller has its own."""

import asyncio
from collections import OrderedDict
from dataclasses import replace

from dragoman.adapter import Headers
from dragoman.errors import GatewayError, agent_fault
from dragoman_adapters.mcp.channel import Channel, Session

MAX_SESSIONS = 256  # besides those in use

_HANDSHAKE_SECONDS = 30
_PER_CALL_HEADERS = ("traceparent", "tracestate", "baggage", "x-request-id", "x-mpl-", "idempotency-key")

_Key = tuple[str | None, frozenset[tuple[str, str]]]


class Sessions:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._sessions: OrderedDict[_Key, asyncio.Task[Session]] = OrderedDict()
        self._endings: set[asyncio.Task[None]] = set()

    async def get(self, owner: str | None, headers: Headers) -> Session:
        """The session of this owner with these credentials. The gateway's own calls have no owner."""
        lasting = {name: value for name, value in headers.items() if not name.lower().startswith(_PER_CALL_HEADERS)}
        key = owner, frozenset(lasting.items())
        opening = self._sessions.get(key)
        if opening is None or _is_spent(opening):
            self._make_room()
            opening = self._sessions[key] = asyncio.create_task(self._open(lasting))
        self._sessions.move_to_end(key)
        try:
            return opening.result() if opening.done() else await asyncio.shield(opening)
        except GatewayError as shared:  # each call that waited for it stamps an error of its own
            raise replace(shared, maybe_delivered=False) from shared

    async def _open(self, headers: Headers) -> Session:
        try:
            async with asyncio.timeout(_HANDSHAKE_SECONDS):
                return await self._channel.initialize(headers)
        except TimeoutError:
            message = f"The server did not finish its handshake in {_HANDSHAKE_SECONDS} s."
            raise agent_fault("upstream_timeout", message) from None

    def _make_room(self) -> None:
        """Ends the idle sessions that were used longest ago."""
        if (excess := len(self._sessions) + 1 - MAX_SESSIONS) > 0:
            idle = [
                key
                for key, task in self._sessions.items()
                if _is_spent(task) or (task.done() and not task.result().calls)
            ]
            for key in idle[:excess]:
                self._end(self._sessions.pop(key))

    def _end(self, opening: asyncio.Task[Session]) -> None:
        if not opening.done():
            opening.cancel()
        elif not _is_spent(opening):
            ending = asyncio.create_task(self._channel.end(opening.result()))
            self._endings.add(ending)
            ending.add_done_callback(self._endings.discard)

    async def close(self) -> None:
        while self._sessions:
            self._end(self._sessions.popitem()[1])
        await asyncio.gather(*self._endings)


def _is_spent(opening: asyncio.Task[Session]) -> bool:
    return opening.done() and (opening.cancelled() or opening.exception() is not None or opening.result().expired)
