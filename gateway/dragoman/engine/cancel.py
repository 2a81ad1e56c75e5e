"""Cancelling. The wish is stored first, so it outlives a crash and reaches the replica that holds the task."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from dragoman.call import Call
from dragoman.engine.driver import Interruption
from dragoman.engine.live import LiveTask
from dragoman.errors import GatewayError
from dragoman.lifecycle import ENDED, PAUSED
from dragoman.v1 import ir_pb2 as ir

if TYPE_CHECKING:
    from dragoman.gateway import Gateway

_WAIT_SECONDS = 5
_ARRIVAL_SECONDS = 2  # a cancel can overtake the message that starts the task


class Cancels:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._jobs: dict[str, asyncio.Task[GatewayError | None]] = {}

    async def cancel(self, live: LiveTask, call: Call | None) -> None:
        """Waits a little for the task to end. Raises if the agent refuses by then."""
        gateway, deadline = self._gateway, time.monotonic() + _WAIT_SECONDS
        gateway.check_store()
        await gateway.store.set_cancel_requested(live.task.id, True)
        if live.driver is not None or await gateway.store.is_unheld(live.task.id):
            job = self.begin(live, call)
            await asyncio.wait([job], timeout=_WAIT_SECONDS)
            if job.done() and (error := job.result()) and live.state != ir.STATE_CANCELED:
                if error.kind.transient:  # its caller hears that it failed, so it is not tried again
                    await gateway.store.set_cancel_requested(live.task.id, False)
                raise error
        await live.until(lambda: live.state in ENDED, deadline - time.monotonic())

    def begin(self, live: LiveTask, call: Call | None) -> asyncio.Task[GatewayError | None]:
        task_id = live.task.id
        if (job := self._jobs.get(task_id)) is None:
            job = self._jobs[task_id] = self._gateway.spawn(self._run(live, call))
            job.add_done_callback(lambda _: self._jobs.pop(task_id))
        return job

    async def stop(self, live: LiveTask, ending: ir.StatusUpdate) -> None:
        """Ends a task by the gateway's own decision, and tells the agent if it can."""
        call = live.driver.uplink.credentials if live.driver else None
        await self._end(live, call, ending)
        if live.task.outcome.terminal_reason == ending.outcome.terminal_reason:
            await self.tell_agent(live, call)

    async def tell_agent(self, live: LiveTask, call: Call | None) -> None:
        """Asks the agent to stop a task that has ended here."""
        if live.route.task_id:
            with suppress(GatewayError):
                await self._gateway.engine.ask(live.task.agent, live.route, call, lambda back, task: back.cancel(task))

    async def _run(self, live: LiveTask, call: Call | None) -> GatewayError | None:
        length, refused = len(live.log), None
        try:
            await self._cancel(live, call)
        except GatewayError as error:
            if error.kind.transient:  # the wish stands, and is tried again
                return error
            refused = error
        if refused or (live.state in PAUSED and len(live.log) == length):  # the agent will not stop
            await self._gateway.store.set_cancel_requested(live.task.id, False)
        return refused

    async def _cancel(self, live: LiveTask, call: Call | None) -> None:
        while not live.route.task_id and live.driver is not None:  # the agent has not named the task yet
            if not live.driver.uplink.sent and len(live.log) == 1:
                return await self._end(live, call, _canceled())
            await live.changed(0.5)
        if live.state in ENDED:
            return None
        answer = await self._ask_agent(live, call) if live.route.task_id else _canceled()
        if answer is not None:
            return await self._end(live, call, answer)
        self._gateway.engine.take_over(live, call)  # the agent is still stopping, and somebody must see it stop
        while live.driver is not None:  # so that the stored wish is not acted on twice
            await live.changed()
        return None

    async def _ask_agent(self, live: LiveTask, call: Call | None) -> Interruption | None:
        """How the task ended, if it has."""
        ask, agent = self._gateway.engine.ask, live.task.agent
        deadline = time.monotonic() + _ARRIVAL_SECONDS
        while True:
            try:
                task = await ask(agent, live.route, call, lambda back, task: back.cancel(task))
                return [ir.Event(task=task)] if task is not None and task.status.state in ENDED else None
            except GatewayError as error:
                if error.code not in ("run_not_found", "agent_not_found"):
                    raise
                if not live.route.unconfirmed:
                    return _canceled()  # there is nothing left to stop
                if live.state in ENDED or time.monotonic() > deadline:
                    raise
                await asyncio.sleep(0.05)

    async def _end(self, live: LiveTask, call: Call | None, ending: Interruption) -> None:
        for _ in range(2):  # a driver that is busy committing a pause does not hear of it
            driver = live.driver or self._gateway.engine.take_over(live, call, ending)
            if driver is None:
                return
            driver.interrupt(ending)
            while live.driver is driver:
                await live.changed()
            if live.state not in PAUSED:
                return


def _canceled() -> ir.StatusUpdate:
    return ir.StatusUpdate(status=ir.Status(state=ir.STATE_CANCELED))
