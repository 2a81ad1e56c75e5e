"""Agents that fail, on every back. A message reaches its agent at most once, and the error says what is known."""

import pytest

from tests.faults.backs import BACKS, new_peer
from tests.faults.calls import (
    Task,
    check_incident,
    error_of,
    events,
    once,
    post_bytes,
    raw_caller,
    settled,
    stream,
    streamed_text,
    verdict,
)
from tests.harness import wait_until
from tests.harness.acp_calls import read, resume, run, text_of
from tests.harness.process import http

LOST = "stream_replay_unavailable"
CHUNKS = "".join(f"chunk-{index} " for index in range(20))
OK = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: %b\r\n\r\n%b"
GARBAGE = {
    "no protocol": b"\x00\xff\xfe not a reply at all\r\n\r\n",
    "no JSON": OK % (b"application/json", b"<html>\xff at 127.0.0.1</html>"),
    "other JSON": OK % (b"text/event-stream", b"data: [1, 2\n\n"),
}


@pytest.fixture(scope="module")
def gateway(serve_module, backs):
    kinds = {"": "", "-impatient": "silence_seconds = 0.3", "-abandoned": "rejoin_seconds = 0.3"}
    return serve_module(config="".join(back.config(*kind) for back in backs.values() for kind in kinds.items()))


@pytest.fixture(params=BACKS)
def back(request, backs, gateway):
    yield (back := backs[request.param])
    back.proxy.open()


@pytest.fixture(params=[name for name, way in BACKS.items() if way.keeps_tasks])
def keeper(request, backs, gateway):
    yield (back := backs[request.param])
    back.proxy.open()


def check_lost(gateway, back, response, code):
    error = error_of(response)
    assert verdict(error) == (code, True, False)
    assert error["request_id"] == response.headers["X-Request-Id"]
    check_incident(gateway, error)
    task = Task(gateway, error["details"]["run_id"], back.name)
    assert (task.state, task.reason, task.error["reference"]) == ("failed", LOST, error["reference"])


def check_unanswered(gateway, back, response, code):
    """The agent has the message, but none of its answer arrived."""
    if back.name == "novaos" and response.is_success:  # it takes the gateway's id for the task, so it can be asked
        assert text_of(response.json()).startswith("mark-")
    else:
        check_lost(gateway, back, response, code)


def test_a_connection_that_the_agent_has_closed_costs_no_error(gateway, back, marker):
    for turn in range(3):
        assert text_of(run(gateway.url, f"say {marker}", agent=back.name).json()) == marker
        assert back.peer.deliveries(marker) == turn + 1
        back.proxy.cut()


def test_an_agent_that_resets_before_reading(gateway, back, marker):
    back.proxy.inject(marker, delivers=False)
    check_lost(gateway, back, run(gateway.url, f"say {marker}", agent=back.name), "upstream_unavailable")
    assert back.peer.deliveries(marker) == 0


def test_an_agent_that_resets_after_reading(gateway, back, marker, meanwhile):
    run(gateway.url, "say hello", agent=back.name)  # clients are tempted to send again on a pooled connection
    back.proxy.inject(marker, closes=False)
    call = meanwhile(run, gateway.url, f"say {marker}", agent=back.name)
    wait_until(lambda: back.peer.deliveries(marker))
    back.proxy.cut()
    check_unanswered(gateway, back, call.result(), "upstream_unavailable")
    assert back.peer.deliveries(marker) == 1


def test_an_agent_that_sends_garbage(gateway, back, marker):
    for name, garbage in list(GARBAGE.items())[: 1 if back.grpc else None]:
        back.proxy.inject(marker, says=garbage)
        response = run(gateway.url, f"say {marker} {name}", agent=back.name)
        check_unanswered(gateway, back, response, "upstream_unavailable" if back.grpc else "invalid_agent_response")
        assert back.peer.deliveries(f"{marker} {name}") <= 1


