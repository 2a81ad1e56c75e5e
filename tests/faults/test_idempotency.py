"""Idempotency-Key and thread_busy, on every front."""

import re

import pytest

from tests.door.fronts import FRONTS
from tests.faults.backs import Back
from tests.faults.calls import A2A, error_of, events, once, settled, stream, streamed_text, verdict
from tests.harness import wait_until
from tests.harness.acp_calls import resume, run, text_of
from tests.harness.process import http

WITH_KEYS = [name for name in FRONTS if name != "mpl-websocket"]  # a socket has one set of headers for all its calls
WITH_STREAMS = [name for name in WITH_KEYS if name not in ("mcp", "mpl")]


@pytest.fixture(scope="module")
def back(a2a10_peer):
    yield (back := Back("a2a10-jsonrpc", a2a10_peer))
    back.close()


@pytest.fixture(scope="module")
def gateway(serve_module, back):
    config = f'default_agent = "lab"\n[agents.lab]\nurl = "{back.url}"\n'
    return serve_module(config=f'{config}[agents.single]\nurl = "{back.url}"\none_task_per_thread = true', grpc=True)


def caller(name, gateway, key):
    return FRONTS[name](gateway, "lab", {"Idempotency-Key": key})


def comparable(reply):
    """The reply, less the ids of the request and of an MPL envelope."""
    assert reply.ok, reply.text
    return re.sub(r'req_\w+|^\{"id":"[\w-]+","stype"', "", reply.text)


@pytest.mark.parametrize("name", WITH_KEYS)
@pytest.mark.parametrize("command", ["say", "ask"])
def test_a_finished_call_is_replayed_and_another_body_conflicts(gateway, back, name, command, marker):
    front = caller(name, gateway, marker)
    assert comparable(front.send(f"{command} {marker}")) == comparable(front.send(f"{command} {marker}"))
    assert "idempotency_key_conflict" in front.send(f"say another {marker}").text
    assert back.peer.deliveries(marker) == 1


@pytest.mark.parametrize("name", WITH_KEYS)
def test_an_answer_is_replayed_and_never_taken_for_the_next(gateway, back, name, marker):
    task_id = run(gateway.url, "ask").json()["run_id"]
    front = caller(name, gateway, marker)
    first = comparable(front.send(f"ask {marker}", task=task_id))
    assert comparable(front.send(f"ask {marker}", task=task_id)) == first
    assert resume(gateway.url, task_id, "done").json()["status"] == "completed"
    assert comparable(front.send(f"ask {marker}", task=task_id)) == first
    assert back.peer.deliveries(marker) == 1


@pytest.mark.parametrize("name", WITH_KEYS)
def test_a_pending_call_is_told_to_come_back(gateway, back, name, marker, meanwhile):
    front = caller(name, gateway, marker)
    first = meanwhile(front.send, f"hold {marker}")
    wait_until(lambda: back.peer.deliveries(marker))
    second = front.send(f"hold {marker}")
    back.peer.release(marker)
    assert not second.ok
    assert "service_unavailable" in second.text
    assert comparable(first.result()) == comparable(front.send(f"hold {marker}"))
    assert back.peer.deliveries(marker) == 1


@pytest.mark.parametrize("name", WITH_STREAMS)
def test_a_stream_opens_again_as_it_did(gateway, back, name, marker):
    front = caller(name, gateway, marker)
    first = comparable(front.stream(f"stream {marker}", None))
    assert comparable(wait_until(lambda: (reply := front.stream(f"stream {marker}", None)).ok and reply)) == first
    assert back.peer.deliveries(marker) == 1


def test_a_whole_stream_is_replayed(gateway, back, marker):
    def acp():
        with stream(gateway, f"stream 5 {marker}", headers={"Idempotency-Key": f"acp-{marker}"}) as response:
            return list(events(response))

    def a2a(request_id):
        message = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": f"stream 5 {marker}"}]}
        body = {"jsonrpc": "2.0", "id": request_id, "method": "SendStreamingMessage", "params": {"message": message}}
        response = http.post(f"{gateway.url}/a2a/lab", json=body, headers=A2A | {"Idempotency-Key": marker})
        assert {event["id"] for event in events(response)} == {request_id}
        return [event["result"] for event in events(response)]

    first = acp()
    assert streamed_text(first).endswith("chunk-4 ")
    assert acp() == first
    assert a2a(1) == a2a("another id")
    assert back.peer.deliveries(marker) == 2


