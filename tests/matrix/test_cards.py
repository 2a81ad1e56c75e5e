"""Cards behind a proxy that serves the gateway under a path prefix. The SDK calls every URL in them."""

from contextlib import asynccontextmanager

import aiohttp
import grpc
import httpx
import pytest
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory
from a2a.types import a2a_pb2 as pb
from aiohttp import web

from tests.harness import free_port
from tests.harness.process import http

PREFIX = "/team/agents"
CARD = ".well-known/agent-card.json"


@asynccontextmanager
async def proxy(port, gateway, **added):
    async def forward(request):
        headers = {name: value for name, value in request.headers.items() if name.lower() != "host"} | added
        url = f"{gateway.url}/{request.match_info['rest']}"
        async with session.request(request.method, url, headers=headers, data=await request.read()) as answer:
            return web.Response(status=answer.status, body=await answer.read(), content_type=answer.content_type)

    app = web.Application()
    app.router.add_route("*", PREFIX + "/{rest:.*}", forward)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    async with aiohttp.ClientSession() as session:
        yield
    await runner.cleanup()


async def check_every_url(public_url, name, gateway):
    async with httpx.AsyncClient(timeout=30) as client:
        wire = (await client.get(f"{public_url}/a2a/{name}/{CARD}")).json()
        card = await A2ACardResolver(client, f"{public_url}/a2a/{name}").get_agent_card()
        urls = {each["url"] for each in (wire, *wire["additionalInterfaces"], *wire["supportedInterfaces"])}
        assert (urls, len(card.supported_interfaces)) == ({f"{public_url}/a2a/{name}", gateway.grpc}, 6)
        for interface in card.supported_interfaces:
            async with grpc.aio.insecure_channel(gateway.grpc) as channel:
                config = ClientConfig(
                    httpx_client=client,
                    grpc_channel_factory=lambda _, channel=channel: channel,
                    supported_protocol_bindings=[interface.protocol_binding],
                )
                sdk = ClientFactory(config).create(pb.AgentCard(supported_interfaces=[interface]))
                message = pb.Message(message_id="m", role=pb.ROLE_USER, parts=[{"text": "say hi"}])
                (response,) = [each async for each in sdk.send_message(pb.SendMessageRequest(message=message))]
                assert response.task.artifacts[0].parts[0].text == "hi"


@pytest.fixture(scope="module")
def published(serve_module, acp_peer):
    port = free_port()
    url = f"http://127.0.0.1:{port}{PREFIX}"
    return port, url, serve_module(f"acp+{acp_peer.url}/solo", "--public-url", url, grpc=True)


async def test_under_a_public_url(published):
    port, url, gateway = published
    async with proxy(port, gateway):
        await check_every_url(url, "lab", gateway)


async def test_behind_a_trusted_proxy(gateway):
    port = free_port()
    told = {"X-Forwarded-Proto": "http", "X-Forwarded-Host": f"127.0.0.1:{port}", "X-Forwarded-Prefix": PREFIX}
    async with proxy(port, gateway, **told):
        await check_every_url(f"http://127.0.0.1:{port}{PREFIX}", "acp", gateway)


def test_a_url_that_lost_its_name_finds_a_sole_agent_but_never_a_default(published, gateway):
    assert http.get(f"{published[2].url}/a2a/{CARD}").json()["name"] == "lab"
    refused = http.get(f"{gateway.url}/a2a/{CARD}")
    assert (refused.status_code, "last slash" in refused.text) == (404, True)


@pytest.mark.parametrize("base", ["/1.0", "/a2a/acp/1.0"])
def test_a_strict_client_gets_only_the_fields_of_10(gateway, base):
    card = http.get(f"{gateway.url}{base}/{CARD}").json()
    assert card["name"] == "acp"
    assert card.keys() <= set(pb.AgentCard.DESCRIPTOR.fields_by_camelcase_name)


@pytest.mark.parametrize("path", [f"/a2a/acp/http/{CARD}", f"/a2a/acp/{CARD}?grpc=off"])
def test_a_client_that_wants_one_origin_gets_no_grpc(gateway, path):
    card = http.get(gateway.url + path).json()
    assert {each["url"] for each in card["supportedInterfaces"]} == {f"{gateway.url}/a2a/acp"}


def test_a_manifest_that_says_nothing_adds_no_extension(gateway):
    assert "extensions" not in http.get(f"{gateway.url}/a2a/acp/{CARD}").json()["capabilities"]
