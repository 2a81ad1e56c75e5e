"""The a2a-sdk 1.x client, which speaks both versions on all three bindings."""

import json
import re
from contextlib import aclosing, contextmanager
from uuid import uuid4

import grpc
import httpx
from a2a.client import ClientCallContext, ClientConfig, ClientFactory
from a2a.types import a2a_pb2 as pb
from a2a.utils.errors import A2AError
from google.protobuf.json_format import MessageToDict, ParseDict

from tests.matrix.callers.base import HEADERS, Caller, Part, Refused, Reply, Tap, grpc_fields, text_of


class A2aCaller(Caller):
    def __init__(self, gateway, version, binding):
        super().__init__(gateway)
        self.version, self.binding = version, binding

    async def connect(self, stack):
        self.tap = Tap()
        self.http = await stack.enter_async_context(httpx.AsyncClient(timeout=30, event_hooks={"response": [self.tap]}))
        self.channel = await stack.enter_async_context(grpc.aio.insecure_channel(self.gateway.grpc))

    def call(self, operation, agent, request, streaming=True):
        url, headers, tenant = f"{self.gateway.url}/a2a/{agent}", HEADERS, ""
        if self.binding == "GRPC" and self.version == "1.0":
            tenant = agent
        elif self.binding == "GRPC":
            headers = HEADERS | {"dragoman-agent": agent}
        interface = pb.AgentInterface(
            url=url, protocol_binding=self.binding, protocol_version=self.version, tenant=tenant
        )
        card = pb.AgentCard(supported_interfaces=[interface], capabilities={"streaming": True})
        config = ClientConfig(
            streaming=streaming,
            httpx_client=self.http,
            grpc_channel_factory=lambda _: self.channel,
            supported_protocol_bindings=[self.binding],
        )
        client = ClientFactory(config).create(card)
        return getattr(client, operation)(request, context=ClientCallContext(service_parameters=dict(headers)))

    async def exchange(self, agent, parts, task, context, metadata, on_text, **configuration):
        message = pb.Message(message_id=str(uuid4()), role=pb.ROLE_USER, task_id=task, context_id=context)
        message.parts.extend(map(write, parts))
        if metadata:
            message.metadata.update(metadata)
        request = pb.SendMessageRequest(message=message, configuration=configuration)
        return await self.follow(self.call("send_message", agent, request, streaming=bool(on_text)), on_text)

    async def subscribe(self, agent, task, on_text):
        return await self.follow(self.call("subscribe", agent, pb.SubscribeToTaskRequest(id=task)), on_text)

    async def follow(self, frames, on_text):
        task = pb.Task()
        with self.refusals():
            async with aclosing(frames):
                async for frame in frames:
                    apply(frame, task)
                    if on_text:
                        on_text(text_of(output_of(task)))
        return reply(task)

    async def start(self, agent, text, **configuration):
        return await self.exchange(
            agent, [Part("text", text)], "", "", {}, None, return_immediately=True, **configuration
        )

    async def get(self, agent, task):
        with self.refusals():
            return reply(await self.call("get_task", agent, pb.GetTaskRequest(id=task)))

    async def cancel(self, agent, task):
        with self.refusals():
            await self.call("cancel_task", agent, pb.CancelTaskRequest(id=task))

    async def send_json(self, agent, value):
        """The SDK holds data in a Struct, which rounds. So gRPC sends typed text, and HTTP goes without the SDK."""
        if self.binding == "GRPC":
            typed = {"dragoman": {"mediaType": "application/json"}} if self.version == "0.3" else {}
            (part,) = (
                await self.send(agent, Part("text", json.dumps(value), "application/json", metadata=typed))
            ).parts
            return part.value if part.kind == "data" else json.loads(part.value)
        path, body = self.wire_request(value)
        url = f"{self.gateway.url}/a2a/{agent}{path}"
        answer = (await self.http.post(url, json=body, headers={"A2A-Version": self.version})).json()
        answer = answer.get("result", answer)
        (part,) = answer.get("task", answer)["artifacts"][0]["parts"]
        return json.loads(part["text"]) if "text" in part else part["data"].get("data", part["data"])

    def wire_request(self, value):
        message, rpc = {"messageId": "m", "role": "ROLE_USER"}, {"jsonrpc": "2.0", "id": 1}
        match self.version, self.binding:
            case "1.0", "JSONRPC":
                return "", rpc | {
                    "method": "SendMessage",
                    "params": {"message": message | {"parts": [{"data": value}]}},
                }
            case "1.0", _:
                return "/message:send", {"message": message | {"parts": [{"data": value}]}}
            case _, "JSONRPC":
                message |= {"kind": "message", "role": "user", "parts": [{"kind": "data", "data": value}]}
                return "", rpc | {"method": "message/send", "params": {"message": message}}
        message["content"] = [{"data": {"data": value}}]
        return "/v1/message:send", {"message": message, "configuration": {"blocking": True}}

    @contextmanager
    def refusals(self):
        try:
            yield
        except A2AError as error:
            if self.binding == "GRPC":
                code = grpc_fields(error.__cause__)["code"]
            else:
                code = re.findall(r'"code":"([\w-]+)"', self.tap.body.decode())[-1]
            raise Refused(code, type(error).__name__, str(error)) from error


def apply(frame, task):
    match frame.WhichOneof("payload"):
        case "task":
            task.CopyFrom(frame.task)
        case "message":
            task.status.CopyFrom(pb.TaskStatus(state=pb.TASK_STATE_COMPLETED, message=frame.message))
        case "status_update":
            task.status.CopyFrom(frame.status_update.status)
            task.metadata.MergeFrom(frame.status_update.metadata)
        case "artifact_update":
            chunk = frame.artifact_update.artifact
            kept = next((kept for kept in task.artifacts if kept.artifact_id == chunk.artifact_id), None)
            if frame.artifact_update.append:
                kept.parts.extend(chunk.parts)
            else:
                (kept or task.artifacts.add()).CopyFrom(chunk)


def output_of(task):
    if task.status.state == pb.TASK_STATE_COMPLETED and not task.artifacts:
        return [read(part) for part in task.status.message.parts]
    return [read(part) for artifact in task.artifacts for part in artifact.parts]


def reply(task):
    state = pb.TaskState.Name(task.status.state).removeprefix("TASK_STATE_").lower().replace("_", "-")
    outcome = MessageToDict(task.metadata).get("dragoman", {})
    said = "".join(part.text for part in task.status.message.parts)
    hashes = outcome.get("inputHash"), outcome.get("outputHash")
    return Reply(state, task.id, task.context_id, output_of(task), said, hashes)


def write(part):
    wire = ParseDict({"data": part.value}, pb.Part()) if part.kind == "data" else pb.Part(**{part.kind: part.value})
    wire.media_type, wire.filename = part.media_type, part.name
    if part.metadata:
        wire.metadata.update(part.metadata)
    return wire


def read(part):
    kind, metadata = part.WhichOneof("content"), MessageToDict(part.metadata)
    metadata.pop("dragoman", None)
    value = MessageToDict(part.data) if kind == "data" else getattr(part, kind)
    return Part(kind, value, part.media_type, part.filename, metadata)
