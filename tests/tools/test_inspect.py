import json

import httpx
import pytest

from tests.harness import Gateway, free_port
from tests.tools.scripted import scripted_agent


def findings(cli, *arguments):
    result = cli("inspect", *arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_each_advertised_interface_is_tried_and_no_task_starts(cli, a2a10_peer):
    before = a2a10_peer.deliveries("")
    found = findings(cli, a2a10_peer.url)
    assert found["protocol"] == "A2A 1.0 over JSONRPC"
    assert {(each["binding"], each["problem"]) for each in found["interfaces"]} == {
        ("JSONRPC", ""),
        ("HTTP+JSON", ""),
        ("GRPC", ""),
    }
    assert a2a10_peer.deliveries("") == before


def test_an_interface_that_does_not_answer_fails_it(cli):
    interfaces = [
        {"url": f"127.0.0.1:{free_port()}", "protocolBinding": "GRPC", "protocolVersion": "1.0"},
    ]
    with scripted_agent(card={"name": "half", "supportedInterfaces": interfaces}) as (url, _):
        result = cli("inspect", url.replace("acp+", "a2a+"))
    assert result.exit_code == 1
    assert "FAILS    A2A 1.0 GRPC" in result.stdout


def test_authentication_and_losses_come_from_the_agent(cli, a2a10_peer, novaos_peer):
    rich = findings(cli, f"{a2a10_peer.url}/rich")["agents"][0]
    assert rich["authentication"] and "unknown" not in str(rich["authentication"])
    assert "The extended card is out of reach." in rich["losses"]["ACP"]
    assert rich["losses"]["all"] == []
    assert "does not stream" in findings(cli, f"{a2a10_peer.url}/nostream")["agents"][0]["losses"]["all"][0]
    shown = cli("inspect", f"{novaos_peer.url}/skills").stdout
    for text in ("speaks NovaOS", "shout:", "Files and links are refused", f'url = "novaos+{novaos_peer.url}/skills"'):
        assert text in shown


def test_the_configuration_block_serves_as_it_is(cli, acp_peer):
    with Gateway(config=findings(cli, acp_peer.url)["configuration"]) as gateway:
        agents = httpx.get(f"{gateway.url}/agents", trust_env=False).json()["agents"]
    assert [agent["name"] for agent in agents] == ["lab", "shout"]


def test_a_private_card_needs_a_token_which_is_not_printed(cli, a2a10_peer):
    url, token = f"{a2a10_peer.url}/private", a2a10_peer.grant()
    refused = cli("inspect", url)
    assert (refused.exit_code, "--bearer" in refused.stderr) == (2, True)
    shown = cli("inspect", url, "--bearer", token)
    assert (shown.exit_code, token in shown.output, 'env = "LAB_TOKEN"' in shown.output) == (0, False, True)


@pytest.mark.parametrize("url", ["127.0.0.1:{}", "http://", "gopher://127.0.0.1:{}"])
def test_no_agent_is_exit_code_2(cli, url):
    assert cli("inspect", url.format(free_port())).exit_code == 2
