"""Damaged requests for every operation of every front: each is answered, and none is the gateway's own fault."""

import asyncio
import json
from urllib.parse import quote

import aiohttp
import grpc
import pytest
from google.protobuf import json_format
from google.protobuf.message_factory import GetMessageClass

from tests.door.fronts import FRONTS
from tests.faults.mutation import KEYS, ODD_VALUES, damage_bytes, damage_json, rounds
from tests.faults.requests import FILE, HTTP_REQUESTS
from tests.harness.acp_calls import run

HEADERS = ("Idempotency-Key", "A2A-Version", "A2A-Extensions", "X-MPL-SType", "X-MPL-Profile", "X-MPL-Sem-Hash")
HEADERS += ("MCP-Protocol-Version", "Mcp-Name", "traceparent", "Content-Type", "Content-Encoding", "Accept")
GREETINGS = {
    "mcp": [
        {"jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": {}},
        {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": "2025-06-18"}},
        {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}},
    ],
    "mpl": [{"type": "client_hello", "stypes": ["org.dragoman.Untyped.v1"], "qom_profiles": ["qom-basic"]}],
}


@pytest.fixture(scope="module")
def gateway(serve_module, a2a10_peer):
    return serve_module(f"lab=a2a+{a2a10_peer.url}/jsonrpc", grpc=True)


def valid_requests(gateway, name):
    """What the front's caller would send for each operation that it has, and its headers."""
    front, recorded = FRONTS[name](gateway, "lab", {}), []
    if name == "mpl-websocket":
        front.deliver = lambda envelope: recorded.append(("", "", envelope))
    front.request = front.call = lambda *request: recorded.append((*request, None)[:3])
    paused = run(gateway.url, "ask").json()
    task, thread = paused["run_id"], paused["session_id"]
    on_task = ("get", "events", "cancel", "subscribe", "get_webhook", "delete_webhook", "list_webhooks")
    operations = [("send", "echo"), ("send", "echo", thread), ("send", "ask", None, task), ("stream", "echo", None)]
    operations += [("refer", "echo", task), ("session", thread), ("tasks", thread), ("create_webhook", task, "no URL")]
    for operation, *arguments in [*operations, *((each, task) for each in on_task)]:
        if hasattr(front, operation):
            getattr(front, operation)(*arguments)
    path, headers, make = HTTP_REQUESTS.get(name.removesuffix("-websocket"), (None, {}, None))
    if make:
        rich = [make("echo", data={"a": [1.5]}, file=FILE)] * 5 + GREETINGS.get(name.removesuffix("-websocket"), [])
        recorded += [("POST", path, body) for body in rich]
    return recorded, front.headers | headers


def odd_text(chance):
    return chance.choice(ODD_VALUES).strip('"')[:600].replace("\\u0000", "\0")


def blames_the_agent(text):
    """An SDK fails on some valid requests, such as deep ones, and A2A's status for that is 500."""
    return "upstream_error" in text


def is_our_fault(text):
    return "internal_error" in text or "Internal Server Error" in text


@pytest.mark.parametrize("name", HTTP_REQUESTS)
async def test_http(gateway, name):
    requests, own_headers = valid_requests(gateway, name)
    statuses = set()
    async with aiohttp.ClientSession(gateway.url, timeout=aiohttp.ClientTimeout(total=20)) as http:
        for chance in rounds(300, name):
            method, path, body = chance.choice(requests)
            headers, content = dict(own_headers), json.dumps(body).encode() if body else None
            if chance.random() < 0.15:
                headers[chance.choice(HEADERS)] = odd_text(chance).replace("\0", "")
            elif content:
                content = damage_json(chance, content)
            elif chance.random() < 0.5:
                path += f"{'&' if '?' in path else '?'}{chance.choice(KEYS)}={quote(odd_text(chance))}"
            else:
                path = "/" + quote(damage_bytes(chance, path.encode()).lstrip(b"/"), safe="/:?=")
            async with http.request(method, path, data=content, headers=headers) as response:
                stays_open = "subscribe" in f"{path}{content}".lower() and response.content_type == "text/event-stream"
                text = (await (response.content.readany() if stays_open else response.read())).decode(errors="replace")
            statuses.add(response.status)
            ours = is_our_fault(text) or (response.status == 500 and not blames_the_agent(text))
            assert not ours, (path, headers, (content or b"")[:2000], text)
    assert 200 in statuses


@pytest.mark.parametrize("name", [name for name in FRONTS if name.endswith(("grpc", "bridge"))])
async def test_grpc(gateway, name):
    requests, _ = valid_requests(gateway, name)
    codes = set()
    async with grpc.aio.insecure_channel(gateway.grpc, [("grpc.enable_http_proxy", 0)]) as channel:
        for chance in rounds(300, name):
            service, method, fields = chance.choice(requests)
            kind = GetMessageClass(service.methods_by_name[method].input_type)
            data = damage_bytes(chance, json_format.ParseDict(fields, kind()).SerializeToString())
            call = channel.unary_stream(f"/{service.full_name}/{method}")(data, timeout=20)
            try:
                await call.read()
                codes.add(grpc.StatusCode.OK)
                call.cancel()
            except grpc.aio.AioRpcError as error:
                assert error.code().name not in ("UNKNOWN", "DEADLINE_EXCEEDED"), (method, data, error.details())
                assert not is_our_fault(str(error.trailing_metadata())), (method, data)
    assert grpc.StatusCode.OK in codes


async def test_the_mpl_socket(gateway):
    requests, _ = valid_requests(gateway, "mpl-websocket")
    async with aiohttp.ClientSession(gateway.url) as http:
        for chance in rounds(100, "socket"):
            content = damage_json(chance, json.dumps(chance.choice(requests)[2]).encode())
            async with http.ws_connect("/mpl/lab/ws") as socket, asyncio.timeout(20):
                await socket.send_bytes(content)
                assert not is_our_fault(str((await socket.receive()).data)), content[:2000]


def test_nothing_was_logged_with_a_traceback(gateway):
    assert [line for line in gateway.stderr.splitlines() if "traceback" in line.lower()] == []
