"""The back by itself, against the SDK's server and against servers that behave as the SDK's does not."""

import json
from contextlib import AsyncExitStack
from uuid import uuid4

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from dragoman.adapter import Delivery, Endpoint, RemoteTask
from dragoman.config.settings import AgentSettings, Limits
from dragoman.errors import GatewayError
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.acp import adapter
from tests.acp.strategies import SESSION_ID, TASK_ID


@pytest.fixture
async def connect():
    """Makes a back for a URL, or for a server that answers everything with a handler."""
    async with AsyncExitStack() as stack:

        async def to(target):
            if callable(target):
                app = web.Application()
                app.router.add_route("*", "/{path:.*}", target)
                target = str((await stack.enter_async_context(TestServer(app))).make_url("/"))
            back = adapter.connect(Endpoint(target, "acp", None, AgentSettings(url=target), Limits()))
            stack.push_async_callback(back.close)
            return back

        yield to


async def send(back, text, agent="lab", **fields):
    request = ir.SendRequest(messages=[ir.Message(role=ir.ROLE_USER, parts=[ir.Part(text=text)])], **fields)
    delivery = Delivery(agent, request, ir.Task(), True, {}, "test", None)
    return [event async for batch in back.send(delivery) for event in batch]


async def test_a_message_closes_with_its_whole_artifact(connect, acp_peer):
    events = await send(await connect(acp_peer.url + "/"), "stream 2")
    updates = [event.artifact for event in events if event.HasField("artifact")]
    assert [([part.text for part in each.artifact.parts], each.append, each.last_chunk) for each in updates] == [
        (["chunk-0 "], False, False),
        (["chunk-1 "], True, False),
        (["chunk-0 ", "chunk-1 "], False, True),
    ]


async def test_a_finished_run_is_never_resumed(connect, acp_peer):
    back = await connect(acp_peer.url)
    run_id = (await send(back, "ask"))[0].task_id
    await send(back, "42", task_id=run_id)
    with pytest.raises(GatewayError) as refused:
        await send(back, "43", task_id=run_id)
    assert (refused.value.code, refused.value.maybe_delivered) == ("run_not_active", False)
    assert (await back.get(RemoteTask("lab", run_id, "", {}))).status.state == ir.STATE_COMPLETED


async def test_what_the_sdk_refuses(connect, acp_peer):
    back = await connect(acp_peer.url)
    finished = RemoteTask("lab", (await send(back, "hi"))[0].task_id, "", {})
    calls = {
        "agent_not_found": send(back, "hi", agent="nobody"),
        "run_not_found": back.get(RemoteTask("lab", str(uuid4()), "", {})),
        "run_not_active": back.cancel(finished),
        "invalid_request": send(back, "hi", agent=None),
    }
    for code, call in calls.items():
        with pytest.raises(GatewayError) as refused:
            await call
        assert (refused.value.code, refused.value.maybe_delivered) == (code, False)
    assert refused.value.message == "body.agent_name: Input should be a valid string"


async def test_survey_and_look_ups(connect, acp_peer):
    back = await connect(acp_peer.url)
    assert [(interface.protocol, interface.problem) for interface in await back.survey({})] == [("ACP", "")]
    last = (await send(back, "say hi"))[-1]
    task = await back.find_task(last.task_id, {})
    assert (task.agent, task.context_id) == ("lab", last.context_id)
    assert [message.parts[0].text for message in await back.find_thread(task.context_id, {})] == ["say hi", "hi"]
    assert [await back.find_task(str(uuid4()), {}), await back.find_thread("no uuid", {})] == [None, None]


async def test_a_server_that_pages(connect):
    names = [f"agent-{number}" for number in range(25)]

    async def ten_at_a_time(request):
        return web.json_response({"agents": [{"name": name} for name in names[int(request.query["offset"]) :][:10]]})

    assert [info.name for info in await (await connect(ten_at_a_time)).discover({})] == names


async def test_another_protocol_is_not_taken_for_acp(connect, a2a10_peer):
    with pytest.raises(GatewayError) as refused:
        await (await connect(a2a10_peer.url)).discover({})
    assert refused.value.code == "invalid_agent_response"


async def test_history_is_fetched_from_the_configured_server_alone(connect, acp_peer, marker):
    async def server(request):
        if request.path == f"/resources/{marker}":
            return web.json_response({"parts": [{"content": "kept here"}]})
        history = [f"{acp_peer.url}/resources/{marker}", f"{acp_peer.url}/bucket/{marker}"]
        return web.json_response({"id": SESSION_ID, "history": history})

    messages = await (await connect(server)).find_thread(SESSION_ID, {})
    assert [message.parts[0].text for message in messages] == ["kept here", "[This message is kept on another server.]"]
    assert marker not in str(acp_peer.requests())


async def test_a_run_in_place_of_a_stream(connect):
    async def server(request):
        return web.json_response({"run_id": TASK_ID, "status": "created"}, status=202)

    [event] = await send(await connect(server), "hi")
    assert (event.task_id, event.task.status.state) == (TASK_ID, ir.STATE_SUBMITTED)


@pytest.mark.parametrize(
    ("event", "code"),
    [
        ("nonsense", "invalid_agent_response"),
        ({"type": "run.completed"}, "invalid_agent_response"),
        ({"type": "message.part", "part": {"content": "!!", "content_encoding": "base64"}}, "invalid_agent_response"),
        ({"type": "error", "error": {"code": "server_error", "message": "no"}}, "upstream_error"),
    ],
)
async def test_a_stream_that_goes_wrong(connect, event, code):
    async def server(request):
        return web.Response(text=f"data: {json.dumps(event)}\n\n", content_type="text/event-stream")

    with pytest.raises(GatewayError) as broken:
        await send(await connect(server), "hi")
    assert (broken.value.code, broken.value.maybe_delivered) == (code, True)
