"""NovaOS 2.x: A2A 1.0, less the places where it departs from it."""

import asyncio
from contextlib import aclosing
from dataclasses import replace

from dragoman.adapter import Delivery, Events, Headers, RemoteTask
from dragoman.errors import GatewayError, agent_fault
from dragoman.lifecycle import PAUSED, state_name
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.a2a.back.card import Card
from dragoman_adapters.a2a.back.http import JsonRpcTransport
from dragoman_adapters.a2a.back.link import Link
from dragoman_adapters.a2a.back.novaos_input import reshape
from dragoman_adapters.a2a.back.novaos_output import Output
from dragoman_adapters.a2a.back.transport import Transport

_PROBE = "DragomanProbe"
_PROBE_ANSWER = f"Unknown method '{_PROBE}'. This agent implements SendMessage"
_PROBE_SECONDS = 2
_ARRIVAL_PAUSES = (0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6)


async def probe(transport: Transport, headers: Headers) -> bool | None:
    """Whether the agent is NovaOS, or None if its answer does not tell.

    NovaOS turns an unknown method down in its own words, before it checks the version or any extension.
    A gateway in front of it answers such a call itself, so it is not taken for what it serves.
    """
    if not isinstance(transport, JsonRpcTransport) or transport.dialect.version != "1.0":
        return False
    try:
        async with asyncio.timeout(_PROBE_SECONDS):
            await transport.call(_PROBE, headers)
    except TimeoutError:
        return None
    except GatewayError as error:
        if error.kind.transient or error.status in (401, 403):
            return None
        return _PROBE_ANSWER in error.message
    return False


class NovaOsLink(Link):
    def __init__(self, transport: Transport, card: Card, takes_files: bool) -> None:
        super().__init__(transport, card)
        self._info = card.info
        self._takes_files = takes_files
        self._resuming: set[str] = set()  # tasks whose answer may still be on its way

    async def send(self, delivery: Delivery) -> Events:
        # NovaOS names its task only when the skill first speaks, but takes the id that `run_id` proposes.
        task_id, context_id = delivery.request.task_id or delivery.task.id, delivery.request.context_id
        earlier = list(delivery.request.prelude.messages) if delivery.opens_thread else await delivery.earlier_turns()
        request = reshape(delivery, task_id, earlier, self._info, self._takes_files)
        output = Output(self.skills)
        try:
            if request.task_id:
                self._resuming.add(task_id)
                await self._check_paused(RemoteTask(delivery.agent, task_id, context_id, delivery.headers))
            else:
                yield [ir.Event(task_id=task_id, context_id=context_id)]
            async with aclosing(super().send(replace(delivery, request=request, opens_thread=False))) as batches:
                async for batch in batches:
                    self._resuming.discard(task_id)
                    if events := output.once(batch):
                        yield events
        finally:
            self._resuming.discard(task_id)

    async def get(self, task: RemoteTask) -> ir.Task:
        return Output(self.skills).snapshot(await super().get(task))

    async def follow(self, task: RemoteTask) -> Events:
        output = Output(self.skills)
        async with aclosing(super().follow(task)) as batches:
            async for batch in batches:
                if events := output.once(batch):
                    yield events

    async def cancel(self, task: RemoteTask) -> ir.Task:
        # A cancel that overtook an answer would end the paused task, and the answer would then start it again.
        for pause in _ARRIVAL_PAUSES:
            if task.task_id not in self._resuming or (await super().get(task)).status.state not in PAUSED:
                break
            await asyncio.sleep(pause)
        return Output(self.skills).snapshot(await super().cancel(task))

    async def _check_paused(self, task: RemoteTask) -> None:
        """NovaOS would run an answer to a forgotten or finished task as if it were a new request."""
        try:
            state = (await super().get(task)).status.state
        except GatewayError as error:
            error.maybe_delivered = False
            raise
        if state not in PAUSED:
            message = f"The agent's task is {state_name(state)} and waits for no answer, so none was sent."
            raise agent_fault("run_not_active", message, maybe_delivered=False)
