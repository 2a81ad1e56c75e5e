"""What the engine gives an agent whose protocol lacks it, and tasks that change protocol."""

import asyncio
import json
from uuid import uuid4

import pytest
from a2a.types import a2a_pb2 as pb

from dragoman.hashing import semantic_hash
from tests.harness import acp_calls, eventually
from tests.matrix.backs import BACKS
from tests.matrix.callers import A2A_FRONTS, FRONTS
from tests.push.receiver import Receiver

pytestmark = pytest.mark.asyncio(loop_scope="module")

SUBSCRIBERS = [*A2A_FRONTS, "bridge"]


async def subscribed(caller, agent, task):
    """The subscription, once it has its snapshot, and the output's text after each of its events."""
    heard = []
    watching = asyncio.create_task(caller.subscribe(agent, task, heard.append))
    await eventually(lambda: heard or watching.done())
    return watching, heard


@pytest.mark.parametrize("back", BACKS)
async def test_subscribers_on_every_front_at_once(callers, back, peer, marker):
    started = await callers["acp"].start(back, f"hold {marker}")
    watchers = await asyncio.gather(*(subscribed(callers[front], back, started.task) for front in SUBSCRIBERS))
    peer.release(marker)
    for watching, heard in watchers:
        assert ((await watching).state, heard[-1]) == ("completed", "before after")


@pytest.mark.parametrize("back", ["acp", "a2a10-grpc", "a2a03-rest", "a2a-polled", "novaos"])
async def test_late_subscribers_get_no_gap_and_no_repeat(callers, back, peer):
    """They join while chunks flow, from a stream that would outlast the test."""
    bridge, whole = callers["bridge"], "".join(f"chunk-{index} " for index in range(10_000))
    started = await bridge.start(back, "stream 10000 0.01")

    async def has_output():
        return (await bridge.get(back, started.task)).text

    try:
        await eventually(has_output)
        watchers = [await subscribed(callers[front], back, started.task) for front in SUBSCRIBERS]
        await eventually(lambda: all(len(set(heard)) > 2 for _, heard in watchers))
    finally:
        await bridge.cancel(back, started.task)
    for watching, heard in watchers:
        assert (await watching).state == "canceled"
        assert heard[0] and heard[-1] == await has_output()
        assert all(whole.startswith(text) for text in heard)


@pytest.mark.parametrize("front", [front for front in A2A_FRONTS if front.startswith("a2a10")])
async def test_an_acp_agents_tasks_are_listed(callers, front):
    context = str(uuid4())
    sent = [await callers[other].send("acp", text, context=context) for other, text in (("acp", "a"), ("mcp", "ask"))]
    page = await callers[front].call("list_tasks", "acp", pb.ListTasksRequest(context_id=context))
    assert [(task.id, task.status.state) for task in page.tasks] == [
        (sent[1].task, pb.TASK_STATE_INPUT_REQUIRED),
        (sent[0].task, pb.TASK_STATE_COMPLETED),
    ]


@pytest.mark.parametrize("front", A2A_FRONTS)
async def test_an_acp_agents_task_is_pushed(callers, front, marker):
    async with Receiver() as receiver:
        webhook = {"url": receiver.url, "token": "token"}
        started = await callers[front].start("acp", f"say {marker}", task_push_notification_config=webhook)
        await eventually(
            lambda: any(b"completed" in post.body.lower().partition(b'"state"')[2][:24] for post in receiver.posts)
        )
    assert {post.headers["X-A2A-Notification-Token"] for post in receiver.posts} == {"token"}
    *earlier, last = [json.loads(post.body) for post in receiver.posts]
    if front.startswith("a2a10"):
        update, artifact = last["statusUpdate"], earlier[-1]["artifactUpdate"]["artifact"]
        assert (update["taskId"], update["status"]["state"]) == (started.task, "TASK_STATE_COMPLETED")
    else:
        (artifact,) = last["artifacts"]
        assert (last["kind"], last["id"], last["status"]["state"]) == ("task", started.task, "completed")
    assert artifact["parts"][0]["text"] == marker


@pytest.mark.parametrize("back", ["acp", "a2a10-jsonrpc", "a2a03-grpc", "novaos"])
async def test_started_over_acp_watched_over_grpc_and_answered_over_03(callers, back, peer):
    paused = await callers["acp"].send(back, "ask")
    watching, _ = await subscribed(callers["a2a10-grpc"], back, paused.task)
    answered = await callers["a2a03-jsonrpc"].send(back, "42", task=paused.task)
    for reply in answered, await watching, await callers["acp"].get(back, paused.task):
        assert (reply.task, reply.state, reply.text) == (paused.task, "completed", "42")


@pytest.mark.parametrize("answerer", FRONTS)
@pytest.mark.parametrize("asker", FRONTS)
async def test_any_front_answers_any_fronts_pause(callers, asker, answerer):
    paused = await callers[asker].send("bridge", "ask")
    reply = await callers[answerer].send("bridge", "42", task=paused.task)
    assert (reply.task, reply.context, reply.text) == (paused.task, paused.context, "42")


async def test_an_acp_stream_has_the_inputs_hash_from_its_first_event(gateway):
    events = acp_calls.run(gateway.url, "hello", mode="stream", agent="bridge").text.split("data:")[1:]
    first, last = (json.loads(event)["run"]["dragoman"] for event in (events[0], events[-1]))
    assert first["input_hash"] == last["input_hash"] == semantic_hash("hello")
