"""A gateway that is killed, or told to stop."""

import sqlite3
from contextlib import ExitStack, closing
from types import SimpleNamespace

import httpx
import pytest

from tests.faults.backs import BACKS
from tests.faults.calls import (
    Task,
    check_incident,
    error_of,
    events,
    once,
    settled,
    stream,
    streamed_text,
    subscribe,
    verdict,
)
from tests.harness import wait_until
from tests.harness.acp_calls import read, resume, run, text_of
from tests.harness.process import http

KEEPERS = [name for name, way in BACKS.items() if way.keeps_tasks]
AN_HOUR_LATER = """
import runpy, time
real = time.time_ns
time.time_ns = lambda: real() + 3600 * 10**9
runpy.run_module("dragoman", run_name="__main__")
"""


def start(gateway, text, agent="lab", headers=None):
    return run(gateway.url, text, "async", agent, headers).json()["run_id"]


def held(gateway, marker, agent="lab", headers=None):
    """A task in mid-output."""
    task_id = start(gateway, f"hold {marker}", agent, headers)
    once(lambda task: task.text, gateway, task_id, agent, headers)
    return task_id


def store_cancel(gateway, task_id):
    """As if the crash had come just after the wish was stored."""
    with closing(sqlite3.connect(gateway.store)) as store, store:
        store.execute("UPDATE tasks SET cancel_requested = 1 WHERE id = ?", (task_id,))


@pytest.fixture(scope="module")
def crash(serve_module, backs):
    """One kill -9, with tasks in every condition on every back."""
    plain = backs["a2a10-jsonrpc"]
    config = "".join(back.config() for back in backs.values())
    config += f'[agents.guarded]\nurl = "a2a+{plain.peer.url}/bearer"\n'
    gateway = serve_module(config=config)
    token = {"Authorization": f"Bearer {plain.peer.grant()}"}
    tasks = {}

    def word(*case):
        return "-".join([*case, str(gateway.port), "crash"])

    for name, back in backs.items():
        if back.way.keeps_tasks:
            tasks["running", name] = held(gateway, word("running", name), name)
            tasks["overtaken", name] = held(gateway, word("overtaken", name), name)
            tasks["paused", name] = run(gateway.url, "ask", agent=name).json()["run_id"]
        tasks["finished", name] = run(gateway.url, "say kept", agent=name).json()["run_id"]
        back.proxy.inject(word("unknown", name), closes=False)
        tasks["unknown", name] = start(gateway, f"say {word('unknown', name)}", name)
        wait_until(lambda: back.peer.deliveries(word("unknown", name)))  # noqa: B023
    tasks["guarded"] = held(gateway, word("guarded"), "guarded", token)
    tasks["cancelled running"] = held(gateway, word("cancelled"), plain.name)
    tasks["cancelled paused"] = run(gateway.url, f"ask {word('withdrawn')}", agent=plain.name).json()["run_id"]
    tasks["answered"] = run(gateway.url, "ask", agent=plain.name).json()["run_id"]
    plain.proxy.inject(word("answer"), delivers=False, closes=False)
    assert resume(gateway.url, tasks["answered"], word("answer"), "async").status_code == 202

    gateway.kill()
    store_cancel(gateway, tasks["cancelled running"])
    store_cancel(gateway, tasks["cancelled paused"])
    for name in KEEPERS:
        backs[name].peer.release(word("overtaken", name))
    plain.peer.release(word("guarded"))
    gateway.start()
    return SimpleNamespace(gateway=gateway, tasks=tasks, word=word, token=token, plain=plain)


@pytest.mark.parametrize("name", KEEPERS)
@pytest.mark.parametrize("case", ["running", "overtaken"])
def test_a_running_task_is_followed_again(crash, backs, name, case):
    backs[name].peer.release(crash.word(case, name))
    task = settled(crash.gateway, crash.tasks[case, name], name)
    assert (task.state, task.text, task.reason) == ("completed", "before after", None)
    assert backs[name].peer.deliveries(crash.word(case, name)) == 1


@pytest.mark.parametrize("name", KEEPERS)
def test_a_paused_task_can_still_be_answered(crash, name):
    assert text_of(resume(crash.gateway.url, crash.tasks["paused", name], "blue").json()) == "blue"


@pytest.mark.parametrize("name", BACKS)
def test_a_result_is_kept_and_a_send_of_unknown_fate_is_reaped(crash, backs, name):
    assert Task(crash.gateway, crash.tasks["finished", name], name).text == "kept"
    task = settled(crash.gateway, crash.tasks["unknown", name], name)
    if name == "novaos":  # it takes the gateway's id for the task, so it can be asked
        assert task.text == crash.word("unknown", name)
    else:
        assert (task.state, task.reason) == ("failed", "run_recovery_reaped")
        assert verdict(task.error) == ("service_unavailable", True, False)
        check_incident(crash.gateway, task.error)
    assert backs[name].peer.deliveries(crash.word("unknown", name)) == 1


def test_a_task_whose_credentials_were_not_kept_catches_up_when_its_caller_asks(crash):
    secret = crash.token["Authorization"].removeprefix("Bearer ").encode()
    assert not any(secret in file.read_bytes() for file in crash.gateway.directory.iterdir() if file.is_file())
    task = settled(crash.gateway, crash.tasks["guarded"], "guarded", crash.token)
    assert (task.state, task.text) == ("completed", "before after")


