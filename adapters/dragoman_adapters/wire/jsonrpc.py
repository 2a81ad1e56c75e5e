"""JSON-RPC 2.0 envelopes. Ids, parameters and results stay unparsed, so an id returns with its type."""

from typing import Any

import msgspec
from msgspec import Raw

from dragoman_adapters.wire import json

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603

NO_ID = Raw(b"null")


class Request(msgspec.Struct):
    jsonrpc: Any = None  # of any type, so that a bad envelope still gives up its id
    method: Any = None
    id: Raw = json.ABSENT
    params: Raw = json.ABSENT

    @property
    def reply_id(self) -> Raw:
        return self.id if self.id and memoryview(self.id)[0] not in b"{[tf" else NO_ID

    @property
    def problem(self) -> str | None:
        """Why this is an invalid request, if it is."""
        if self.jsonrpc != "2.0":
            return '`jsonrpc` must be "2.0".'
        if not isinstance(self.method, str) or not self.method:
            return "`method` must name a method."
        if self.id and memoryview(self.id)[0] in b"{[tf":
            return "`id` must be a string, a number or null."
        return None


class Fault(msgspec.Struct):
    code: int
    message: str = ""
    data: Any = None


request_decoder = msgspec.json.Decoder(Request)


def request(method: str, params: object, request_id: int | str = 1) -> bytes:
    return json.encode({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params})


def result(request_id: Raw, value: object) -> bytes:
    return json.encode({"jsonrpc": "2.0", "id": request_id, "result": value})


def error(request_id: Raw, code: int, message: str, data: object = None) -> bytes:
    return json.encode({"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message, "data": data}})
