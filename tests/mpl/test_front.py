import base64
import json

import pytest

from dragoman.hashing import semantic_hash
from tests.contracts.registries import GOOD_ORDER, LINE, NOTE, ORDER
from tests.harness.process import http
from tests.mpl.peer import answer, envelope, send
from tests.peers.lab import FILE_BYTES, FILE_NAME, FILE_TYPE, QUESTION


def call(gateway, agent, tool, arguments, **headers):
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    return http.post(f"{gateway.url}/mpl/{agent}/", json=body, headers=headers)


def hello(gateway, agent, stypes=(), profiles=(), **fields):
    body = {"type": "ai-alpn-hello", "version": "1.0", "stypes": stypes, "qom_profiles": profiles, **fields}
    return http.post(f"{gateway.url}/mpl/{agent}/.well-known/ai-alpn", json=body).json()


def test_an_envelope_under_a_contract(gateway, a2a10_peer):
    provenance = {"intent": "restock", "consent_ref": "c-1"}
    response = send(gateway, "shop", GOOD_ORDER, ORDER, id="e-1", provenance=provenance, profile="qom-strict-argcheck")
    reply = response.json()
    assert (reply["id"], reply["stype"], reply["payload"]) == ("e-1", ORDER, GOOD_ORDER)
    assert reply["sem_hash"] == response.headers["X-MPL-Sem-Hash"] == semantic_hash(GOOD_ORDER)
    assert reply["provenance"] == {**provenance, "agent": "shop", "parent_id": "e-1", "inputs_ref": [reply["sem_hash"]]}
    assert reply["qom_report"]["metrics"] == {"schema_fidelity": 1, "instruction_compliance": 1}
    assert (reply["profile"], response.headers["X-MPL-QoM-Result"]) == ("qom-strict-argcheck", "pass")


def test_provenance_reaches_the_agent(gateway):
    reply = send(gateway, "lab", "whoami", NOTE, id="e-2", provenance={"intent": "look"}, features=["x"]).json()
    seen = json.loads(reply["payload"])
    assert seen["message_id"] == "e-2"
    kept = {"stype": NOTE, "features": ["x"], "provenance": {"intent": "look"}}
    assert seen["metadata"]["dragoman/mpl"] == kept


@pytest.mark.parametrize(
    ("command", "payload"),
    [
        ("stream 2", "chunk-0 chunk-1 "),
        ("say 12", "12"),
        ("bare", "bare reply"),
        ('data {"a": [true]}', {"a": [True]}),
        ("file", {"bytes": base64.b64encode(FILE_BYTES).decode(), "media_type": FILE_TYPE, "filename": FILE_NAME}),
    ],
)
def test_any_output_is_one_payload(gateway, command, payload):
    reply = send(gateway, "lab", command).json()
    assert (reply["payload"], reply["sem_hash"]) == (payload, semantic_hash(payload))
    assert "stype" not in reply
    assert http.post(f"{gateway.url}/mpl/lab/mcp", json=command).json() == payload


def test_json_written_as_text_is_a_value_under_a_contract(gateway):
    reply = send(gateway, "writer", f"say {json.dumps(GOOD_ORDER)}").json()
    assert (reply["stype"], reply["payload"], reply["sem_hash"]) == (ORDER, GOOD_ORDER, semantic_hash(GOOD_ORDER))


def test_a_string_is_not_mistaken_for_the_json_inside_it(gateway):
    assert send(gateway, "shop", json.dumps(GOOD_ORDER), ORDER).json()["error"]["code"] == "E-SCHEMA-FIDELITY"


def test_a_tool_name_chooses_a_skill(gateway):
    assert call(gateway, "skilled", "shout", "quiet").json()["result"] == "QUIET"


@pytest.mark.parametrize("form", ["envelope", "call", "bare"])
def test_a_pause_is_answered_through_the_payload(gateway, form):
    exchange = {
        "envelope": lambda payload: send(gateway, "lab", payload).json()["payload"],
        "call": lambda payload: call(gateway, "lab", "lab", payload).json()["result"],
        "bare": lambda payload: http.post(f"{gateway.url}/mpl/lab/mcp", json=payload).json(),
    }[form]
    pause = exchange("ask")
    assert (pause["state"], pause["question"]) == ("input_required", QUESTION)
    assert exchange(answer(pause, "42")) == "42"
    assert send(gateway, "lab", answer(pause, "again")).json()["error"]["details"]["code"] == "run_not_active"


def test_an_answer_is_under_no_contract(gateway):
    paused = send(gateway, "lab", "ask", NOTE)
    assert paused.status_code == 202
    assert send(gateway, "lab", answer(paused.json()["payload"], {"n": "x"}), NOTE).json()["payload"] == {"n": "x"}


def test_a_context_continues_a_thread(gateway, marker):
    turns = [send(gateway, "lab", "turns", dragoman={"context_id": marker}).json()["payload"] for _ in range(2)]
    assert turns == ["1", "2"]


