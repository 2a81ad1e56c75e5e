import json
import os
import pty
import socket
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from dragoman.telemetry.formats import JsonLines, TerminalLines
from dragoman.telemetry.outlet import Outlet
from tests.admin.calls import api, run_acp
from tests.harness import Gateway, wait_until
from tests.harness.process import environment, http
from tests.telemetry.reading import call_record, records, scrape


def test_a_call_has_one_line_without_its_payload_or_credential(observed, marker):
    response = run_acp(observed, f"say {marker}", headers={"Authorization": f"Bearer {marker}"})
    record = call_record(observed, response)
    expected = {"level": "info", "front": "acp", "operation": "send", "agent": "lab", "outcome": "ok"}
    assert record.items() >= (expected | {"state": "completed", "task_id": response.json()["run_id"]}).items()
    assert 0 < record["gateway_us"] < record["duration_us"]
    assert marker not in observed.stderr + http.get(f"{observed.url}/metrics").text


def test_a_failed_task_is_the_outcome_of_its_send_and_not_of_a_read(observed):
    response = run_acp(observed, "fail")
    assert call_record(observed, response)["outcome"] == "run_failed"
    assert call_record(observed, http.get(f"{observed.url}/runs/{response.json()['run_id']}"))["outcome"] == "ok"


def test_a_reference_finds_exactly_one_record(observed):
    response = run_acp(observed, "say hello", agent="gone")
    assert call_record(observed, response)["outcome"] == "upstream_unavailable"
    assert observed.stderr.count(response.json()["data"]["reference"]) == 1


def test_an_operators_look_is_logged_only_if_it_fails(observed):
    with api(observed) as admin, api(observed, "wrong") as stranger:
        look, refused = admin.get("/agents"), stranger.get("/agents")
    assert call_record(observed, refused)["outcome"] == "invalid_api_key"
    assert look.headers["x-request-id"] not in observed.stderr


def test_a_request_that_is_not_http_is_not_quoted(observed, marker):
    with socket.create_connection(("127.0.0.1", observed.port)) as connection:
        connection.sendall(f"GET /ping HTTP/1.1\r\nHost: localhost\r\nAuthorization: {marker}\x01\r\n\r\n".encode())
        assert b" 400 " in connection.recv(100)
    wait_until(lambda: any(record.get("logger") == "aiohttp.server" for record in records(observed)))
    assert marker not in observed.stderr


def test_asyncio_and_warnings_are_logged_as_json_without_values():
    program = """if True:
        import asyncio, os, warnings
        from dragoman.telemetry.logs import configure_logging
        configure_logging("debug")
        async def fail(value):
            int(value)
        async def main():
            asyncio.get_running_loop().call_soon(int, os.environ["PAYLOAD"])
            asyncio.create_task(fail(os.environ["PAYLOAD"]))
            await asyncio.sleep(0.01)
            warnings.warn("careful")
        asyncio.run(main())
    """
    log = subprocess.run([sys.executable, "-c", program], env={"PAYLOAD": "classified"}, capture_output=True).stderr
    found = [(record["logger"], record.get("cause")) for record in map(json.loads, log.splitlines())]
    assert found == [("asyncio", "ValueError"), ("asyncio", "ValueError"), ("py.warnings", None)]
    assert b"classified" not in log


@pytest.mark.parametrize("form", [JsonLines(), TerminalLines(colour=False)], ids=["json", "terminal"])
def test_a_value_stays_in_its_line(form):
    text = 'a\nb\r\x1b[2J\x9b\u202e\udc80" level=error'
    line = form.record({"time": datetime.now(UTC), "level": "info", "message": text, "name": text}).decode()
    assert line.removesuffix("\n").isprintable()


def test_lines_that_nobody_reads_are_dropped_whole_and_counted():
    reading, writing = os.pipe()
    outlet, batch = Outlet(writing, None), (b"x" * 99 + b"\n") * 1000
    for _ in range(200):
        outlet.put(batch)
    assert outlet.dropped > 100_000
    with open(reading, "rb") as pipe:
        kept = 200_000 - outlet.dropped
        assert pipe.read(kept * 100) == batch * (kept // 1000)
        outlet.put(b"later\n")
        assert pipe.readline() == b"later\n"
    os.close(writing)


@pytest.fixture
def serve_into(a2a10_peer):
    gateway = Gateway(f"lab=a2a+{a2a10_peer.url}/jsonrpc")

    def start(**streams):
        command, env = list(map(str, gateway.command)), environment(gateway.directory, {"NO_COLOR": "1"})
        gateway.popen = subprocess.Popen(command, env=env, **streams)
        wait_until(gateway.ready, 60)
        return gateway

    yield start
    gateway.close()


def test_a_stalled_and_then_closed_log_holds_up_no_call(serve_into):
    gateway = serve_into(stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    for _ in range(500):  # more than the pipe holds
        assert http.get(f"{gateway.url}/ping").is_success
    gateway.popen.stderr.close()
    assert run_acp(gateway, "say hello").json()["status"] == "completed"
    wait_until(lambda: scrape(gateway)("log_lines_dropped_total"))
    assert gateway.stop() == 0


def test_a_terminal_gets_readable_lines_and_the_link_with_its_token(serve_into):
    screen, terminal = pty.openpty()
    gateway = serve_into(stdout=terminal, stderr=terminal)
    request_id = run_acp(gateway, "say hello").headers["x-request-id"]
    shown = b""
    while request_id.encode() not in shown:
        shown += os.read(screen, 65536)
    assert " ok acp send → lab completed " in shown.decode()
    assert f"{gateway.url}/console/#token=dgm_admin_" in shown.decode()
    os.close(screen)
    os.close(terminal)
