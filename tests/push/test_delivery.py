import asyncio

import httpx
import pytest
from a2a.types import a2a_pb2
from google.protobuf import json_format
from grpc import StatusCode

from dragoman.push.dispatcher import POSTS_PER_RECEIVER
from dragoman.v1 import bridge_pb2 as bridge
from dragoman.v1 import ir_pb2 as ir
from tests.bridge.client import ask, chunks, connect, events_of, refusal_of
from tests.harness import eventually
from tests.push.receiver import Receiver

CONFIG = """
[push]
allow_hosts = ["127.0.0.1"]
first_retry_seconds = 0.02
attempts = 4
max_per_task = 2
timeout_seconds = 60
"""
SHARED = {"DRAGOMAN_SECRET": "the same for every replica"}


@pytest.fixture(scope="module")
def gateway(serve_module, bridge_peer):
    return serve_module(bridge_peer.urls["full"], config=CONFIG, grpc=True)


@pytest.fixture
async def stub(gateway):
    async with connect(gateway, options=[("grpc.use_local_subchannel_pool", 1)]) as stub:
        yield stub


def create(stub, task, url, metadata=(), **fields):
    webhook = ir.Webhook(task_id=task.id, url=url, **fields)
    return stub.CreateWebhook(bridge.CreateWebhookRequest(webhook=webhook), metadata=metadata)


def numbered(count):
    return [f"chunk-{n} " for n in range(count)]


async def test_the_posts_are_the_stream_with_token_and_authentication(gateway, stub, receiver):
    webhook = ir.Webhook(url=receiver.url, token="secret-token", auth_schemes=["Basic"], auth_credentials="secret-pw")
    streamed = await events_of(stub.Stream(ask("stream 30 0.005", webhook=webhook)))
    assert await receiver.until(ir.STATE_COMPLETED) == streamed
    assert receiver.most_at_once == 1
    sent = {(post.headers["X-A2A-Notification-Token"], post.headers["Authorization"]) for post in receiver.posts}
    assert sent == {("secret-token", "Basic secret-pw")}
    assert not any(b"secret-" in file.read_bytes() for file in gateway.directory.iterdir() if file.is_file())


async def test_a_failed_post_is_repeated_before_the_next(stub, receiver):
    receiver.statuses = [200, 200, 500, 404, 503, 200, 500, 500, 500]
    await stub.Send(ask("stream 5", webhook=ir.Webhook(url=receiver.url)))
    assert chunks(await receiver.until(ir.STATE_COMPLETED)) == numbered(5)


async def test_it_gives_up_and_goes_on_from_there_when_set_again(gateway, stub, receiver):
    receiver.status = 500
    task = await stub.Send(ask("stream 2", webhook=ir.Webhook(id="a", url=receiver.url)))
    await eventually(lambda: f"Gave up on a webhook of task {task.id}" in gateway.stdout + gateway.stderr)
    assert len(receiver.posts) == 4
    receiver.status = 200
    await create(stub, task, receiver.url, id="a", token="new")
    assert chunks(await receiver.until(ir.STATE_COMPLETED)) == numbered(2)
    assert receiver.posts[-1].headers["X-A2A-Notification-Token"] == "new"


async def test_a_receiver_that_hangs_delays_no_other(stub, receiver):
    async with Receiver() as hanging:
        hanging.open.clear()
        request = ask("hi", webhook=ir.Webhook(url=hanging.url))
        await asyncio.gather(*(stub.Send(request) for _ in range(POSTS_PER_RECEIVER + 5)))
        await eventually(lambda: hanging.at_once == POSTS_PER_RECEIVER)
        await stub.Send(ask("hi", webhook=ir.Webhook(url=receiver.url)))
        await receiver.until(ir.STATE_COMPLETED)
        assert hanging.most_at_once == POSTS_PER_RECEIVER


async def test_a_webhook_repeated_with_an_answer_is_one_webhook(stub, receiver):
    webhook = ir.Webhook(url=receiver.url)
    task = await stub.Send(ask("ask", webhook=webhook))
    await stub.Send(ask("blue", task_id=task.id, webhook=webhook))
    events = await receiver.until(ir.STATE_COMPLETED)
    assert chunks(events) == ["blue"]
    assert sum(event.status.status.state == ir.STATE_INPUT_REQUIRED for event in events) == 1
    assert len((await stub.ListWebhooks(bridge.TaskRef(task_id=task.id))).webhooks) == 1