@pytest.mark.parametrize(
    ("agent", "request_body", "status", "code", "details"),
    [
        ("shop", envelope({}, ORDER), 422, "E-SCHEMA-FIDELITY", {"stype", "validation_errors"}),
        ("writer", envelope("say hi"), 422, "E-SCHEMA-FIDELITY", {"stype", "validation_errors", "task_id"}),
        (
            "shop",
            envelope({**GOOD_ORDER, "lines": []}, ORDER),
            422,
            "E-QOM-BREACH",
            {"metric", "expected", "actual", "profile"},
        ),
        ("lab", envelope({}, "a.b.C.v1"), 422, "E-UNKNOWN-STYPE", {"stype", "registry_path"}),
        ("lab", envelope({}, sem_hash="b3:0"), 422, "E-HASH-MISMATCH", {"expected", "actual"}),
        ("down", envelope({}), 502, "E-CONNECTION-FAILED", {"endpoint", "cause", "reference"}),
        ("hasty", envelope("sleep 5"), 504, "E-TIMEOUT", {"timeout_ms", "operation"}),
        ("lab", envelope("fail"), 500, "E-MPL-UNKNOWN", {"task_id", "task_state"}),
        ("absent", envelope({}), 404, "E-MPL-UNKNOWN", set()),
        ("lab", envelope({}, dragoman={"task_id": 5}), 422, "E-MPL-UNKNOWN", set()),
    ],
)
def test_errors_reach_a_session(gateway, agent, request_body, status, code, details):
    response = http.post(f"{gateway.url}/mpl/{agent}", json=request_body)
    reply = response.json()
    error = reply["error"]
    assert (response.status_code, error["code"]) == (status, code)
    assert reply == {"id": request_body["id"], "error": error, "payload": {"error": error}}
    assert error["message"].startswith(f"[{code}] ")
    assert all(error["details"][name] is not None for name in {*details, "type", "code", "retryable"})
    assert error["details"]["request_id"] == response.headers["X-Request-Id"]
    assert "127.0.0.1" not in response.text


def test_an_error_reaches_a_client(gateway):
    response = call(gateway, "lab", "order", {"item": "tea"}, **{"X-MPL-SType": LINE})
    error = response.json()["error"]
    assert (error["code"], error["data"]["code"]) == (-32602, "E-SCHEMA-FIDELITY")
    assert "E-SCHEMA-FIDELITY" in error["message"]
    assert response.headers["X-MPL-QoM-Result"] == "fail"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "not valid JSON"),
        (b'{"payload": ', "not valid JSON"),
        (b'"\xff"', "not valid JSON"),
        (b"[" * 200 + b"]" * 200, "limits.nesting"),
        (b"[" * 9000 + b"]" * 9000, "limits.nesting"),
        (b'"%b"' % (b"x" * 1_000_000), "limits.body_bytes"),
        (b'{"stype": 5, "payload": 1}', "stype"),
        (b'{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}', "tools/call"),
        (b'{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {}}', "name"),
        (b'{"dragoman_task_id": "x"}', "answer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_requests_name_their_cause(gateway, body, cause):
    response = http.post(f"{gateway.url}/mpl/lab", content=body)
    assert 400 <= response.status_code < 500
    assert cause in response.json()["error"]["message"]


def test_an_envelope_as_the_docs_write_it_is_checked_too(gateway):
    body = {"stype": ORDER, "payload": {}, "features": {"retry": True}, "provenance": {"agent_id": "a"}}
    reply = http.post(f"{gateway.url}/mpl/lab/mcp", content=b"\xef\xbb\xbf" + json.dumps(body).encode()).json()
    assert reply["error"]["code"] == "E-SCHEMA-FIDELITY"


def test_carried_parts_cannot_differ_from_the_payload(gateway):
    smuggled = {"message": {"parts": [{"data": {"customer": 5}}]}}
    assert send(gateway, "shop", GOOD_ORDER, ORDER, dragoman=smuggled).json()["payload"] == GOOD_ORDER


def test_development_mode_reports(gateway):
    response = send(gateway, "lenient", {"a": "b"}, ORDER)
    report = response.json()["qom_report"]
    assert (response.json()["payload"], response.headers["X-MPL-QoM-Result"]) == ({"a": "b"}, "fail")
    assert report["evaluation"]["failures"] == [{"metric": "schema_fidelity", "actual": 0, "threshold": 1}] * 2


def test_the_handshake_selects(gateway):
    selection = hello(gateway, "lab", [NOTE, "a.b.C.v1", LINE], ["qom-outcome", "qom-strict-argcheck"])
    assert (selection["common_stypes"], selection["selected_profile"]) == ([NOTE, LINE], "qom-strict-argcheck")


@pytest.mark.parametrize(
    ("agent", "offer", "cause"),
    [
        ("shop", {"stypes": [LINE]}, "no SType is in common"),
        ("shop", {"stypes": [ORDER], "profiles": ["qom-outcome"]}, "no offered profile"),
        ("shop", {"version": "2.0"}, "only version 1.0"),
        ("shop", {"stypes": None}, "stypes"),
        ("absent", {}, "absent"),
    ],
)
def test_the_handshake_refuses(gateway, agent, offer, cause):
    refusal = hello(gateway, agent, **offer)
    assert refusal["type"] == "ai-alpn-error"
    assert cause in refusal["message"]


def test_a_refusal_lists_what_is_served(gateway):
    refusal = hello(gateway, "shop", [LINE])
    assert (refusal["error"]["code"], refusal["server_stypes"]) == ("E-HANDSHAKE-FAILED", [ORDER])
    assert refusal["error"]["details"]["client_stypes"] == [LINE]


def test_health_and_capabilities(gateway):
    assert http.get(f"{gateway.url}/mpl/shop/health").json()["status"] == "healthy"
    assert http.get(f"{gateway.url}/mpl/down/health").status_code == 502
    capabilities = http.get(f"{gateway.url}/mpl/shop/capabilities").json()
    assert (capabilities["stypes"], capabilities["mode"]) == ([ORDER], "strict")
