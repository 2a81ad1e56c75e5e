"""An agent for each back that costs almost nothing: python -m bench.stubs PORT ANSWER

Every message gets a completed task that says ANSWER. HTTP is at PORT, with A2A 1.0 JSON-RPC at its root. The next three
ports are gRPC: A2A 1.0, A2A 0.3 and the Bridge. The agent at the root also knows these first texts:
`chunks N` streams N small events at once, `hold` leaves a stream open, and `download N` returns a file of N bytes.
"""

import asyncio
import base64
import json
import os
import re
import resource
import sys
from functools import cache

import uvloop
from a2a.compat.v0_3 import a2a_v0_3_pb2
from a2a.types import a2a_pb2
from google.protobuf.json_format import ParseDict

from bench import http2
from dragoman.v1 import bridge_pb2
from dragoman.v1 import ir_pb2 as ir

PORT, ANSWER = int(sys.argv[1]), sys.argv[2]
ID = "00000000-0000-4000-8000-000000000000"
READ_BYTES = 1 << 16  # of a body; to copy all of a large one would hold up the small calls beside it
ID_IN_BODY = re.compile(rb'"id": ?("[^"]*"|\d+)')
COMMAND = re.compile(rb'"text": ?"(chunks|hold|download) ?(\d*)"')


def dumps(value):
    return json.dumps(value, separators=(",", ":")).encode()


def whole(body, status="200 OK"):
    return b"HTTP/1.1 %b\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b" % (
        status.encode(),
        len(body),
        body,
    )


def stream(documents, ends=True):
    frames = b"".join(b"%x\r\ndata: %b\n\n\r\n" % (len(document) + 8, document) for document in documents)
    head = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
    return head + frames + (b"0\r\n\r\n" if ends else b"")


def task(state="TASK_STATE_COMPLETED", part=None, **extra):
    artifacts = [{"artifactId": "a", "parts": [part]}] if part else []
    return {"id": ID, "contextId": ID, "status": {"state": state}, "artifacts": artifacts, **extra}


def card(path, binding, version):
    url = f"127.0.0.1:{path}" if binding == "GRPC" else f"http://127.0.0.1:{PORT}{path}"
    interfaces = {"supportedInterfaces": [{"url": url, "protocolBinding": binding, "protocolVersion": "1.0"}]}
    if version == "0.3":
        interfaces = {"url": url, "preferredTransport": binding, "protocolVersion": "0.3.0"}
    return {
        "name": "stub",
        "description": "Answers with a fixed task.",
        "version": "1.0.0",
        "capabilities": {"streaming": True},
        "defaultInputModes": ["text/plain"],
        "defaultOutputModes": ["text/plain"],
        "skills": [{"id": "fixed", "name": "fixed", "description": "A fixed answer.", "tags": ["bench"]}],
        **interfaces,
    }


DONE = {"task": task(part={"text": ANSWER})}
DONE_JSON = dumps(DONE)
DONE_03 = dumps(task("completed", {"kind": "text", "text": ANSWER}, kind="task"))
CARD = "/.well-known/agent-card.json"
TOOL = {
    "name": "stub",
    "inputSchema": {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]},
}
MCP_RESULTS = {
    b"tools/call": dumps({"resultType": "complete", "content": [{"type": "text", "text": ANSWER}]}),
    b"tools/list": dumps({"resultType": "complete", "tools": [TOOL]}),
    b"server/discover": dumps({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}),
}


def acp_events():
    """What the ACP SDK's server sends for one part."""
    part = {"content": ANSWER, "content_type": "text/plain"}
    message = {"role": "agent/stub", "parts": [part]}
    run = {"run_id": ID, "agent_name": "stub", "session_id": ID, "output": [], "created_at": "2027-01-01T00:00:00Z"}
    yield {"type": "run.created", "run": run | {"status": "created"}}
    yield {"type": "run.in-progress", "run": run | {"status": "in-progress"}}
    yield {"type": "message.created", "message": message | {"parts": []}}
    yield {"type": "message.part", "part": part}
    yield {"type": "message.completed", "message": message}
    yield {"type": "run.completed", "run": run | {"status": "completed", "output": [message]}}


