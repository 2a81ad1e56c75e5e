"""All six fronts, called with the a2a-sdk 1.x client."""

import json
from contextlib import aclosing
from uuid import uuid4

import grpc
import httpx
import pytest
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory
from a2a.types import a2a_pb2 as pb
from a2a.utils import errors
from google.protobuf.json_format import MessageToDict

from tests.harness import eventually

FRONTS = [(version, binding) for version in ("1.0", "0.3") for binding in ("JSONRPC", "HTTP+JSON", "GRPC")]


@pytest.fixture(params=FRONTS, ids="-".join)
def front(request):
    return request.param


@pytest.fixture
async def client(gateway, front):
    http = httpx.AsyncClient(timeout=30, verify=False)
    card = await A2ACardResolver(http, f"{gateway.url}/a2a/lab").get_agent_card()
    (interface,) = [
        found for found in card.supported_interfaces if (found.protocol_version, found.protocol_binding) == front
    ]
    del card.supported_interfaces[:]
    card.supported_interfaces.append(interface)
    config = ClientConfig(
        httpx_client=http, grpc_channel_factory=grpc.aio.insecure_channel, supported_protocol_bindings=[front[1]]
    )
    async with aclosing(http), ClientFactory(config).create(card) as connected:
        yield connected


def request_of(*parts, configuration=None, **fields):
    parts = [{"text": part} if isinstance(part, str) else part for part in parts]
    message = pb.Message(message_id=str(uuid4()), role=pb.ROLE_USER, parts=parts, **fields)
    return pb.SendMessageRequest(message=message, configuration=configuration)


async def stream(client, *parts, **fields):
    return [frame async for frame in client.send_message(request_of(*parts, **fields))]


async def send(client, *parts, **fields):
    client._config.streaming = False
    try:
        (response,) = await stream(client, *parts, **fields)
    finally:
        client._config.streaming = True
    return response


def text_of(*holders):
    return "".join(part.text for holder in holders for part in holder.parts)


async def test_every_kind_of_part_comes_back(client):
    parts = [
        pb.Part(text="echo é\n😀", metadata={"why": "because"}),
        pb.Part(raw=bytes(range(256)), media_type="image/png", filename="a.png"),
        pb.Part(url="https://example.org/a.pdf", media_type="application/pdf", filename="a.pdf"),
        pb.Part(data={"struct_value": {"fields": {"share": {"number_value": 0.5}}}}),
    ]
    task = (await send(client, *parts)).task
    assert task.status.state == pb.TASK_STATE_COMPLETED
    assert list(task.artifacts[0].parts) == parts
    assert list(task.history[0].parts) == parts
    assert MessageToDict(task.metadata)["dragoman"]["inputHash"].startswith("b3:")


async def test_a_stream_is_a_task_and_then_its_updates(client):
    first, *updates, last = await stream(client, "stream 3")
    assert first.task.status.state == pb.TASK_STATE_SUBMITTED
    assert text_of(*(update.artifact_update.artifact for update in updates)) == "chunk-0 chunk-1 chunk-2 "
    assert (last.status_update.task_id, last.status_update.status.state) == (first.task.id, pb.TASK_STATE_COMPLETED)
    assert MessageToDict(last.status_update.metadata)["dragoman"].keys() == {"inputHash", "outputHash"}


async def test_a_bare_reply_stays_a_message(client):
    assert text_of((await send(client, "bare")).message) == "bare reply"


async def test_a_pause_is_answered(client, marker):
    paused = (await send(client, "ask", context_id=marker)).task
    assert (paused.status.state, paused.context_id) == (pb.TASK_STATE_INPUT_REQUIRED, marker)
    first, *_, last = await stream(client, "42", task_id=paused.id, context_id=marker)
    assert (first.task.id, last.status_update.status.state) == (paused.id, pb.TASK_STATE_COMPLETED)

    task = await client.get_task(pb.GetTaskRequest(id=paused.id))
    assert text_of(*task.artifacts) == "42"
    assert [text_of(message) for message in task.history] == ["ask", "what is your answer?", "42"]
    assert text_of(*(await client.get_task(pb.GetTaskRequest(id=paused.id, history_length=1))).history) == "42"


async def test_a_failure_is_a_task(client):
    task = (await send(client, "fail")).task
    assert (task.status.state, text_of(task.status.message)) == (pb.TASK_STATE_FAILED, "failed on request")
    assert MessageToDict(task.metadata)["dragoman"]["error"]["code"] == "run_failed"


