"""The conversation with an agent about one task: send once, then listen, rejoin or poll."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from dragoman.adapter import Delivery, Events
from dragoman.agents.agent import Agent, Instance
from dragoman.call import Call
from dragoman.engine.journal import Journal
from dragoman.engine.live import LiveTask
from dragoman.engine.outcome import ended_by
from dragoman.engine.reconcile import Reconciler
from dragoman.errors import GatewayError, agent_fault
from dragoman.lifecycle import PAUSED
from dragoman.v1 import ir_pb2 as ir

if TYPE_CHECKING:
    from dragoman.gateway import Gateway

_POLL_SECONDS = 0.02, 1.0  # the first wait, and the longest
_LOOK_SECONDS = 30  # for an agent to show a task
_STALE_SECONDS = 5  # for an agent to take up an answer, or a cancel of a paused task
_PATIENCE_SECONDS = 10  # before waiting callers are told that the agent is out of reach


@dataclass(slots=True)
class Sending:
    """A message that is ready to leave."""

    agent: Agent
    instance: Instance
    request: ir.SendRequest  # in the agent's terms
    opens_thread: bool
    may_fail_over: bool  # no instance has the thread yet
    our_ids: dict[str, str] = field(default_factory=dict)  # by the agent's, for the tasks that it refers to
    answer: Sequence[ir.Event] = ()  # the messages as the caller gave them, when they answer a pause


class NeedsCallerError(Exception):
    """The agent no longer takes the caller's credentials. The caller's next request brings new ones."""

    def __init__(self, error: GatewayError) -> None:
        self.error = error


class Uplink:
    __slots__ = (
        "_gateway",
        "_journal",
        "_live",
        "_lost_at",
        "_reconciler",
        "call",
        "credentials",
        "heard_at",
        "sent",
        "spoke",
        "terminal_reason",
    )

    def __init__(
        self, gateway: Gateway, live: LiveTask, reconciler: Reconciler, journal: Journal, call: Call | None
    ) -> None:
        self._gateway = gateway
        self._live = live
        self._reconciler = reconciler
        self._journal = journal
        self.call = call
        self.credentials = call  # the caller's latest call
        self.sent = False
        self.spoke = False  # the agent has answered, and the store has been told where the task is
        self.heard_at = time.monotonic()
        self._lost_at = 0.0  # when the agent first failed to show the task since it was last heard
        self.terminal_reason = ""

    async def send(self, sending: Sending) -> ir.StatusUpdate | None:
        self._reconciler.our_ids = sending.our_ids
        try:
            if (ending := await self._send_to_one(sending)) is not None:
                return ending
            cause = None
        except GatewayError as error:
            if error.code == "run_not_found" and sending.request.task_id:
                self.terminal_reason = "stream_replay_unavailable"
                raise _forgotten(maybe_delivered=False) from error
            if self._reconciler.overflowed or not (self._reconciler.heard or error.maybe_delivered):
                raise
            cause = replace(error, maybe_delivered=True)
            cause.__cause__ = error.__cause__
        if not self._live.route.task_id:
            empty = "The agent's answer has no task and no message."
            raise self._given_up(cause or agent_fault("invalid_agent_response", empty))
        return await self.follow(cause)

    async def _send_to_one(self, sending: Sending) -> ir.StatusUpdate | None:
        """Tries another instance only when the message certainly did not leave."""
        call, live, agent = self.call, self._live, sending.agent
        assert call is not None
        headers = await self._gateway.door.agent_headers(agent.settings, call)
        headers["X-Request-Id"] = call.request_id
        headers["X-MPL-Sem-Hash"] = live.task.outcome.input_hash
        instance, tried = sending.instance, []
        while True:
            call.back = instance.info.protocol if instance.info else ""
            delivery = Delivery(
                instance.name,
                sending.request,
                live.task,
                sending.opens_thread,
                headers,
                call.front,
                self._earlier_turns,
                live.owner,
                self._gateway.direct,
            )
            try:
                instance.server.check_breaker()
                self.sent = True
                return await self._listen(instance, instance.back.send(delivery))
            except GatewayError as error:
                if error.status == 401:
                    self._gateway.door.forget_token(agent.settings)
                if error.maybe_delivered or self._reconciler.heard or error.code != "upstream_unavailable":
                    raise
                if "circuit" not in error.details:
                    instance.server.note(reached=False)
                tried.append(instance)
                if not sending.may_fail_over or (other := agent.choose(tried=tried)) is None:
                    raise
                instance, live.route.instance, live.route.task_id = other, other.server.url, ""

    async def _earlier_turns(self) -> list[ir.Message]:
        return await self._gateway.engine.earlier_turns(self._live)

    async def follow(self, cause: GatewayError | None = None) -> ir.StatusUpdate | None:
        """Keeps up with a task that the agent has. `cause` is what broke the send, if anything did."""
        live = self._live
        if not live.route.task_id:
            raise self._fate_unknown()
        delay, began = 0.0, time.monotonic()
        while True:
            await asyncio.sleep(delay)
            if self.call is not None:
                self.call.followed = True
                self.call.agent_seconds += delay  # the agent is still at work
            length = len(live.log)
            try:
                if (ending := await self._look(only_once=_is_final(cause))) is not None:
                    return _explained(ending, cause)
                if cause is not None and _is_final(cause):
                    raise cause
            except GatewayError as error:
                self._judge(error, cause)
            if self._reconciler.stale_pause is not None and time.monotonic() - began > _STALE_SECONDS:
                if live.route.unconfirmed:
                    raise self._given_up(cause) if cause else self._fate_unknown()
                return None if live.state in PAUSED else self._reconciler.stale_pause
            first, longest = _POLL_SECONDS
            delay = min(max(delay * (1.5 if len(live.log) == length else 0.75), first), longest)

    async def _look(self, only_once: bool) -> ir.StatusUpdate | None:
        task, route = self._live.task, self._live.route
        try:
            async with asyncio.timeout(_LOOK_SECONDS) as limit:
                instance, remote = await self._gateway.engine.remote(task.agent, route, self.credentials, task.skill)
                if only_once:
                    return self._reconciler.absorb([ir.Event(task=await instance.back.get(remote))])
                return await self._listen(instance, instance.back.follow(remote), lambda: limit.reschedule(None))
        except TimeoutError:
            raise agent_fault(
                "upstream_timeout", f"The agent did not show the task within {_LOOK_SECONDS} s."
            ) from None

    def _judge(self, error: GatewayError, cause: GatewayError | None) -> None:
        """Returns if following is worth another try."""
        live = self._live
        if self._reconciler.overflowed:
            raise error
        if cause is not None and (live.route.unconfirmed or _is_final(cause)):
            raise self._given_up(cause)
        if error.status in (401, 403) and live.route.needs_credentials:
            raise NeedsCallerError(error)
        settings = self._gateway.engine.settings_of(live.task.agent)
        if error.status == 401:
            self._gateway.door.forget_token(settings)
        if self._lost_at <= self.heard_at:  # a stream that was quiet before it broke was not lost all that time
            self._lost_at = time.monotonic()
        away = time.monotonic() - self._lost_at
        passing = error.kind.transient or error.code in ("upstream_error", "invalid_api_key")
        if passing and away < settings.rejoin_seconds:
            if away > _PATIENCE_SECONDS and live.trouble is None:
                message = f"{error} The gateway goes on trying; read the task later."
                live.trouble = agent_fault(error.code, message, run_id=live.task.id)
                live.wake()
            return
        if live.route.unconfirmed or (not self.sent and error.code in ("agent_not_found", "unsupported_operation")):
            raise self._fate_unknown() from error
        self.terminal_reason = "stream_replay_unavailable"
        if error.code == "run_not_found" and not (cause and cause.code == "invalid_agent_response"):
            raise _forgotten(maybe_delivered=True) from error
        raise replace(cause if cause and not passing else error, maybe_delivered=True)

    async def _listen(
        self, instance: Instance, batches: Events, on_batch: Callable[[], None] | None = None
    ) -> ir.StatusUpdate | None:
        call, server = self.call, instance.server
        server.in_flight += 1
        began = time.perf_counter()
        try:
            async for batch in batches:
                if on_batch is not None:
                    on_batch()
                if call is not None and not self.spoke and batch and batch[0].extensions:
                    call.extensions = list(batch[0].extensions)
                self.heard_at = time.monotonic()
                server.note(reached=True)
                if (ending := self._reconciler.absorb(batch)) is not None:
                    return ending
                await self._publish(answers_send=on_batch is None)
                if on_batch is not None and self._reconciler.stale_pause is not None:
                    break  # a subscription to a paused task could stay quiet for ever
            return None
        finally:
            server.in_flight -= 1
            if call is not None:
                call.agent_seconds += time.perf_counter() - began
            await batches.aclose()

    async def _publish(self, answers_send: bool) -> None:
        live, reconciler, call = self._live, self._reconciler, self.call
        live.trouble = None
        if not reconciler.heard:  # only ids so far
            if live.saved_count:
                self._journal.flush()
            return
        if call is not None and not call.first_chunk_seconds and live.fold.artifacts:
            call.first_chunk_seconds = time.perf_counter() - call.started
        if live.route.unconfirmed and (answers_send or reconciler.stale_pause is None):
            live.route.unconfirmed = False
            if live.saved_count:  # a crash from here on must find the task at the agent
                await self._journal.flush_and_wait()
        elif len(live.log) > live.saved_count:
            self._journal.flush_soon()
        self.spoke = True
        live.wake()

    def _given_up(self, cause: GatewayError) -> GatewayError:
        if cause.code in ("upstream_unavailable", "invalid_agent_response"):  # the rest are the agent's own word
            self.terminal_reason = "stream_replay_unavailable"
        return cause

    def _fate_unknown(self) -> GatewayError:
        self.terminal_reason = "run_recovery_reaped"
        message = "The gateway stopped while the agent had this task, and cannot learn what became of it."
        return GatewayError("service_unavailable", message, ir.ORIGIN_GATEWAY, maybe_delivered=True)


def _is_final(cause: GatewayError | None) -> bool:
    """Whether the agent gave up on the task, whatever state it shows. A broken or garbled stream can be rejoined."""
    return cause is not None and not cause.kind.transient and cause.code != "invalid_agent_response"


def _explained(ending: ir.StatusUpdate, cause: GatewayError | None) -> ir.StatusUpdate:
    """When an agent raises, its SDK fails the task without a word, and gives the reason on the stream alone."""
    status = ending.status
    if cause is not None and not cause.kind.transient and status.state == ir.STATE_FAILED and not status.message.parts:
        status.message.CopyFrom(ended_by(cause).status.message)
    return ending


def _forgotten(maybe_delivered: bool) -> GatewayError:
    message = "The agent no longer has this task. It may have restarted."
    return agent_fault("upstream_error", message, maybe_delivered=maybe_delivered)