FIXED = {
    CARD: whole(dumps(card("/", "JSONRPC", "1.0"))),
    "/rest" + CARD: whole(dumps(card("/rest", "HTTP+JSON", "1.0"))),
    "/grpc" + CARD: whole(dumps(card(PORT + 1, "GRPC", "1.0"))),
    "/rpc03" + CARD: whole(dumps(card("/rpc03", "JSONRPC", "0.3"))),
    "/rest03" + CARD: whole(dumps(card("/rest03", "HTTP+JSON", "0.3"))),
    "/grpc03" + CARD: whole(dumps(card(PORT + 2, "GRPC", "0.3"))),
    "/rest/message:stream": stream([DONE_JSON]),
    "/rest03/v1/message:stream": stream([DONE_JSON]),
    "/acp/agents": whole(dumps({"agents": [{"name": "stub"}]})),
    "/acp/runs": stream(map(dumps, acp_events())),
    "/mpl/.well-known/ai-alpn": whole(dumps({"type": "ai-alpn-select", "common_stypes": []})),
    "/mpl": whole(dumps({"id": ID, "stype": "org.dragoman.Untyped.v1", "payload": ANSWER})),
}
NOT_FOUND = whole(b"{}", "404 Not Found")


def replies(body, results):
    head = b'{"jsonrpc":"2.0","id":%b,"result":' % (ID_IN_BODY.search(body[:200]) or ID_IN_BODY.search(body))[1]
    return [head + result + b"}" for result in results]


@cache
def a2a_results(command, count):
    working = dumps({"task": task("TASK_STATE_WORKING")})
    if command == b"hold":
        return [working]
    if command == b"download":
        return [dumps({"task": task(part={"raw": base64.b64encode(os.urandom(count)).decode(), "filename": "f.bin"})})]
    ids = {"taskId": ID, "contextId": ID}
    chunk = {**ids, "artifact": {"artifactId": "a", "parts": [{"text": "token "}]}}
    first, later = (dumps({"artifactUpdate": chunk | {"append": append}}) for append in (False, True))
    end = dumps({"statusUpdate": {**ids, "status": {"state": "TASK_STATE_COMPLETED"}}})
    return [working, first, *[later] * (count - 1), end]


def answer(path, body):
    if path == "/":
        command = COMMAND.search(body, 0, 1000)
        documents = replies(body, a2a_results(command[1], int(command[2] or 0)) if command else [DONE_JSON])
        if b"SendStreamingMessage" not in body[:200]:
            return whole(documents[-1])
        return stream(documents, ends=not command or command[1] != b"hold")
    if path == "/rpc03":
        return stream(replies(body, [DONE_03]))
    if path == "/mcp":
        return whole(replies(body, [next(result for method, result in MCP_RESULTS.items() if method in body)])[0])
    return FIXED.get(path, NOT_FOUND)


class Http(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.buffer = transport, bytearray()

    def data_received(self, data):
        self.buffer += data
        while (end := self.buffer.find(b"\r\n\r\n")) >= 0:
            head = bytes(self.buffer[:end])
            size = int(head.lower().partition(b"content-length:")[2].partition(b"\r")[0] or 0)
            if len(self.buffer) < end + 4 + size:
                return
            path = head.split(b" ", 2)[1].partition(b"?")[0].decode()
            self.transport.write(answer(path, bytes(self.buffer[end + 4 : end + 4 + min(size, READ_BYTES)])))
            del self.buffer[: end + 4 + size]


class Grpc(http2.Connection):
    HEAD = http2.header_block({b":status": b"200", b"content-type": b"application/grpc"})
    TAIL = http2.header_block({b"grpc-status": b"0"})
    AGENTS = http2.grpc_message(bridge_pb2.ListAgentsResponse(agents=[ir.AgentInfo(name="stub")]).SerializeToString())

    def __init__(self, result):
        self.result = http2.grpc_message(result.SerializeToString())

    def finished(self, stream, data):
        return (
            http2.frame(http2.HEADERS, http2.END_HEADERS, stream, self.HEAD)
            + http2.frame(http2.DATA, 0, stream, self.result if len(data) > 5 else self.AGENTS)  # that request is empty
            + http2.frame(http2.HEADERS, http2.END_HEADERS | http2.END_STREAM, stream, self.TAIL)
        )


async def main():
    artifact = ir.Artifact(artifact_id="a", parts=[ir.Part(text=ANSWER)])
    done = ir.Task(id=ID, status=ir.Status(state=ir.STATE_COMPLETED), artifacts=[artifact])
    results = [ParseDict(DONE, module.StreamResponse()) for module in (a2a_pb2, a2a_v0_3_pb2)]
    loop = asyncio.get_running_loop()
    for offset, result in enumerate([*results, bridge_pb2.Events(events=[ir.Event(task=done)])], 1):
        await loop.create_server(lambda result=result: Grpc(result), "127.0.0.1", PORT + offset)
    await (await loop.create_server(Http, "127.0.0.1", PORT, backlog=4096)).serve_forever()


resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
uvloop.run(main())
