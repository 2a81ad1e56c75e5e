"""An operator with the admin token, and callers who make something to look at."""

import httpx

from tests.harness.process import http

TOKEN = "an admin token/for+tests"
ENV = {"DRAGOMAN_ADMIN_TOKEN": TOKEN}


def api(gateway, token=TOKEN):
    headers = {"Authorization": f"Bearer {token}"}
    return httpx.Client(base_url=f"{gateway.url}/api/v1", headers=headers, trust_env=False, timeout=30)


def run_acp(gateway, text, agent="lab", headers=None, **fields):
    body = {"agent_name": agent, "input": [{"role": "user", "parts": [{"content": text}]}], **fields}
    return http.post(f"{gateway.url}/runs", json=body, headers=headers)


def send_a2a03(gateway, text, agent="lab", headers=None):
    message = {"kind": "message", "messageId": "m", "role": "user", "parts": [{"kind": "text", "text": text}]}
    body = {"jsonrpc": "2.0", "id": 1, "method": "message/send", "params": {"message": message}}
    return http.post(f"{gateway.url}/a2a/{agent}", json=body, headers=headers)


def send_a2a10(gateway, text, agent="lab", headers=None):
    message = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": text}]}
    body = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
    return http.post(f"{gateway.url}/a2a/{agent}", json=body, headers={"A2A-Version": "1.0", **(headers or {})})
