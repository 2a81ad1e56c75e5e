"""Calls over ACP, where a test is not about the front."""

import json

from tests.harness.process import http


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def messages(text):
    return [{"role": "user", "parts": [{"content": text, "content_type": "text/plain"}]}]


def run(gateway, text="say hello", headers=None, agent="lab", client=http, **fields):
    body = {"agent_name": agent, "input": messages(text), "mode": "sync", **fields}
    return client.post(f"{gateway.url}/runs", json=body, headers=headers)


def output(response):
    assert response.status_code == 200, response.text
    assert response.json()["status"] == "completed", response.text
    return "".join(part["content"] for message in response.json()["output"] for part in message["parts"])


def seen_by_agent(gateway, headers=None, agent="lab"):
    """The headers that reach a lab agent."""
    return json.loads(output(run(gateway, "whoami", headers, agent)))["headers"]


def refused(response):
    """The status and the code."""
    assert response.status_code >= 400, response.text
    return response.status_code, response.json()["data"]["code"]


def sees(gateway, task_id, headers=None, client=http):
    response = client.get(f"{gateway.url}/runs/{task_id}", headers=headers)
    assert response.status_code in (200, 404), response.text
    return response.status_code == 200
