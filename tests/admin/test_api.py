import json

import jsonschema_rs
import pytest
from openapi_spec_validator import validate

from tests.admin.calls import ENV, TOKEN, api, run_acp, send_a2a03, send_a2a10
from tests.contracts.registries import GOOD_ORDER, ORDER, write_registry
from tests.harness import Peer, free_port, wait_until
from tests.harness.process import http


@pytest.fixture(scope="module")
def gateway(serve_module, a2a10_peer, tmp_path_factory):
    config = f"""
        registry = {json.dumps(write_registry(tmp_path_factory.mktemp("registry")))}
        [agents.lab]
        url = "a2a+{a2a10_peer.url}/jsonrpc"
        [agents.guarded]
        url = "a2a+{a2a10_peer.url}/bearer"
        [agents.orders]
        url = "a2a+{a2a10_peer.url}/jsonrpc"
        output = "{ORDER}"
        [agents.half]
        url = ["a2a+{a2a10_peer.url}/rest", "a2a+http://127.0.0.1:{free_port()}"]
        [agents.gone]
        url = "a2a+http://127.0.0.1:{free_port()}"
    """
    return serve_module(config=config, env=ENV)


@pytest.fixture(scope="module")
def admin(gateway):
    """Checks every answer against the OpenAPI document."""
    with api(gateway) as client:
        document = client.get("/openapi.json").json()

        def check(response):
            steps = response.url.path.removeprefix("/api/v1").split("/")
            path = "/".join("{id}" if position == 2 else step for position, step in enumerate(steps))
            if operation := document["paths"].get(path, {}).get(response.request.method.lower()):
                content = operation["responses"]["200" if response.is_success else "default"]["content"]
                if "application/json" in content:
                    schema = content["application/json"]["schema"] | {"components": document["components"]}
                    jsonschema_rs.validate(schema, json.loads(response.read()))

        client.event_hooks["response"] = [check]
        yield client


def start(admin, text, **fields):
    return admin.post("/tasks", json={"agent": "lab", "parts": [{"text": text}], **fields}).json()


def settled(admin, task_id, state):
    return wait_until(lambda: (task := admin.get(f"/tasks/{task_id}").json())["state"] == state and task)


def test_the_openapi_document_is_valid(admin):
    document = admin.get("/openapi.json").json()
    validate(document)
    assert "/tasks/{id}/cancel" in document["paths"]


@pytest.mark.parametrize("authorization", [None, "Bearer wrong", f"Basic {TOKEN}", f"Bearer {TOKEN}x", b"Bearer \xff"])
def test_every_route_needs_the_token(gateway, admin, authorization):
    paths = admin.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path in paths for method in paths[path]]
    for method, path in [*routes, ("get", "/openapi.json"), ("get", "/nothing")]:
        headers = {"Authorization": authorization} if authorization else {}
        response = http.request(method, f"{gateway.url}/api/v1{path}", headers=headers, params={"token": TOKEN})
        error = response.json()["error"]
        assert (response.status_code, error["type"], error["code"]) == (401, "authentication_error", "invalid_api_key")
        assert error["request_id"] == response.headers["x-request-id"]


def test_agents_have_health_and_routes(gateway, admin):
    agents = {agent["name"]: agent for agent in admin.get("/agents").json()["agents"]}
    assert [agents[name]["health"] for name in ("lab", "half", "gone")] == ["up", "degraded", "down"]
    assert agents["lab"]["routes"]["A2A"] == f"{gateway.url}/a2a/lab"
    assert agents["lab"]["instances"][0]["protocol"].startswith("A2A 1.0")
    assert agents["gone"]["instances"][0]["problem"]
    assert agents["orders"]["contract"]["output"] == ORDER


def test_a_task_is_shown_whole_whoever_began_it(gateway, admin, marker):
    response = run_acp(gateway, f"say {marker}", headers={"Authorization": "Bearer of-a-caller"})
    task = admin.get(f"/tasks/{response.json()['run_id']}").json()
    assert (task["state"], task["front"], task["agent"], task["skill"]) == ("completed", "acp", "lab", "lab")
    assert task["caller"].startswith("passthrough:")
    assert [part["text"] for message in task["input"] for part in message["parts"]] == [f"say {marker}"]
    assert task["artifacts"][0]["parts"][0]["text"] == marker
    assert task["outcome"]["input_hash"] == response.headers["x-mpl-request-hash"]
    assert task["outcome"]["output_hash"] == response.headers["x-mpl-sem-hash"]


