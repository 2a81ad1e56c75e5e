"""Serves ACP callers at the root of the HTTP listener."""

from collections.abc import AsyncIterator
from uuid import UUID

from aiohttp import web
from msgspec import Raw

from dragoman import offload
from dragoman.call import Call
from dragoman.door.site import Site
from dragoman.engine.fold import Fold
from dragoman.engine.watch import Watch
from dragoman.errors import GatewayError, agent_fault, refusal
from dragoman.gateway import Gateway
from dragoman.lifecycle import ENDED, PAUSED, SETTLED
from dragoman.payload import check_nesting
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.acp.codec.errors import encode_error, http_status
from dragoman_adapters.acp.codec.manifests import encode_manifest
from dragoman_adapters.acp.codec.messages import agent_role, encode_message
from dragoman_adapters.acp.codec.requests import decode_create, decode_resume
from dragoman_adapters.acp.codec.runs import encode_run, times_of
from dragoman_adapters.acp.codec.writer import EventWriter, error_event
from dragoman_adapters.acp.sessions import Sessions
from dragoman_adapters.wire import json
from dragoman_adapters.wire.server import respond, stream

_ENVELOPE_LEVELS = 8  # of a request, above the free JSON in a part
_MAX_PAGE = 1000


class Front:
    def __init__(self, gateway: Gateway, site: Site) -> None:
        self._gateway = gateway
        self._site = site
        self._sessions = Sessions(gateway)

    def add_routes(self) -> None:
        routes = (
            ("GET", "/ping", self.ping, "ping"),
            ("GET", "/agents", self.list_agents, "list_agents"),
            ("GET", "/agents/{name:.*}", self.read_agent, "get_agent"),
            ("POST", "/runs", self.create_run, "send"),
            ("GET", "/runs/{id}", self.read_run, "get"),
            ("POST", "/runs/{id}", self.resume_run, "resume"),
            ("POST", "/runs/{id}/cancel", self.cancel_run, "cancel"),
            ("GET", "/runs/{id}/events", self.list_events, "events"),
            ("GET", "/sessions/{id}", self.read_session, "get_session"),
            ("GET", "/session/{id}", self.read_session, "get_session"),  # as the spec spells it
            ("GET", "/resources/{key}", self.read_resource, "get_resource"),
            ("*", "/{path:.*}", self.unknown, "unknown"),  # the router tries longer prefixes first
        )
        for method, path, handler, operation in routes:
            public = operation in ("ping", "get_resource", "unknown")
            self._site.add(
                method, path, handler, front="acp", operation=operation, render_error=_render_error, public=public
            )

    async def ping(self, request: web.Request, call: Call) -> web.Response:
        return respond(call, b"{}")

    async def list_agents(self, request: web.Request, call: Call) -> web.Response:
        offset = _query_number(request, "offset", 0, 10**9) or 0
        limit = _query_number(request, "limit", 1, _MAX_PAGE)
        agents = (await self._gateway.agents.visible(call))[offset:][:limit]
        return respond(call, json.encode({"agents": [encode_manifest(agent.info) for agent in agents]}))

    async def read_agent(self, request: web.Request, call: Call) -> web.Response:
        name = request.match_info["name"].removesuffix("/")
        agent, skill = await self._gateway.agents.find_by_name_or_skill(call, name)
        return respond(call, json.encode(encode_manifest(agent.info) | {"name": skill or agent.name}))

    async def create_run(self, request: web.Request, call: Call) -> web.StreamResponse:
        body = await self._read_body(request)
        send, session = await offload.sized(len(body), json.from_caller, decode_create, body)
        if session is not None:
            await self._sessions.apply(call, session, send)
        return await self._send(request, call, send)

    async def resume_run(self, request: web.Request, call: Call) -> web.StreamResponse:
        run_id = _path_id(request)
        body = await self._read_body(request)
        return await self._send(
            request, call, await offload.sized(len(body), json.from_caller, decode_resume, body, run_id)
        )

    async def read_run(self, request: web.Request, call: Call) -> web.Response:
        task = await self._gateway.engine.get(call, _path_id(request))
        cancelling = task.status.state not in ENDED and await self._gateway.engine.cancel_requested(task.id)
        return await _respond_run(call, task, cancelling=cancelling)

    async def cancel_run(self, request: web.Request, call: Call) -> web.Response:
        task = await self._gateway.engine.cancel(call, _path_id(request))
        if task.status.state == ir.STATE_CANCELED:  # callers expect `cancelling` here, and poll for the outcome
            return respond(call, json.encode(encode_run(task) | {"status": "cancelling", "finished_at": None}), 202)
        return await _respond_run(call, task, 202, cancelling=True)

    async def list_events(self, request: web.Request, call: Call) -> web.Response:
        log = await self._gateway.engine.log(call, _path_id(request))
        return respond(call, await offload.sized(sum(event.ByteSize() for event in log), _replay, log))

    async def read_session(self, request: web.Request, call: Call) -> web.Response:
        session_id = _path_id(request)
        history = await self._sessions.history(call, session_id, self._site.base_url(request))
        return respond(call, json.encode({"id": session_id, "history": history, "state": None}))

    async def read_resource(self, request: web.Request, call: Call) -> web.Response:
        task, message = await self._sessions.resource(request.match_info["key"])
        body = json.encode(encode_message(message, agent_role(task.agent), times_of(task)))
        return respond(call, body, headers={"Cache-Control": "private"})

    async def unknown(self, request: web.Request, call: Call) -> web.Response:
        resources = request.app.router.resources()
        allowed = sorted({method for each in resources for method in (await each.resolve(request))[1]} - {"*"})
        if not allowed:
            raise refusal("resource_not_found", "Nothing is served at this path. GET /agents lists the agents.")
        error = refusal("method_not_allowed", f"This path takes {' or '.join(allowed)}.")
        response = _render_error(request, call, self._gateway.fail(call, error))
        response.headers["Allow"] = ", ".join(allowed)
        return response

    async def _read_body(self, request: web.Request) -> bytes:
        body = await self._site.read_body(request)
        limit = self._gateway.settings.limits.nesting
        if not await offload.sized(len(body), check_nesting, body, limit + _ENVELOPE_LEVELS):
            raise refusal("invalid_request", f"The request is nested more than {limit} levels deep (limits.nesting).")
        return body

    async def _send(self, request: web.Request, call: Call, send: ir.SendRequest) -> web.StreamResponse:
        mode, resumes = send.mode, bool(send.task_id)
        watch = await self._gateway.engine.send(call, send)
        if mode == ir.MODE_WAIT:
            return await _respond_run(call, await watch.result())
        if mode == ir.MODE_ASYNC:
            return await _respond_run(call, watch.opening, 202)
        return await stream(
            self._gateway,
            request,
            call,
            _documents(watch, resumes),
            lambda error: error_event(error, watch.opening),
            {"Run-ID": watch.opening.id},
        )


