"""Calls an agent, or another gateway, that serves `dragoman.v1.Bridge`."""

from contextlib import aclosing, suppress
from typing import TypeVar
from urllib.parse import urlsplit

from google.protobuf.message import Message
from grpc import StatusCode

from dragoman import offload
from dragoman.adapter import Back, Delivery, Endpoint, Events, Headers, Interface, RemoteTask
from dragoman.errors import ConfigError, GatewayError, agent_fault
from dragoman.ids import new_id
from dragoman.v1 import bridge_pb2 as bridge
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.bridge import checks, codec
from dragoman_adapters.wire import json
from dragoman_adapters.wire.grpc_client import GrpcClient
from dragoman_adapters.wire.grpc_status import Failure

Response = TypeVar("Response", bound=Message)

# Stands for the id of a task whose agent says nothing before the end, so that a cancel is refused at once.
_UNNAMED = "dragoman-unnamed"


class _UnimplementedError(GatewayError):
    """The agent has no such method."""


class BridgeBack(Back):
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        secure = endpoint.settings.tls is not None
        self._client = GrpcClient(endpoint, _target(endpoint.url), secure=secure, own_error=_own_error)
        self._chooses_context_ids = False
        # Learnt by calling, and forgotten at each discovery, since the agent may be upgraded.
        self._streams = True
        self._send_mode: ir.Mode.ValueType | None = None

    async def discover(self, headers: Headers) -> list[ir.AgentInfo]:
        try:
            listing = await self._unary("ListAgents", bridge.ListAgentsRequest(), bridge.ListAgentsResponse, headers)
        except _UnimplementedError as error:
            raise json.nonsense(f"it does not implement {codec.SERVICE}/ListAgents") from error
        self._chooses_context_ids = listing.chooses_context_ids
        self._streams, self._send_mode = True, None
        for agent in listing.agents:
            agent.protocol = "Bridge over gRPC"
        return list(listing.agents)

    async def send(self, delivery: Delivery) -> Events:
        request = self._request(delivery)
        if self._streams:
            try:
                async with aclosing(self._stream("Stream", request, delivery.headers)) as batches:
                    async for batch in batches:
                        yield batch
                return
            except _UnimplementedError as error:
                if error.maybe_delivered:
                    raise
                self._streams = False
        request.mode = await self._mode_for_send(delivery)
        if request.mode == ir.MODE_WAIT and not request.task_id:
            yield [ir.Event(task_id=_UNNAMED)]
        try:
            task = await self._unary("Send", request, ir.Task, delivery.headers)
        except _UnimplementedError as error:
            self._streams = True
            message = f"The agent implements neither Stream nor Send of {codec.SERVICE}."
            raise agent_fault("invalid_agent_response", message, maybe_delivered=False) from error
        yield [codec.snapshot(task)]

    def _request(self, delivery: Delivery) -> ir.SendRequest:
        request = ir.SendRequest()
        request.CopyFrom(delivery.request)
        request.agent, request.mode = delivery.agent, ir.MODE_STREAM
        if request.task_id == _UNNAMED:
            request.task_id = ""
        if delivery.opens_thread and self._chooses_context_ids:
            request.context_id = ""
        return request

    async def _mode_for_send(self, delivery: Delivery) -> ir.Mode.ValueType:
        """At once if the agent can be polled, since its task can then be cancelled and recovered."""
        if self._send_mode is not None:
            return self._send_mode
        mode = ir.MODE_WAIT
        try:
            await self.get(RemoteTask(delivery.agent, new_id(), "", delivery.headers))
        except _UnimplementedError:
            self._send_mode = mode
        except GatewayError as error:
            if error.code == "run_not_found":
                self._send_mode = mode = ir.MODE_ASYNC
        return mode

    async def get(self, task: RemoteTask) -> ir.Task:
        if task.task_id == _UNNAMED:
            return await super().get(task)
        return await self._unary("GetTask", _reference(task), ir.Task, task.headers)

    async def follow(self, task: RemoteTask) -> Events:
        try:
            async with aclosing(self._stream("Subscribe", _reference(task), task.headers)) as batches:
                async for batch in batches:
                    yield batch
            return
        except GatewayError as error:
            # An ended task cannot be subscribed to, which a plain agent says with FAILED_PRECONDITION.
            if error.code not in ("unsupported_operation", "run_not_active", "invalid_request"):
                raise
        yield [codec.snapshot(await self.get(task))]

    async def cancel(self, task: RemoteTask) -> ir.Task | None:
        if task.task_id != _UNNAMED:
            with suppress(_UnimplementedError):
                return await self._unary("CancelTask", _reference(task), ir.Task, task.headers)
        return await super().cancel(task)

    async def extended_info(self, agent: str, headers: Headers) -> ir.AgentInfo:
        with suppress(_UnimplementedError):
            return await self._unary("GetExtendedInfo", bridge.AgentRef(agent=agent), ir.AgentInfo, headers)
        return await super().extended_info(agent, headers)

    async def survey(self, headers: Headers) -> list[Interface]:
        return [Interface("Bridge", "1", "GRPC", self._endpoint.url)]  # `discover` has just used it

    async def close(self) -> None:
        await self._client.close()

    async def _unary(self, method: str, request: Message, kind: type[Response], headers: Headers) -> Response:
        response = await self._client.unary(f"/{codec.SERVICE}/{method}", request, kind, headers)
        await self._check(response)
        return response

    async def _stream(self, method: str, request: Message, headers: Headers) -> Events:
        has_task = False
        answers = len(request.messages) if isinstance(request, ir.SendRequest) and request.task_id else 0
        async with aclosing(
            self._client.stream(f"/{codec.SERVICE}/{method}", request, bridge.Events, headers)
        ) as frames:
            async for frame in frames:
                await self._check(frame)
                events = []
                for event in frame.events:
                    if event.status.returned_answers:  # an agent can hand back only what it was just given
                        event.status.returned_answers = answers
                    has_task = has_task or event.HasField("task")
                    events.append(codec.history_addition(event) if has_task and event.HasField("message") else event)
                yield events

    async def _check(self, response: Message) -> None:
        nesting = self._endpoint.limits.nesting
        await offload.sized(response.ByteSize(), json.from_agent, checks.clean, response, ir.ROLE_AGENT, nesting)


def _reference(task: RemoteTask) -> bridge.TaskRef:
    return bridge.TaskRef(agent=task.agent, task_id=task.task_id)


def _own_error(failure: Failure) -> GatewayError | None:
    if failure.status is not StatusCode.UNIMPLEMENTED:
        return None
    return _UnimplementedError("unsupported_operation", "The agent does not implement this.", ir.ORIGIN_AGENT, False)


def _target(url: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.hostname and parts.port and parts.path in ("", "/") and parts.username is None:
            return parts.netloc
    raise ConfigError("A Bridge agent's URL is bridge://HOST:PORT, with a port and no path.")
