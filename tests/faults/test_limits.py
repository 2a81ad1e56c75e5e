"""Each limit, at it and just past it."""

import gzip
import json
from contextlib import suppress

import pytest

from tests.door.fronts import FRONTS
from tests.faults.calls import Task, error_of, once, post_bytes, raw_caller, settled, subscribe, verdict
from tests.faults.requests import HTTP_REQUESTS
from tests.harness import wait_until
from tests.harness.acp_calls import resume, run, text_of
from tests.harness.process import http

BODY = 200_000
AGENTS = {
    "lab": "",
    "narrow": "max_in_flight = 1\nmax_queued = 1\nqueue_seconds = 60",
    "hasty": "max_in_flight = 1\nqueue_seconds = 0.1",
    "brief": "max_duration_seconds = 1",
    "impatient": "pause_seconds = 0.2",
}
LIMITS = f"body_bytes = {BODY}\ntask_output_bytes = 20_000\nrequest_seconds = 0.5\nidle_seconds = 1"


@pytest.fixture(scope="module")
def gateway(serve_module, a2a10_peer):
    agents = (f'[agents.{name}]\nurl = "a2a+{a2a10_peer.url}/jsonrpc"\n{rest}\n' for name, rest in AGENTS.items())
    return serve_module(config=f"{''.join(agents)}[limits]\n{LIMITS}", grpc=True)


def post(gateway, path, content, headers):
    return http.post(gateway.url + path, content=content, headers=headers)


@pytest.mark.parametrize("front", HTTP_REQUESTS)
@pytest.mark.parametrize("encoding", ["identity", "chunked", "gzip"])
def test_a_body(gateway, front, encoding):
    path, headers, make = HTTP_REQUESTS[front]

    def send(size):
        body = json.dumps(make("say fits")).encode().ljust(size)
        if encoding == "gzip":
            return post(gateway, path, gzip.compress(body, 1), headers | {"Content-Encoding": "gzip"})
        return post(gateway, path, iter([body]) if encoding == "chunked" else body, headers)

    assert "fits" in send(BODY).text
    assert "limits.body_bytes" in send(BODY + 1).text


def test_a_small_body_that_unpacks_to_a_huge_one(gateway):
    huge = gzip.compress(b" " * 100_000_000, 3)
    assert post(gateway, "/runs", huge[:BODY], {"Content-Encoding": "gzip"}).status_code == 413


@pytest.mark.parametrize("name", [name for name in FRONTS if name.endswith(("grpc", "bridge"))])
def test_a_grpc_message(gateway, a2a10_peer, name, marker):
    reply = FRONTS[name](gateway, "lab", {}).send(marker.ljust(BODY))
    assert (reply.ok, str(BODY) in reply.text, a2a10_peer.deliveries(marker)) == (False, True, 0)


@pytest.mark.parametrize("front", HTTP_REQUESTS)
def test_nesting(gateway, front):
    path, headers, make = HTTP_REQUESTS[front]

    def send(levels):
        nested = '{"a":' * levels + "1" + "}" * levels
        body = json.dumps(make("say fits", data="NESTED"))
        return post(gateway, path, body.replace('"NESTED"', nested), headers)

    assert "limits.nesting" not in send(20 if front == "acp" else 128).text
    for levels in (137 if front == "acp" else 129, 20_000):  # ACP has its JSON in the message's own structure
        response = send(levels)
        assert (response.status_code < 500, "limits.nesting" in response.text) == (True, True)


def test_an_agents_event(gateway):
    error = error_of(run(gateway.url, f"big {BODY}"))
    assert (verdict(error), "limits.body_bytes" in error["message"]) == (("invalid_agent_response", True, False), True)


def test_a_tasks_output(gateway, a2a10_peer, marker):
    assert len(text_of(run(gateway.url, "big 19000").json())) == 19_000
    error = error_of(run(gateway.url, f"stream 100000 0.001 {marker}"))
    assert (error["maybe_delivered"], "limits.task_output_bytes" in error["message"]) == (True, True)
    assert len(Task(gateway, error["details"]["run_id"]).text) < 20_000
    wait_until(lambda: a2a10_peer.cancels(marker))


def test_the_time_to_send_a_request(gateway, a2a10_peer, marker):
    with raw_caller(gateway, post_bytes(marker)[:-1]) as slow_body, raw_caller(gateway, b"POST /runs HT") as slow_head:
        assert b" 408 " in slow_body.recv(1000)
        assert slow_head.recv(1000) == b""
    assert a2a10_peer.deliveries(marker) == 0


