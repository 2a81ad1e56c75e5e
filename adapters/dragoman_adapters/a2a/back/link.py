"""Tasks at an A2A agent, over whichever transport was chosen."""

from contextlib import aclosing

from dragoman.adapter import Delivery, Events, Headers, RemoteTask
from dragoman.errors import GatewayError, refusal
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.a2a.back import skills
from dragoman_adapters.a2a.back.card import Card
from dragoman_adapters.a2a.back.transport import Transport
from dragoman_adapters.a2a.operations import EXTENSION_HEADERS, Operation
from dragoman_adapters.wire import json


class Link:
    def __init__(self, transport: Transport, card: Card) -> None:
        self.transport = transport
        self.skills = [skill.id for skill in card.info.skills]
        self.streams = card.streaming
        # A 0.3 subscription has no snapshot, so nothing tells what it has missed.
        self._subscribes = card.streaming and transport.dialect.version == "1.0"
        # Every call must name these, and only a send says which extensions its caller wants.
        self._required = ", ".join(extension.uri for extension in card.info.extensions if extension.required)
        self._extension_header = EXTENSION_HEADERS[transport.dialect.version]

    async def send(self, delivery: Delivery) -> Events:
        request, headers = delivery.request, delivery.headers
        if request.extensions:
            if not (listed := ", ".join(request.extensions)).isprintable():
                raise refusal("invalid_request", "An extension's URI has a control character.", field="extensions")
            headers = {**headers, self._extension_header: listed}
        lacks_skill = self._lacks(request.skill)
        while True:
            streams, heard = self.streams, False
            batches = self.transport.send(
                Operation.STREAM if streams else Operation.SEND, self._params(delivery, streams), headers
            )
            try:
                async for batch in batches:
                    heard = True
                    if lacks_skill:
                        self._explain(batch, request.skill)
                    yield batch
                if heard and batch[-1].HasField("message"):
                    # The 0.3 SDKs end a turn at any Message, and leave its task working for ever.
                    status = ir.Status(state=ir.STATE_COMPLETED, message=batch[-1].message)
                    yield [ir.Event(status=ir.StatusUpdate(status=status))]
                return
            except GatewayError as error:
                if heard:
                    error.maybe_delivered = True
                elif streams and _refuses_streams(error):
                    self.streams = self._subscribes = False
                    continue
                elif lacks_skill:
                    raise skills.explain_error(error, request.skill, self.skills) from error.__cause__
                raise
            finally:
                await batches.aclose()

    async def get(self, task: RemoteTask) -> ir.Task:
        return await self.transport.task(Operation.GET, task.task_id, self._reading(task.headers))

    async def cancel(self, task: RemoteTask) -> ir.Task:
        return await self.transport.task(Operation.CANCEL, task.task_id, self._reading(task.headers))

    async def extended_card(self, headers: Headers) -> bytes:
        return await self.transport.extended_card(self._reading(headers))

    async def follow(self, task: RemoteTask) -> Events:
        async with aclosing(self._follow(task)) as batches:
            async for batch in batches:
                if self._lacks(task.skill):
                    self._explain(batch, task.skill)
                yield batch

    async def _follow(self, task: RemoteTask) -> Events:
        if self._subscribes:
            async with aclosing(self.transport.subscribe(task.task_id, self._reading(task.headers))) as batches:
                try:
                    batch: list[ir.Event] = await anext(batches, [])
                except GatewayError:
                    batch = []  # agents refuse an ended or paused task in many ways, and GetTask tells which it is
                if batch and batch[0].HasField("task"):
                    seam = _Seam(batch[0].task)
                    while batch and (sure := seam.sure_events(batch)):
                        yield sure
                        batch = await anext(batches, []) if len(sure) == len(batch) else []
                    return
        yield [ir.Event(task=await Link.get(self, task))]

    def _params(self, delivery: Delivery, streams: bool) -> object:
        # The message is touched only where that tells the agent something, and never if it was written in A2A.
        is_a_choice = list(self.skills) != [delivery.request.skill]
        try:
            return self.transport.dialect.write_send(
                delivery.request,
                self.transport.tenant,
                skill_on_message=is_a_choice and not delivery.front.lower().startswith("a2a"),
                with_context=not delivery.opens_thread,
                mode=ir.MODE_STREAM if streams else ir.MODE_ASYNC,
            )
        except json.WireError as error:
            raise refusal("invalid_request", f"The request cannot go to this agent: {error}") from error

    def _reading(self, headers: Headers) -> Headers:
        return {**headers, self._extension_header: self._required} if self._required else headers

    def _lacks(self, skill: str) -> bool:
        return len(self.skills) > 1 and skill not in self.skills

    def _explain(self, batch: list[ir.Event], named: str) -> None:
        for event in batch:
            skills.explain_rejection(event.task if event.HasField("task") else event.status, named, self.skills)


class _Seam:
    """Where a subscription's snapshot meets its updates.

    Agents join their event queue before they read the task, so the first chunks may repeat the snapshot's last.
    A chunk that could be such a repeat ends the subscription, and the next snapshot settles it.
    """

    def __init__(self, snapshot: ir.Task) -> None:
        self._parts = {artifact.artifact_id: list(artifact.parts) for artifact in snapshot.artifacts}

    def sure_events(self, batch: list[ir.Event]) -> list[ir.Event]:
        for index, event in enumerate(batch if self._parts else ()):
            update = event.artifact
            known = self._parts.pop(update.artifact.artifact_id, None) if update.artifact.parts else None
            if known is not None and (not update.append or update.artifact.parts[0] in known):
                return batch[:index]
        return batch


def _refuses_streams(error: GatewayError) -> bool:
    """Whether the server turned the method down, and not the agent the message: only then may it go again."""
    if error.maybe_delivered:
        return False
    if error.code == "unsupported_operation":
        return "stream" in error.message.lower() or error.message.startswith("Method not ")  # the latter is gRPC's
    return error.code == "method_not_found" or error.details.get("agent_status") in (404, 405)
