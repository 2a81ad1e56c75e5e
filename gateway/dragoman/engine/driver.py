"""Drives one turn of a task: from a send or a take-over, to the commit of its pause or end.

Only a task's driver writes to its log. It runs on its own, so a caller that leaves stops nothing.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import TYPE_CHECKING

from dragoman import incidents, offload
from dragoman.call import Call
from dragoman.config.settings import AgentSettings
from dragoman.engine.journal import Journal
from dragoman.engine.live import LiveTask
from dragoman.engine.outcome import conclude, ended_by
from dragoman.engine.reconcile import Reconciler
from dragoman.engine.uplink import NeedsCallerError, Sending, Uplink
from dragoman.ids import now
from dragoman.lifecycle import ENDED, PAUSED
from dragoman.store.changes import Claim
from dragoman.store.database import Statement
from dragoman.v1 import ir_pb2 as ir
from dragoman.v1.record_pb2 import Route

if TYPE_CHECKING:
    from dragoman.gateway import Gateway

# What the driver is to do in place of waiting for the agent: take these events as the agent's, or fail so.
Interruption = list[ir.Event] | ir.StatusUpdate


class Driver:
    __slots__ = (
        "_gateway",
        "_interruptible",
        "_interruption",
        "_pause",
        "_seconds_elsewhere",
        "_slots",
        "acknowledged",
        "begun",
        "job",
        "journal",
        "key",
        "live",
        "reconciler",
        "refusal",
        "settings",
        "started_at",
        "uplink",
    )

    def __init__(self, gateway: Gateway, live: LiveTask, settings: AgentSettings, call: Call | None) -> None:
        self._gateway = gateway
        self.live = live
        self.settings = settings
        self.journal = Journal(gateway.store, live)
        limit = gateway.settings.limits.task_output_bytes
        self.reconciler = Reconciler(live, gateway.contracts.holds_output(settings), limit)
        self.uplink = Uplink(gateway, live, self.reconciler, self.journal, call)
        self.started_at = time.monotonic()
        self._seconds_elsewhere = 0.0  # of this turn, before a take-over
        self.begun = False  # the task is ours, and stored if it has to be
        self.refusal: Exception | None = None  # why it could not begin
        self.acknowledged = False  # its caller has been told that the message was taken
        self.key: Claim | None = None
        self._pause: ir.StatusUpdate | None = None  # restores the pause that this turn answers
        self._slots: asyncio.Semaphore | None = None
        self._interruptible = False
        self._interruption: Interruption | None = None

    def send(self, sending: Sending, claims: Sequence[Claim], statements: Sequence[Statement]) -> None:
        """Delivers a message. The driver now owns the slot that was taken for it."""
        self._slots = sending.agent.slots
        self._start(self._send(sending, claims, statements))

    def take_over(self, interruption: Interruption | None = None) -> None:
        """Follows a task that nobody holds."""
        self._interruption = interruption
        self._start(self._take_over())

    def interrupt(self, interruption: Interruption) -> None:
        """Has no effect once the agent has paused or ended the task."""
        if self._interruption is None:
            self._interruption = interruption
            if self._interruptible:
                self.job.cancel()

    @property
    def interrupted(self) -> bool:
        return self._interruption is not None

    @property
    def worked_seconds(self) -> float:
        """How long the task has run. Time before a take-over counts once the agent shows that it is still running."""
        elsewhere = self._seconds_elsewhere if self.uplink.spoke else 0
        return self.live.route.worked_seconds + elsewhere + time.monotonic() - self.started_at

    def _start(self, work: Coroutine[None, None, None]) -> None:
        self.live.driver, self.live.trouble = self, None
        self._gateway.engine.drivers.add(self)
        self.job = asyncio.get_running_loop().create_task(self._run(work))

    async def _run(self, work: Awaitable[None]) -> None:
        live = self.live
        try:
            await work
        except Exception as error:
            if self.begun:  # the store would not take the result
                self._gateway.engine.abandon(live, error)
            else:
                self.refusal = error
        finally:
            self.journal.stop()
            if self._slots is not None:
                self._slots.release()
            self._gateway.engine.drivers.discard(self)
            live.driver = None
            live.wake()

    async def _send(self, sending: Sending, claims: Sequence[Claim], statements: Sequence[Statement]) -> None:
        live = self.live
        live.route.unconfirmed = True
        if live.saved_count:
            await self._commit_answer(sending.answer, claims, statements)
        elif claims or statements or sending.request.mode != ir.MODE_WAIT:
            await self.journal.commit((), live.task.status, hold=True, claims=claims, statements=statements)
        else:
            self.journal.flush_soon()
        await self._drive(lambda: self.uplink.send(sending))

    async def _commit_answer(
        self, answer: Sequence[ir.Event], claims: Sequence[Claim], statements: Sequence[Statement]
    ) -> None:
        task = self.live.task
        self._pause = ir.StatusUpdate(status=task.status, returned_answers=len(answer))
        working = ir.StatusUpdate(status=ir.Status(state=ir.STATE_WORKING, time=now()), outcome=task.outcome)
        working.outcome.output_hash = ""
        events = [ir.Event(status=working), *answer]
        await self.journal.commit(events, working.status, hold=True, takes=True, claims=claims, statements=statements)

    async def _take_over(self) -> None:
        if self.live.state not in PAUSED:
            self._seconds_elsewhere = (now() - self.live.turn_began_at()) / 1e6
        await self.journal.commit((), self.live.task.status, hold=True, takes=True)
        await self._drive(self.uplink.follow)

    async def _drive(self, listen: Callable[[], Awaitable[ir.StatusUpdate | None]]) -> None:
        live = self.live
        self.begun = True
        if live.saved_count:
            live.wake()
        try:
            ending = await self._interruptibly(listen)
        except NeedsCallerError as needs:
            await self.journal.commit((), live.task.status, hold=False)
            live.trouble = needs.error
            return
        except Exception as error:
            ending = self._failure(error)
        if ending is None:
            await self.journal.commit((), live.task.status, hold=False)
        else:
            await self._settle(ending)
            if self.reconciler.overflowed:
                self._gateway.spawn(self._gateway.engine.cancels.tell_agent(live, self.uplink.credentials))

    async def _interruptibly(self, listen: Callable[[], Awaitable[ir.StatusUpdate | None]]) -> ir.StatusUpdate | None:
        if self._interruption is None:
            self._interruptible = True
            try:
                return await listen()
            except asyncio.CancelledError:
                if self._interruption is None or self.job.uncancel():
                    raise
            finally:
                self._interruptible = False
        assert self._interruption is not None
        if isinstance(self._interruption, list):
            return self.reconciler.absorb(self._interruption)
        return self._interruption

    def _failure(self, exception: Exception) -> ir.StatusUpdate:
        live, call = self.live, self.uplink.call
        reaped = self.uplink.terminal_reason == "run_recovery_reaped"
        error = incidents.report(exception, call.request_id if call else "", live.task.agent, incident=reaped)
        error.details.pop("run_id", None)  # a gateway behind this one names its own
        if error.maybe_delivered or live.saved_count:
            error.details["run_id"] = live.task.id
        ours = error.code == "internal_error" and error.origin == ir.ORIGIN_GATEWAY
        return ended_by(error, "engine_fault" if ours else self.uplink.terminal_reason)

    async def _settle(self, update: ir.StatusUpdate) -> None:
        gateway, live, route = self._gateway, self.live, self.live.route
        self.journal.stop()
        statements = []
        undelivered = update.outcome.fault and not update.outcome.error.maybe_delivered
        turned_away = undelivered and update.outcome.error.http_status in (401, 403)  # it will be back with a new token
        if undelivered and self.key is not None and (turned_away or not self.acknowledged):
            statements.append(self.key.release())  # so that the caller can try again
        if undelivered and self._pause is not None and not update.outcome.terminal_reason:
            self._pause.outcome.CopyFrom(update.outcome)
            update = self._pause
        elif update.status.state in PAUSED:
            route.pause.CopyFrom(update.status)

        output = self.reconciler.output.task
        size = self.reconciler.size + update.ByteSize()
        nesting = gateway.settings.limits.nesting
        events = await offload.sized(
            size, conclude, live.task, update, output, gateway.contracts, self.settings, nesting
        )
        outcome = events[-1].status.outcome
        if outcome.HasField("error") and self.uplink.call is not None:
            outcome.error.request_id = self.uplink.call.request_id
        if undelivered and not live.saved_count:  # nobody has seen the task, and no agent has
            live.show(events)
            return

        status = events[-1].status.status
        if status.state in ENDED:
            if route.thread_claim:
                statements.append(Claim(route.thread_claim, live.task.id, 0, "", 0).release())
            live.route = Route(instance=route.instance, task_id=route.task_id, context_id=route.context_id)
            live.route.unacknowledged = update.outcome.fault and (turned_away or not self.acknowledged)
        else:
            route.unconfirmed = False
            route.worked_seconds = self.worked_seconds
            del route.withheld[:]
            if self.reconciler.withholds:
                route.withheld.extend(output.artifacts)
        await self.journal.commit(events, status, hold=False, statements=statements)
        if status.state in ENDED:
            gateway.telemetry.task_ended(live.task.agent, status.state)