@pytest.mark.parametrize("back", [name for name in BACKS if "grpc" in name or name == "bridge"], indirect=True)
def test_a_garbled_grpc_connection_is_not_taken_for_the_agents_word(gateway, back, marker):
    back.proxy.inject(marker, says=b"\xff" * 32, closes=False)  # the head of a frame that is too long
    check_lost(gateway, back, run(gateway.url, f"say {marker}", agent=back.name), "upstream_unavailable")


def test_an_agent_that_hangs(gateway, back, marker):
    agent = f"{back.name}-impatient"
    back.proxy.inject(marker, closes=False)
    error = error_of(run(gateway.url, f"say {marker}", agent=agent))
    back.proxy.cut()
    assert verdict(error) == ("upstream_timeout", True, False)
    assert "silence_seconds" in error["message"]
    check_incident(gateway, error)
    assert Task(gateway, error["details"]["run_id"], agent).reason == "step_duration_exceeded"
    assert back.peer.deliveries(marker) <= 1


@pytest.mark.parametrize("then", [b"", b"\xff\n\ndata: }\n\n" * 40], ids=["cut", "garbled"])
def test_a_stream_that_breaks_in_mid_event_is_rejoined(gateway, keeper, marker, then):
    fault = keeper.proxy.inject("chunk-7 ", in_reply=True, says=then)
    with stream(gateway, f"stream 20 0.01 {marker}", keeper.name) as response:
        seen = list(events(response))
    assert fault.struck.is_set()
    assert (seen[-1]["type"], streamed_text(seen), text_of(seen[-1]["run"])) == ("run.completed", CHUNKS, CHUNKS)
    assert keeper.peer.deliveries(marker) == 1


@pytest.mark.parametrize("name", ["mpl", "mcp"])
def test_an_answer_that_breaks_and_cannot_be_asked_for_again(gateway, backs, name, marker):
    back = backs[name]
    back.proxy.inject(marker, in_reply=True)
    check_lost(gateway, back, run(gateway.url, f"say {marker}", agent=name), "upstream_unavailable")
    assert back.peer.deliveries(marker) == 1


def test_an_agent_that_stays_away_is_given_up(gateway, keeper, marker):
    agent = f"{keeper.name}-abandoned"
    task_id = run(gateway.url, f"hold {marker}", "async", agent).json()["run_id"]
    once(lambda task: task.text, gateway, task_id, agent)
    keeper.proxy.close()
    task = settled(gateway, task_id, agent)
    assert (task.state, task.reason, task.text) == ("failed", LOST, "before ")
    assert verdict(task.error) == ("upstream_unavailable", True, False)
    check_incident(gateway, task.error)


def test_a_stream_that_was_long_quiet_gets_the_whole_time_to_be_rejoined(serve, backs, marker):
    back = backs["a2a10-jsonrpc"]
    gateway = serve(config=back.config("", "rejoin_seconds = 1.5"))
    task_id = run(gateway.url, f"hold {marker}", "async", back.name).json()["run_id"]
    once(lambda task: task.text, gateway, task_id, back.name)
    back.proxy.cut()  # from here on it is a subscription
    run(gateway.url, "sleep 1.7", agent=back.name)
    back.proxy.cut()
    back.peer.release(marker)
    assert settled(gateway, task_id, back.name).text == "before after"


def test_an_answer_that_may_have_been_lost_is_not_sent_again(gateway, backs, marker, meanwhile):
    def answer(back):
        task_id = run(gateway.url, "ask", agent=back.name).json()["run_id"]
        back.proxy.inject(marker, delivers=False)
        return resume(gateway.url, task_id, marker)

    calls = {back: meanwhile(answer, back) for back in backs.values() if back.way.keeps_tasks}
    for back, call in calls.items():
        check_lost(gateway, back, call.result(), "upstream_unavailable")
        assert back.peer.deliveries(marker) == 0