def test_an_async_call_gets_its_acknowledgement_again(gateway, back, marker):
    def send():
        response = run(gateway.url, f"hold {marker}", "async", headers={"Idempotency-Key": marker})
        return response.status_code, response.json()

    first = send()
    assert (first[0], send()) == (202, first)
    back.peer.release(marker)
    settled(gateway, first[1]["run_id"])
    assert (send(), back.peer.deliveries(marker)) == (first, 1)


def test_racing_calls_deliver_once(gateway, back, marker, meanwhile):
    paused = run(gateway.url, "ask").json()["run_id"]
    key = {"Idempotency-Key": marker}
    sends = [meanwhile(run, gateway.url, f"say new-{marker}", headers=key) for _ in range(10)]
    answers = [meanwhile(resume, gateway.url, paused, f"answer-{marker}") for _ in range(10)]
    assert {call.result().status_code for call in sends} - {503} == {200}
    assert sorted(call.result().status_code for call in answers) == [200] + [403] * 9
    assert (back.peer.deliveries(f"new-{marker}"), back.peer.deliveries(f"answer-{marker}")) == (1, 1)


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_key_is_released_only_when_the_agent_certainly_got_nothing(gateway, back, marker, mode):
    def send(key):
        return run(gateway.url, f"say {marker}", mode, headers={"Idempotency-Key": key})

    back.proxy.close()
    refused = send(marker)
    back.proxy.open()
    assert verdict(error_of(refused)) == ("upstream_unavailable", False, True)
    settled(gateway, wait_until(lambda: send(marker).json().get("run_id")))

    back.proxy.inject(marker, delivers=False)
    lost, again = error_of(send(f"other-{marker}")), error_of(send(f"other-{marker}"))
    assert (verdict(again), again["reference"]) == (("upstream_unavailable", True, False), lost["reference"])
    assert back.peer.deliveries(marker) == 1


def test_keys_outlive_a_crash(gateway, back, marker, meanwhile):
    fronts = {name: caller(name, gateway, f"{name}-{marker}") for name in WITH_KEYS}
    finished = {name: comparable(front.send(f"say {marker}")) for name, front in fronts.items()}

    def pending():
        return run(gateway.url, f"hold pending-{marker}", headers={"Idempotency-Key": marker})

    def stored():
        tasks = http.get(f"{gateway.url}/a2a/lab/tasks?historyLength=9&includeArtifacts=true", headers=A2A).json()
        return any(f"pending-{marker}" in str(task) and task.get("artifacts") for task in tasks["tasks"])

    meanwhile(pending)
    wait_until(stored)
    gateway.kill()
    gateway.start()

    assert {name: comparable(front.send(f"say {marker}")) for name, front in fronts.items()} == finished
    assert verdict(error_of(pending())) == ("service_unavailable", False, True)
    back.peer.release(f"pending-{marker}")
    assert text_of(wait_until(lambda: (reply := pending()).is_success and reply).json()) == "before after"
    assert back.peer.deliveries(marker) == len(fronts) + 1


@pytest.mark.parametrize("name", FRONTS)
def test_a_busy_thread_names_its_task_until_that_ends(gateway, back, name, marker):
    active = run(gateway.url, f"hold {marker}", "async", "single").json()
    front = FRONTS[name](gateway, "single", {})
    refused = front.send(f"say second-{marker}", context=active["session_id"])
    assert not refused.ok
    assert "thread_busy" in refused.text
    assert active["run_id"] in refused.text
    back.peer.release(marker)
    once(lambda task: task.state == "completed", gateway, active["run_id"], "single")
    assert front.send(f"say second-{marker}", context=active["session_id"]).ok
    assert back.peer.deliveries(f"second-{marker}") == 1
