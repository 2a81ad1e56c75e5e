import json

import pytest

from dragoman.hashing import semantic_hash
from tests.contracts.registries import GOOD_ORDER, LINE, ORDER
from tests.harness import wait_until
from tests.harness.process import http
from tests.mpl.callers import a2a, a2a_task, acp_run
from tests.mpl.peer import answer, send
from tests.peers.lab import QUESTION


@pytest.fixture(scope="module")
def near(serve_module, registry, mpl_peer, gateway):
    """A gateway whose agents speak MPL: the lab agent, and another gateway."""
    config = f"""
        [agents]
        plain = {{ url = "mpl+{mpl_peer.url}" }}
        probed = {{ url = "{mpl_peer.url}/mcp" }}
        lenient = {{ url = "mpl+{mpl_peer.url}", mode = "development" }}
        typed = {{ url = "mpl+{mpl_peer.url}", input = "{ORDER}", profile = "qom-strict-argcheck" }}
        picky = {{ url = "mpl+{mpl_peer.url}/picky", input = "{ORDER}" }}
        refusing = {{ url = "mpl+{mpl_peer.url}/refusing", input = "{ORDER}" }}
        bearer = {{ url = "mpl+{mpl_peer.url}/bearer" }}
        far = {{ url = "mpl+{gateway.url}/mpl/lab" }}
        far-shop = {{ url = "mpl+{gateway.url}/mpl/shop" }}
    """
    return serve_module("--registry", registry, config=config)


def replying(near, marker="", agent="plain", **reply):
    return send(near, agent, "reply " + json.dumps({**reply, "marker": marker}))


@pytest.mark.parametrize("agent", ["plain", "probed"])
def test_text_goes_and_returns(near, agent):
    run = acp_run(near, agent, {"content": "say héllo "}).json()
    assert [part["content"] for part in run["output"][0]["parts"]] == ["héllo "]


def test_the_envelope_has_an_stype_a_hash_and_provenance(near, mpl_peer, marker):
    order = {**GOOD_ORDER, "note": marker}
    task = a2a_task(near, "typed", {"text": json.dumps(order)}, messageId="m-1")
    assert task["artifacts"][0]["parts"] == [{"data": order, "metadata": {"stype": ORDER}}]
    [turn] = mpl_peer.received(marker)
    sent = turn["request"]
    assert (sent["id"], sent["stype"], sent["payload"], sent["profile"]) == ("m-1", ORDER, order, "qom-strict-argcheck")
    assert (sent["sem_hash"], sent["provenance"]) == (semantic_hash(order), {"intent": ORDER, "agent": "dragoman"})
    assert turn["headers"]["x-request-id"]


def test_a_callers_envelope_arrives_as_it_was_sent(near, mpl_peer, marker):
    fields = {"id": "e", "args_stype": LINE, "features": ["f"], "provenance": {"intent": "i", "parent_id": "p"}}
    send(near, "plain", {**GOOD_ORDER, "note": marker}, ORDER, **fields)
    [turn] = mpl_peer.received(marker)
    assert fields.items() <= turn["request"].items()


@pytest.mark.parametrize(
    ("parts", "name"),
    [
        ([{"raw": "AAAA", "filename": "scan.pdf"}], 'a file ("scan.pdf")'),
        ([{"url": "https://example.org/a"}], "a link"),
        ([{"data": {}}], "2 separate parts"),
    ],
)
def test_what_mpl_cannot_take_is_refused_by_name(near, mpl_peer, marker, parts, name):
    assert name in a2a(near, "plain", {"text": marker}, *parts).json()["error"]["message"]
    assert mpl_peer.deliveries(marker) == 0


@pytest.mark.parametrize(("agent", "reason"), [("picky", f"the agent does not know {ORDER}"), ("refusing", "closed")])
def test_a_failed_handshake_sends_nothing(near, mpl_peer, marker, agent, reason):
    error = send(near, agent, {**GOOD_ORDER, "note": marker}).json()["error"]
    assert (error["code"], error["details"]["reason"]) == ("E-HANDSHAKE-FAILED", reason)
    assert (error["details"]["client_stypes"], mpl_peer.deliveries(marker)) == ([ORDER], 0)


def test_credentials_go_to_the_agent(near, mpl_peer):
    assert send(near, "bearer", "say hi").status_code == 401
    assert send(near, "bearer", "say hi", headers={"Authorization": f"Bearer {mpl_peer.grant()}"}).status_code == 200


@pytest.mark.parametrize(
    ("body", "payload"),
    [
        ({"jsonrpc": "2.0", "id": 1, "result": {"a": 1}, "error": None}, {"a": 1}),
        ({"a": 1, "code": "X", "message": "data"}, {"a": 1, "code": "X", "message": "data"}),
        ({"id": "1", "payload": [1]}, [1]),
        ({"stype": "their.own.Type.v1", "payload": None}, None),
        ("text", "text"),
    ],
)
def test_any_form_of_reply_is_read(near, body, payload):
    assert replying(near, body=body).json()["payload"] == payload


def proxy(*details):
    return {"error": "E-SCHEMA-FIDELITY", "message": "Validation failed", "details": details}


PYTHON = {"code": "E-QOM-BREACH", "message": "low", "details": {"metric": "groundedness"}}


