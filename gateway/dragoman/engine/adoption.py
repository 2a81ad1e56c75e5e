"""Takes in runs and sessions that callers began at an agent before the gateway stood in front of it."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from dragoman.adapter import Headers
from dragoman.agents.agent import Agent, Instance
from dragoman.call import Call
from dragoman.engine.fold import Fold
from dragoman.engine.live import LiveTask
from dragoman.errors import GatewayError, agent_fault
from dragoman.ids import new_id, now
from dragoman.lifecycle import ENDED, PAUSED
from dragoman.store.changes import Claim, LostRaceError
from dragoman.v1 import ir_pb2 as ir
from dragoman.v1.record_pb2 import Route

if TYPE_CHECKING:
    from dragoman.gateway import Gateway

_LOOK_SECONDS = 10


async def find_thread(
    gateway: Gateway, call: Call, context_id: str, agent: Agent
) -> tuple[Instance, list[ir.Message]] | None:
    async for instance, headers in _sources(gateway, call, [agent]):
        # It belongs to the first caller to name it.
        owners = {row.owner for row in await gateway.store.thread(context_id, None, None)}
        if call.caller.authenticated and owners - {call.caller.owner}:
            return None
        try:
            async with asyncio.timeout(_LOOK_SECONDS):
                messages = await instance.back.find_thread(context_id, headers)
        except TimeoutError:
            message = f"The agent's server did not say within {_LOOK_SECONDS} s whether it has this thread (adopt)."
            raise agent_fault("upstream_timeout", message, maybe_delivered=False) from None
        except GatewayError as error:
            # Going on could start a known thread empty. But one dead instance must not stop the others.
            if error.maybe_delivered or error.code != "upstream_unavailable" or len(agent.instances) == 1:
                error.maybe_delivered = False
                raise
            continue
        if messages is not None:
            return instance, messages
    return None


async def adopt_thread(gateway: Gateway, call: Call, context_id: str, agents: Iterable[Agent]) -> bool:
    """Keeps the thread's past as the prelude of an empty task."""
    found = None
    for agent in {agent.instances[0].server.url: agent for agent in agents}.values():
        with suppress(GatewayError):  # the thread's next message asks its own agent again
            if found := await find_thread(gateway, call, context_id, agent):
                break
    if found:
        instance, messages = found
        task = ir.Task(id=new_id(), context_id=context_id, prelude=ir.Transcript(messages=messages))
        task.status.state = ir.STATE_COMPLETED
        await _keep(gateway, call, agent, task, Route(instance=instance.server.url, context_id=context_id), now())
    return found is not None


async def adopt_task(gateway: Gateway, call: Call, task_id: str) -> bool:
    agents = [agent for agent in gateway.agents.agents.values() if call.caller.may_use(agent.name)]
    async for instance, headers in _sources(gateway, call, agents):
        with suppress(GatewayError, TimeoutError):  # a server that is down has no say in whether other tasks exist
            async with asyncio.timeout(_LOOK_SECONDS):
                task = await instance.back.find_task(task_id, headers)
            names = {i.name: agent for agent in agents for i in agent.instances if i.server.url == instance.server.url}
            if task is None or (agent := names.get(task.agent)) is None or not agent.settings.adopt:
                continue
            await adopt(gateway, call, agent, instance, task_id, task)
            return True
    return False


async def adopt(gateway: Gateway, call: Call, agent: Agent, instance: Instance, task_id: str, task: ir.Task) -> None:
    """Keeps a task that the agent has shown, under the agent's own ids."""
    route = Route(instance=instance.server.url, task_id=task_id, context_id=task.context_id)
    route.needs_credentials = gateway.door.forwards_credentials(agent.settings, call)
    if task.status.state in PAUSED:
        route.pause.CopyFrom(task.status)
    task.id, task.context_id = task_id, task.context_id or new_id()
    if not await gateway.store.latest_in_thread(task.context_id, agent.name, call.caller.owner):
        await adopt_thread(gateway, call, task.context_id, [agent])
    # An ended run is part of the adopted history already, so it goes before it.
    await _keep(gateway, call, agent, task, route, 0 if task.status.state in ENDED else now())


async def _keep(gateway: Gateway, call: Call, agent: Agent, task: ir.Task, route: Route, order: int) -> None:
    task.agent, task.created_at, task.status.time = agent.name, task.created_at or now(), task.status.time or now()
    log = [ir.Event(task=task).SerializeToString()]
    live = LiveTask(Fold(task), log, route, call.caller.owner, call.front, call.caller.name)
    live.order = order
    change = live.change(holder=None)
    change.claims = [Claim(f"adopt:{task.id}", task.id, 0, "", now() + 600_000_000)]
    with suppress(LostRaceError):  # another request adopted it first
        await gateway.store.save(change)


async def _sources(gateway: Gateway, call: Call, agents: Iterable[Agent]) -> AsyncIterator[tuple[Instance, Headers]]:
    asked = set()
    for agent in agents:
        for instance in agent.instances if agent.settings.adopt else ():
            if instance.info is not None and instance.back.has_a_past and instance.server.url not in asked:
                asked.add(instance.server.url)
                yield instance, await gateway.door.agent_headers(agent.settings, call)
