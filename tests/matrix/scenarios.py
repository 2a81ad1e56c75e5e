"""What must hold on every route. Each scenario is written once; gaps.py lists where one cannot hold."""

import asyncio
import json
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from uuid import uuid4

import pytest

from dragoman.hashing import semantic_hash
from tests.harness import Peer, eventually
from tests.matrix.callers.base import HEADERS, TRACE_ID, Caller, Part, Refused
from tests.peers import lab

LARGE = 9007199254740993  # the first integer that a double cannot hold
SCENARIOS = {}


@dataclass
class Route:
    caller: Caller
    agent: str
    peer: Peer
    onlooker: Caller  # finds a task whose own caller is still waiting to hear its id
    marker: str
    patience: float

    def __post_init__(self):
        self.send = partial(self.caller.send, self.agent)

    @asynccontextmanager
    async def holding(self, **options):
        """A call whose agent has said `before ` and goes on when this block ends."""
        call = asyncio.create_task(self.send(f"hold {self.marker}", **options))
        try:
            await eventually(lambda: call.done() or self.peer.deliveries(self.marker))
            yield call
        finally:
            self.peer.release(self.marker)
            await call


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def ignore(text):
    pass


@scenario
async def text_metadata_and_headers(route):
    text = f'echo {route.marker} é 😀 "quoted"\r\n\ttabbed \\ '
    reply = await route.send(text, metadata={"note": f"about {route.marker}"})
    assert (reply.state, reply.text) == ("completed", text)

    (seen,) = route.peer.received(route.marker)
    headers = seen.pop("headers")
    assert seen["texts"] == [text]
    assert f"about {route.marker}" in json.dumps(seen)
    assert headers["traceparent"].split("-")[1] == TRACE_ID
    assert all(headers[name] == HEADERS[name] for name in ("tracestate", "baggage", "x-tenant"))
    assert (headers["x-configured"], headers["x-mpl-sem-hash"]) == ("by the operator", reply.hashes[0])
    assert "x-private" not in headers


@scenario
async def every_kind_of_part(route):
    parts = [
        Part("text", f"echo {route.marker}", metadata={"why": "because"}),
        Part("data", {"nested": {"list": [0.5, "é", True, None]}}),
        Part("raw", lab.FILE_BYTES, "application/zip", "a.zip"),
        Part("url", "https://example.org/a.pdf?b=c", "application/pdf", "a.pdf"),
    ]
    assert (await route.send(*parts)).parts == parts


@scenario
async def binary_file(route):
    files = [part for part in (await route.send("file")).parts if part.value]
    assert files == [Part("raw", lab.FILE_BYTES, lab.FILE_TYPE, lab.FILE_NAME)]


@scenario
async def large_integers(route):
    agent = "mcp-add" if route.agent == "mcp" else route.agent  # a tool takes only its own arguments
    assert LARGE in (await route.caller.send_json(agent, {"a": LARGE, "b": 0})).values()


@scenario
async def same_hashes_streamed_or_not(route):
    whole, heard = "chunk-0 chunk-1 chunk-2 ", []
    for reply in await route.send("stream 3"), await route.send("stream 3", on_text=heard.append):
        assert (reply.state, reply.text) == ("completed", whole)
        assert reply.hashes == (semantic_hash("stream 3"), semantic_hash(whole))
    assert heard[-1] == whole


@scenario
async def chunks_before_the_end(route):
    heard = []
    async with route.holding(on_text=heard.append) as call:
        await eventually(lambda: "before " in heard, route.patience)
    assert (call.result().text, heard[-1]) == ("before after", "before after")


@scenario
async def start_and_read_later(route):
    started = await route.caller.start(route.agent, f"say {route.marker}")

    async def completed():
        return (reply := await route.caller.get(route.agent, started.task)).state == "completed" and reply

    assert (await eventually(completed)).text == route.marker


@scenario
async def pause_and_answer(route):
    paused = await route.send("ask")
    assert (paused.state, paused.said, paused.parts) == ("input-required", lab.QUESTION, [])
    reply = await route.send(route.marker, task=paused.task, on_text=ignore)
    assert (reply.state, reply.task, reply.text) == ("completed", paused.task, route.marker)

    with pytest.raises(Refused) as refused:
        await route.send(route.marker, task=paused.task)
    assert (refused.value.code, route.peer.deliveries(route.marker)) == ("run_not_active", 1)


@scenario
async def second_turn(route):
    first = await route.send("turns")
    second = await route.send("turns", context=first.context)
    assert second.context == first.context
    assert (first.text, second.text) == ("1", "2"), "the turns were counted apart"


@scenario
async def cancel(route):
    context = str(uuid4())
    async with route.holding(context=context, on_text=ignore) as call:
        (running,) = await eventually(lambda: route.onlooker.tasks_in(route.agent, context))
        await route.caller.cancel(route.agent, running.task)
        assert (await call).state == "canceled"
        await eventually(lambda: route.peer.cancels(route.marker))


@scenario
async def failure(route):
    reply = await route.send(f"fail {route.marker}")
    assert (reply.state, reply.said, route.peer.deliveries(route.marker)) == ("failed", lab.FAILURE, 1)


@scenario
async def rejection(route):
    reply = await route.send("reject", on_text=ignore)
    assert (reply.state, reply.said) == ("rejected", lab.REJECTION)


@scenario
async def agent_wants_a_token(route):
    with pytest.raises(Refused) as refused:
        await route.caller.send(f"{route.agent}-locked", route.marker)
    assert refused.value.code == "invalid_api_key"


@scenario
async def agent_is_down(route):
    with pytest.raises(Refused) as refused:
        await route.caller.send(f"{route.agent}-down", route.marker)
    assert refused.value.code == "upstream_unavailable"
    assert "127.0.0.1" not in refused.value.message.replace(route.caller.gateway.url, "")
