"""Takes note of each call, and hands the notes on in batches: to the log, the metrics and the traffic counts."""

from __future__ import annotations

import asyncio
import os
import threading
from collections import Counter
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import msgpack, structs

from dragoman.call import Call
from dragoman.store.database import UnavailableError
from dragoman.telemetry import logs
from dragoman.telemetry.metrics import Numbers
from dragoman.telemetry.noticeboard import Noticeboard, worker_folder
from dragoman.telemetry.record import CallRecord, record_of
from dragoman.telemetry.traffic import Traffic

if TYPE_CHECKING:
    from dragoman.gateway import Gateway
    from dragoman.telemetry.tracing import Tracing

LOOK = "look"  # the operation of a scrape or an operator's read: noted only if it fails

_BATCH_SECONDS = 0.05
_PARTING_SECONDS = 2


class Telemetry:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._batch: list[CallRecord] = []
        self._numbers = Numbers()
        self._traffic = Traffic(gateway.store.database)
        self._board = Noticeboard(folder) if (folder := worker_folder()) else None
        self._tracing = _tracing()
        self._looking = 0

    def start(self) -> None:
        self._gateway.every(1, self._traffic.save)
        self._gateway.every(60, self._traffic.tidy)
        if self._board is not None:
            self._gateway.every(1, self._post)

    def opened(self, call: Call) -> None:
        if call.operation == LOOK:
            self._looking += 1
        elif self._tracing is not None:
            self._tracing.begin(call)

    def closed(self, call: Call) -> None:
        if call.operation == LOOK:
            self._looking -= 1
            if call.error is None:
                return
        if not self._batch:
            asyncio.get_running_loop().call_later(_BATCH_SECONDS, self.flush)
        self._batch.append(record := record_of(call))
        if self._tracing is not None and call.span is not None:
            self._tracing.end(call, record)

    def task_ended(self, agent: str, state: int) -> None:
        self._numbers.count_ending(agent, state)

    def flush(self) -> None:
        records, self._batch = self._batch, []
        if records:
            self._numbers.count(records)
            self._traffic.count(records)
            logs.log_calls(records)

    async def metrics(self) -> bytes:
        """In Prometheus's text format, summed over the workers."""
        self.flush()
        own = self._snapshot()
        if self._board is not None:
            self._board.post(own)  # first, so that no other worker can answer with less
        agents = self._gateway.agents.agents.values()
        instances = {agent.name: [i.server.up and i.info is not None for i in agent.instances] for agent in agents}
        return await asyncio.to_thread(self._expose, own, instances, self._gateway.ready)

    async def close(self) -> None:
        self.flush()
        with suppress(UnavailableError, TimeoutError):
            async with asyncio.timeout(_PARTING_SECONDS):
                await self._traffic.save()
        with suppress(OSError):
            await self._post()
        if self._tracing is not None:  # a collector that is down must not hold up the exit
            closing = threading.Thread(target=self._tracing.close, daemon=True)
            closing.start()
            await asyncio.to_thread(closing.join, _PARTING_SECONDS)

    def _expose(self, own: bytes, instances: dict[str, list[bool]], ready: bool) -> bytes:
        from dragoman.telemetry.exposition import Exposition

        workers = []
        for posted, alive in self._board.read() if self._board else [(own, True)]:
            numbers = msgpack.decode(posted, type=Numbers)
            workers.append(numbers if alive else structs.replace(numbers, open_calls=0, tasks_in_flight={}))
        return Exposition(workers, instances, ready).text()

    def _snapshot(self) -> bytes:
        gateway, numbers = self._gateway, self._numbers
        numbers.dropped_lines = logs.dropped_lines()
        numbers.open_calls = gateway.open_calls - self._looking
        numbers.tasks_in_flight = dict(Counter(driver.live.task.agent for driver in gateway.engine.drivers))
        return msgpack.encode(numbers)

    async def _post(self) -> None:
        if self._board is not None:
            self._board.post(self._snapshot())


def _tracing() -> Tracing | None:
    def variable(name: str) -> str:
        return os.environ.get(f"OTEL_{name}", "").strip().lower()

    if exporters := variable("TRACES_EXPORTER"):
        wanted = "otlp" in exporters
    else:
        wanted = bool(variable("EXPORTER_OTLP_ENDPOINT") or variable("EXPORTER_OTLP_TRACES_ENDPOINT"))
    if not wanted or variable("SDK_DISABLED") == "true":
        return None
    from dragoman.telemetry.tracing import Tracing

    return Tracing()