async def _documents(watch: Watch, resumes: bool) -> AsyncIterator[list[bytes]]:
    writer = EventWriter(watch.opening)
    yield writer.resume(watch.opening) if resumes else writer.begin(watch.opening)
    async for batch in watch.events():
        settled = bool(batch) and batch[-1].status.status.state in SETTLED
        documents = [document for event in (batch[:-1] if settled else batch) for document in writer.write(event)]
        if settled:
            documents += [error_event(watch.fault, watch.task)] if watch.fault else writer.settle(watch.task)
        if documents or not batch:
            yield documents
        if settled:
            return
    raise watch.fault or agent_fault("invalid_agent_response", "The run's events ended before the run did.")


def _replay(log: list[ir.Event]) -> bytes:
    """The events that streams would have shown, from the run's start to now."""
    fold = Fold(log[0].task)
    writer = EventWriter(fold.task)
    documents = writer.begin(fold.task)
    if (state := fold.task.status.state) in SETTLED:
        documents += writer.settle(fold.task)
    for event in log[1:]:
        fold.apply(event)
        if not event.HasField("status"):
            documents += writer.write(event)
            continue
        was_paused, state = state in PAUSED, event.status.status.state
        if state in SETTLED:
            documents += writer.settle(fold.task)
        else:
            documents += (writer.resume(fold.task) if was_paused else []) + writer.write(event)
    return json.encode({"events": [Raw(document) for document in documents]})


async def _respond_run(call: Call, task: ir.Task, status: int = 200, cancelling: bool = False) -> web.Response:
    if task.status.state in ENDED:  # it no longer changes, so a thread may read it
        body = await offload.sized(task.ByteSize(), _run_body, task)
    else:
        body = json.encode(encode_run(task) | ({"status": "cancelling"} if cancelling else {}))
    return respond(call, body, status, {"Run-ID": task.id})


def _run_body(task: ir.Task) -> bytes:
    return json.encode(encode_run(task))


def _render_error(request: web.Request, call: Call, error: GatewayError) -> web.Response:
    headers = {"Run-ID": call.task.id} if call.task is not None and error.maybe_delivered else None
    return respond(call, json.encode(encode_error(error)), http_status(error), headers)


def _path_id(request: web.Request) -> str:
    try:
        return str(UUID(request.match_info["id"]))
    except ValueError:
        raise refusal("invalid_request", "The id in the path must be a UUID.") from None


def _query_number(request: web.Request, name: str, least: int, most: int) -> int | None:
    if not (text := request.query.get(name)):
        return None
    if not (text.isdecimal() and len(text) <= 10 and least <= int(text) <= most):
        raise refusal("invalid_request", f"`{name}` must be a whole number from {least} to {most}.")
    return int(text)
