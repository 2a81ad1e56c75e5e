"""Calls the agents of an ACP server."""

import asyncio
from collections.abc import Mapping
from typing import TypeVar
from urllib.parse import quote
from uuid import NAMESPACE_URL, uuid5

from msgspec.json import Decoder

from dragoman import offload
from dragoman.adapter import Back, Delivery, Endpoint, Events, Headers, Interface, RemoteTask
from dragoman.errors import GatewayError, agent_fault
from dragoman.lifecycle import ENDED
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.acp.codec.errors import decode_refusal
from dragoman_adapters.acp.codec.manifests import decode_manifest, manifests_decoder
from dragoman_adapters.acp.codec.messages import Message, decode_message, message_decoder
from dragoman_adapters.acp.codec.reader import EventReader
from dragoman_adapters.acp.codec.requests import encode_create, encode_resume, session_decoder
from dragoman_adapters.acp.codec.runs import Run, decode_run, is_uuid, run_decoder
from dragoman_adapters.wire import json
from dragoman_adapters.wire.client import HttpClient, Reply

T = TypeVar("T")

_PAGE = 1000
_MAX_AGENTS = 10_000
_CANCEL_POLLS = (0.01, 0.03, 0.1, 0.3, 1.0)  # seconds before each look at a run that is `cancelling`
_SEND_HEADERS = {"Content-Type": "application/json", "Accept": "text/event-stream, application/json"}
# Stands in for a message of an adopted session that the agent's server does not hold. The agent can still load it.
_ELSEWHERE = Message([{"content": "[This message is kept on another server.]"}], role="agent")

# What a status means in each call
_CREATING = {404: "agent_not_found"}
_READING = {404: "run_not_found"}
_STEERING = {404: "run_not_found", 403: "run_not_active"}


