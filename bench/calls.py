"""One call as each kind of caller sends it, and the URL of each back's stub."""

import json
from dataclasses import dataclass, field

from a2a.compat.v0_3 import a2a_v0_3_pb2
from a2a.types import a2a_pb2
from google.protobuf.json_format import ParseDict

from dragoman.v1 import ir_pb2 as ir

V1 = {"A2A-Version": "1.0"}


@dataclass
class Call:
    path: str
    body: bytes
    headers: dict = field(default_factory=dict)
    grpc: bool = False


def _json(path, body, headers=None):
    return Call(path, json.dumps(body).encode(), {"Content-Type": "application/json", **(headers or {})})


def _rpc(path, method, params, headers=None):
    return _json(path, {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, headers)


def _grpc(path, message, headers=None):
    return Call(path, message.SerializeToString(), headers or {}, grpc=True)


def acp(part, **fields):
    return _json("/runs", {"agent_name": "stub", "input": [{"role": "user", "parts": [part]}], **fields})


def a2a(part, method="SendMessage", path="/a2a/stub", headers=None, **fields):
    message = {"messageId": "m", "role": "ROLE_USER", "parts": [part], **fields}
    return _rpc(path, method, {"message": message}, V1 | (headers or {}))


def fronts(text):
    message = {"messageId": "m", "role": "ROLE_USER"}
    send = {"message": message | {"parts": [{"text": text}]}}
    send_03 = {"message": message | {"content": [{"text": text}]}, "configuration": {"blocking": True}}
    message_03 = {"kind": "message", "messageId": "m", "role": "user", "parts": [{"kind": "text", "text": text}]}
    mcp = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": "2025-11-25"}
    return {
        "ACP": acp({"content": text}),
        "A2A": a2a({"text": text}),
        "A2A REST": _json("/a2a/stub/message:send", send, V1),
        "0.3": _rpc("/a2a/stub", "message/send", {"message": message_03}),
        "0.3 REST": _json("/a2a/stub/v1/message:send", send_03),
        "MPL": _json("/mpl/stub", {"id": "m", "stype": None, "payload": text}),
        "MCP": _rpc("/mcp", "tools/call", {"name": "stub", "arguments": {"message": text}}, mcp),
        "A2A gRPC": _grpc("/lf.a2a.v1.A2AService/SendMessage", ParseDict(send, a2a_pb2.SendMessageRequest()), V1),
        "0.3 gRPC": _grpc("/a2a.v1.A2AService/SendMessage", ParseDict(send_03, a2a_v0_3_pb2.SendMessageRequest())),
        "Bridge": _grpc("/dragoman.v1.Bridge/Send", ir.SendRequest(messages=[ir.Message(parts=[ir.Part(text=text)])])),
    }


def backs(port):
    http = f"http://127.0.0.1:{port}"
    return {
        "ACP": f"acp+{http}/acp",
        "A2A": f"a2a+{http}",
        "A2A REST": f"a2a+{http}/rest",
        "0.3": f"a2a+{http}/rpc03",
        "0.3 REST": f"a2a+{http}/rest03",
        "MPL": f"mpl+{http}/mpl",
        "MCP": f"mcp+{http}/mcp",
        "A2A gRPC": f"a2a+{http}/grpc",
        "0.3 gRPC": f"a2a+{http}/grpc03",
        "Bridge": f"bridge://127.0.0.1:{port + 3}",
    }


def for_back(front, back, text):
    """A tool's arguments are its own schema's."""
    call = fronts(text)[front]
    if front == back == "MCP":
        call.body = call.body.replace(b'"message"', b'"text"')
    return call
