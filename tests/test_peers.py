"""Each lab agent, called directly. When these fail, the fault is not the gateway's."""

import json
from contextlib import asynccontextmanager
from uuid import uuid4

import acp_sdk.client
import grpc
import httpx
import mcp
import psycopg
import pytest
from a2a.client import ClientConfig, create_client
from a2a.types import a2a_pb2 as pb
from acp_sdk.models import Message, MessageAwaitResume, MessagePart

from tests.harness import eventually
from tests.peers import lab

A2A_AGENTS = [
    *((kind, f"/{variant}") for kind in ("a2a10", "a2a03") for variant in ("jsonrpc", "rest", "grpc")),
    ("novaos", ""),
]


@pytest.fixture
def peer(request, kind):
    return request.getfixturevalue(f"{kind}_peer")


@asynccontextmanager
async def a2a_client(url):
    config = ClientConfig(
        httpx_client=httpx.AsyncClient(timeout=30),
        grpc_channel_factory=grpc.aio.insecure_channel,
        supported_protocol_bindings=["JSONRPC", "HTTP+JSON", "GRPC"],
    )
    async with await create_client(url, config) as client:
        yield client


def send(client, text, **fields):
    message = pb.Message(message_id=str(uuid4()), role=pb.ROLE_USER, parts=[{"text": text}], **fields)
    return client.send_message(pb.SendMessageRequest(message=message))


def task_id_of(frame):
    return frame.task.id or frame.status_update.task_id or frame.artifact_update.task_id


async def run(client, text, **fields):
    frames = [frame async for frame in send(client, text, **fields)]
    return await client.get_task(pb.GetTaskRequest(id=task_id_of(frames[0])))


def text_of(task):
    return "".join(part.text for artifact in task.artifacts for part in artifact.parts)


@pytest.mark.parametrize(("kind", "path"), A2A_AGENTS)
async def test_a2a_agent(peer, path, marker):
    async with a2a_client(peer.url + path) as client:
        assert text_of(await run(client, "stream 2")) == "chunk-0 chunk-1 "
        assert text_of(await run(client, "interleave")) == "a1 a2 b1 b2 "
        assert text_of(await run(client, "progress")) == "done"
        assert (await run(client, "file")).artifacts[0].parts[0].raw == lab.FILE_BYTES
        assert (await run(client, "fail")).status.state == pb.TASK_STATE_FAILED
        assert json.loads(text_of(await run(client, "whoami")))["headers"]["a2a-version"]

        paused = await run(client, "ask")
        assert paused.status.state == pb.TASK_STATE_INPUT_REQUIRED
        assert text_of(await run(client, "42", task_id=paused.id, context_id=paused.context_id)) == "42"

        frames = send(client, f"sleep 60 {marker}")
        await client.cancel_task(pb.CancelTaskRequest(id=task_id_of(await anext(frames))))
        await frames.aclose()
        assert (peer.deliveries(marker), peer.cancels(marker)) == (1, 1)


@pytest.mark.parametrize("kind", ["a2a10", "a2a03", "novaos"])
async def test_agent_with_several_skills_needs_one_named(peer):
    async with a2a_client(f"{peer.url}/skills") as client:
        client._config.streaming = False
        assert (await run(client, "hi")).status.state == pb.TASK_STATE_REJECTED
        assert text_of(await run(client, "hi", metadata={"skillId": "shout"})) == "HI"


async def test_acp_agent(acp_peer, marker):
    async with acp_sdk.client.Client(base_url=acp_peer.url) as client, client.session() as session:
        assert [agent.name async for agent in client.agents()] == ["lab", "shout"]
        assert str((await session.run_sync("stream 2", agent="lab")).output[0]) == "chunk-0 chunk-1 "
        assert str((await session.run_sync("turns", agent="lab")).output[0]) == "2"
        assert (await client.run_sync("cite", agent="lab")).output[0].parts[2].metadata.kind == "citation"
        assert (await client.run_sync("fail", agent="lab")).error.message == lab.FAILURE

        paused = await client.run_sync("ask", agent="lab")
        answer = MessageAwaitResume(message=Message(parts=[MessagePart(content="42")]))
        events = [event async for event in client.run_resume_stream(answer, run_id=paused.run_id)]
        assert str(events[-1].run.output[0]) == "42"

        async for event in client.run_stream(f"hold {marker}", agent="lab"):
            if event.type == "message.part":
                acp_peer.release(marker)
        assert str(event.run.output[0]) == "before after"

        sleeping = await client.run_async(f"sleep 60 {marker}", agent="lab")
        await eventually(lambda: acp_peer.deliveries(marker) == 2)
        await client.run_cancel(run_id=sleeping.run_id)
        assert acp_peer.cancels(marker) == 1


@pytest.mark.parametrize("path", ["/mcp", "/json/mcp"])
async def test_mcp_server(mcp_peer, path):
    async with mcp.Client(mcp_peer.url + path) as client:
        assert (await client.call_tool("lab", {"text": "stream 2"})).content[0].text == "chunk-0 chunk-1 "
        assert json.loads((await client.call_tool("lab", {"text": "whoami"})).content[0].text)["headers"]["host"]
        assert (await client.call_tool("lab", {"text": "file"})).content[0].resource.mime_type == lab.FILE_TYPE
        assert (await client.call_tool("add", {"a": 1, "b": 2})).structured_content == {"total": 3}
        assert (await client.call_tool("image")).content[0].mime_type == "image/png"
        assert (await client.call_tool("fail")).is_error


def test_bearer_variant_follows_its_tokens(acp_peer):
    def status(token):
        return httpx.get(
            f"{acp_peer.url}/bearer/runs/{uuid4()}", headers={"Authorization": f"Bearer {token}"}
        ).status_code

    token = acp_peer.grant()
    assert (status(token), status("other")) == (404, 401)
    acp_peer.revoke(token)
    assert status(token) == 401


def test_postgres_keeps_a_database_over_a_restart(postgres_cluster):
    with postgres_cluster.database() as url:
        with psycopg.connect(url) as connection:
            connection.execute("CREATE TABLE kept AS SELECT 7 AS n")
        postgres_cluster.restart()
        with psycopg.connect(url) as connection:
            assert connection.execute("SELECT n FROM kept").fetchall() == [(7,)]
