"""The ACP client, through a gateway process, to each of the six kinds of A2A agent."""

import pytest
from acp_sdk.client import Client
from acp_sdk.models import Message, MessageAwaitResume, MessagePart

from tests.harness import eventually

AGENTS = [f"{kind}-{path}" for kind in ("a2a10", "a2a03") for path in ("jsonrpc", "rest", "grpc", "nostream")]


@pytest.fixture(scope="module")
def peers(a2a10_peer, a2a03_peer):
    return {"a2a10": a2a10_peer, "a2a03": a2a03_peer}


@pytest.fixture(scope="module")
def gateway(serve_module, peers):
    return serve_module(*(f"{name}={peers[name[:5]].url}/{name[6:]}" for name in AGENTS))


@pytest.fixture(params=AGENTS)
def agent(request):
    return request.param


@pytest.fixture
async def client(gateway):
    async with Client(base_url=gateway.url) as client:
        yield client


async def test_a_stream_has_each_chunk_once(client, agent):
    events = [event async for event in client.run_stream("stream 3 0.02", agent=agent)]
    chunks = [event.part.content for event in events if event.type == "message.part"]
    assert ("".join(chunks), events[-1].type) == ("chunk-0 chunk-1 chunk-2 ", "run.completed")


async def test_a_session_keeps_its_context_through_a_pause(client, agent):
    async with client.session() as session:
        paused = await session.run_sync("ask", agent=agent)
        answer = MessageAwaitResume(message=Message(parts=[MessagePart(content="blue")]))
        done = await session.run_resume_sync(answer, run_id=paused.run_id)
        later = await session.run_sync("turns", agent=agent)
    assert (paused.status, str(done.output[0])) == ("awaiting", "blue")
    assert int(str(later.output[0])) > 1


async def test_cancel(client, agent, peers, marker):
    run = await client.run_async(f"sleep 60 {marker}", agent=agent)
    await client.run_cancel(run_id=run.run_id)

    async def cancelled():
        return (await client.run_status(run_id=run.run_id)).status == "cancelled"

    await eventually(cancelled)
    assert peers[agent[:5]].cancels(marker) == 1
