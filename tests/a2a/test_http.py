"""What the SDKs hide: versions, ids, statuses and headers."""

import json

import httpx
import pytest

V1 = {"A2A-Version": "1.0"}


@pytest.fixture(scope="module")
def http(gateway):
    with httpx.Client(base_url=gateway.url, timeout=30) as client:
        yield client


def params_of(text, **fields):
    return {"message": {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": text}], **fields}}


def rpc(method, params, request_id=1):
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}


def output_of(task):
    return task["artifacts"][0]["parts"][0]["text"]


@pytest.mark.parametrize("request_id", [7, "7", 9007199254740993, 1.5, None])
def test_an_id_comes_back_with_its_type(http, request_id):
    for method in ("SendMessage", "SendStreamingMessage", "Unknown"):
        text = http.post("/a2a/lab", json=rpc(method, params_of("say hi"), request_id), headers=V1).text
        for line in filter(None, text.splitlines()):
            assert repr(json.loads(line.removeprefix("data: "))["id"]) == repr(request_id)


@pytest.mark.parametrize(
    ("body", "version", "code"),
    [
        (b"{", "1.0", -32700),
        (b"", "1.0", -32700),
        (b"[]", "1.0", -32600),
        ({"id": 1, "method": "GetTask"}, "1.0", -32600),
        (rpc("GetTask", {}, request_id={}), "1.0", -32600),
        (rpc("Unknown", {}), "1.0", -32601),
        (rpc("tasks/get", {"id": "x"}), "1.0", -32601),
        (rpc("GetTask", {}), "1.0", -32602),
        (rpc("GetTask", [1]), "1.0", -32602),
        (rpc("SendMessage", {"message": {"parts": []}}), "1.0", -32602),
        (rpc("GetTask", {"id": "x"}), "1.0.1", -32001),
        (rpc("tasks/get", {"id": "x"}), "", -32001),
        (rpc("GetTask", {"id": "x"}), "", -32009),
        (rpc("GetTask", {"id": "x"}), "2.0", -32009),
    ],
)
def test_jsonrpc_errors(http, body, version, code):
    content = body if isinstance(body, bytes) else json.dumps(body)
    response = http.post("/a2a/lab", content=content, headers={"A2A-Version": version})
    error = response.json()["error"]
    assert (response.status_code, error["code"]) == (200, code)
    assert response.headers["A2A-Version"] == ("1.0" if version else "0.3")
    assert error["data"][0]["metadata"]["request_id"] == response.headers["X-Request-Id"]


@pytest.mark.parametrize(
    ("path", "version", "status"),
    [
        ("/tasks/x", "1.0", 404),
        ("/v1/tasks/x", "", 404),
        ("/tasks/x?A2A-Version=1.0", None, 404),
        ("/tasks/x", None, 400),
    ],
)
def test_http_json_errors(http, path, version, status):
    response = http.get("/a2a/lab" + path, headers={} if version is None else {"A2A-Version": version})
    assert response.status_code == status
    assert ("TASK_NOT_FOUND" if status == 404 else "VERSION_NOT_SUPPORTED") in response.text


def test_an_agents_401_stays_a_401_on_jsonrpc(http, a2a10_peer):
    body = rpc("SendMessage", params_of("say hi"))
    refused = http.post("/a2a/guarded", json=body, headers=V1)
    assert (refused.status_code, refused.json()["id"]) == (401, 1)
    assert refused.json()["error"]["data"][0]["metadata"]["type"] == "authentication_error"
    admitted = http.post("/a2a/guarded", json=body, headers=V1 | {"Authorization": f"Bearer {a2a10_peer.grant()}"})
    assert output_of(admitted.json()["result"]["task"]) == "hi"


@pytest.mark.parametrize(
    ("path", "fields", "output"),
    [
        ("/message:send", {}, "hi"),
        ("/a2a/lab/message:send/", {}, "hi"),
        ("/a2a/lab/any-tenant/message:send", {}, "hi"),
        ("/skills/message:send", {"metadata": {"skillId": "shout"}}, "SAY HI"),
    ],
)
def test_the_agent_is_the_paths_the_tenant_or_the_default(http, path, fields, output):
    response = http.post(path, json=params_of("say hi", **fields), headers=V1)
    assert output_of(response.json()["task"]) == output
    assert response.headers["Content-Type"] == "application/a2a+json"
    assert response.headers["X-MPL-Sem-Hash"] == response.json()["task"]["metadata"]["dragoman"]["outputHash"]


def test_an_unknown_agent_is_a_404(http):
    response = http.post("/", json=rpc("SendMessage", params_of("hi") | {"tenant": "nobody"}), headers=V1)
    assert (response.status_code, response.json()["error"]["data"][0]["reason"]) == (404, "AGENT_NOT_FOUND")


def test_an_unknown_path_is_refused_in_a2as_shape(http):
    response = http.get("/a2a/.well-known/agent-card.json")
    assert (response.status_code, response.headers["A2A-Version"]) == (404, "1.0")
    assert "/a2a/NAME/.well-known" in response.json()["error"]["message"]


def test_extensions_reach_the_agent_from_either_versions_header(http):
    headers = [*V1.items(), ("A2A-Extensions", "urn:a, urn:b"), ("X-A2A-Extensions", "urn:c")]
    task = http.post("/a2a/lab/message:send", json=params_of("whoami"), headers=headers).json()["task"]
    assert json.loads(output_of(task))["headers"]["a2a-extensions"].replace(" ", "") == "urn:a,urn:b,urn:c"


def test_only_the_last_event_of_a_03_stream_is_final(http):
    body = rpc("message/stream", {"message": {"role": "user", "messageId": "m", "parts": [{"text": "progress"}]}})
    frames = [json.loads(line[6:])["result"] for line in http.post("/a2a/lab", json=body).text.splitlines() if line]
    *earlier, last = [frame["final"] for frame in frames if frame["kind"] == "status-update"]
    assert (frames[0]["kind"], set(earlier), last) == ("task", {False}, True)


def test_the_card_leads_only_to_the_gateway(http, gateway, a2a10_peer):
    response = http.get("/a2a/lab/.well-known/agent-card.json")
    card = response.json()
    assert card["url"] == f"{gateway.url}/a2a/lab"
    assert {interface["url"] for interface in card["supportedInterfaces"]} == {card["url"], gateway.grpc}
    assert a2a10_peer.url not in response.text and "signatures" not in card
    assert card["capabilities"]["extensions"][0]["params"] == {"level": "high"}
    assert http.get("/.well-known/agent.json").json() == card
    assert "GRPC" not in http.get("/a2a/lab/.well-known/agent-card.json?grpc=off").text
    assert "max-age" in response.headers["Cache-Control"]
    assert http.get(response.url, headers={"If-None-Match": response.headers["ETag"]}).status_code == 304


def test_03_grpc_is_offered_only_where_it_reaches_the_agent(http):
    interfaces = http.get("/a2a/skills/.well-known/agent-card.json").json()["supportedInterfaces"]
    grpc = [(found["protocolVersion"], found["tenant"]) for found in interfaces if found["protocolBinding"] == "GRPC"]
    assert grpc == [("1.0", "skills")]


def test_a_stream_that_the_gateway_cuts_short_ends_with_an_error(serve, a2a10_peer):
    gateway = serve(f"lab=a2a+{a2a10_peer.url}/jsonrpc")
    with httpx.Client(base_url=gateway.url, headers=V1, timeout=30) as http:
        task_id = http.post("/message:send", json=params_of("ask")).json()["task"]["id"]
        with (
            http.stream("GET", f"/tasks/{task_id}:subscribe") as rest,
            http.stream("POST", "/", json=rpc("SubscribeToTask", {"id": task_id}, "mine")) as jsonrpc,
        ):
            gateway.stop()
            *_, event, data = filter(None, rest.iter_lines())
            *_, last = filter(None, jsonrpc.iter_lines())
    assert (event, json.loads(data[6:])["error"]["code"]) == ("event: error", 503)
    assert (json.loads(last[6:])["id"], json.loads(last[6:])["error"]["code"]) == ("mine", -32603)