def test_parts_keep_their_content(admin):
    parts = '[{"text":""},{"data":{"n":\n1.0,"big":12345678901234567890}},{"data":null},{"raw":"AP8=","filename":"a"}]'
    task = admin.post("/tasks", content='\ufeff{"agent":"lab","parts":' + parts + "}")
    assert parts in task.text
    opened = admin.get(f"/tasks/{task.json()['id']}/follow").text.split("\n")[0]
    assert json.loads(opened)["messages"][0]["parts"] == json.loads(parts)


def test_a_contract_report_and_its_error_are_shown(admin):
    good = settled(admin, start(admin, f"data {json.dumps(GOOD_ORDER)}", agent="orders")["id"], "completed")
    assert good["outcome"]["report"]["meets_profile"]
    bad = settled(admin, start(admin, "data {}", agent="orders")["id"], "failed")
    assert bad["outcome"]["error"]["code"] == "E-SCHEMA-FIDELITY"
    assert bad["outcome"]["report"]["checks"][0]["stype"] == ORDER


def test_events_are_followed_as_they_come(admin, a2a10_peer, marker):
    task_id, events = start(admin, f"hold {marker}")["id"], []
    with admin.stream("GET", f"/tasks/{task_id}/follow") as response:
        for line in filter(None, response.iter_lines()):
            events.append(json.loads(line))
            if '"before "' in line:
                a2a10_peer.release(marker)
    assert [event["position"] for event in events] == list(range(len(events)))
    assert (events[0]["kind"], events[-1]["state"]) == ("opened", "completed")
    assert admin.get(f"/tasks/{task_id}/events", params={"after": 2}).json()["events"] == events[2:]
    assert admin.get(f"/tasks/{task_id}/follow", params={"after": len(events)}).text == ""


def test_a_pause_is_answered_only_by_who_began_the_task(gateway, admin):
    answer = {"parts": [{"text": "blue"}]}
    task_id = settled(admin, start(admin, "ask")["id"], "input-required")["id"]
    admin.post(f"/tasks/{task_id}/answer", json=answer)
    task = settled(admin, task_id, "completed")
    assert [message["parts"][0]["text"] for message in task["history"]] == ["what is your answer?", "blue"]
    theirs = run_acp(gateway, "ask").json()["run_id"]
    assert admin.post(f"/tasks/{theirs}/answer", json=answer).json()["error"]["code"] == "permission_denied"


def test_the_admin_token_never_reaches_an_agent(admin, a2a10_peer, marker):
    settled(admin, start(admin, f"echo {marker}")["id"], "completed")
    assert TOKEN not in json.dumps(a2a10_peer.received(marker))


def test_a_cancel_reaches_an_agent_that_checks_callers_itself(gateway, admin, a2a10_peer, marker):
    headers = {"Authorization": f"Bearer {a2a10_peer.grant()}"}
    task_id = run_acp(gateway, f"sleep {marker}", "guarded", headers, mode="async").json()["run_id"]
    assert admin.post(f"/tasks/{task_id}/cancel").json()["state"] == "canceled"
    assert a2a10_peer.cancels(marker) == 1
    again = admin.post(f"/tasks/{task_id}/cancel")
    assert (again.status_code, again.json()["error"]["code"]) == (409, "run_not_active")


