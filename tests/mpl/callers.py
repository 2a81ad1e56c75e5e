"""The least that an ACP or an A2A caller sends."""

import json
from uuid import uuid4

from tests.harness.process import http


def acp_run(gateway, agent, *parts, mode="sync", headers=None):
    body = {"agent_name": agent, "input": [{"role": "user", "parts": parts}], "mode": mode}
    return http.post(f"{gateway.url}/runs", json=body, headers=headers)


def a2a_rpc(gateway, agent, method, params, headers=None):
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return http.post(f"{gateway.url}/a2a/{agent}", json=body, headers={"A2A-Version": "1.0", **(headers or {})})


def a2a(gateway, agent, *parts, method="SendMessage", configuration=None, headers=None, **fields):
    message = {"messageId": str(uuid4()), "role": "ROLE_USER", "parts": parts, **fields}
    return a2a_rpc(gateway, agent, method, {"message": message, "configuration": configuration}, headers)


def a2a_task(gateway, agent, *parts, **options):
    return a2a(gateway, agent, *parts, **options).json()["result"]["task"]


def events_of(response):
    return [json.loads(line[5:]) for line in response.text.split("\n") if line.startswith("data:")]