@pytest.mark.parametrize("kind", ["acp", "a2a10", "a2a03", "novaos", "bridge", "mpl", "mcp"])
def test_an_agent_that_restarts_and_forgets(gateway, backs, kind, marker):
    with new_peer(kind) as restarted:
        for back in (back for back in backs.values() if back.way.kind == kind):
            word = f"{marker}-{back.name}"
            running = run(gateway.url, f"hold {word}", "async", back.name).json()["run_id"]
            wait_until(lambda: back.peer.deliveries(word))  # noqa: B023
            tasks = [running]
            if back.way.keeps_tasks:
                once(lambda task: task.text, gateway, running, back.name)
                tasks.append(run(gateway.url, "ask", agent=back.name).json()["run_id"])
            back.proxy.target = back.port_at(restarted)
            back.proxy.cut()
            try:
                settled(gateway, running, back.name)
                if back.way.keeps_tasks:
                    hangs_up = back.name == "a2a03-rest"  # where the others say that they have no such task
                    code = "upstream_unavailable" if hangs_up else "upstream_error"
                    assert verdict(error_of(resume(gateway.url, tasks[1], word))) == (code, hangs_up, False)
                for task in (settled(gateway, task_id, back.name) for task_id in tasks):
                    assert (task.state, task.reason) == ("failed", LOST)
                    check_incident(gateway, task.error)
                assert (back.peer.deliveries(word), restarted.deliveries(word)) == (1, 0)
                assert text_of(run(gateway.url, "say again", agent=back.name).json()) == "again"
            finally:
                back.proxy.target = back.port_at(back.peer)
                back.proxy.cut()


@pytest.mark.parametrize("mode", ["sync", "stream"])
def test_a_caller_that_leaves_does_not_stop_its_task(gateway, back, marker, mode):
    def running():
        url = f"{gateway.url}/a2a/{back.name}/tasks?historyLength=1000"
        tasks = http.get(url, headers={"A2A-Version": "1.0"}).json()["tasks"]
        return next((task["id"] for task in tasks if marker in str(task)), None)

    with raw_caller(gateway, post_bytes(f"hold {marker}", mode, back.name)):
        task_id = wait_until(running)
    back.peer.release(marker)
    task = settled(gateway, task_id, back.name)
    assert (task.state, task.text) == ("completed", "before after")
    assert (back.peer.deliveries(marker), back.peer.cancels(marker)) == (1, 0)


def test_an_agent_that_refuses_got_nothing(gateway, back, marker):
    paused = run(gateway.url, "ask", agent=back.name).json()["run_id"]
    back.proxy.close()
    responses = [run(gateway.url, f"say {marker}", agent=back.name)]
    if back.way.keeps_tasks:
        responses.append(resume(gateway.url, paused, marker))
    for response in responses:
        assert (response.status_code, *verdict(error_of(response))) == (502, "upstream_unavailable", False, True)
        check_incident(gateway, error_of(response))
    assert back.peer.deliveries(marker) == 0

    back.proxy.open()
    if back.way.keeps_tasks:
        assert read(gateway.url, paused)["status"] == "awaiting"
        wait_until(lambda: resume(gateway.url, paused, marker).is_success)
        assert (text_of(read(gateway.url, paused)), back.peer.deliveries(marker)) == (marker, 1)


def test_the_breaker_opens_for_an_agent_that_is_down_and_closes_again(gateway, backs, marker):
    back = backs["acp"]
    assert run(gateway.url, "say up", agent="acp").is_success
    back.proxy.close()
    assert "circuit" not in error_of(run(gateway.url, marker, agent="acp"))["details"]
    response = wait_until(lambda: "circuit" in (reply := run(gateway.url, marker, agent="acp")).text and reply)
    assert (verdict(error_of(response)), response.headers["Retry-After"]) == (
        ("upstream_unavailable", False, True),
        "1",
    )
    back.proxy.open()
    wait_until(lambda: run(gateway.url, marker, agent="acp").is_success)
    assert run(gateway.url, "say up", agent="acp").is_success
    assert back.peer.deliveries(marker) == 1