class AcpBack(Back):
    has_a_past = True

    def __init__(self, endpoint: Endpoint) -> None:
        self._base = endpoint.url.rstrip("/")
        self._limit = endpoint.limits.body_bytes
        self._http = HttpClient(endpoint)

    async def discover(self, headers: Headers) -> list[ir.AgentInfo]:
        found: dict[str, ir.AgentInfo] = {}
        while len(found) < _MAX_AGENTS:  # the SDK ignores paging, so a page with nothing new is the last
            try:
                page = await self._read(f"/agents?limit={_PAGE}&offset={len(found)}", headers, manifests_decoder, {})
            except GatewayError as error:
                raise (
                    json.nonsense("it does not list ACP agents") if error.status in (400, 404, 422) else error
                ) from None
            if not (new := [manifest for manifest in page.agents if manifest.name not in found]):
                break
            found.update({manifest.name: decode_manifest(manifest) for manifest in new})
        return list(found.values())

    async def send(self, delivery: Delivery) -> Events:
        request, earlier = delivery.request, None
        if request.task_id:
            earlier = await self._awaiting_run(request.task_id, delivery.headers)
            path, meanings = _run_path(request.task_id), _STEERING
            body = await offload.sized(request.ByteSize(), encode_resume, request)
        else:
            path, meanings = "/runs", _CREATING
            session_id = _session_id(request.context_id)
            body = await offload.sized(request.ByteSize(), encode_create, delivery.agent, request, session_id)

        with await self._http.open("POST", self._base + path, {**delivery.headers, **_SEND_HEADERS}, body) as reply:
            if not reply.is_stream:
                task = _task(await _decode(reply, run_decoder, meanings))
                yield [ir.Event(task_id=task.id, context_id=task.context_id, task=task)]
                return
            if is_uuid(run_id := reply.headers.get("run-id", "").lower()):
                yield [ir.Event(task_id=run_id)]
            reader = json.from_agent(EventReader, delivery.agent, earlier)
            while documents := await reply.read_events():
                events, error = await offload.sized(max(map(len, documents)), _read_batch, reader, documents)
                if events:
                    yield events
                if error:
                    raise error

    async def _awaiting_run(self, run_id: str, headers: Headers) -> Run:
        """The SDK takes an answer to a finished run, and leaves that run in progress for ever."""
        try:
            run = await self._read(_run_path(run_id), headers, run_decoder, _READING)
        except GatewayError as error:
            error.maybe_delivered = False
            raise
        if run.status != "awaiting":
            message = f"The run awaits no answer: at the agent it is {run.status}."
            raise agent_fault("run_not_active", message, maybe_delivered=False)
        return run

    async def get(self, task: RemoteTask) -> ir.Task:
        return _task(await self._read(_run_path(task.task_id), task.headers, run_decoder, _READING))

    async def cancel(self, task: RemoteTask) -> ir.Task | None:
        with await self._http.open("POST", f"{self._base}{_run_path(task.task_id)}/cancel", task.headers) as reply:
            found = _task(await _decode(reply, run_decoder, _STEERING))
        for seconds in _CANCEL_POLLS:
            if found.status.state in ENDED:
                break
            await asyncio.sleep(seconds)
            found = await self.get(task)
        return found if found.status.state in ENDED else None

    async def find_task(self, task_id: str, headers: Headers) -> ir.Task | None:
        run = await self._find(f"/runs/{task_id}", headers, run_decoder) if is_uuid(task_id) else None
        return _task(run) if run else None

    async def find_thread(self, context_id: str, headers: Headers) -> list[ir.Message] | None:
        session = await self._find(f"/sessions/{context_id}", headers, session_decoder) if is_uuid(context_id) else None
        if session is None:
            return None
        messages, size = [], 0
        for url in session.history or ():
            # Only the resource's id is taken from the URL: the host in it is whatever some caller once sent.
            _, found, resource = url.rpartition("/resources/")
            path = f"/resources/{quote(resource, safe='')}"
            wire = await self._find(path, headers, message_decoder) if found and resource.strip(".") else None
            messages.append(json.from_agent(decode_message, wire or _ELSEWHERE))
            if (size := size + messages[-1].ByteSize()) > self._limit:
                raise json.nonsense(f"the session's history is over {self._limit} bytes (limits.body_bytes)")
        return messages

    async def survey(self, headers: Headers) -> list[Interface]:
        problem = ""
        try:
            await self._read("/ping", headers, json.members_decoder, {})
        except GatewayError as error:
            problem = error.message
        return [Interface("ACP", "0.2", "REST", self._base, problem)]

    async def close(self) -> None:
        await self._http.close()

    async def _read(self, path: str, headers: Headers, decoder: Decoder[T], meanings: Mapping[int, str]) -> T:
        with await self._http.open("GET", self._base + path, headers) as reply:
            return await _decode(reply, decoder, meanings)

    async def _find(self, path: str, headers: Headers, decoder: Decoder[T]) -> T | None:
        with await self._http.open("GET", self._base + path, headers) as reply:
            return None if reply.status == 404 else await _decode(reply, decoder, {})


async def _decode(reply: Reply, decoder: Decoder[T], meanings: Mapping[int, str]) -> T:
    body = await reply.read()
    if not 200 <= reply.status < 300:
        raise decode_refusal(reply.status, reply.headers, body, meanings)
    decoded: T = await offload.sized(len(body), json.from_agent, json.decode, body, decoder)
    return decoded


def _task(run: Run) -> ir.Task:
    return json.from_agent(decode_run, run)


def _read_batch(reader: EventReader, documents: list[bytes]) -> tuple[list[ir.Event], GatewayError | None]:
    """What came before a bad event is still the agent's output."""
    events: list[ir.Event] = []
    try:
        for document in documents:
            events += json.from_agent(reader.read, document)
    except GatewayError as error:
        return events, error
    return events, None


def _run_path(run_id: str) -> str:
    return "/runs/" + quote(run_id, safe="")


def _session_id(context_id: str) -> str | None:
    if not context_id:
        return None
    return context_id if is_uuid(context_id) else str(uuid5(NAMESPACE_URL, context_id))
