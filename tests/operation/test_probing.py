"""A URL without a prefix, on a server that has an A2A agent at its root and something else at the URL's path."""

import pytest

from dragoman import Client
from dragoman.demo.agent import sample_agents


async def test_an_acp_server_is_not_taken_for_the_agent_at_the_root():
    async with sample_agents() as urls, Client(f"{urls['echo']}/acp") as client:
        assert (await client.send("hi")).text == "HI"


async def test_the_agent_at_the_root_serves_a_path_where_nothing_else_answers():
    async with sample_agents() as urls, Client(f"{urls['echo']}/anything") as client:
        assert (await client.send("hi")).text == "You said: hi"


@pytest.mark.parametrize(("path", "protocol"), [("/mcp", "MCP"), ("/mpl/lab", "MPL"), ("/a2a/lab", "A2A"), ("", "A2A")])
async def test_each_path_of_a_gateway_is_taken_for_its_own_protocol(serve, a2a10_peer, path, protocol):
    gateway = serve(f"lab=a2a+{a2a10_peer.url}/jsonrpc")
    async with Client(gateway.url + path) as client:
        assert (await client.describe()).protocol.startswith(protocol)
