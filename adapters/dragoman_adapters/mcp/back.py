"""`mcp+URL`: a server's tools as agents."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from typing import Any

import msgspec
from msgspec import Raw

from dragoman import offload
from dragoman.adapter import Back, Delivery, Endpoint, Events, Headers, Interface, RemoteTask
from dragoman.errors import GatewayError, agent_fault, refusal
from dragoman.ids import new_id
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.mcp import arguments, carried, elicitation, progress, protocol, results
from dragoman_adapters.mcp.calls import Control, encode_control
from dragoman_adapters.mcp.channel import Channel, Message, Session, SessionExpiredError
from dragoman_adapters.mcp.sessions import Sessions
from dragoman_adapters.mcp.tools import Listing, RemoteTool, decode_tool
from dragoman_adapters.wire import json

MAX_PAGES = 1000

_BINDING = "Streamable HTTP"
_FORMS: dict[str, object] = {"elicitation": {"form": {}}}
_COME_BACK_SECONDS = 0.25
_MAYBE_ANOTHER_VERSION = ("invalid_agent_response", "invalid_request", "upstream_error", "version_not_supported")


class _Page(msgspec.Struct):
    tools: list[Listing]
    nextCursor: str | None = None


_page_decoder = msgspec.json.Decoder(_Page)


class McpBack(Back):
    def __init__(self, endpoint: Endpoint) -> None:
        self._url = endpoint.url
        self._channel = Channel(endpoint)
        self._sessions = Sessions(self._channel)
        self._stateless: Session | None = None
        self._tools: dict[str, RemoteTool] = {}
        self._running: dict[str, tuple[Session, str]] = {}  # task id: the session and id of its request

    async def discover(self, headers: Headers) -> list[ir.AgentInfo]:
        try:
            stateless = await self._channel.discover(headers)
        except GatewayError as error:
            if error.code not in _MAYBE_ANOTHER_VERSION:
                raise
            stateless = None
        try:
            try:
                tools = await self._list_tools(stateless, headers)
            except SessionExpiredError:
                tools = await self._list_tools(stateless, headers)
        except GatewayError as error:
            if error.code not in ("invalid_request", "method_not_found", "content_type_not_supported"):
                raise
            raise json.nonsense("it does not list tools as an MCP server does") from error
        self._stateless, self._tools = stateless, tools
        return [tool.info for tool in tools.values()]

    async def _list_tools(self, stateless: Session | None, headers: Headers) -> dict[str, RemoteTool]:
        session = stateless or await self._sessions.get(None, headers)
        spoken = f"MCP {session.version} over {_BINDING}"
        tools: dict[str, RemoteTool] = {}
        params: dict[str, str] = {}
        for _ in range(MAX_PAGES):
            page = await self._channel.ask(session, headers, "tools/list", params, _page_decoder)
            for listing in page.tools:
                tools[listing.name] = json.from_agent(decode_tool, listing, spoken, session.server_version)
            if not page.nextCursor:
                return tools
            params = {"cursor": page.nextCursor}
        raise json.nonsense(f"its list of tools has over {MAX_PAGES} pages")

    def _tool(self, name: str) -> RemoteTool:
        if name not in self._tools:
            raise refusal("agent_not_found", f"The server no longer has the tool {name}.")
        return self._tools[name]

    def send(self, delivery: Delivery) -> Events:
        tool = self._tools.get(delivery.agent)
        return self._send_to_gateway(delivery) if tool and tool.is_gateway else self._call_tool(delivery)

    async def _send_to_gateway(self, delivery: Delivery) -> Events:
        request = delivery.request
        meta = await offload.sized(request.ByteSize(), encode_control, request)
        params = {"name": delivery.agent, "arguments": {}, "_meta": meta}
        async with aclosing(self._request(delivery, delivery.headers, params, "")) as batches:
            async for batch in batches:
                yield await offload.sized(_size(batch), json.from_agent, _gateway_events, batch)

    async def _call_tool(self, delivery: Delivery) -> Events:
        tool = self._tool(delivery.agent)
        params, mirrored = await offload.sized(delivery.request.ByteSize(), json.from_caller, _call_of, tool, delivery)
        headers = {**delivery.headers, **mirrored} if self._stateless else delivery.headers
        task_id = delivery.request.task_id or new_id()
        yield [ir.Event(task_id=task_id)]  # a server may say nothing until it is done, and can still be cancelled

        has_run = False
        while True:
            try:
                async with aclosing(self._request(delivery, headers, params, task_id, _FORMS)) as batches:
                    async for batch in batches:
                        events, state = await offload.sized(_size(batch), json.from_agent, _tool_events, batch)
                        if events:
                            yield events
            except GatewayError as error:
                error.maybe_delivered |= has_run
                raise
            if state is None:
                return
            has_run = True
            params = {key: params[key] for key in ("name", "arguments", "_meta")} | {"requestState": state}
            await asyncio.sleep(_COME_BACK_SECONDS)

    async def _request(
        self, delivery: Delivery, headers: Headers, params: dict[str, Any], task_id: str, capabilities: object = None
    ) -> AsyncGenerator[list[Message], None]:
        """One `tools/call`. It is sent again only if the server refused it for its expired session."""
        request_id = new_id()
        params = {**params, "_meta": {**params["_meta"], "progressToken": request_id}}
        for may_reopen in (True, False):
            session = self._stateless or await self._sessions.get(delivery.owner, headers)
            session.calls += 1
            self._running[task_id or request_id] = session, request_id
            try:
                replies = self._channel.request(session, headers, "tools/call", params, request_id, capabilities)
                async with aclosing(replies):
                    async for batch in replies:
                        yield batch
                return
            except SessionExpiredError:
                if not may_reopen:
                    raise
            finally:
                session.calls -= 1
                self._running.pop(task_id or request_id, None)

    async def get(self, task: RemoteTask) -> ir.Task:
        if not self._tool(task.agent).is_gateway:
            return await super().get(task)
        return await self._control(task, Control(action="get", task_id=task.task_id))

    async def cancel(self, task: RemoteTask) -> ir.Task | None:
        if self._tool(task.agent).is_gateway:
            return await self._control(task, Control(action="cancel", task_id=task.task_id))
        session, request_id = self._running.get(task.task_id, (None, ""))
        # In the stateless version the signal is the closed connection, which follows when the engine ends `send`.
        if session and session.version != protocol.STATELESS:
            await self._channel.cancel(session, task.headers, request_id)
        return ir.Task(id=task.task_id, context_id=task.context_id, status=ir.Status(state=ir.STATE_CANCELED))

    async def _control(self, task: RemoteTask, control: Control) -> ir.Task:
        params = {"name": task.agent, "_meta": {carried.META_KEY: control}}
        session = Session(protocol.STATELESS)
        result = await self._channel.ask(session, task.headers, "tools/call", params, results.result_decoder)
        return json.from_agent(results.decode_gateway_result, result)

    async def survey(self, headers: Headers) -> list[Interface]:
        async def attempt(greet: Callable[[Headers], Awaitable[Session]]) -> Interface | None:
            try:
                session = await greet(headers)
            except GatewayError:
                return None
            await self._channel.end(session)
            return Interface("MCP", session.version, _BINDING, self._url)

        # A server advertises nothing, so a version that it does not speak is no fault of its own.
        found = [await attempt(self._channel.discover), await attempt(self._channel.initialize)]
        silent = Interface("MCP", "", _BINDING, self._url, "It answers neither `server/discover` nor `initialize`.")
        return [interface for interface in found if interface] or [silent]

    async def close(self) -> None:
        await self._sessions.close()
        await self._channel.close()


def _size(batch: list[Message]) -> int:
    return sum(len(message.params) + len(message.result) for message in batch)


def _call_of(tool: RemoteTool, delivery: Delivery) -> tuple[dict[str, Any], dict[str, str]]:
    """The call's parameters, and the headers that mirror its arguments. An answer repeats the opening call."""
    request, task = delivery.request, delivery.task
    opening = task.history[: task.input_count] if request.task_id else request.messages
    encoded = arguments.encode_arguments(tool, arguments.content_of(opening))
    params: dict[str, Any] = {
        "name": delivery.agent,
        "arguments": Raw(encoded),
        "_meta": arguments.encode_meta(request),
    }
    if request.task_id:
        question = task.history[-len(request.messages) - 1]
        params |= elicitation.encode_retry(question, arguments.content_of(request.messages))
    values = protocol.mirrored_values(tool.header_parameters, encoded)
    return params, {header: protocol.encode_header(value) for header, value in values.items()}


def _tool_events(batch: list[Message]) -> tuple[list[ir.Event], str | None]:
    """The events, and the state to come back with if the tool asks for nothing but another round."""
    events = [progress.decode_progress(message.params) for message in batch if message.method == progress.METHOD]
    if not batch[-1].result:
        return events, None
    result = json.decode(batch[-1].result, results.result_decoder)
    if result.resultType == "input_required" and not result.inputRequests:
        if result.requestState is None:
            raise agent_fault("invalid_agent_response", "The tool needs input and does not say what.")
        return events, result.requestState
    return events + results.decode_result(result), None


def _gateway_events(batch: list[Message]) -> list[ir.Event]:
    events = [
        progress.decode_gateway_progress(message.params) for message in batch if message.method == progress.METHOD
    ]
    if batch[-1].result:
        task = results.decode_gateway_result(json.decode(batch[-1].result, results.result_decoder))
        events.append(ir.Event(task=task))
    return events