@pytest.mark.parametrize(
    ("status", "body", "code", "details"),
    [
        (
            400,
            proxy("Schema error at /a: no"),
            "E-SCHEMA-FIDELITY",
            {"validation_errors": [{"path": "/a", "message": "no"}]},
        ),
        (400, proxy("Unknown SType: x"), "E-UNKNOWN-STYPE", {"maybe_delivered": False}),
        (400, proxy("Semantic hash mismatch"), "E-HASH-MISMATCH", {}),
        (400, proxy("IC error [r]: no"), "E-QOM-BREACH", {}),
        (502, {"error": "E-PROXY-ERROR", "message": "db.internal:80"}, "E-CONNECTION-FAILED", {"retryable": False}),
        (400, PYTHON, "E-QOM-BREACH", {"metric": "groundedness"}),
        (200, PYTHON, "E-QOM-BREACH", {"maybe_delivered": True}),
        (200, {"id": "1", "payload": {"error": PYTHON}}, "E-QOM-BREACH", {}),
        (
            400,
            {"code": "E-SEMANTIC-HASH-MISMATCH", "message": "m", "hints": ["h"]},
            "E-HASH-MISMATCH",
            {"hints": ["h"]},
        ),
        (400, {"error": "E-NEGOTIATION-FAILED", "message": "m"}, "E-HANDSHAKE-FAILED", {}),
        (403, {"error": "E-POLICY-DENIED", "message": "m"}, "permission_denied", {}),
        (
            504,
            {"error": {"code": "E-TIMEOUT", "message": "m", "details": {"timeout_ms": 5}}},
            "E-TIMEOUT",
            {"timeout_ms": 5},
        ),
        (500, {"code": "E-INTERNAL", "message": "at http://db.internal/x"}, "run_failed", {"task_state": "failed"}),
        (
            200,
            {"error": {"code": -32602, "message": "m", "data": {"stype": "s", "errors": []}}},
            "E-SCHEMA-FIDELITY",
            {},
        ),
        (200, {"jsonrpc": "2.0", "error": {"code": -32000, "message": "m"}}, "run_failed", {}),
        (200, {"jsonrpc": "2.0", "id": 1}, "invalid_agent_response", {}),
        (
            429,
            {"error": {"type": "insufficient_quota", "code": "insufficient_quota", "message": "m"}},
            "insufficient_quota",
            {},
        ),
        (429, {"detail": "slow down"}, "rate_limited", {}),
        (500, {"detail": "Traceback from db.internal"}, "upstream_error", {}),
        (404, {"detail": "Not Found"}, "invalid_agent_response", {}),
        (200, {"stype": LINE, "payload": {"item": "secret"}}, "E-SCHEMA-FIDELITY", {"subject": "output"}),
        (200, {"stype": "a.b.C.v1", "payload": "secret", "sem_hash": "b3:0"}, "E-HASH-MISMATCH", {"expected": "b3:0"}),
    ],
)
def test_each_shape_of_error_is_understood(near, mpl_peer, marker, status, body, code, details):
    response = replying(near, marker, status=status, body=body)
    assert {"code": code, **details}.items() <= response.json()["error"]["details"].items()
    assert "db.internal" not in response.text
    assert "secret" not in response.text
    assert mpl_peer.deliveries(marker) == 1


def test_a_cancel_is_refused_and_the_task_goes_on(near, mpl_peer, marker):
    run = f"{near.url}/runs/{acp_run(near, 'plain', {'content': f'hold {marker}'}, mode='async').json()['run_id']}"
    assert "cannot cancel" in http.post(f"{run}/cancel").text
    mpl_peer.release(marker)
    wait_until(lambda: http.get(run).json()["status"] == "completed")


def test_a_reply_that_is_not_json(near):
    assert replying(near, text="<html>").json()["error"]["details"]["code"] == "invalid_agent_response"


def test_development_mode_lets_a_flawed_reply_through(near):
    response = replying(near, agent="lenient", body={"stype": "a.b.C.v1", "payload": 1, "sem_hash": "b3:0"})
    assert (response.json()["payload"], response.headers["X-MPL-QoM-Result"]) == (1, "fail")


def test_the_agents_provenance_and_verdict_reach_the_caller(near):
    body = {"stype": LINE, "payload": GOOD_ORDER["lines"][0], "provenance": {"intent": "theirs"}}
    response = replying(near, body=body, headers={"X-MPL-QoM-Result": "fail"})
    assert body.items() <= response.json().items()
    assert response.headers["X-MPL-QoM-Result"] == "fail"


def test_a_pause_behind_another_gateway_is_answered(near):
    pause = send(near, "far", "ask").json()["payload"]
    pause = send(near, "far", answer(pause, "ask")).json()["payload"]
    assert pause["question"] == QUESTION
    assert send(near, "far", answer(pause, "blue")).json()["payload"] == "blue"


@pytest.mark.parametrize(
    "parts",
    [
        [{"text": "echo", "mediaType": "text/markdown", "metadata": {"k": "v"}}, {"raw": "AP8=", "filename": "a.bin"}],
        [{"text": "interleave"}],
        [{"text": "fail"}],
        [{"text": "reject"}],
        [{"data": "a string"}],
    ],
)
def test_two_gateways_lose_nothing(near, gateway, parts):
    direct, chained = a2a_task(gateway, "lab", *parts), a2a_task(near, "far", *parts)
    assert chained.get("artifacts") == direct.get("artifacts")
    assert chained["status"]["state"] == direct["status"]["state"]
    assert chained["status"].get("message", {}).get("parts") == direct["status"].get("message", {}).get("parts")


def test_another_gateways_error_keeps_its_fields(near, gateway):
    direct, chained = (send(*route, {}).json()["error"] for route in ((gateway, "shop"), (near, "far-shop")))
    assert chained["message"] == direct["message"]
    assert chained["details"]["validation_errors"] == direct["details"]["validation_errors"]


def test_a_server_that_speaks_no_mpl_is_not_taken_for_one(serve, acp_peer):
    response = http.get(serve(f"other=mpl+{acp_peer.url}").url + "/mpl/other/health")
    assert response.status_code == 502
    assert "handshake" in response.text
