"""What a scenario says and hears, in no protocol's terms."""

import json
from dataclasses import dataclass, field

import httpx
from google.rpc import error_details_pb2, status_pb2

TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"
HEADERS = {  # every caller sends these
    "traceparent": f"00-{TRACE_ID}-00f067aa0ba902b7-01",
    "tracestate": "vendor=state",
    "baggage": "team=matrix",
    "x-tenant": "acme",
    "x-private": "for the gateway only",
}


@dataclass
class Part:
    kind: str  # text, data, raw or url
    value: object
    media_type: str = ""
    name: str = ""
    metadata: dict = field(default_factory=dict)


@dataclass
class Reply:
    state: str
    task: str
    context: str
    parts: list[Part]
    said: str = ""  # the question, or why it failed
    hashes: tuple = ()

    @property
    def text(self):
        return text_of(self.parts)


@dataclass
class Refused(Exception):
    code: str  # the gateway's
    name: str  # the protocol's own
    message: str


class Lacking(Exception):
    """The caller's protocol has no such operation."""


def text_of(parts):
    return "".join(part.value for part in parts if part.kind == "text")


class Caller:
    """Subclasses have `connect(stack)`, `exchange`, `get(agent, task)` and `cancel(agent, task)`."""

    def __init__(self, gateway):
        self.gateway = gateway

    async def send(self, agent, *parts, task="", context="", metadata=None, on_text=None):
        """With `on_text`, streams, and calls it with all the output's text so far."""
        parts = [Part("text", part) if isinstance(part, str) else part for part in parts]
        return await self.exchange(agent, parts, task, context, metadata or {}, on_text)

    async def send_json(self, agent, value):
        """The sole JSON value that comes back, by a way that does not round it on this side."""
        (part,) = (await self.send(agent, Part("data", value))).parts
        return part.value if part.kind == "data" else json.loads(part.value)

    async def start(self, agent, text):
        raise Lacking("a call that returns at once")


class Tap(httpx.AsyncByteStream):
    """A response hook that keeps the last body, for the fields that an SDK's models drop."""

    def __init__(self, stream=None):
        self.stream, self.body = stream, bytearray()

    async def __call__(self, response):
        response.stream = Tap(response.stream)
        self.body = response.stream.body

    async def __aiter__(self):
        async for chunk in self.stream:
            self.body += chunk
            yield chunk

    async def aclose(self):
        await self.stream.aclose()

    def last_document(self):
        return json.loads(self.body.rpartition(b"\n\ndata:")[2].removeprefix(b"data:"))


def grpc_fields(error):
    info = error_details_pb2.ErrorInfo()
    for detail in status_pb2.Status.FromString(error.trailing_metadata()["grpc-status-details-bin"]).details:
        detail.Unpack(info)
    return info.metadata