@pytest.mark.parametrize(("case", "word"), [("cancelled running", "cancelled"), ("cancelled paused", "withdrawn")])
def test_a_stored_cancel_is_carried_out(crash, case, word):
    once(lambda task: task.state == "canceled", crash.gateway, crash.tasks[case], crash.plain.name)
    assert crash.plain.peer.cancels(crash.word(word)) == 1


def test_an_answer_of_unknown_fate_is_not_sent_again(crash):
    task = settled(crash.gateway, crash.tasks["answered"], crash.plain.name)
    assert (task.reason, crash.plain.peer.deliveries(crash.word("answer"))) == ("run_recovery_reaped", 0)


def test_a_stored_cancel_outlasts_an_agent_that_is_down(serve, backs, marker):
    back = backs["acp"]
    gateway = serve(config=back.config())
    task_id = held(gateway, marker, "acp")
    back.proxy.close()
    assert error_of(http.post(f"{gateway.url}/runs/{task_id}/cancel"))["code"] == "upstream_unavailable"
    assert read(gateway.url, task_id)["status"] == "in-progress"
    gateway.kill()
    store_cancel(gateway, task_id)
    assert read(gateway.start().url, task_id)["status"] == "cancelling"
    back.proxy.open()
    assert settled(gateway, task_id, "acp").state == "canceled"


def test_a_restart_does_not_wind_back_a_tasks_time(serve, a2a10_peer, marker):
    config = f'[agents.lab]\nurl = "a2a+{a2a10_peer.url}/jsonrpc"\nmax_duration_seconds = 600'
    gateway = serve(config=config)
    running, done = held(gateway, marker), held(gateway, f"done-{marker}")
    gateway.kill()
    a2a10_peer.release(f"done-{marker}")
    gateway.command[1:3] = "-c", AN_HOUR_LATER
    gateway.start()
    assert settled(gateway, running).reason == "max_duration_exceeded"
    assert settled(gateway, done).state == "completed"  # in time, for all that the gateway knows


def is_draining(gateway):
    return http.get(f"{gateway.url}/readyz").status_code == 503


def test_a_drain_finishes_calls_in_flight_and_tasks_that_would_be_lost(serve, backs, marker, meanwhile):
    a2a, mcp = backs["a2a10-jsonrpc"], backs["mcp"]
    gateway = serve(config=a2a.config() + mcp.config() + "[limits]\ndrain_seconds = 100")
    calls = [meanwhile(run, gateway.url, f"hold {marker}", agent=a2a.name) for _ in range(10)]
    tool_call = start(gateway, f"hold {marker}", "mcp")
    with stream(gateway, f"hold {marker}", a2a.name) as response:
        wait_until(lambda: a2a.peer.deliveries(marker) == 11)
        gateway.popen.terminate()
        wait_until(lambda: is_draining(gateway))
        assert verdict(error_of(run(gateway.url, marker, agent=a2a.name))) == ("service_unavailable", False, True)
        assert http.get(f"{gateway.url}/healthz").is_success
        a2a.peer.release(marker)
        assert streamed_text(events(response)) == "before after"
    assert {text_of(call.result().json()) for call in calls} == {"before after"}
    assert read(gateway.url, tool_call)["status"] != "completed"
    mcp.peer.release(marker)
    assert gateway.wait(30) == 0
    assert (Task(gateway.start(), tool_call, "mcp").text, a2a.peer.deliveries(marker)) == ("before after", 11)


def test_a_drain_does_not_wait_for_what_the_next_gateway_can_follow(serve, backs, marker):
    config = "".join(backs[name].config() for name in KEEPERS)
    gateway = serve(config=config + "[limits]\ndrain_seconds = 100")
    tasks = {name: held(gateway, marker, name) for name in KEEPERS}
    with ExitStack() as stack:
        watchers = [stack.enter_context(subscribe(gateway, task_id, name)) for name, task_id in tasks.items()]
        assert gateway.stop(timeout=30) == 0
        assert all("shutting down" in watcher.read().decode() for watcher in watchers)
    gateway.start()
    for name, task_id in tasks.items():
        backs[name].peer.release(marker)
        assert (name, settled(gateway, task_id, name).text) == (name, "before after")


def test_a_drain_has_a_deadline_and_tells_callers_where_their_task_is(serve, a2a10_peer, marker, meanwhile):
    gateway = serve(f"lab=a2a+{a2a10_peer.url}/jsonrpc", config="[limits]\ndrain_seconds = 0.3")
    call = meanwhile(run, gateway.url, f"hold {marker}")
    with stream(gateway, "stream 3000 0.01") as response:
        wait_until(lambda: a2a10_peer.deliveries(marker))
        assert gateway.stop(timeout=20) == 0
        assert list(events(response))[-1]["error"]["data"]["code"] == "service_unavailable"
    error = error_of(call.result())
    assert verdict(error) == ("service_unavailable", True, False)
    with pytest.raises(httpx.ConnectError):
        is_draining(gateway)
    a2a10_peer.release(marker)
    assert settled(gateway.start(), error["details"]["run_id"]).text == "before after"
    assert http.post(f"{gateway.url}/runs/{response.headers['Run-ID']}/cancel").status_code == 202