def test_the_queue(gateway, a2a10_peer, marker, meanwhile):
    for agent in ("narrow", "hasty"):
        run(gateway.url, f"hold {marker}", "async", agent)
    late = error_of(run(gateway.url, f"say late-{marker}", agent="hasty"))
    assert (verdict(late), "queue_seconds" in late["message"]) == (("service_unavailable", False, True), True)

    two = [meanwhile(run, gateway.url, f"say late-{marker}", agent="narrow") for _ in range(2)]
    refused = wait_until(lambda: next((call.result() for call in two if call.done()), None))
    assert ("max_queued" in refused.text, refused.headers["Retry-After"]) == (True, "1")
    a2a10_peer.release(marker)
    assert sorted(call.result().status_code for call in two) == [200, 503]
    assert a2a10_peer.deliveries(f"late-{marker}") == 1


def test_an_answer_that_waits_in_the_queue_does_not_revive_a_cancelled_task(gateway, a2a10_peer, marker, meanwhile):
    paused = run(gateway.url, "ask", agent="narrow").json()["run_id"]
    run(gateway.url, f"hold {marker}", "async", "narrow")
    two = [meanwhile(resume, gateway.url, paused, f"late-{marker}") for _ in range(2)]
    wait_until(lambda: any(call.done() for call in two))  # so the other one is queued
    http.post(f"{gateway.url}/runs/{paused}/cancel")
    a2a10_peer.release(marker)
    assert {error_of(call.result())["code"] for call in two} == {"service_unavailable", "run_not_active"}
    assert (Task(gateway, paused, "narrow").state, a2a10_peer.deliveries(f"late-{marker}")) == ("canceled", 0)


def test_a_tasks_time(gateway, a2a10_peer, marker):
    task_id = run(gateway.url, f"stream 100 0.1 {marker}", "async", "brief").json()["run_id"]
    task = settled(gateway, task_id, "brief")
    assert (task.state, task.reason, task.error["code"]) == ("failed", "max_duration_exceeded", "upstream_timeout")
    assert wait_until(lambda: a2a10_peer.cancels(marker)) == 1


def test_a_pauses_time(gateway, a2a10_peer, marker):
    patient, task_id = (run(gateway.url, f"ask {marker}", agent=name).json()["run_id"] for name in ("lab", "impatient"))
    assert once(lambda task: task.state == "canceled", gateway, task_id, "impatient").reason == "interaction_timeout"
    assert wait_until(lambda: a2a10_peer.cancels(marker)) == 1
    error = http.get(f"{gateway.url}/runs/{task_id}").json()["error"]["data"]
    assert (error["maybe_delivered"], error["retryable"]) == (True, False)  # the agent acted before it asked
    assert error_of(resume(gateway.url, task_id, "too late"))["code"] == "run_not_active"
    assert Task(gateway, patient).state == "input_required"


class TestOpenCalls:
    @pytest.fixture(scope="class")
    @classmethod
    def gateway(cls, serve_module, a2a10_peer):
        return serve_module(f"lab=a2a+{a2a10_peer.url}/jsonrpc", config="[limits]\nconnections = 2\nwrite_seconds = 1")

    def test_one_too_many(self, gateway):
        paused = run(gateway.url, "ask").json()["run_id"]
        with subscribe(gateway, paused), subscribe(gateway, paused):
            assert "limits.connections" in run(gateway.url, "hello").text
            assert gateway.ready()
        gateway.kill()  # it would notice only at the next keep-alive that they have left
        gateway.start()

    @pytest.mark.parametrize("mode", ["sync", "stream"])
    def test_a_reader_that_has_stopped_slows_nobody_and_is_dropped(self, gateway, mode):
        def sends_logged():
            return gateway.stderr.count('"send"')

        before = sends_logged()
        with raw_caller(gateway, post_bytes("big 12000000", mode)) as stuck:
            assert b" 200 " in stuck.recv(100)
            assert run(gateway.url, "hello").is_success
            wait_until(lambda: sends_logged() >= before + 2)
            received = 0
            with suppress(ConnectionResetError):
                while chunk := stuck.recv(1 << 20):
                    received += len(chunk)
        assert received < 12_000_000

    def test_a_reader_that_reads_gets_all(self, gateway):
        assert len(text_of(run(gateway.url, "big 3000000").json())) == 3_000_000