async def test_a_subscriber_gets_the_rest(client, a2a10_peer, marker):
    task = (await send(client, f"hold {marker}", configuration={"return_immediately": True})).task
    frames = client.subscribe(pb.SubscribeToTaskRequest(id=task.id))
    snapshot = (await anext(frames)).task
    a2a10_peer.release(marker)
    rest = [frame async for frame in frames]
    assert text_of(*snapshot.artifacts, *(frame.artifact_update.artifact for frame in rest)) == "before after"
    assert rest[-1].status_update.status.state == pb.TASK_STATE_COMPLETED


async def test_cancel_and_what_an_ended_task_refuses(client):
    task = (await send(client, "sleep 60", configuration={"return_immediately": True})).task
    assert (await client.cancel_task(pb.CancelTaskRequest(id=task.id))).status.state == pb.TASK_STATE_CANCELED
    with pytest.raises(errors.TaskNotCancelableError):
        await client.cancel_task(pb.CancelTaskRequest(id=task.id))
    with pytest.raises(errors.UnsupportedOperationError):
        await send(client, "more", task_id=task.id)
    with pytest.raises(errors.UnsupportedOperationError):
        await anext(client.subscribe(pb.SubscribeToTaskRequest(id=task.id)))
    with pytest.raises(errors.TaskNotFoundError):
        await client.get_task(pb.GetTaskRequest(id="no-such-task"))
    with pytest.raises(errors.TaskNotFoundError):
        await stream(client, "more", task_id="no-such-task")


@pytest.mark.parametrize("front", FRONTS[:3], ids="-".join)
async def test_listing_filters_and_pages(client, marker):
    tasks = [(await send(client, text, context_id=marker)).task for text in ("say a", "fail", "say c")]

    async def listed(**fields):
        return await client.list_tasks(pb.ListTasksRequest(context_id=marker, **fields))

    first = await listed(page_size=2, history_length=0)
    last = await listed(page_size=2, page_token=first.next_page_token, include_artifacts=True)
    assert [task.id for task in (*first.tasks, *last.tasks)] == [task.id for task in reversed(tasks)]
    assert (first.total_size, last.next_page_token) == (3, "")
    assert not first.tasks[0].artifacts and not first.tasks[0].history
    assert text_of(*last.tasks[0].artifacts) == "a"
    assert [task.id for task in (await listed(status=pb.TASK_STATE_FAILED)).tasks] == [tasks[1].id]
    assert len((await listed(status_timestamp_after=tasks[1].status.timestamp)).tasks) == 2
    for wrong in ({"page_size": 101}, {"page_token": "made-up"}, {"history_length": -1}):
        with pytest.raises(errors.InvalidParamsError):
            await listed(**wrong)


async def test_webhooks(client, front, receiver, marker):
    task = (await send(client, "ask")).task
    config = pb.TaskPushNotificationConfig(
        task_id=task.id,
        id="mine",
        url=f"{receiver.url}/{marker}",
        token="token",
        authentication={"scheme": "Bearer", "credentials": "secret"},
    )
    address, listing = {"task_id": task.id, "id": "mine"}, pb.ListTaskPushNotificationConfigsRequest(task_id=task.id)
    created = await client.create_task_push_notification_config(config)
    assert (created.task_id, created.id, created.url) == (task.id, "mine", config.url)
    assert await client.get_task_push_notification_config(pb.GetTaskPushNotificationConfigRequest(**address)) == created
    assert list((await client.list_task_push_notification_configs(listing)).configs) == [created]

    await send(client, "42", task_id=task.id)
    _, headers, body = await eventually(
        lambda: next(
            (post for post in receiver.posts if marker in post[0] and "completed" in str(post[2]).lower()), None
        )
    )
    assert (headers["Authorization"], headers["X-A2A-Notification-Token"]) == ("Bearer secret", "token")
    assert (body["statusUpdate"]["taskId"] if front[0] == "1.0" else body["id"]) == task.id

    await client.delete_task_push_notification_config(pb.DeleteTaskPushNotificationConfigRequest(**address))
    assert not (await client.list_task_push_notification_configs(listing)).configs


async def test_a_webhook_can_come_with_the_message(client, receiver, marker):
    await send(client, "say hi", configuration={"task_push_notification_config": {"url": f"{receiver.url}/{marker}"}})
    assert await eventually(
        lambda: any(marker in path and '"hi"' in json.dumps(body) for path, _, body in receiver.posts)
    )


async def test_the_extended_card_points_at_the_gateway(client, gateway):
    card = await client.get_extended_agent_card(pb.GetExtendedAgentCardRequest())
    assert "secret" in [skill.id for skill in card.skills]
    assert {interface.url for interface in card.supported_interfaces} == {f"{gateway.url}/a2a/lab", gateway.grpc}
    assert card.security_schemes and card.security_requirements