async def test_create_get_list_delete(stub, receiver):
    task = await stub.Send(ask("ask"))
    kept, dropped = [await create(stub, task, f"{receiver.url}/{name}", id=name) for name in ("a", "b")]
    assert "push.max_per_task" in (await refusal_of(create(stub, task, receiver.url)))[1]["message"]
    assert list((await stub.ListWebhooks(bridge.TaskRef(task_id=task.id))).webhooks) == [kept, dropped]
    reference = bridge.WebhookRef(task_id=task.id, id="b")
    assert await stub.GetWebhook(reference) == dropped
    for _ in range(2):
        await stub.DeleteWebhook(reference)
    assert (await refusal_of(stub.GetWebhook(reference)))[1]["code"] == "webhook_not_found"

    await stub.Send(ask("blue", task_id=task.id))
    events = await receiver.until(ir.STATE_COMPLETED)
    assert {post.path for post in receiver.posts} == {"/hook/a"}
    assert not any(event.status.status.state == ir.STATE_INPUT_REQUIRED for event in events)


async def test_a_stranger_can_do_nothing(stub, receiver):
    task = await stub.Send(ask("ask", webhook=ir.Webhook(id="a", url=receiver.url)), metadata=[("authorization", "A")])
    stranger, reference = [("authorization", "B")], bridge.WebhookRef(task_id=task.id, id="a")
    for call in (
        create(stub, task, receiver.url, stranger),
        stub.GetWebhook(reference, metadata=stranger),
        stub.ListWebhooks(bridge.TaskRef(task_id=task.id), metadata=stranger),
        stub.DeleteWebhook(reference, metadata=stranger),
    ):
        assert (await refusal_of(call))[0] in (StatusCode.NOT_FOUND, StatusCode.PERMISSION_DENIED)


async def test_a_refused_url_starts_no_task(stub, bridge_peer, receiver, marker):
    webhook = ir.Webhook(url=f"https://localhost:{receiver.port}/hook")
    _, error = await refusal_of(stub.Send(ask(marker, webhook=webhook)))
    assert (error["code"], error["details"]) == ("url_not_allowed", '{"field":"url"}')
    assert (bridge_peer.deliveries(marker), receiver.connections) == (0, 0)


async def test_posts_survive_kill_9(gateway, stub, receiver):
    receiver.open.clear()
    await stub.Send(ask("stream 20", webhook=ir.Webhook(url=receiver.url)))
    await eventually(lambda: receiver.at_once)
    gateway.kill()
    receiver.open.set()
    await asyncio.to_thread(gateway.start)
    assert chunks(await receiver.until(ir.STATE_COMPLETED)) == numbered(20)


async def test_replicas_post_once_and_take_over(serve, bridge_peer, postgres, receiver):
    config = CONFIG.replace("timeout_seconds = 60", "timeout_seconds = 2")
    options = {"config": config, "grpc": True, "store": postgres, "env": SHARED}
    first, second = (serve(bridge_peer.urls["full"], **options) for _ in range(2))
    async with connect(first) as stub, connect(second) as other:
        task = await stub.Send(ask("stream 100 0.005", webhook=ir.Webhook(url=receiver.url), mode=ir.MODE_ASYNC))
        await create(other, task, receiver.url)  # the same webhook, which makes this replica look at every commit
        assert chunks(await receiver.until(ir.STATE_COMPLETED)) == numbered(100)
        assert receiver.most_at_once == 1

        await asyncio.to_thread(second.stop)
        receiver.posts.clear()
        receiver.open.clear()
        await stub.Send(ask("stream 5", webhook=ir.Webhook(url=receiver.url)))
        await eventually(lambda: receiver.at_once)
    first.kill()
    receiver.open.set()
    await asyncio.to_thread(second.start)
    assert chunks(await receiver.until(ir.STATE_COMPLETED)) == numbered(5)


async def test_an_a2a_caller_gets_pushes_of_an_acp_agents_task(serve, acp_peer, receiver):
    gateway = serve(f"lab=acp+{acp_peer.url}", config=CONFIG)
    message = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "stream 3"}]}
    push = {"url": receiver.url, "token": "t"}
    body = {"message": message, "configuration": {"taskPushNotificationConfig": push}}
    async with httpx.AsyncClient(trust_env=False, timeout=30) as http:
        response = await http.post(f"{gateway.url}/a2a/lab/message:send", json=body, headers={"A2A-Version": "1.0"})
    await eventually(lambda: receiver.posts and b"TASK_STATE_COMPLETED" in receiver.posts[-1].body)
    frames = [json_format.Parse(post.body, a2a_pb2.StreamResponse()) for post in receiver.posts]
    assert frames[0].task.id == frames[-1].status_update.task_id == response.json()["task"]["id"]
    assert [part.text for frame in frames for part in frame.artifact_update.artifact.parts][:3] == numbered(3)
