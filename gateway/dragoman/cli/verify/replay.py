"""Sends fixtures to agents, and judges what comes back."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from copy import copy
from dataclasses import dataclass, field
from typing import Any

from dragoman.cli.verify.difference import difference
from dragoman.cli.verify.fixtures import COMPLETED, MESSAGE_ONLY, Fixture
from dragoman.client.connection import Connection, connect
from dragoman.engine.live import LiveTask
from dragoman.errors import GatewayError
from dragoman.lifecycle import SETTLED
from dragoman.transcript import text_of
from dragoman.v1 import ir_pb2 as ir

_UNFINISHED = ("TASK_STATE_SUBMITTED", "TASK_STATE_WORKING")
_FAILURES = {"TASK_STATE_FAILED", "TASK_STATE_REJECTED"}  # ACP has one state for both


@dataclass
class Reply:
    task: ir.Task | None = None
    error: str = ""  # why there is no task
    stream_error: str = ""

    @property
    def state(self) -> str | None:
        return None if self.task is None else f"TASK_{ir.State.Name(self.task.status.state)}"


@dataclass
class Check:
    """One fixture's verdict. The first seven fields are those of NovaOS's report."""

    skill: str
    fixture: str
    expected_state: str
    actual_state: str | None
    ok: bool
    detail: str
    stream_ok: bool | None
    problems: list[str]
    difference: list[str]  # from the old agent's output, as a unified diff
    seconds: float


@dataclass
class Target:
    """The agents at one URL."""

    url: str
    agent: str | None
    stack: AsyncExitStack
    settings: Mapping[str, Any]
    registry: str | None = None
    _connections: dict[str, Connection] = field(default_factory=dict)

    async def connection_for(self, fixture: Fixture) -> Connection:
        """To the agent that was named, else the only one, else the fixture's own."""
        several = len(await (await self._connection(self.agent or "")).offers()) > 1
        return await self._connection(self.agent or (fixture.request.agent if several else ""))

    async def skills_for(self, fixture: Fixture) -> list[str]:
        agent = await (await self.connection_for(fixture)).agent()
        return [skill.id for skill in agent.info.skills]

    async def _connection(self, agent: str) -> Connection:
        if agent not in self._connections:
            opening = connect(self.url, agent, self.registry, self.settings)
            self._connections[agent] = await self.stack.enter_async_context(opening)
        return self._connections[agent]


async def check(fixture: Fixture, new: Target, old: Target | None, timeout: float) -> Check:
    began = time.monotonic()
    reply = await _replay(fixture, new, timeout)
    seconds = round(time.monotonic() - began, 3)
    actual = reply.state
    if reply.task and reply.task.outcome.bare_reply and fixture.expected_state != COMPLETED:
        actual = MESSAGE_ONLY  # to a caller of the gateway it is a completed run, so it passes as one
    detail = reply.error or (
        reply.task.outcome.error.message or text_of(reply.task.status.message) if reply.task else ""
    )

    problems: list[str] = []
    changes: list[str] = []
    if reply.task is None:
        problems.append(reply.error)
    elif actual != fixture.expected_state:
        why = f": {detail[:300]}" if detail and actual != COMPLETED else "."
        problems.append(f"Expected {short(fixture.expected_state)}, but it is {short(actual)}{why}")
    if reply.task is not None:
        problems += [
            f"{each.message} ({each.code})" for part in reply.task.outcome.report.checks for each in part.failures
        ]
        problems += [reply.stream_error] if fixture.stream and reply.stream_error else []
        if old is not None:
            problem, changes = _compare(await _replay(fixture, old, timeout), reply)
            problems += filter(None, [problem])
    streamed = reply.task is not None and not reply.stream_error if fixture.stream else None
    skill = reply.task.skill if reply.task else fixture.request.skill
    return Check(
        skill, fixture.path, fixture.expected_state, actual, not problems, detail, streamed, problems, changes, seconds
    )


def short(state: str | None) -> str:
    return (state or "").removeprefix("TASK_STATE_")


def _compare(old: Reply, new: Reply) -> tuple[str, list[str]]:
    if old.task is None or new.task is None:
        return f"The old agent gave nothing to compare with: {old.error}", []
    if {old.state, new.state} <= _FAILURES or {old.state, new.state} <= set(_UNFINISHED):
        return "", []
    if old.state != new.state:
        return f"The old agent's task is {short(old.state)}, and the new one's is {short(new.state)}.", []
    changes = difference(old.task, new.task)
    return "The output differs from the old agent's." if changes else "", changes


async def _replay(fixture: Fixture, target: Target, timeout: float) -> Reply:
    connection = await target.connection_for(fixture)
    engine, call = connection.gateway.engine, connection.open_call("verify")
    request = copy(fixture.request)
    request.mode = ir.MODE_WAIT
    live: LiveTask | None = None
    try:
        async with asyncio.timeout(timeout):
            watch = await connection.send(call, request)
            live = await engine.owned(call, watch.task_id)
            # A job that is expected to go on is judged by the state in which the agent's own answer leaves it.
            while live.state not in SETTLED and not (fixture.expected_state in _UNFINISHED and call.followed):
                await live.changed(0.05)
            watch.raise_fault()
    except GatewayError as error:
        return Reply(error=f"{error} ({error.code})")
    except TimeoutError:
        with suppress(GatewayError):
            if live is not None:
                await engine.cancel(call, live.task.id)
        return Reply(error=f"There was no result within {timeout:g} s (--timeout).")
    reply = Reply(copy(live.task))
    if not (connection.server.back and connection.server.back.streams):
        reply.stream_error = "The agent does not stream."
    elif call.followed:
        reply.stream_error = "The stream closed before the task paused or ended."
    return reply
