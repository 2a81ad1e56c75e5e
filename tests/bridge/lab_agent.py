"""The lab agent of tests/peers as a Bridge agent, on the generated stubs alone."""

import asyncio
import json
import time
from uuid import uuid4

import grpc
from google.protobuf.json_format import MessageToDict
from starlette.applications import Starlette

from dragoman.v1 import bridge_pb2 as bridge
from dragoman.v1 import bridge_pb2_grpc
from dragoman.v1 import ir_pb2 as ir
from tests.peers import lab, serving

ENDED = {ir.STATE_COMPLETED, ir.STATE_FAILED, ir.STATE_CANCELED, ir.STATE_REJECTED}
SETTLED = ENDED | {ir.STATE_INPUT_REQUIRED}
STOPS = {lab.Ask: ir.STATE_INPUT_REQUIRED, lab.Fail: ir.STATE_FAILED, lab.Reject: ir.STATE_REJECTED}


def said(text):
    return ir.Message(message_id=str(uuid4()), role=ir.ROLE_AGENT, parts=[ir.Part(text=text)]) if text else None


class Run:
    def __init__(self, context_id):
        self.task = ir.Task(id=str(uuid4()), context_id=context_id, status=ir.Status(state=ir.STATE_SUBMITTED))
        self.listeners = []
        self.work = None

    def tell(self, **payload):
        for queue in self.listeners:
            queue.put_nowait(ir.Event(task_id=self.task.id, context_id=self.task.context_id, **payload))

    def move(self, state, text=None):
        status = ir.Status(state=state, message=said(text), time=time.time_ns() // 1000)
        self.task.status.CopyFrom(status)
        self.tell(status=ir.StatusUpdate(status=status))

    def output(self, parts, name="output", append=False, last=True):
        artifact = ir.Artifact(artifact_id=name, parts=parts)
        kept = next((kept for kept in self.task.artifacts if kept.artifact_id == name), None)
        if append:
            kept.parts.extend(parts)
        else:
            (kept or self.task.artifacts.add()).CopyFrom(artifact)
        self.tell(artifact=ir.ArtifactUpdate(artifact=artifact, append=append, last_chunk=last))

    async def perform(self, turn, parts):
        async for step in lab.perform(turn):
            match step:
                case lab.Working(text):
                    self.move(ir.STATE_WORKING, text)
                case lab.Echo():
                    self.output(parts)
                case lab.Text(text, name, append, last):
                    self.output([ir.Part(text=text)], name, append, last)
                case lab.Data(value):
                    self.output([ir.Part(data=json.dumps(value).encode())])
                case lab.File():
                    self.output([ir.Part(raw=lab.FILE_BYTES, filename=lab.FILE_NAME, media_type=lab.FILE_TYPE)])
                case lab.Bare(text):
                    self.task.status.CopyFrom(ir.Status(state=ir.STATE_COMPLETED, message=said(text)))
                    self.task.outcome.bare_reply = True
                    return self.tell(message=self.task.status.message)
                case _:
                    return self.move(STOPS[type(step)], step.text)
        return self.move(ir.STATE_COMPLETED)

    async def events(self, until, opening=()):
        queue = asyncio.Queue()
        self.listeners.append(queue)
        try:
            if opening:
                yield bridge.Events(events=opening)
            while True:
                event = await queue.get()
                yield bridge.Events(events=[event])
                if event.HasField("message") or event.status.status.state in until:
                    return
        finally:
            self.listeners.remove(queue)


class Waiting(bridge_pb2_grpc.BridgeServicer):
    """The least an agent can be: ListAgents and Send."""

    def __init__(self):
        self.runs = {}

    async def admit(self, context):
        pass

    async def ListAgents(self, request, context):
        return bridge.ListAgentsResponse(agents=[ir.AgentInfo(name="lab", description=lab.SKILLS["lab"])])

    async def find(self, task_id, context):
        await self.admit(context)
        if task_id not in self.runs:
            await context.abort(grpc.StatusCode.NOT_FOUND, "no such task")
        return self.runs[task_id]

    async def begin(self, request, context):
        await self.admit(context)
        run = await self.find(request.task_id, context) if request.task_id else Run(request.context_id)
        self.runs[run.task.id] = run
        message = request.messages[-1]
        turn = lab.Turn(
            texts=[part.text for part in message.parts if part.HasField("text")],
            headers=dict(context.invocation_metadata()),
            task_id=run.task.id,
            context_id=run.task.context_id,
            message_id=message.message_id,
            skill=request.skill or None,
            resumed=bool(request.task_id),
            metadata=json.loads(message.metadata or "{}"),
            request=MessageToDict(request),
        )
        run.task.status.CopyFrom(ir.Status(state=ir.STATE_WORKING))
        run.work = asyncio.create_task(run.perform(turn, message.parts))
        return run

    async def Send(self, request, context):
        run = await self.begin(request, context)
        if request.mode != ir.MODE_ASYNC:
            await asyncio.wait([run.work])
        return run.task


class Polled(Waiting):
    async def GetTask(self, request, context):
        return (await self.find(request.task_id, context)).task

    async def CancelTask(self, request, context):
        run = await self.find(request.task_id, context)
        if run.task.status.state not in ENDED:
            lab.journal.cancels.append(run.task.id)
            run.work.cancel()
            run.move(ir.STATE_CANCELED)
        return run.task


class Full(Polled):
    async def Stream(self, request, context):
        async for events in (await self.begin(request, context)).events(SETTLED):
            yield events

    async def Subscribe(self, request, context):
        run = await self.find(request.task_id, context)
        if run.task.status.state in ENDED:
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, "the task has ended")
        async for events in run.events(ENDED, opening=[ir.Event(task=run.task)]):
            yield events


class Guarded(Full):
    async def admit(self, context):
        if not lab.journal.accepts(dict(context.invocation_metadata()).get("authorization")):
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, "unknown token")


VARIANTS = {"full": Full, "polled": Polled, "waiting": Waiting, "bearer": Guarded}


async def main():
    arguments = serving.arguments()
    servers = [grpc.aio.server(options=[("grpc.max_receive_message_length", -1)]) for _ in VARIANTS]
    for server, variant, port in zip(servers, VARIANTS.values(), arguments.more_ports, strict=True):
        bridge_pb2_grpc.add_BridgeServicer_to_server(variant(), server)
        server.add_insecure_port(f"127.0.0.1:{port}")
        await server.start()
    await serving.serve({"": Starlette()}, arguments.port)


if __name__ == "__main__":
    asyncio.run(main())
