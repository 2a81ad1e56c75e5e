"""A request as people really send it gives the agent the same message as a clean one."""

import gzip
import json
from codecs import BOM_UTF8

import pytest

from tests.faults.requests import FILE, HTTP_REQUESTS
from tests.harness import Gateway
from tests.harness.process import http

OPTIONAL = ("metadata", "contextId", "taskId", "session_id", "profile", "_meta")


@pytest.fixture(scope="module")
def gateway(a2a10_peer):
    gateway = Gateway(config="")
    gateway.config_path.write_bytes(BOM_UTF8 + f'[agents.lab]\r\nurl = "{a2a10_peer.url}/jsonrpc"\r\n'.encode())
    with gateway:
        yield gateway


def with_members(value, members, within=("params", "message")):
    """Adds members to the request and to the objects that wrap its content."""
    inner = {name: with_members(each, members) for name, each in value.items() if name in within and type(each) is dict}
    return members | value | inner


def variations(make, text):
    clean = make(text, file=FILE)
    body = json.dumps(clean).encode()
    types = ("application/json; charset=UTF-8", "APPLICATION/JSON", "application/a2a+json", "text/json")
    return {
        "clean": (body, "", {"Content-Type": "application/json"}),
        "no type": (body, "", {}),
        **{name: (body, "", {"Content-Type": name}) for name in types},
        "trailing slash": (body, "/", {}),
        "gzip": (gzip.compress(body), "", {"Content-Encoding": "gzip"}),
        "chunked": (iter([body[:9], body[9:]]), "", {}),
        "saved on Windows": (BOM_UTF8 + json.dumps(clean, indent=2).replace("\n", "\r\n").encode() + b"\r\n", "", {}),
        "unescaped": (json.dumps(clean, ensure_ascii=False).encode(), "", {}),
        "URL-safe": (json.dumps(make(text, file=FILE.replace("+", "-").replace("/", "_"))), "", {}),
        "unpadded": (json.dumps(make(text, file=FILE.rstrip("="))), "", {}),
        "nulls": (json.dumps(with_members(clean, dict.fromkeys(OPTIONAL))), "", {}),
        "unknown fields": (json.dumps(with_members(clean, {"fromTheFuture": {"a": [1]}})), "", {}),
    }


@pytest.mark.parametrize("front", HTTP_REQUESTS)
def test_each_variation_gives_the_same_parts_and_hashes(gateway, a2a10_peer, front, marker):
    path, headers, make = HTTP_REQUESTS[front]
    results = {}
    for name, (content, suffix, more) in variations(make, f"echo {marker} é 😀").items():
        response = http.post(gateway.url + path + suffix, content=content, headers=headers | more)
        assert "X-MPL-Sem-Hash" in response.headers, (name, response.text)
        parts = a2a10_peer.received(marker)[-1]["request"]["message"]["parts"]
        results[name] = response.status_code, response.headers["X-MPL-Sem-Hash"], parts
    assert results == dict.fromkeys(results, results["clean"])
    assert a2a10_peer.deliveries(marker) == len(results)
