"""The tool calls in flight, so that their callers can cancel them."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from aiohttp import web

from dragoman.call import Call
from dragoman.config.settings import DAY
from dragoman.errors import GatewayError
from dragoman.gateway import Gateway
from dragoman.ids import now
from dragoman.store.changes import Change, Claim, LostRaceError
from dragoman.store.database import UnavailableError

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
    settled: bool = False  # its result is on the way, so a closed connection means nothing
    claim: Claim | None = None  # lets other replicas find the task by `key`


class Flights:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._by_key: dict[RequestKey, Flight] = {}
        self._swept: set[Flight] = set()
        self._sweep_due = False

    def add(self, flight: Flight) -> None:
        if flight.key:
            self._by_key[flight.key] = flight
        if flight.ends_with_connection or (flight.key and self._gateway.store.database.shared):
            self._swept.add(flight)
            self._schedule_sweep()

    def started(self, flight: Flight, task_id: str) -> None:
        flight.task_id = task_id
        if flight.unwanted:  # the cancellation overtook the task's start
            self._gateway.spawn(self._cancel_task(flight.call, task_id))

    def remove(self, flight: Flight) -> None:
        if flight.key and self._by_key.get(flight.key) is flight:
            del self._by_key[flight.key]
        self._swept.discard(flight)
        if flight.claim:
            self._gateway.spawn(self._save(Change(statements=[flight.claim.release()])))
        if self._is_abandoned(flight):
            self._cancel(flight)

    def cancel(self, call: Call, key: RequestKey) -> None:
        if flight := self._by_key.get(key):
            self._cancel(flight)
        elif self._gateway.store.database.shared:
            self._gateway.spawn(self._cancel_elsewhere(call, key))

    def _is_abandoned(self, flight: Flight) -> bool:
        if not flight.ends_with_connection or flight.settled:
            return False
        transport = flight.request.transport
        # A gateway that is stopping closes connections itself, and its successor takes up their tasks.
        return (transport is None or transport.is_closing()) and self._gateway.ready

    def _cancel(self, flight: Flight) -> None:
        if not flight.unwanted:
            flight.unwanted = True
            if flight.task_id:
                self._gateway.spawn(self._cancel_task(flight.call, flight.task_id))

    async def _cancel_task(self, call: Call, task_id: str) -> None:
        with suppress(GatewayError):  # it has ended meanwhile, or its agent cannot stop
            await self._gateway.engine.cancel(call, task_id)

    async def _cancel_elsewhere(self, call: Call, key: RequestKey) -> None:
        await asyncio.sleep(2 * _SWEEP_SECONDS)  # by then the replica that has the call has stored its claim
        with suppress(UnavailableError):
            if claim := await self._gateway.store.claim(self._claim_name(key)):
                await self._cancel_task(call, claim.task_id)

    def _claim_name(self, key: RequestKey) -> str:
        return self._gateway.secret.digest("mcp request", ascii(key))

    async def _save(self, change: Change) -> None:
        with suppress(LostRaceError, UnavailableError):
            await self._gateway.store.save(change)

    def _schedule_sweep(self) -> None:
        if not self._sweep_due:
            self._sweep_due = True
            asyncio.get_running_loop().call_later(_SWEEP_SECONDS, self._sweep)

    def _sweep(self) -> None:
        """One timer finds closed connections, of which aiohttp tells no handler, and calls that last."""
        self._sweep_due = False
        for flight in list(self._swept):
            if flight.key and flight.task_id:
                flight.claim = Claim(self._claim_name(flight.key), flight.task_id, 0, "", now() + DAY * 1_000_000)
                self._gateway.spawn(self._save(Change(claims=[flight.claim])))
                self._swept.discard(flight)
            elif self._is_abandoned(flight):
                self._cancel(flight)
                self._swept.discard(flight)
        if self._swept:
            self._schedule_sweep()
