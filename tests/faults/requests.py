"""A message for the agent `lab` on each HTTP front: its path, its headers, and a function that makes its body."""

from base64 import b64encode

FILE = "+/+/+w=="  # with both characters in which the alphabets differ, and padding


def acp(text, data=None, file=None):
    parts = [{"content": text}]
    if data:
        parts.append({"metadata": {"kind": "trajectory", "tool_input": data}})
    if file:
        parts.append({"content": file, "content_encoding": "base64", "content_type": "image/png", "name": "a.png"})
    return {"agent_name": "lab", "mode": "sync", "input": [{"role": "user", "parts": parts}]}


def a2a_10(text, data=None, file=None):
    parts = [{"text": text}, *[{"data": data}] * bool(data), *[{"raw": file, "mediaType": "image/png"}] * bool(file)]
    return {"message": {"messageId": "m", "role": "ROLE_USER", "parts": parts}}


def a2a_03(text, data=None, file=None):
    parts = [{"kind": "text", "text": text}, *[{"kind": "data", "data": data}] * bool(data)]
    parts += [{"kind": "file", "file": {"bytes": file, "mimeType": "image/png"}}] * bool(file)
    return {"message": {"kind": "message", "messageId": "m", "role": "user", "parts": parts}}


def a2a_03_rest(text, data=None, file=None):
    parts = [{"text": text}, *[{"data": {"data": data}}] * bool(data)]
    if file:  # the Python SDKs put base64 text into the bytes field
        parts.append({"file": {"fileWithBytes": b64encode(file.encode()).decode(), "mimeType": "image/png"}})
    return {"message": {"messageId": "m", "role": "ROLE_USER", "content": parts}, "configuration": {"blocking": True}}


def mcp(text, data=None, file=None):
    arguments = {"message": text} | ({"data": data} if data else {})
    if file:
        arguments["files"] = [{"base64": file, "mime_type": "image/png"}]
    return {"name": "lab", "arguments": arguments}


def mpl(text, data=None, file=None):
    return {"id": "1", "stype": "org.dragoman.Untyped.v1", "payload": data or text}


def rpc(method, params):
    return lambda *args, **parts: {"jsonrpc": "2.0", "id": 1, "method": method, "params": params(*args, **parts)}


HTTP_REQUESTS = {
    "acp": ("/runs", {}, acp),
    "a2a-1.0-jsonrpc": ("/a2a/lab", {"A2A-Version": "1.0"}, rpc("SendMessage", a2a_10)),
    "a2a-1.0-rest": ("/a2a/lab/message:send", {"A2A-Version": "1.0"}, a2a_10),
    "a2a-0.3-jsonrpc": ("/a2a/lab", {}, rpc("message/send", a2a_03)),
    "a2a-0.3-rest": ("/a2a/lab/v1/message:send", {}, a2a_03_rest),
    "mcp": ("/mcp", {"Accept": "application/json"}, rpc("tools/call", mcp)),
    "mpl": ("/mpl/lab", {}, mpl),
}
