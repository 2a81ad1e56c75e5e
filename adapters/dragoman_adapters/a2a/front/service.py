"""Every A2A operation, written once. A binding hands in JSON and gets JSON back."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from msgspec import Raw

from dragoman import offload
from dragoman.call import Call
from dragoman.errors import GatewayError, refusal
from dragoman.lifecycle import ENDED, SETTLED
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.a2a.codec import Dialect
from dragoman_adapters.a2a.codec.shapes import Query
from dragoman_adapters.a2a.codec.tasks import read_state
from dragoman_adapters.a2a.front import cards
from dragoman_adapters.a2a.operations import Operation, read_extensions
from dragoman_adapters.wire import json
from dragoman_adapters.wire.times import to_micros

if TYPE_CHECKING:
    from dragoman.engine.watch import Watch
    from dragoman.gateway import Gateway

Frames = AsyncGenerator[list[bytes], None]  # each list is what is ready together; an empty one is a keep-alive

_MAX_PAGE_SIZE = 100


@dataclass(slots=True)
class Ask:
    """One request, out of its binding."""

    call: Call
    dialect: Dialect
    params: bytes | Raw
    base_url: Callable[[], str]
    agent: str = ""  # these come from the URL, and go before what the parameters say
    task_id: str = ""
    webhook_id: str = ""


async def _read_query(ask: Ask) -> Query:
    query = await offload.sized(len(ask.params), json.from_caller, ask.dialect.read_query, ask.params)
    ask.agent = _agent(ask, query.tenant)
    return query


async def _read_task_query(ask: Ask) -> Query:
    query = await _read_query(ask)
    ask.task_id = _required(ask.task_id or query.id or query.task_id, "the task's id")
    return query


async def _read_webhook_query(ask: Ask) -> Query:
    query = await _read_query(ask)
    ask.task_id = _required(ask.task_id or query.task_id, "the task's id")
    ask.webhook_id = ask.webhook_id or query.id
    return query


def _agent(ask: Ask, tenant: str) -> str:
    return ask.agent or tenant or ask.call.headers.get("dragoman-agent", "")


def _required(value: str, what: str) -> str:
    if not value:
        raise refusal("invalid_request", f"The request lacks {what}.")
    return value


async def _encode(task: ir.Task, write: Callable[[], object]) -> bytes:
    # An open task may change at the next await, so only an ended one is handed to a thread.
    return await offload.sized(task.ByteSize() if task.status.state in ENDED else 0, lambda: json.encode(write()))


# ---- Sending and watching ----


async def _start(gateway: Gateway, ask: Ask, streaming: bool) -> tuple[Watch, ir.Mode.ValueType, int | None]:
    request, tenant, history_length = await offload.sized(
        len(ask.params), json.from_caller, ask.dialect.read_send, ask.params
    )
    request.agent = _agent(ask, tenant)
    if extensions := read_extensions(ask.call.headers):
        request.extensions.extend(extensions)
    if streaming:
        request.mode = ir.MODE_STREAM
    mode = request.mode
    return await gateway.engine.send(ask.call, request), mode, history_length


async def send(gateway: Gateway, ask: Ask) -> bytes:
    watch, mode, history_length = await _start(gateway, ask, streaming=False)
    task = await watch.result() if mode == ir.MODE_WAIT or watch.bare_reply else watch.opening
    if task.outcome.bare_reply:
        return await _encode(task, lambda: ask.dialect.write_bare_reply(task))
    return await _encode(task, lambda: ask.dialect.write_snapshot(task, history_length))


async def stream(gateway: Gateway, ask: Ask) -> Frames:
    watch, _, history_length = await _start(gateway, ask, streaming=True)
    if watch.bare_reply:
        return _only(json.encode(ask.dialect.write_bare_reply(await watch.result(), with_outcome=True)))
    return _frames(ask.dialect, watch, json.encode(ask.dialect.write_snapshot(watch.opening, history_length)), SETTLED)


async def subscribe(gateway: Gateway, ask: Ask) -> Frames:
    await _read_task_query(ask)
    watch = await gateway.engine.subscribe(ask.call, ask.task_id, ask.agent)
    return _frames(ask.dialect, watch, json.encode(ask.dialect.write_snapshot(watch.opening)), ENDED)


async def _only(frame: bytes) -> Frames:
    yield [frame]


async def _frames(dialect: Dialect, watch: Watch, opening: bytes, last_states: frozenset[int]) -> Frames:
    task_id, context_id = watch.opening.id, watch.opening.context_id
    yield [opening]
    async for events in watch.events():
        frames = [dialect.write_update(event, task_id, context_id, last_states) for event in events]
        yield [json.encode(frame) for frame in frames if frame is not None]


# ---- Tasks ----


async def get(gateway: Gateway, ask: Ask) -> bytes:
    query = await _read_task_query(ask)
    task = await gateway.engine.get(ask.call, ask.task_id, ask.agent)
    return await _encode(task, lambda: ask.dialect.write_task(task, query.history_length))


async def cancel(gateway: Gateway, ask: Ask) -> bytes:
    await _read_task_query(ask)
    try:
        task = await gateway.engine.cancel(ask.call, ask.task_id, ask.agent)
    except GatewayError as error:
        if error.code == "run_not_active":  # A2A has a name for it on this operation alone
            error.details["a2a_reason"] = "TASK_NOT_CANCELABLE"
        raise
    return await _encode(task, lambda: ask.dialect.write_task(task))


async def list_tasks(gateway: Gateway, ask: Ask) -> bytes:
    query = await _read_query(ask)
    if query.page_size is not None and not 1 <= query.page_size <= _MAX_PAGE_SIZE:
        raise refusal("invalid_request", f"`pageSize` must be from 1 to {_MAX_PAGE_SIZE}.")
    request = ir.ListTasksRequest(
        agent=ask.agent,
        context_id=query.context_id,
        state=json.from_caller(read_state, query.status),
        updated_since=to_micros(query.status_timestamp_after),
        page_size=query.page_size or 0,
        page_token=query.page_token,
    )
    page = await gateway.engine.list(ask.call, request)
    tasks = [ask.dialect.write_task(task, query.history_length, query.include_artifacts) for task in page.tasks]
    return json.encode(
        {
            "tasks": tasks,
            "nextPageToken": page.next_page_token,
            "pageSize": page.page_size,
            "totalSize": page.total_size,
        }
    )


# ---- Webhooks ----


async def create_webhook(gateway: Gateway, ask: Ask) -> bytes:
    query = await _read_webhook_query(ask)
    webhook = json.from_caller(ask.dialect.read_webhook, query, ask.task_id)
    return json.encode(ask.dialect.write_webhook(await gateway.webhooks.create(ask.call, webhook, ask.agent)))


async def get_webhook(gateway: Gateway, ask: Ask) -> bytes:
    await _read_webhook_query(ask)
    if ask.webhook_id or ask.dialect.version == "1.0":
        webhook_id = _required(ask.webhook_id, "the configuration's id")
        webhook = await gateway.webhooks.get(ask.call, ask.task_id, webhook_id, ask.agent)
    elif webhooks := await gateway.webhooks.list(ask.call, ask.task_id, ask.agent):  # 0.3 may leave the id out
        webhook = webhooks[0]
    else:
        raise refusal("webhook_not_found", "This task has no push notification configuration.")
    return json.encode(ask.dialect.write_webhook(webhook))


async def list_webhooks(gateway: Gateway, ask: Ask) -> bytes:
    query = await _read_webhook_query(ask)
    webhooks = await gateway.webhooks.list(ask.call, ask.task_id, ask.agent)
    ids = [webhook.id for webhook in webhooks]  # a page's token is its first id
    if (query.page_token and query.page_token not in ids) or (query.page_size or 0) < 0:
        raise refusal("invalid_request", "`pageToken` must come from the page before, and `pageSize` be positive.")
    start = ids.index(query.page_token) if query.page_token else 0
    end = start + (query.page_size or len(ids))
    return json.encode(ask.dialect.write_webhooks(webhooks[start:end], ids[end] if end < len(ids) else ""))


async def delete_webhook(gateway: Gateway, ask: Ask) -> bytes:
    await _read_webhook_query(ask)
    await gateway.webhooks.delete(ask.call, ask.task_id, _required(ask.webhook_id, "the configuration's id"), ask.agent)
    return b"null" if ask.dialect.binding == "JSONRPC" else b"{}"


# ---- The extended card ----


async def extended_card(gateway: Gateway, ask: Ask) -> bytes:
    await _read_query(ask)
    dialect = ask.dialect
    agent = await gateway.agents.find(ask.call, ask.agent)
    if agent.info.has_extended_info:
        info = await gateway.agents.extended_info(ask.call, agent)
    elif dialect.version == "0.3" and dialect.binding != "JSONRPC":  # there it is the one way to ask for any card
        info = agent.info
    else:
        code = "unsupported_operation" if dialect.version == "1.0" else "extended_card_not_configured"
        raise refusal(code, "This agent has no extended card.")
    place = await cards.place_of(gateway, ask.call, agent.name, ask.base_url())
    card = cards.write_card(info, place, gateway.settings, with_v03_fields=dialect.version == "0.3")
    return json.encode(cards.as_v03_proto(card) if dialect.version == "0.3" and dialect.through_struct else card)


UNARY: dict[Operation, Callable[[Gateway, Ask], Awaitable[bytes]]] = {
    Operation.SEND: send,
    Operation.GET: get,
    Operation.LIST: list_tasks,
    Operation.CANCEL: cancel,
    Operation.CREATE_WEBHOOK: create_webhook,
    Operation.GET_WEBHOOK: get_webhook,
    Operation.LIST_WEBHOOKS: list_webhooks,
    Operation.DELETE_WEBHOOK: delete_webhook,
    Operation.EXTENDED_CARD: extended_card,
}
# These raise before they return, so that a refusal is a plain error and not the first event of a stream.
STREAMS: dict[Operation, Callable[[Gateway, Ask], Awaitable[Frames]]] = {
    Operation.STREAM: stream,
    Operation.SUBSCRIBE: subscribe,
}
