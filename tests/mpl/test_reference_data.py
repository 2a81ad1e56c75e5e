"""MPL's own registry, and what its SDKs were seen to send."""

import json
import re

import pytest
import websockets

from dragoman.hashing import semantic_hash
from tests.contracts.registries import json_lines, samples
from tests.harness.process import http
from tests.mpl.callers import a2a, acp_run
from tests.mpl.peer import send

EVENT = "org.calendar.Event.v1"


@pytest.fixture(scope="module")
def gateway(serve_module, shared, a2a10_peer):
    url = f"a2a+{a2a10_peer.url}/jsonrpc"
    config = f'agents.lab.url = "{url}"\nagents.calendar = {{ url = "{url}", input = "{EVENT}", output = "{EVENT}" }}'
    return serve_module("--registry", shared / "data/mpl/registry", config=config)


@pytest.fixture(scope="module")
def captures(shared):
    captures = json_lines(shared / "data/mpl/client-captures.jsonl")
    assert len(captures) == 77
    return captures


CALLERS = {
    "acp": lambda gateway, stype, payload: acp_run(
        gateway,
        "lab",
        {"content": json.dumps(payload), "content_type": "application/json"},
        headers={"X-MPL-SType": stype},
    ),
    "a2a": lambda gateway, stype, payload: a2a(gateway, "lab", {"data": payload, "metadata": {"stype": stype}}),
    "mpl": lambda gateway, stype, payload: send(gateway, "lab", payload, stype),
}


@pytest.mark.parametrize("caller", CALLERS)
def test_examples_pass_and_negatives_fail(gateway, shared, caller):
    examples, negatives = (samples(shared / "data/mpl/registry", kind) for kind in ("examples", "negative"))
    assert (len(examples), len(negatives)) == (8, 5)
    for stype, payload in examples:
        headers = CALLERS[caller](gateway, stype, payload).headers
        assert headers["X-MPL-QoM-Result"] == "pass"
        assert headers["X-MPL-Request-Hash"] == headers["X-MPL-Sem-Hash"] == semantic_hash(payload)
    for stype, payload in negatives:
        response = CALLERS[caller](gateway, stype, payload)
        assert response.headers["X-MPL-QoM-Result"] == "fail"
        assert "E-SCHEMA-FIDELITY" in response.text
        assert "validation_errors" in response.text


def assert_accepted(sent, reply):
    """Holds a reply to what the client that sent this would read from it."""
    if sent.get("type") == "ai-alpn-hello":
        assert (reply["type"], reply["common_stypes"]) == ("ai-alpn-select", sent["stypes"])
    elif "jsonrpc" in sent:
        assert "error" not in reply
        assert (reply["id"], reply["result"]) == (sent["id"], sent["params"]["arguments"])
    elif "payload" not in sent:
        assert reply == sent
    elif "title" in sent["payload"]:
        assert (reply["id"], reply["stype"], reply["payload"]) == (sent["id"], EVENT, sent["payload"])
        assert reply["sem_hash"] == semantic_hash(reply["payload"])
    else:  # it probes the rules of hashing, and is no event: the hash must hold, and the schema must not
        assert (reply["id"], reply["payload"]["error"]["code"]) == (sent["id"], "E-SCHEMA-FIDELITY")
        assert "stype" not in reply


def test_every_captured_http_request(gateway, captures):
    requests = [each["request"] for capture in captures for each in capture["exchanges"] if "request" in each]
    assert requests
    for request in requests:
        url = f"{gateway.url}/mpl/calendar{re.sub('^/agents/cal', '', request['path'])}"
        response = http.request(request["method"], url, headers=request["headers"], content=request["body"].encode())
        assert (response.status_code, response.headers["Content-Type"]) == (200, "application/json")
        assert response.headers.get("X-MPL-QoM-Result", "pass") == "pass"
        if request["body"]:
            assert_accepted(json.loads(request["body"]), response.json())
        else:
            assert "version" in response.json()


async def test_every_captured_websocket(gateway, captures):
    sessions = [capture["exchanges"] for capture in captures if any("ws_open" in each for each in capture["exchanges"])]
    assert sessions
    for opening, *frames in sessions:
        url = f"ws://127.0.0.1:{gateway.port}/mpl/calendar{opening['ws_open']['path']}"
        async with websockets.connect(url, proxy=None) as socket:
            for frame in frames:
                await socket.send(frame["ws_sent"])
                reply = await socket.recv()
                assert isinstance(reply, str)
                assert_accepted(json.loads(frame["ws_sent"]), json.loads(reply))
