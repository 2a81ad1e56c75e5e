"""An agent that breaks is an `ACPError` for the caller: never a hang, and never a success."""

import asyncio

import pytest
from acp_sdk import ACPError
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.acp.conftest import sdk_client
from tests.acp.reading import gather, transcript
from tests.harness import Peer

CARD = {"name": "lab", "description": "", "version": "1", "skills": [], "capabilities": {"streaming": True}}


async def test_an_agent_that_answers_nonsense(serve):
    async def agent(request):
        if request.path == "/agents":
            return web.json_response({"agents": [{"name": "lab"}]})
        if request.method == "GET":
            interface = {"url": str(request.url.origin()), "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
            return web.json_response(CARD | {"supportedInterfaces": [interface]})
        return web.Response(text="<h1>It works!</h1>", content_type="text/html")

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", agent)
    async with TestServer(app) as server:
        gateway = await asyncio.to_thread(serve, *(f"{name}={name}+{server.make_url('')}" for name in ("a2a", "acp")))
        async with sdk_client(gateway.url) as client:
            for name in ("a2a", "acp"):
                for call in (client.run_sync("hi", agent=name), gather(client.run_stream("hi", agent=name))):
                    with pytest.raises(ACPError) as raised:
                        await call
                    assert raised.value.error.data.code == "invalid_agent_response"
                    assert raised.value.error.data.reference


@pytest.mark.parametrize(("kind", "url"), [("a2a10", "a2a+{}/jsonrpc"), ("acp", "acp+{}/solo")])
async def test_an_agent_that_dies_in_mid_stream(serve, kind, url, marker):
    with Peer(kind) as peer:
        gateway = serve(config=f'agents.lab = {{ url = "{url.format(peer.url)}", rejoin_seconds = 0.3 }}')
        async with sdk_client(gateway.url) as client:
            events = []
            with pytest.raises(ACPError) as raised:
                async for event in client.run_stream(f"hold {marker}", agent="lab"):
                    events.append(event)
                    if event.type == "message.part":
                        peer.kill()
            assert transcript(events)[-1] == "before "
            run = await client.run_status(run_id=events[0].run.run_id)
            assert (run.status, run.error.message) == ("failed", raised.value.error.message)
