"""The lab agent on acp-sdk."""

import asyncio
import json
from base64 import b64encode
from collections import defaultdict
from contextvars import ContextVar
from datetime import timedelta

from acp_sdk.models import (
    CitationMetadata,
    Error,
    ErrorCode,
    Message,
    MessageAwaitRequest,
    MessagePart,
    TrajectoryMetadata,
)
from acp_sdk.server import Context, MemoryStore, agent, create_app

from tests.peers import lab
from tests.peers.serving import arguments, request_headers, serve

VARIANTS = {"": ["lab", "shout"], "solo": ["lab"], "bearer": ["lab"], "private": ["lab"]}
CITED = [
    MessagePart(metadata=TrajectoryMetadata(message="looking it up", tool_name="search", tool_input={"query": "sky"})),
    MessagePart(content="The sky is blue."),
    MessagePart(metadata=CitationMetadata(start_index=4, end_index=7, url="https://example.org/sky", title="Sky")),
]

run_id = ContextVar("run_id")
resume_headers = {}


class LabStore(MemoryStore):
    """Tells the lab of run ids, resumes and cancels, which the SDK hides from agents.

    It also wakes each watcher by itself: the SDK's watchers share one event, and lose updates to one another.
    """

    def __init__(self):
        super().__init__(limit=100_000, ttl=timedelta(hours=1))
        self.changed = defaultdict(asyncio.Event)

    async def set(self, key, value):
        await super().set(key, value)
        kind, _, identifier = str(key).rpartition("_")
        if kind == "run":
            run_id.set(identifier)
        elif kind == "run_cancel":
            lab.journal.cancels.append(identifier)
        elif kind == "run_resume" and value:
            resume_headers[identifier] = request_headers.get()
        if changed := self.changed.pop(str(key), None):
            changed.set()

    async def watch(self, key, *, ready=None):
        if ready:
            ready.set()
        while True:
            changed = self.changed[str(key)]
            yield await self.get(key)
            await changed.wait()


async def turn_of(messages, context, name, resumed):
    parts = [part for message in messages for part in message.parts]
    texts = [part.content for part in parts if part.content is not None and part.content_encoding != "base64"]
    turn = lab.Turn(
        texts,
        resume_headers[run_id.get()] if resumed else dict(context.request.headers),
        task_id=run_id.get(),
        context_id=str(context.session.id),
        skill=name,
        resumed=resumed,
        request={"input": [message.model_dump(mode="json", exclude_none=True) for message in messages]},
    )
    if lab.command_of(texts)[0] in ("turns", "whoami"):
        turn.history = [{"role": old.role, "content": str(old)} async for old in context.session.load_history()]
    return turn, parts


def outputs_of(step, turn, parts):
    match step:
        case lab.Working(str(note)):
            return [{"progress": note}]
        case lab.Echo():
            return CITED if lab.command_of(turn.texts)[0] == "cite" else parts
        case lab.Text(text) | lab.Bare(text):
            return [MessagePart(content=text)]
        case lab.Data(value):
            return [MessagePart(content=json.dumps(value), content_type="application/json")]
        case lab.File():
            content = b64encode(lab.FILE_BYTES).decode()
            return [
                MessagePart(name=lab.FILE_NAME, content_type=lab.FILE_TYPE, content=content, content_encoding="base64")
            ]
        case lab.Fail(reason):
            return [Error(code=ErrorCode.SERVER_ERROR, message=reason)]
        case lab.Reject(reason):
            return [Error(code=ErrorCode.INVALID_INPUT, message=reason)]
    return []


def agent_named(name):
    @agent(name=name, description=lab.SKILLS[name])
    async def run(input: list[Message], context: Context):
        messages, resumed = input, False
        while messages is not None:
            turn, parts = await turn_of(messages, context, name, resumed)
            messages, artifact = None, None
            async for step in lab.perform(turn):
                if isinstance(step, lab.Ask):
                    question = Message(role=f"agent/{name}", parts=[MessagePart(content=step.text)])
                    answer = yield MessageAwaitRequest(message=question)
                    messages, resumed = [answer.message], True
                if isinstance(step, lab.Text):
                    if artifact and not (step.append and step.artifact == artifact):
                        yield None  # closes the open message
                    artifact = step.artifact
                for output in outputs_of(step, turn, parts):
                    yield output

    return run


if __name__ == "__main__":
    apps = {prefix: create_app(*map(agent_named, names), store=LabStore()) for prefix, names in VARIANTS.items()}
    asyncio.run(serve(apps, arguments().port))
