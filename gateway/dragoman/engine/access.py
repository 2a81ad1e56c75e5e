"""Whose task or thread it is.

An authenticated caller sees only what is stored under its own name. In passthrough a caller is its credentials, and
those change when a token is refreshed. Then only the agent can say whether this is the same caller.
"""

from __future__ import annotations

from collections import defaultdict
from copy import copy
from typing import TYPE_CHECKING

from dragoman.call import ANONYMOUS, Call
from dragoman.errors import GatewayError, refusal
from dragoman.store.changes import TaskRow
from dragoman.v1.record_pb2 import Route

if TYPE_CHECKING:
    from dragoman.gateway import Gateway


def is_id(text: str) -> bool:
    """Whether every database can hold and index it."""
    return (
        0 < len(text) <= 512 and "\0" not in text and (text.isascii() or text == text.encode(errors="ignore").decode())
    )


async def check_owner(gateway: Gateway, call: Call, owner: str, agent: str, route: Route, what: str) -> None:
    """Raises unless the caller may act as `owner`, whose latest task is at `route`."""
    if owner != call.caller.owner and not await _agent_vouches(gateway, call, agent, route):
        message = (
            f"This {what} was begun with other credentials, and the agent does not show that they are the same"
            " caller's. To keep a caller across tokens, have the gateway authenticate it (`callers`, `jwt`)."
        )
        raise refusal("permission_denied", message)


async def latest_in_thread(gateway: Gateway, call: Call, context_id: str, agent: str) -> TaskRow | None:
    """The newest task of the thread that this caller means, if the thread is known."""
    store, caller = gateway.store, call.caller
    owner = caller.owner if caller.authenticated else None
    row = await store.latest_in_thread(context_id, agent, owner)
    if row is None or (row.owner == caller.owner and _witness([row])):
        return row
    rows = await store.thread(context_id, agent, owner)
    if row := _witness([row for row in rows if row.owner == caller.owner]) or _witness(rows):
        await check_owner(gateway, call, row.owner, agent, Route.FromString(row.route), "thread")
    return row


async def thread_rows(gateway: Gateway, call: Call, context_id: str) -> list[TaskRow]:
    """The caller's tasks under that id, with any agent, oldest first."""
    caller = call.caller
    rows = await gateway.store.thread(context_id, None, caller.owner if caller.authenticated else None)
    threads = defaultdict[tuple[str, str], list[TaskRow]](list)
    for each in rows:
        if caller.may_use(each.agent):
            threads[each.owner, each.agent].append(each)
    allowed, refused = set(), None
    for key, turns in threads.items():
        if (row := _witness(turns)) is None:
            continue
        try:
            await check_owner(gateway, call, row.owner, row.agent, Route.FromString(row.route), "thread")
            allowed.add(key)
        except GatewayError as error:
            refused = error
    if refused and not allowed:
        raise refused
    return [row for row in rows if (row.owner, row.agent) in allowed]


def _witness(rows: list[TaskRow]) -> TaskRow | None:
    """The newest task that the agent knows, else that its caller knows. A refused message begins no thread."""
    known_to_caller = None
    for row in reversed(rows):
        route = Route.FromString(row.route)
        if route.task_id:
            return row
        if not route.unacknowledged:
            known_to_caller = known_to_caller or row
    return known_to_caller


async def _agent_vouches(gateway: Gateway, call: Call, agent: str, route: Route) -> bool:
    """Whether the agent serves the task with these credentials, and refuses it without any."""
    if call.caller.authenticated or not route.task_id or not call.caller.credentials:
        return False
    bare = copy(call)  # with its other headers, since the agent may refuse for want of those
    bare.caller = ANONYMOUS
    return await _serves(gateway, call, agent, route) and not await _serves(gateway, bare, agent, route)


async def _serves(gateway: Gateway, call: Call, agent: str, route: Route) -> bool:
    try:
        await gateway.engine.ask(agent, route, call, lambda back, task: back.get(task))
    except GatewayError as error:
        if error.status in (401, 403, 404) or error.code == "unsupported_operation":
            return False
        error.maybe_delivered = False  # it was only a read
        raise
    return True