def test_traffic_and_recent_calls_count_what_callers_did(gateway, admin, marker):
    headers = {"X-API-Key": marker}
    task_id = run_acp(gateway, "say a", headers=headers).json()["run_id"]
    run_acp(gateway, "fail", headers=headers)
    http.get(f"{gateway.url}/favicon.ico", headers=headers)
    send_a2a03(gateway, "say b", headers=headers)
    send_a2a10(gateway, "say c", headers=headers)
    caller = admin.get(f"/tasks/{task_id}").json()["caller"]

    def counted():
        rows = [row for row in admin.get("/traffic").json()["traffic"] if row["caller"] == caller]
        return {(row["front"], row["agent"]): (row["calls"], row["errors"]) for row in rows}

    wait_until(lambda: ("a2a-1.0", "lab") in counted())
    assert counted() == {("acp", "lab"): (2, 1), ("a2a-0.3", "lab"): (1, 0), ("a2a-1.0", "lab"): (1, 0)}
    for minutes in (1, 5, 7, 60):
        recent = admin.get("/calls", params={"minutes": minutes}).json()
        assert sum(step["calls"] for step in recent["steps"]) == recent["total"]["calls"] >= 4
        assert 0 < recent["total"]["p50_ms"] <= recent["total"]["p95_ms"]


@pytest.mark.parametrize(
    ("method", "path", "body", "code", "names"),
    [
        ("GET", "/tasks?state=done", None, "invalid_request", "state"),
        ("GET", "/tasks?page_size=201", None, "invalid_request", "page_size"),
        ("GET", "/tasks?page_token=x", None, "invalid_request", "page_token"),
        ("GET", "/tasks?agnet=lab", None, "invalid_request", "agnet"),
        ("GET", "/calls?minutes=0", None, "invalid_request", "minutes"),
        ("GET", "/tasks/none/follow", None, "run_not_found", "none"),
        ("GET", "/tasks/%00", None, "run_not_found", "task"),
        ("DELETE", "/agents", None, "resource_not_found", "DELETE"),
        ("POST", "/tasks", b"{", "malformed_json", "JSON"),
        ("POST", "/tasks", b'{"parts":[{"data":"\xff"}]}', "malformed_json", "UTF-8"),
        ("POST", "/tasks", b'{"parts":[]}', "invalid_request", "parts"),
        ("POST", "/tasks", b'{"parts":[{"text":"a","url":"b"}]}', "invalid_request", "text and url"),
        ("POST", "/tasks", b'{"parts":[{"text":"a","metadata":1}]}', "invalid_request", "metadata"),
        ("POST", "/tasks", b'{"parts":[{"data":' + b"[" * 200 + b"]" * 200 + b"}]}", "invalid_request", "nesting"),
        ("POST", "/tasks", b'{"agent":"nobody","parts":[{"text":"a"}]}', "agent_not_found", "nobody"),
        ("POST", "/tasks", b'{"agent":"gone","parts":[{"text":"a"}]}', "upstream_unavailable", "agent"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_told_why(admin, method, path, body, code, names):
    error = admin.request(method, path, content=body).json()["error"]
    assert error["code"] == code
    assert names in error["message"]


def test_a_pause_is_ended_though_the_agent_hears_only_its_caller(gateway, admin, a2a10_peer):
    headers = {"Authorization": f"Bearer {a2a10_peer.grant()}"}
    task_id = run_acp(gateway, "ask", "guarded", headers).json()["run_id"]
    task = admin.post(f"/tasks/{task_id}/cancel").json()
    assert task["state"] == "canceled"
    assert "could not be told" in task["message"]["parts"][0]["text"]
    assert http.get(f"{gateway.url}/runs/{task_id}", headers=headers).json()["status"] == "cancelled"


def test_of_an_agent_that_is_gone_a_pause_is_ended_but_not_work_that_may_go_on(serve):
    with Peer("a2a10") as peer:
        gateway = serve(f"lab=a2a+{peer.url}/jsonrpc", env=ENV)
        paused = run_acp(gateway, "ask").json()["run_id"]
        running = run_acp(gateway, "hold on", mode="async").json()["run_id"]
        wait_until(lambda: "before" in http.get(f"{gateway.url}/runs/{running}").text)
        peer.kill()
    with api(gateway) as admin:
        assert admin.post(f"/tasks/{paused}/cancel").json()["state"] == "canceled"
        assert admin.post(f"/tasks/{running}/cancel").json()["error"]["code"] == "upstream_unavailable"
        assert admin.get(f"/tasks/{running}").json()["state"] == "working"
