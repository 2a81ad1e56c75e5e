"""Every mistake is an ACP error that names its cause, and every ordinary variation gives the clean result."""

import gzip
import json
from uuid import uuid4

import pytest
from acp_sdk import ACPError, Error

from tests.acp.conftest import sdk_client
from tests.acp.reading import answer, gather, texts

UNKNOWN = "0190f1a2-0000-7000-a000-00000000dead"


def body(*parts, **fields):
    return json.dumps({"agent_name": "a2a", "input": [{"parts": list(parts) or [{"content": "hi"}]}]} | fields).encode()


def assert_error(response, status, code, cause):
    error = Error.model_validate(response.json())
    assert (response.status_code, error.code, error.data.request_id) == (status, code, response.headers["X-Request-Id"])
    assert cause in error.message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "JSON"),
        (b'{"agent_name": ', "JSON"),
        (b'{"agent_name": "\xff"}', "JSON"),
        (b"[]", "object"),
        (b'{"agent_name": "a2a"}', "input"),
        (body(input=[]), "input"),
        (body(input=[{"role": "system", "parts": []}]), "role"),
        (body(mode="later"), "mode"),
        (body(session_id="mine"), "session_id"),
        (body(config={"skill": 1}), "skill"),
        (body({"content": {"a": 1}}), "content"),
        (body({"content": "!!", "content_encoding": "base64"}), "base64"),
        (body({"content": "a", "content_encoding": "hex"}), "content_encoding"),
        (body({"content": "a", "content_url": "https://example.org/"}), "not both"),
        (body({"content_url": "a.pdf"}), "absolute"),
        (body({"content": "a", "metadata": {"kind": "other"}}), "metadata"),
        (body({"x": json.loads("[" * 200 + "]" * 200)}), "limits.nesting"),
        (body({"content": "[" * 200 + "]" * 200, "content_type": "application/json"}), "limits.nesting"),
        (body({"content": "[" * 5000 + "]" * 5000, "content_type": "application/json"}), "limits.nesting"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request(http, content, cause):
    assert_error(http.post("/runs", content=content), 422, "invalid_input", cause)


@pytest.mark.parametrize(
    ("method", "path", "content", "status", "code", "cause"),
    [
        ("POST", "/runs", body(agent_name="nobody"), 404, "not_found", "nobody"),
        ("POST", "/runs", body(session_id=UNKNOWN, session={"id": str(uuid4())}), 400, "invalid_input", "session.id"),
        ("POST", "/runs", body(agent_name="down"), 502, "server_error", "refused"),
        ("GET", "/agents/nobody", None, 404, "not_found", "nobody"),
        ("GET", "/agents?limit=0", None, 422, "invalid_input", "limit"),
        ("GET", "/runs/7", None, 422, "invalid_input", "UUID"),
        ("GET", f"/runs/{UNKNOWN}", None, 404, "not_found", ""),
        ("GET", f"/runs/{UNKNOWN}/events", None, 404, "not_found", ""),
        ("POST", f"/runs/{UNKNOWN}/cancel", None, 404, "not_found", ""),
        ("POST", f"/runs/{UNKNOWN}", b'{"mode": "sync"}', 422, "invalid_input", "await_resume"),
        ("GET", f"/sessions/{UNKNOWN}", None, 404, "not_found", ""),
        ("GET", f"/resources/{UNKNOWN}", None, 404, "not_found", "resource"),
        ("GET", "/no/such/path", None, 404, "not_found", "path"),
        ("GET", "/runs", None, 405, "server_error", "POST"),
        ("DELETE", f"/runs/{UNKNOWN}", None, 405, "server_error", "GET or POST"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_statuses(http, method, path, content, status, code, cause):
    assert_error(http.request(method, path, content=content), status, code, cause)


def test_a_body_past_the_limit(http):
    assert_error(http.post("/runs", content=body({"content": "x" * 4_000_000})), 413, "invalid_input", "body_bytes")


async def test_only_an_awaiting_run_is_resumed(client, http):
    run = await client.run_async("sleep", agent="a2a")
    resume = {"await_resume": answer("42").model_dump(mode="json"), "mode": "sync"}
    assert_error(http.post(f"/runs/{run.run_id}", json=resume), 403, "server_error", "")
    await client.run_cancel(run_id=run.run_id)


@pytest.mark.parametrize(("agent", "code"), [("down", "upstream_unavailable"), ("guarded", "invalid_api_key")])
async def test_a_refusal_is_raised_in_every_mode(client, agent, code):
    calls = client.run_sync, client.run_async, lambda *args, **options: gather(client.run_stream(*args, **options))
    for call in calls:
        with pytest.raises(ACPError) as refused:
            await call("hi", agent=agent)
        assert (refused.value.error.data.code, refused.value.error.data.maybe_delivered) == (code, False)


async def test_an_acp_agent_checks_the_callers_token(gateway, client, acp_peer):
    with pytest.raises(ACPError) as refused:
        await client.run_sync("hi", agent="acp-guarded")
    assert refused.value.error.data.code == "invalid_api_key"
    async with sdk_client(gateway.url, headers={"Authorization": f"Bearer {acp_peer.grant()}"}) as known:
        assert texts(await known.run_sync("hi", agent="acp-guarded")) == ["hi"]


async def test_a_stream_that_the_gateway_ends_raises_and_says_why(client):
    with pytest.raises(ACPError) as ended:
        async for event in client.run_stream("sleep", agent="hasty"):
            run = event.run
    assert ended.value.error.data.terminal_reason == "max_duration_exceeded"
    assert (await client.run_status(run_id=run.run_id)).error.data.terminal_reason == "max_duration_exceeded"


FILE = {"content": "+/+/AA==", "content_encoding": "base64", "content_type": "image/png"}
NULLS = {"name": None, "content_type": None, "content_encoding": None, "content_url": None, "metadata": None}


@pytest.mark.parametrize(
    ("path", "content", "headers"),
    [
        ("/runs/", body({"content": "hi"}, FILE), {}),
        ("/runs", body({"content": "hi"}, FILE), {"Content-Type": "application/x-www-form-urlencoded"}),
        ("/runs", b"\xef\xbb\xbf" + body({"content": "hi"}, FILE), {}),
        ("/runs", gzip.compress(body({"content": "hi"}, FILE)), {"Content-Encoding": "gzip"}),
        ("/runs", body({"content": "hi"} | NULLS, FILE, mode=None, session=None, config=None, unknown=1), {}),
        ("/runs", body({"content": "hi"}, FILE | {"content": "-_-_AA"}), {}),
    ],
    ids=["slash", "form", "bom", "gzip", "nulls", "url-safe"],
)
def test_variations(http, path, content, headers):
    clean = http.post("/runs", content=body({"content": "hi"}, FILE)).json()["output"][0]["parts"]
    assert http.post(path, content=content, headers=headers).json()["output"][0]["parts"] == clean


def test_upper_case_ids(http):
    session_id = str(uuid4())
    run = http.post("/runs", content=body(session_id=session_id.upper())).json()
    assert run["session_id"] == http.get(f"/sessions/{session_id.upper()}").json()["id"] == session_id
    assert http.get(f"/runs/{run['run_id'].upper()}").json() == run


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/a2a/acp/.well-known/agent-card.json"])
def test_the_catch_all_shadows_no_other_route(http, path):
    assert http.get(path).status_code == 200
