"""What these tests ask of a gateway, and what they check of every error."""

import json
import socket
from contextlib import contextmanager

from tests.harness import wait_until
from tests.harness.acp_calls import message
from tests.harness.process import http

A2A = {"A2A-Version": "1.0"}
OPEN = ("submitted", "working")


def error_of(response):
    assert response.is_error, response.text
    return response.json()["data"]


def verdict(error):
    """The code, whether the agent may have acted, and whether to try again. A2A has the last two as text."""
    return error["code"], *(error[name] in (True, "true") for name in ("maybe_delivered", "retryable"))


def check_incident(gateway, error):
    """The error has a reference that finds one log record, and shows nothing of what lies behind the gateway."""
    assert wait_until(lambda: gateway.stderr.count(error["reference"])) == 1
    for secret in ("127.0.0.1", "localhost", "Traceback", ".py"):
        assert secret not in json.dumps(error)


class Task:
    """A task as A2A shows it, since that has the whole outcome."""

    def __init__(self, gateway, task_id, agent="lab", headers=None):
        response = http.get(f"{gateway.url}/a2a/{agent}/tasks/{task_id}", headers=A2A | (headers or {}))
        assert response.is_success, response.text
        task = response.json()
        outcome = task.get("metadata", {}).get("dragoman", {})
        self.state = task["status"]["state"].removeprefix("TASK_STATE_").lower()
        self.text = "".join(part.get("text", "") for each in task.get("artifacts", []) for part in each["parts"])
        self.reason, self.error = outcome.get("terminalReason"), outcome.get("error")


def once(condition, *where, **options):
    """The task, when it meets the condition."""
    return wait_until(lambda: condition(task := Task(*where, **options)) and task, 30)


def settled(*where, **options):
    return once(lambda task: task.state not in OPEN, *where, **options)


def events(response):
    return (json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data:"))


def stream(gateway, text, agent="lab", headers=None):
    body = {"agent_name": agent, "input": [message(text)], "mode": "stream"}
    return http.stream("POST", f"{gateway.url}/runs", json=body, headers=headers)


def subscribe(gateway, task_id, agent="lab"):
    return http.stream("GET", f"{gateway.url}/a2a/{agent}/tasks/{task_id}:subscribe", headers=A2A)


def streamed_text(acp_events):
    return "".join(event["part"]["content"] or "" for event in acp_events if event["type"] == "message.part")


def post_bytes(text, mode="sync", agent="lab"):
    body = json.dumps({"agent_name": agent, "input": [message(text)], "mode": mode}).encode()
    return b"POST /runs HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)


@contextmanager
def raw_caller(gateway, data):
    """A caller that has sent `data`, and has little room for an answer."""
    with socket.socket() as caller:
        caller.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
        caller.settimeout(20)
        caller.connect(("127.0.0.1", gateway.port))
        caller.sendall(data)
        yield caller
