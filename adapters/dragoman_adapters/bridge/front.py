"""Serves `dragoman.v1.Bridge` to callers."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from google.protobuf.message import Message

from dragoman import offload
from dragoman.call import Call
from dragoman.engine.watch import Watch
from dragoman.gateway import Gateway
from dragoman.v1 import bridge_pb2 as bridge
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.bridge import checks, codec
from dragoman_adapters.wire import json
from dragoman_adapters.wire.grpc_server import Service

Frames = AsyncGenerator[bridge.Events, None]


class Front:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    def service(self) -> Service:
        service = Service(self._gateway, codec.SERVICE, front="bridge")
        service.unary("ListAgents", bridge.ListAgentsRequest, self._list_agents, "agents")
        service.unary("GetExtendedInfo", bridge.AgentRef, self._extended_info, "extended_card")
        service.unary("Send", ir.SendRequest, self._send, "send")
        service.stream("Stream", ir.SendRequest, self._stream, "stream")
        service.unary("GetTask", bridge.TaskRef, self._get, "get")
        service.unary("ListTasks", ir.ListTasksRequest, self._list, "list")
        service.unary("CancelTask", bridge.TaskRef, self._cancel, "cancel")
        service.stream("Subscribe", bridge.TaskRef, self._subscribe, "subscribe")
        service.unary("CreateWebhook", bridge.CreateWebhookRequest, self._create_webhook, "create_webhook")
        service.unary("GetWebhook", bridge.WebhookRef, self._get_webhook, "get_webhook")
        service.unary("ListWebhooks", bridge.TaskRef, self._list_webhooks, "list_webhooks")
        service.unary("DeleteWebhook", bridge.WebhookRef, self._delete_webhook, "delete_webhook")
        return service

    async def _list_agents(self, request: bridge.ListAgentsRequest, call: Call) -> bridge.ListAgentsResponse:
        agents = await self._gateway.agents.visible(call)
        return bridge.ListAgentsResponse(agents=[agent.info for agent in agents], chooses_context_ids=True)

    async def _extended_info(self, request: bridge.AgentRef, call: Call) -> ir.AgentInfo:
        agents = self._gateway.agents
        return await agents.extended_info(call, await agents.find(call, _agent(request.agent, call)))

    async def _send(self, request: ir.SendRequest, call: Call) -> ir.Task:
        if request.mode == ir.MODE_STREAM:
            request.mode = ir.MODE_WAIT
        watch = await self._start(request, call)
        return watch.opening if request.mode == ir.MODE_ASYNC else await watch.result()

    async def _stream(self, request: ir.SendRequest, call: Call) -> Frames:
        request.mode = ir.MODE_STREAM
        watch = await self._start(request, call)
        if watch.bare_reply:  # so that the next gateway knows from the first word that there is no task to show
            yield _opening(await watch.result(), call)
            return
        async with aclosing(_frames(watch, call)) as frames:
            async for frame in frames:
                yield frame

    async def _start(self, request: ir.SendRequest, call: Call) -> Watch:
        await self._check(request)
        request.agent = _agent(request.agent, call)
        if request.HasField("webhook"):
            request.webhook.format = request.webhook.format or codec.PUSH_FORMAT
        return await self._gateway.engine.send(call, request)

    async def _get(self, request: bridge.TaskRef, call: Call) -> ir.Task:
        return await self._gateway.engine.get(call, request.task_id, _agent(request.agent, call))

    async def _list(self, request: ir.ListTasksRequest, call: Call) -> ir.ListTasksResponse:
        await self._check(request)
        request.agent = _agent(request.agent, call)
        return await self._gateway.engine.list(call, request)

    async def _cancel(self, request: bridge.TaskRef, call: Call) -> ir.Task:
        return await self._gateway.engine.cancel(call, request.task_id, _agent(request.agent, call))

    async def _subscribe(self, request: bridge.TaskRef, call: Call) -> Frames:
        watch = await self._gateway.engine.subscribe(call, request.task_id, _agent(request.agent, call))
        async with aclosing(_frames(watch, call)) as frames:
            async for frame in frames:
                yield frame

    async def _create_webhook(self, request: bridge.CreateWebhookRequest, call: Call) -> ir.Webhook:
        await self._check(request)
        request.webhook.format = request.webhook.format or codec.PUSH_FORMAT
        return await self._gateway.webhooks.create(call, request.webhook, _agent(request.agent, call))

    async def _get_webhook(self, request: bridge.WebhookRef, call: Call) -> ir.Webhook:
        return await self._gateway.webhooks.get(call, request.task_id, request.id, _agent(request.agent, call))

    async def _list_webhooks(self, request: bridge.TaskRef, call: Call) -> bridge.ListWebhooksResponse:
        webhooks = await self._gateway.webhooks.list(call, request.task_id, _agent(request.agent, call))
        return bridge.ListWebhooksResponse(webhooks=webhooks)

    async def _delete_webhook(self, request: bridge.WebhookRef, call: Call) -> bridge.DeleteWebhookResponse:
        await self._gateway.webhooks.delete(call, request.task_id, request.id, _agent(request.agent, call))
        return bridge.DeleteWebhookResponse()

    async def _check(self, request: Message) -> None:
        nesting = self._gateway.settings.limits.nesting
        await offload.sized(request.ByteSize(), json.from_caller, checks.clean, request, ir.ROLE_USER, nesting)


def _agent(named: str, call: Call) -> str:
    return named or call.headers.get("dragoman-agent", "")


def _opening(task: ir.Task, call: Call) -> bridge.Events:
    event = codec.snapshot(task)
    event.extensions.extend(call.extensions)
    return bridge.Events(events=[event])


async def _frames(watch: Watch, call: Call) -> Frames:
    task_id, context_id = watch.opening.id, watch.opening.context_id
    yield _opening(watch.opening, call)
    async for batch in watch.events():
        for frame in codec.frames(batch, task_id, context_id):
            yield frame
