import os
import signal
import sys
from pathlib import Path

import pytest

from dragoman.call import Call
from dragoman.errors import agent_fault
from dragoman.telemetry.metrics import Numbers
from dragoman.telemetry.record import record_of
from dragoman.v1 import ir_pb2 as ir
from tests.admin.calls import api, run_acp, send_a2a03
from tests.harness import run_dragoman, wait_until
from tests.harness.process import http
from tests.telemetry.reading import records, scrape


def test_calls_are_counted_by_agent_front_back_and_outcome(observed):
    for text in ("say a", "say b", "fail"):
        run_acp(observed, text, "counted")
    send_a2a03(observed, "say c", "counted")
    value = scrape(observed)
    assert value("calls_total", agent="counted", front="acp", back="A2A 1.0 over JSONRPC", outcome="ok") == 2
    assert value("calls_total", agent="counted", outcome="run_failed") == 1
    assert value("calls_total", agent="counted", front="a2a-0.3", operation="send") == 1
    assert value("call_duration_seconds_bucket", agent="counted", le="+Inf") == 4
    assert value("first_chunk_seconds_count", agent="counted") == 3


@pytest.mark.parametrize("agent", ["streamed", "polled"])
def test_waiting_for_the_agent_is_not_the_gateways_share(observed, agent):
    run_acp(observed, "sleep 1", agent)
    value = scrape(observed)
    assert value("call_duration_seconds_bucket", agent=agent, le="1.0") == 0
    assert value("call_duration_seconds_sum", agent=agent) - value("gateway_seconds_sum", agent=agent) > 0.9


def test_gauges_show_health_and_tasks_in_flight(observed, a2a10_peer, marker):
    run_acp(observed, f"hold {marker}", mode="async")
    value = scrape(observed)
    assert (value("agent_up", agent="lab"), value("agent_up", agent="gone"), value("ready")) == (1, 0, 1)
    assert (value("tasks_in_flight", agent="lab"), value("open_calls")) == (1, 0)
    a2a10_peer.release(marker)
    wait_until(lambda: scrape(observed)("tasks_in_flight") == 0)


def test_tasks_are_counted_as_they_end_though_nobody_waits(serve, a2a10_peer):
    gateway = serve(f"lab=a2a+{a2a10_peer.url}/jsonrpc")
    assert 'dragoman_tasks_ended_total{agent="lab",state="failed"} 0.0' in http.get(f"{gateway.url}/metrics").text
    for text in ("ask", "say a", "say b"):
        run_acp(gateway, text)
    run_acp(gateway, "fail", mode="async")
    wait_until(lambda: scrape(gateway)("tasks_ended_total", agent="lab", state="failed") == 1)
    value = scrape(gateway)
    assert (value("tasks_ended_total", state="completed"), value("tasks_ended_total")) == (2, 3)
    assert value("calls_total") == 4  # the last is "ok" only if it returned before its task failed


def test_an_agents_names_make_only_so_many_counts_of_tasks():
    numbers = Numbers()
    for n in range(3000):
        numbers.count_ending(f"agent-{n}", ir.STATE_FAILED)
    assert (len(numbers.tasks_ended), sum(numbers.tasks_ended.values())) == (2001, 3000)


def test_a_caller_makes_no_label(observed, marker):
    run_acp(observed, "say a", agent=marker)
    http.get(f"{observed.url}/{marker}")
    http.post(f"{observed.url}/a2a/lab", json={"jsonrpc": "2.0", "id": 1, "method": marker})
    http.post(f"{observed.url}/mcp", json={"jsonrpc": "2.0", "id": 1, "method": marker})
    assert marker not in http.get(f"{observed.url}/metrics").text


def test_an_agents_names_and_codes_make_only_so_many_series():
    numbers, call = Numbers(), Call("acp", "send", {})
    for n in range(3000):
        call.agent, call.error = f"agent-{n}", agent_fault(f"code-{n}", "")
        numbers.count([record_of(call)])
    assert {labels[3] for labels in numbers.series} == {"upstream_error"}
    assert len(numbers.series) == 2001
    assert sum(series.duration.counts[-1] for series in numbers.series.values()) == 3000


def test_metrics_pass_the_host_check(observed):
    assert http.get(f"{observed.url}/metrics", headers={"Host": "elsewhere.example"}).status_code == 403


@pytest.mark.skipif(sys.platform != "linux", reason="finds the workers in /proc")
def test_workers_count_as_one_gateway_even_after_a_death(serve, a2a10_peer, postgres):
    env = {"DRAGOMAN_SECRET": "a secret for two workers"}
    gateway = serve(f"lab=a2a+{a2a10_peer.url}/jsonrpc", "--workers", "2", store=postgres, env=env)

    def workers():
        children = Path(f"/proc/{gateway.pid}/task/{gateway.pid}/children").read_text().split()
        return [int(pid) for pid in children if "spawn_main" in Path(f"/proc/{pid}/cmdline").read_text()]

    def ping(times):
        return [http.get(f"{gateway.url}/ping").headers["x-request-id"] for _ in range(times)]

    def counts():
        return {scrape(gateway)("calls_total", operation="ping") for _ in range(10)}

    def traffic():
        with api(gateway, token) as admin:
            return sum(row["calls"] for row in admin.get("/traffic").json()["traffic"])

    token = run_dragoman("console", "--token", "--store", postgres, env=env).stdout.strip()
    ids = ping(40)
    wait_until(lambda: counts() == {40} and traffic() == 40)
    assert sorted(record["request_id"] for record in records(gateway) if record["message"] == "call") == sorted(ids)

    os.kill(victim := workers()[0], signal.SIGKILL)
    wait_until(lambda: not Path(f"/proc/{victim}").exists())
    wait_until(lambda: len(workers()) == 2)
    assert counts() == {40}
    ping(20)
    wait_until(lambda: counts() == {60} and traffic() == 60)
