"""The tool calls in flight here, so that their callers can cancel them."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from aiohttp import web

from dragoman.call import Call
from dragoman.errors import GatewayError
from dragoman.gateway import Gateway

_SWEEP_SECONDS = 0.2

RequestKey = tuple[str, str, object]  # owner, session id, request id


@dataclass(slots=True, eq=False)
class Flight:
    call: Call
    request: web.Request
    key: RequestKey | None = None  # after a handshake, a notification cancels the call by this key
    ends_with_connection: bool = False  # in the stateless version, hanging up does
    task_id: str = ""
    unwanted: bool = False

    @property
    def hung_up(self) -> bool:
        transport = self.request.transport
        return transport is None or transport.is_closing()


class Flights:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._by_key: dict[RequestKey, Flight] = {}
        self._connected: set[Flight] = set()
        self._sweep_due = False
        self._cancels: set[asyncio.Task[None]] = set()

    def add(self, flight: Flight) -> None:
        if flight.key:
            self._by_key[flight.key] = flight
        elif flight.ends_with_connection:
            self._connected.add(flight)
            self._schedule_sweep()

    def started(self, flight: Flight, task_id: str) -> None:
        flight.task_id = task_id
        if flight.unwanted:  # the cancellation overtook the task's start
            self._cancel_task(flight)

    def remove(self, flight: Flight, *, settled: bool) -> None:
        if flight.key and self._by_key.get(flight.key) is flight:
            del self._by_key[flight.key]
        self._connected.discard(flight)
        if flight.ends_with_connection and not settled and flight.hung_up:
            self._cancel(flight)

    def cancel(self, key: RequestKey) -> None:
        if flight := self._by_key.get(key):
            self._cancel(flight)

    def _cancel(self, flight: Flight) -> None:
        if not flight.unwanted:
            flight.unwanted = True
            if flight.task_id:
                self._cancel_task(flight)

    def _cancel_task(self, flight: Flight) -> None:
        async def cancel() -> None:
            with suppress(GatewayError):  # it has ended meanwhile, or its agent cannot stop
                await self._gateway.engine.cancel(flight.call, flight.task_id)

        task = asyncio.create_task(cancel())
        self._cancels.add(task)
        task.add_done_callback(self._cancels.discard)

    def _schedule_sweep(self) -> None:
        """aiohttp tells a handler nothing of a closed connection, so one timer looks at them all."""
        if not self._sweep_due:
            self._sweep_due = True
            asyncio.get_running_loop().call_later(_SWEEP_SECONDS, self._sweep)

    def _sweep(self) -> None:
        self._sweep_due = False
        for flight in [flight for flight in self._connected if flight.hung_up]:
            self._connected.discard(flight)
            self._cancel(flight)
        if self._connected:
            self._schedule_sweep()
