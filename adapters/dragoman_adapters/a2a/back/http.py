"""The JSON-RPC and HTTP+JSON bindings."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TypeVar
from urllib.parse import quote

from dragoman import offload
from dragoman.adapter import Events, Headers
from dragoman.errors import GatewayError
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.a2a import errors
from dragoman_adapters.a2a.back.transport import Transport
from dragoman_adapters.a2a.codec import Dialect
from dragoman_adapters.a2a.operations import ROUTES, Operation, read_extensions
from dragoman_adapters.wire import json, jsonrpc
from dragoman_adapters.wire.client import HttpClient, Reply

T = TypeVar("T")
Request = tuple[str, str, bytes | None]  # verb, URL, body


class HttpTransport(Transport):
    def __init__(self, dialect: Dialect, address: str, tenant: str, client: HttpClient) -> None:
        super().__init__(dialect, address, tenant)
        self._client = client
        self._routes = ROUTES[dialect.version]
        self._plain = {"A2A-Version": dialect.version, "Content-Type": "application/json", "Accept": "application/json"}
        self._streamed = {**self._plain, "Accept": "text/event-stream, application/json"}

    @abstractmethod
    def _request(self, operation: Operation, params: object, task_id: str = "") -> Request: ...

    def send(self, operation: Operation, params: object, headers: Headers) -> Events:
        own = self._streamed if operation is Operation.STREAM else self._plain
        return self._events(self._request(operation, params), {**headers, **own})

    def subscribe(self, task_id: str, headers: Headers) -> Events:
        return self._events(self._about(Operation.SUBSCRIBE, task_id), {**headers, **self._streamed})

    async def task(self, operation: Operation, task_id: str, headers: Headers) -> ir.Task:
        return await self._call(self._about(operation, task_id), headers, self.dialect.read_task)

    async def extended_card(self, headers: Headers) -> bytes:
        request = self._request(Operation.EXTENDED_CARD, {"tenant": self.tenant} if self.tenant else {})
        return await self._call(request, headers, self.dialect.read_result)

    def _about(self, operation: Operation, task_id: str) -> Request:
        return self._request(operation, self.dialect.write_task_query(task_id, self.tenant), task_id)

    async def _call(self, request: Request, headers: Headers, read: Callable[[bytes], T]) -> T:
        verb, url, body = request
        with await self._client.open(verb, url, {**headers, **self._plain}, body) as reply:
            answer = await _whole(reply)
        return await offload.sized(len(answer), json.from_agent, read, answer)

    async def _events(self, request: Request, headers: Headers) -> Events:
        verb, url, body = request
        with await self._client.open(verb, url, headers, body) as reply:
            extensions = read_extensions(reply.headers)
            streamed = reply.is_stream
            documents = await reply.read_events() if streamed else [await _whole(reply)]
            if not documents:
                raise json.nonsense("its stream ended before the first event")
            while documents:
                # One read holds few enough small events to be decoded here.
                events, error = await offload.sized(max(map(len, documents)), self._read, documents)
                if events:
                    if extensions:
                        events[0].extensions.extend(extensions)
                        extensions = []
                    yield events
                if error:
                    raise error
                documents = await reply.read_events() if streamed else []

    def _read(self, documents: list[bytes]) -> tuple[list[ir.Event], GatewayError | None]:
        """An error does not take with it the events that arrived in the same read."""
        events, read = [], self.dialect.read_event
        try:
            for document in documents:
                events.append(read(document))
        except json.WireError as error:
            return events, json.nonsense(str(error))
        except GatewayError as error:
            return events, error
        return events, None


class JsonRpcTransport(HttpTransport):
    def _request(self, operation: Operation, params: object, task_id: str = "") -> Request:
        return "POST", self.address, jsonrpc.request(self._routes[operation].rpc, params)

    async def call(self, method: str, headers: Headers) -> bytes:
        """Calls a method that takes no parameters."""
        return await self._call(("POST", self.address, jsonrpc.request(method, {})), headers, self.dialect.read_result)


class RestTransport(HttpTransport):
    def _request(self, operation: Operation, params: object, task_id: str = "") -> Request:
        route = self._routes[operation]
        base, mark, query = self.address.partition("?")
        tenant = f"/{quote(self.tenant, safe='')}" if self.tenant else ""
        url = f"{base.rstrip('/')}{tenant}{route.path.format(task_id=quote(task_id, safe=''))}{mark}{query}"
        verb = route.verbs[0]
        return verb, url, None if verb == "GET" else json.encode(params)


async def _whole(reply: Reply) -> bytes:
    body = await reply.read()
    if not 200 <= reply.status < 300:
        raise errors.from_http(reply.status, reply.headers, body)
    return body
