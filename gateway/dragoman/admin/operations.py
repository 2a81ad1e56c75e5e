"""What /api/v1 can do. The table at the end makes both the routes and the OpenAPI document."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from copy import copy
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct

from dragoman import offload
from dragoman.admin import overview, shapes, views
from dragoman.admin.search import Search, find_tasks
from dragoman.call import Call
from dragoman.engine.live import LiveTask
from dragoman.errors import GatewayError, refusal
from dragoman.gateway import Gateway
from dragoman.ids import new_id
from dragoman.lifecycle import ENDED, PAUSED, state_name
from dragoman.telemetry.observer import LOOK
from dragoman.v1 import ir_pb2 as ir

_BATCH = 500
_END_SECONDS = 5
_UNHEARD = ("invalid_api_key", "permission_denied", "upstream_unavailable", "upstream_timeout")  # of a cancel


@dataclass(frozen=True)
class Ask:
    gateway: Gateway
    call: Call
    base_url: str
    task_id: str

    async def task(self) -> LiveTask:
        if (live := await self.gateway.engine.load(self.task_id)) is None:
            raise refusal("run_not_found", f"There is no task {self.task_id[:200]!r}.")
        return live


class Nothing(Struct, forbid_unknown_fields=True):
    pass


class Position(Struct, forbid_unknown_fields=True):
    after: Annotated[int, Meta(ge=0, description="How many events to skip.")] = 0


class Period(Struct, forbid_unknown_fields=True):
    minutes: Annotated[int, Meta(ge=1, le=60)] = 5


async def list_agents(ask: Ask, _: Nothing) -> shapes.Agents:
    """The agents, with their health and routes."""
    return overview.agents(ask.gateway, ask.base_url)


async def list_traffic(ask: Ask, _: Nothing) -> shapes.Traffic:
    """Calls by caller, protocol and agent, latest first."""
    return await overview.traffic(ask.gateway.store.database)


async def list_recent_calls(ask: Ask, period: Period) -> shapes.RecentCalls:
    """The number, errors and latency of recent calls, in steps of time."""
    return await overview.recent_calls(ask.gateway.store.database, period.minutes)


async def search_tasks(ask: Ask, search: Search) -> shapes.TaskPage:
    """The tasks that match every given parameter."""
    return await find_tasks(ask.gateway.store, search)


async def get_task(ask: Ask, _: Nothing) -> shapes.Task:
    """One task, whole."""
    return await _whole(await ask.task())


async def list_events(ask: Ask, position: Position) -> shapes.Events:
    """A task's log so far."""
    return shapes.Events(await _events((await ask.task()).log[position.after :], position.after))


async def follow_task(ask: Ask, position: Position) -> AsyncIterator[list[shapes.Event]]:
    """A task's log, one event a line, through its pauses until it ends. An empty line is a keep-alive."""
    return _follow(await ask.task(), position.after, ask.gateway.settings.limits.keep_alive_seconds)


async def cancel_task(ask: Ask, _: Nothing) -> shapes.Task:
    """Cancels any caller's task, and waits up to 5 seconds for it to end."""
    live = await ask.task()
    ask.call.agent, ask.call.task = live.task.agent, live.task
    if live.state in ENDED:
        state = state_name(live.state)
        raise refusal("run_not_active", f"The task has ended: it is {state}.", state=state)
    try:
        # An agent that checks callers itself takes a cancel only with the credentials that began the task.
        await ask.gateway.engine.cancels.cancel(live, live.driver.uplink.credentials if live.driver else None)
    except GatewayError as error:
        if live.state not in PAUSED or error.code not in _UNHEARD:
            raise
        await _end_pause(ask.gateway, live, error)
    return await _whole(live)


async def _end_pause(gateway: Gateway, live: LiveTask, error: GatewayError) -> None:
    """Nothing runs at the agent, so this is safe. Left open, the task would keep its URL from being removed."""
    text = f"An operator cancelled this paused task, and the agent could not be told. {error}"
    message = ir.Message(message_id=new_id(), role=ir.ROLE_AGENT, parts=[ir.Part(text=text)])
    ending = ir.StatusUpdate(status=ir.Status(state=ir.STATE_CANCELED, message=message))
    gateway.spawn(gateway.engine.cancels.stop(live, ending))
    await live.until(lambda: live.state in ENDED, _END_SECONDS)


async def try_agent(ask: Ask, trial: shapes.Trial) -> shapes.Task:
    """Starts a task as the caller `admin`, and answers without waiting for its end."""
    return await _send(ask, trial, ir.SendRequest(agent=trial.agent, skill=trial.skill, context_id=trial.thread))


async def answer_task(ask: Ask, answer: shapes.Answer) -> shapes.Task:
    """Answers the pause of a task that the caller `admin` began."""
    if (await ask.task()).owner != ask.call.caller.owner:
        raise refusal("permission_denied", "Only the caller who began a task can answer it.")
    return await _send(ask, answer, ir.SendRequest(task_id=ask.task_id))


async def _send(ask: Ask, content: shapes.Answer, request: ir.SendRequest) -> shapes.Task:
    request.mode = ir.MODE_STREAM
    request.messages.add(role=ir.ROLE_USER, parts=map(views.read_part, content.parts))
    watch = await ask.gateway.engine.send(ask.call, request)
    return await _whole(await Ask(ask.gateway, ask.call, ask.base_url, watch.task_id).task())


async def _whole(live: LiveTask) -> shapes.Task:
    task = live.task if live.state in ENDED else copy(live.task)  # it may change while a thread reads it
    return await offload.sized(live.size + len(live.log[0]), views.task, task, live, len(live.log))


async def _events(log: list[bytes], first: int) -> list[shapes.Event]:
    return await offload.sized(sum(map(len, log)), lambda: [views.event(*item) for item in enumerate(log, first)])


async def _follow(live: LiveTask, position: int, keep_alive: float) -> AsyncIterator[list[shapes.Event]]:
    while position < len(live.log) or live.state not in ENDED:
        if batch := live.log[position : position + _BATCH]:
            yield await _events(batch, position)
            position += len(batch)
            await asyncio.sleep(0)
        elif live.trouble is not None:
            raise GatewayError.from_ir(live.trouble.to_ir())
        elif not await live.changed(keep_alive):
            yield []


class Operation(NamedTuple):
    method: str
    path: str
    handler: Callable[[Ask, Any], Awaitable[Any]]
    takes: type[Struct]  # the query of a GET, or the body of a POST
    gives: Any
    name: str = LOOK  # in the log
    streams: bool = False


OPERATIONS = (
    Operation("GET", "/agents", list_agents, Nothing, shapes.Agents),
    Operation("GET", "/traffic", list_traffic, Nothing, shapes.Traffic),
    Operation("GET", "/calls", list_recent_calls, Period, shapes.RecentCalls),
    Operation("GET", "/tasks", search_tasks, Search, shapes.TaskPage),
    Operation("POST", "/tasks", try_agent, shapes.Trial, shapes.Task, "send"),
    Operation("GET", "/tasks/{id}", get_task, Nothing, shapes.Task),
    Operation("GET", "/tasks/{id}/events", list_events, Position, shapes.Events),
    Operation("GET", "/tasks/{id}/follow", follow_task, Position, shapes.Event, streams=True),
    Operation("POST", "/tasks/{id}/answer", answer_task, shapes.Answer, shapes.Task, "resume"),
    Operation("POST", "/tasks/{id}/cancel", cancel_task, Nothing, shapes.Task, "cancel"),
)
