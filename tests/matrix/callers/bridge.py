"""The Bridge's generated stubs."""

import json
from contextlib import contextmanager

import grpc

from dragoman.v1 import bridge_pb2 as bridge
from dragoman.v1 import ir_pb2 as ir
from tests.bridge.client import connect
from tests.matrix.callers.base import HEADERS, Caller, Part, Refused, Reply, grpc_fields, text_of

METADATA = tuple(HEADERS.items())


class BridgeCaller(Caller):
    async def connect(self, stack):
        self.stub = await stack.enter_async_context(connect(self.gateway))

    async def exchange(self, agent, parts, task, context, metadata, on_text, mode=ir.MODE_WAIT):
        message = ir.Message(parts=map(write, parts), metadata=dump(metadata))
        request = ir.SendRequest(agent=agent, messages=[message], task_id=task, context_id=context, mode=mode)
        with refusals():
            if on_text:
                return await follow(self.stub.Stream(request, metadata=METADATA), on_text)
            return reply(await self.stub.Send(request, metadata=METADATA))

    async def subscribe(self, agent, task, on_text):
        return await follow(self.stub.Subscribe(bridge.TaskRef(task_id=task)), on_text)

    async def start(self, agent, text):
        return await self.exchange(agent, [Part("text", text)], "", "", {}, None, ir.MODE_ASYNC)

    async def get(self, agent, task):
        with refusals():
            return reply(await self.stub.GetTask(bridge.TaskRef(task_id=task)))

    async def cancel(self, agent, task):
        with refusals():
            await self.stub.CancelTask(bridge.TaskRef(task_id=task))

    async def tasks_in(self, agent, context):
        return [
            reply(task)
            for task in (await self.stub.ListTasks(ir.ListTasksRequest(agent=agent, context_id=context))).tasks
        ]


async def follow(frames, on_text):
    task = ir.Task()
    async for frame in frames:
        for event in frame.events:
            apply(event, task)
            on_text(text_of(output_of(task)))
    return reply(task)


def apply(event, task):
    match event.WhichOneof("payload"):
        case "task":
            task.CopyFrom(event.task)
        case "status":
            task.status.CopyFrom(event.status.status)
            task.outcome.MergeFrom(event.status.outcome)
        case "artifact":
            chunk = event.artifact.artifact
            kept = next((kept for kept in task.artifacts if kept.artifact_id == chunk.artifact_id), None)
            if event.artifact.withdrawn:
                task.artifacts.remove(kept)
            elif event.artifact.append:
                kept.parts.extend(chunk.parts)
            else:
                (kept or task.artifacts.add()).CopyFrom(chunk)


@contextmanager
def refusals():
    try:
        yield
    except grpc.aio.AioRpcError as error:
        raise Refused(grpc_fields(error)["code"], error.code().name, error.details()) from error


def output_of(task):
    if task.status.state == ir.STATE_COMPLETED and not task.artifacts:
        return [read(part) for part in task.status.message.parts]
    return [read(part) for artifact in task.artifacts for part in artifact.parts]


def reply(task):
    state = ir.State.Name(task.status.state).removeprefix("STATE_").lower().replace("_", "-")
    said = "".join(part.text for part in task.status.message.parts)
    hashes = task.outcome.input_hash, task.outcome.output_hash
    return Reply(state, task.id, task.context_id, output_of(task), said, hashes)


def dump(metadata):
    return json.dumps(metadata).encode() if metadata else b""


def write(part):
    content = {part.kind: json.dumps(part.value).encode() if part.kind == "data" else part.value}
    return ir.Part(**content, media_type=part.media_type, filename=part.name, metadata=dump(part.metadata))


def read(part):
    kind = part.WhichOneof("content")
    value = json.loads(part.data) if kind == "data" else getattr(part, kind)
    return Part(kind, value, part.media_type, part.filename, json.loads(part.metadata or "{}"))
