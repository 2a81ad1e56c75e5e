"""Several gateways on one PostgreSQL database."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from tests.harness import Gateway, Process, free_port, program, run_dragoman, wait_until
from tests.harness.acp_calls import reaches, read, resume, run, text_of
from tests.harness.process import http

SECRET = {"DRAGOMAN_SECRET": "a secret that all replicas share"}


@pytest.fixture
def start_pair(postgres_cluster, a2a10_peer):
    """Starts two replicas at the same moment, so that they race to make the tables."""
    with ExitStack() as stack:
        store = stack.enter_context(postgres_cluster.database())

        def start(settings=""):
            config = f'[agents.lab]\nurl = "a2a+{a2a10_peer.url}/jsonrpc"\n{settings}'
            pair = [Gateway(config=config, store=store, env=SECRET) for _ in range(2)]
            for gateway in pair:
                stack.callback(gateway.start(wait=False).close)
            wait_until(lambda: all(gateway.ready() for gateway in pair), 60)
            return pair

        yield start


@pytest.fixture
def nginx():
    with ExitStack() as stack:

        def start(first, backup):
            url = f"http://127.0.0.1:{free_port()}"
            server = Process("nginx", ready_url=f"{url}/readyz")
            temporary = " ".join(
                f"{kind}_temp_path tmp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
            )
            (server.directory / "nginx.conf").write_text(f"""
                daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
                http {{
                  access_log off; {temporary}
                  upstream gateways {{ server 127.0.0.1:{first.port}; server 127.0.0.1:{backup.port} backup; }}
                  server {{
                    listen {url.removeprefix("http://")};
                    proxy_http_version 1.1; proxy_set_header Host $http_host;
                    location / {{ proxy_pass http://gateways; }}
                  }}
                }}""")
            server.command = [program("nginx"), "-p", server.directory, "-c", "nginx.conf", "-e", "stderr"]
            stack.enter_context(server)
            return url

        yield start


def a2a_stream(url, method, params):
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    with http.stream("POST", f"{url}/a2a/lab", json=body, headers={"A2A-Version": "1.0"}) as response:
        for line in response.iter_lines():
            if line.startswith("data:"):
                yield json.loads(line[5:])["result"]


def streamed_text(frames):
    artifacts = [a for frame in frames for a in frame.get("task", {}).get("artifacts", [])]
    artifacts += [frame["artifactUpdate"]["artifact"] for frame in frames if "artifactUpdate" in frame]
    return "".join(part["text"] for artifact in artifacts for part in artifact["parts"])


def test_a_stream_is_rejoined_through_nginx_after_its_replica_is_killed(start_pair, nginx, a2a10_peer, marker):
    first, second = start_pair()
    url = nginx(first, second)
    finished = run(url, "say kept").json()
    message = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": f"hold {marker}"}]}
    stream = a2a_stream(url, "SendStreamingMessage", {"message": message})
    task_id = next(stream)["task"]["id"]
    assert streamed_text([next(frame for frame in stream if "artifactUpdate" in frame)]) == "before "

    first.kill()
    with pytest.raises(httpx.TransportError):
        list(stream)
    rejoined = a2a_stream(url, "SubscribeToTask", {"id": task_id})
    frames = [next(rejoined)]
    a2a10_peer.release(marker)
    frames += rejoined

    assert streamed_text(frames) == "before after"
    assert frames[-1]["statusUpdate"]["status"]["state"] == "TASK_STATE_COMPLETED"
    assert a2a10_peer.deliveries(marker) == 1
    assert read(url, finished["run_id"]) == finished


def test_a_frozen_replica_can_no_longer_write(start_pair, a2a10_peer, marker):
    first, second = start_pair()
    run_id = run(first.url, f"hold {marker}", "async").json()["run_id"]
    wait_until(lambda: text_of(read(second.url, run_id)) == "before ")
    os.kill(first.pid, signal.SIGSTOP)
    try:
        a2a10_peer.release(marker)
        done = reaches(second.url, run_id, "completed")
        events = http.get(f"{second.url}/runs/{run_id}/events").json()
    finally:
        os.kill(first.pid, signal.SIGCONT)

    wait_until(lambda: "lease ran out" in first.stderr)
    assert text_of(done) == "before after"
    assert read(first.url, run_id) == done
    assert http.get(f"{first.url}/runs/{run_id}/events").json() == events
    assert text_of(run(first.url, "say back again").json()) == "back again"


def test_any_replica_watches_answers_and_cancels(start_pair, a2a10_peer, marker):
    first, second = start_pair()
    paused = run(first.url, "ask").json()["run_id"]
    watcher = a2a_stream(first.url, "SubscribeToTask", {"id": paused})
    assert next(watcher)["task"]["status"]["state"] == "TASK_STATE_INPUT_REQUIRED"
    assert text_of(resume(second.url, paused, "42").json()) == "42"
    assert streamed_text(list(watcher)) == "42"

    running = run(first.url, f"sleep 60 {marker}", "async").json()["run_id"]
    assert http.post(f"{second.url}/runs/{running}/cancel").status_code == 202
    reaches(first.url, running, "cancelled")
    assert a2a10_peer.cancels(marker) == 1


def test_racing_replicas_deliver_once(start_pair, a2a10_peer, marker):
    pair = start_pair()
    paused = run(pair[0].url, "ask").json()["run_id"]
    urls = [gateway.url for gateway in pair] * 4
    with ThreadPoolExecutor(8) as pool:
        keyed = list(pool.map(lambda url: run(url, f"echo key-{marker}", headers={"Idempotency-Key": "k"}), urls))
        answers = list(pool.map(lambda url: resume(url, paused, f"answer-{marker}"), urls))

    assert {reply.status_code for reply in keyed} <= {200, 503}
    assert len({reply.json()["run_id"] for reply in keyed if reply.status_code == 200}) == 1
    assert sorted(reply.status_code for reply in answers) == [200] + [403] * 7
    assert a2a10_peer.deliveries(f"key-{marker}") == a2a10_peer.deliveries(f"answer-{marker}") == 1


def test_quotas_and_busy_threads_hold_across_replicas(start_pair):
    first, second = start_pair("quota_per_day = 3\none_task_per_thread = true")
    paused = run(first.url, "ask").json()
    busy = run(second.url, "say no", session_id=paused["session_id"]).json()["data"]
    assert (busy["code"], busy["details"]["active_run_id"]) == ("thread_busy", paused["run_id"])
    assert run(first.url, "say last").status_code == 200
    assert run(second.url, "say over").json()["data"]["code"] == "quota_exceeded"


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_a_database_restart_is_survived(start_pair, postgres_cluster, a2a10_peer, marker, mode):
    first, second = start_pair()
    run_id = run(first.url, f"hold {marker}", "async").json()["run_id"]
    postgres_cluster.stop(mode)
    try:
        wait_until(lambda: not first.ready())
        refused = run(first.url, f"say refused-{marker}")
        a2a10_peer.release(marker)
        time.sleep(0.2)  # the result arrives while there is nowhere to keep it
    finally:
        postgres_cluster.start()

    assert (refused.status_code, a2a10_peer.deliveries(f"refused-{marker}")) == (503, 0)
    assert text_of(reaches(second.url, run_id, "completed")) == "before after"
    wait_until(second.ready)
    assert text_of(run(second.url, "say again").json()) == "again"


def workers_of(gateway):
    children = Path(f"/proc/{gateway.pid}/task/{gateway.pid}/children").read_text().split()
    return {int(pid) for pid in children if b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes()}


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="finds the workers in Linux's /proc")
def test_workers_share_a_port_and_one_that_dies_is_replaced(serve, postgres, a2a10_peer):
    gateway = serve(f"lab=a2a+{a2a10_peer.url}/jsonrpc", "--workers", "2", store=postgres, env=SECRET)
    wait_until(lambda: "listening" in gateway.stdout)
    runs = [run(gateway.url, f"say {number}").json() for number in range(10)]
    workers = workers_of(gateway)
    assert len(workers) == 2

    os.kill(victim := min(workers), signal.SIGKILL)
    wait_until(lambda: len(workers_of(gateway) - {victim}) == 2 and gateway.ready())
    assert [read(gateway.url, found["run_id"]) for found in runs] == runs
    assert gateway.stop() == 0
    assert gateway.stdout.count("listening") == 1


def test_workers_need_postgresql_and_postgresql_needs_a_secret(postgres):
    assert "postgresql://" in run_dragoman("serve", "localhost:1", "--workers", "2").stderr
    refused = run_dragoman("serve", "localhost:1", "--store", postgres)
    assert refused.returncode == 2
    assert "DRAGOMAN_SECRET" in refused.stderr
