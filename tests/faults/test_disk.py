"""The store's file: full, foreign, shared, or too large."""

import resource
import sqlite3
import stat
import sys
from contextlib import closing, contextmanager

import pytest

from tests.faults.calls import Task, error_of, once, settled, verdict
from tests.harness import free_port, run_dragoman, wait_until
from tests.harness.acp_calls import read, resume, run, text_of
from tests.harness.process import http


@pytest.fixture(scope="module")
def agent(a2a10_peer):
    return f"lab=a2a+{a2a10_peer.url}/jsonrpc"


def try_to_serve(agent, store):
    return run_dragoman("serve", agent, "--listen", f"127.0.0.1:{free_port()}", "--store", store, timeout=30)


@contextmanager
def full_disk(gateway):
    _, most = resource.prlimit(gateway.pid, resource.RLIMIT_FSIZE)
    # Less than one frame, since a checkpoint lets the write-ahead log start again from its beginning.
    resource.prlimit(gateway.pid, resource.RLIMIT_FSIZE, (4096, most))
    yield
    resource.prlimit(gateway.pid, resource.RLIMIT_FSIZE, (most, most))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits the files of a running process")
def test_a_full_disk_refuses_new_work_and_acknowledges_nothing(serve, agent, a2a10_peer, marker, meanwhile):
    gateway = serve(agent)
    finished, paused, cancelled = (run(gateway.url, text).json()["run_id"] for text in ("say kept", "ask", "ask"))
    running = run(gateway.url, f"hold running-{marker}", "async").json()["run_id"]
    once(lambda task: task.text, gateway, running)
    key = {"Idempotency-Key": marker}

    with full_disk(gateway):
        surprised = {
            "sync": meanwhile(run, gateway.url, f"say sync-{marker}"),
            "async": meanwhile(run, gateway.url, f"say unsent-{marker}", "async", headers=key),
            "answer": meanwhile(resume, gateway.url, paused, f"unsent-{marker}"),
            "cancel": meanwhile(http.post, f"{gateway.url}/runs/{cancelled}/cancel"),
        }
        wait_until(lambda: http.get(f"{gateway.url}/readyz").status_code == 503)
        a2a10_peer.release(f"running-{marker}")
        assert verdict(error_of(run(gateway.url, f"unsent-{marker}"))) == ("service_unavailable", False, True)
        errors = {case: error_of(call.result()) for case, call in surprised.items()}
        assert {error["code"] for error in errors.values()} == {"service_unavailable"}
        delivered = [case for case, error in errors.items() if error["maybe_delivered"]]
        assert delivered == ["sync"] * a2a10_peer.deliveries(f"sync-{marker}")
        assert (Task(gateway, finished).text, Task(gateway, running).state) == ("kept", "working")

    wait_until(gateway.ready)
    assert settled(gateway, running).text == "before after"
    assert a2a10_peer.deliveries(f"unsent-{marker}") == 0
    retry = wait_until(lambda: run(gateway.url, f"say unsent-{marker}", "async", headers=key).json().get("run_id"))
    assert settled(gateway, retry).state == "completed"
    assert (
        text_of(wait_until(lambda: (reply := resume(gateway.url, paused, "blue")).is_success and reply).json())
        == "blue"
    )


def test_the_files_are_private_and_take_one_gateway(serve, agent):
    gateway = serve(agent)
    task_id = run(gateway.url, "say kept").json()["run_id"]
    modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in gateway.directory.glob("store.db*")}
    assert len(modes) >= 4
    assert modes == dict.fromkeys(modes, 0o600)

    second = try_to_serve(agent, gateway.store)
    assert (second.returncode, "--store" in second.stderr) == (2, True)
    assert Task(gateway, task_id).text == "kept"


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("CREATE TABLE schema_version (version); INSERT INTO schema_version VALUES (999)", "Upgrade Dragoman"),
        ("CREATE TABLE recipes (name)", "another program's"),
        (None, "not a database"),
    ],
)
def test_a_store_that_is_not_ours_is_refused_untouched(agent, tmp_path, script, cause):
    store = tmp_path / "store.db"
    if script:
        with closing(sqlite3.connect(store)) as database:
            database.executescript(script)
    else:
        store.write_text("A letter. " * 100)
    before = store.read_bytes(), store.stat().st_mode
    refused = try_to_serve(agent, store)
    assert (refused.returncode, cause in refused.stderr, "Traceback" in refused.stderr) == (2, True, False)
    assert (store.read_bytes(), store.stat().st_mode) == before


def test_ended_tasks_go_and_a_store_past_its_size_refuses_work_until_they_have(serve, agent):
    gateway = serve(agent, config="[limits]\nretention_seconds = 0.3\nstore_bytes = 1_000_000")
    ended = run(gateway.url, "say brief").json()["run_id"]
    paused = run(gateway.url, "ask " + "x" * 1_000_000).json()["run_id"]
    wait_until(lambda: read(gateway.url, ended).get("code") == "not_found")
    refused = wait_until(lambda: (reply := run(gateway.url, "hello")).is_error and reply)
    assert (refused.status_code, "limits.store_bytes" in refused.text) == (503, True)
    assert http.post(f"{gateway.url}/runs/{paused}/cancel").status_code == 202
    wait_until(lambda: run(gateway.url, "hello").is_success)
