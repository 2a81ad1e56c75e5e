"""The lab agent on novaos-agent-sdk 2.x."""

import asyncio
import json
from base64 import b64encode
from contextvars import ContextVar
from dataclasses import asdict

from novaos_client_sdk import (
    AGENT_CARD_WELL_KNOWN_PATH,
    AgentBuilder,
    AgentInterface,
    FilePart,
    FileWithBytes,
    SkillResult,
    TaskState,
    TextPart,
)
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from tests.peers import lab
from tests.peers.serving import arguments, request_headers, serve

PLATFORM_FIELDS = ("config", "user_id", "tenant_id", "run_id", "session_id", "thread_id", "instance_id", "trace_id")
VARIANTS = {"": ["lab"], "skills": ["lab", "shout"], "bearer": ["lab"]}

request_params = ContextVar("request_params")
paused = set()


def turn_of(ctx, text, skill):
    request = request_params.get()
    context = {name: getattr(ctx, name) for name in PLATFORM_FIELDS}
    return lab.Turn(
        [text],
        request_headers.get(),
        task_id=ctx.task_id,
        context_id=ctx.context_id,
        message_id=request["message"].get("messageId"),
        skill=skill,
        resumed=ctx.task_id in paused,
        metadata=request["message"].get("metadata") or {},
        history=[asdict(entry) for entry in ctx.history],
        request=request,
        context=context | {"execution_token": ctx.to_execution_context().execution_token},
    )


async def run_skill(ctx, text, skill):
    updater, output = ctx.task_updater, ""
    command, rest = lab.command_of([text])
    async for step in lab.perform(turn_of(ctx, text, skill)):
        match step:
            # Most skills say nothing before their result, so only `sleep` announces itself.
            case lab.Working(None) if command == "sleep":
                await updater.start_work()
            case lab.Working(str(note)):
                await updater.update_status(TaskState.WORKING, updater.new_agent_message([TextPart(note)]))
            case lab.Echo() if command == "meta":
                return SkillResult(rest, metadata={"length": len(rest)})
            case lab.Echo():
                output = text
            case lab.Text(chunk, artifact, append, last):
                if append or not last:
                    await updater.add_artifact([TextPart(chunk)], artifact_id=artifact, append=append, last_chunk=last)
                if artifact == "output":
                    output = output + chunk if append else chunk
            case lab.Bare(reply):
                output = reply
            case lab.Data(value):
                output = json.dumps(value)
            case lab.File():
                file = FileWithBytes(b64encode(lab.FILE_BYTES).decode(), lab.FILE_TYPE, lab.FILE_NAME)
                await updater.add_artifact([FilePart(file)], artifact_id="file", last_chunk=True)
            case lab.Ask(question):
                paused.add(ctx.task_id)
                return SkillResult(question, status="WAITING_USER")
            case lab.Fail(reason):
                return SkillResult("", status="FAILED", error=reason)
            case lab.Reject(reason):
                return SkillResult(reason, status="REJECTED")
    return SkillResult(output)


def add_skill(agent, name):
    @agent.skill(name, description=lab.SKILLS[name])
    async def skill(ctx, input_text):
        return await run_skill(ctx, input_text, name)


def app_of(url, skills):
    agent = AgentBuilder(name="lab", version="1.0.0")
    for name in skills:
        add_skill(agent, name)
    card = agent.to_agent_card(
        description=lab.SKILLS["lab"], supported_interfaces=[AgentInterface(url, "JSONRPC", "1.0")]
    )
    endpoint = agent.asgi_endpoint()

    async def rpc(request):
        body = await request.json()
        request_params.set(body.get("params"))
        if body.get("method") == "CancelTask":
            lab.journal.cancels.append(body["params"].get("id"))
        return await endpoint(request)

    async def read_card(request):
        return JSONResponse(card.to_dict())

    return Starlette(routes=[Route("/", rpc, methods=["POST"]), Route(AGENT_CARD_WELL_KNOWN_PATH, read_card)])


if __name__ == "__main__":
    port = arguments().port
    apps = {name: app_of(f"http://127.0.0.1:{port}/{name}", skills) for name, skills in VARIANTS.items()}
    asyncio.run(serve(apps, port))
