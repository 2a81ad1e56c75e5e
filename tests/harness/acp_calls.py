"""Plain ACP requests, for tests that are about the gateway and not about a protocol."""

import httpx

from tests.harness.process import http
from tests.harness.waiting import wait_until


def message(text):
    return {"role": "user", "parts": [{"content": text}]}


def run(url, text, mode="sync", agent="lab", headers=None, **fields) -> httpx.Response:
    body = {"agent_name": agent, "input": [message(text)], "mode": mode, **fields}
    return http.post(f"{url}/runs", json=body, headers=headers)


def resume(url, run_id, text, mode="sync", headers=None) -> httpx.Response:
    body = {"await_resume": {"type": "message", "message": message(text)}, "mode": mode}
    return http.post(f"{url}/runs/{run_id}", json=body, headers=headers)


def read(url, run_id, headers=None) -> dict:
    return http.get(f"{url}/runs/{run_id}", headers=headers).json()


def reaches(url, run_id, status, timeout=30) -> dict:
    return wait_until(lambda: (found := read(url, run_id)).get("status") == status and found, timeout)


def text_of(run: dict) -> str:
    return "".join(part["content"] or "" for message in run["output"] for part in message["parts"])
