"""A gateway with a public URL and callers of its own, before an agent that activates an extension."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from dragoman.door.keys import hash_key, new_key

KEY = new_key()
PUBLIC_URL = "https://example.org/gateway"
MESSAGE = {"message": {"messageId": "m", "parts": [{"text": "hi"}]}}


class Agent(BaseHTTPRequestHandler):
    def do_GET(self):
        interface = {"url": "http://internal/", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
        self.answer({"name": "lab", "supportedInterfaces": [interface], "capabilities": {}, "skills": []})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = {"result": MESSAGE} if request["method"] == "SendMessage" else {"error": {"code": -32601}}
        self.answer({"jsonrpc": "2.0", "id": request["id"], **reply})

    def answer(self, document):
        self.send_response(200)
        self.send_header("A2A-Extensions", "urn:activated")
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def http(serve_module):
    with ThreadingHTTPServer(("127.0.0.1", 0), Agent) as agent:
        threading.Thread(target=agent.serve_forever, args=(0.05,), daemon=True).start()
        config = f'public_url = "{PUBLIC_URL}"\ncallers.app.api_key_hashes = ["{hash_key(KEY)}"]'
        gateway = serve_module(f"lab=a2a+http://127.0.0.1:{agent.server_port}", config=config)
        with httpx.Client(base_url=f"{gateway.url}/a2a/lab", timeout=30) as client:
            yield client
        agent.shutdown()


def test_the_card_is_public_and_tells_how_to_get_in(http):
    card = http.get("/.well-known/agent-card.json").json()
    assert {interface["url"] for interface in card["supportedInterfaces"]} == {f"{PUBLIC_URL}/a2a/lab"}
    assert card["security"] == [{"bearer": []}]


@pytest.mark.parametrize(("path", "version"), [("", "1.0"), ("/message:send", "1.0"), ("/v1/message:send", "0.3")])
def test_a_stranger_gets_401_with_a_challenge(http, path, version):
    response = http.post(path, json=MESSAGE, headers={"A2A-Version": version})
    assert (response.status_code, response.headers["A2A-Version"]) == (401, version)
    assert response.headers["WWW-Authenticate"].startswith("Bearer")


@pytest.mark.parametrize(
    ("method", "version", "header"),
    [("SendMessage", "1.0", "A2A-Extensions"), ("message/send", "0.3", "X-A2A-Extensions")],
)
def test_activated_extensions_come_back_in_the_callers_header(http, method, version, header):
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": MESSAGE}
    headers = {"A2A-Version": version, "Authorization": f"Bearer {KEY}", header: "urn:activated, urn:ignored"}
    assert http.post("", json=body, headers=headers).headers[header] == "urn:activated"
