"""A2A's errors, to and from the gateway's."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from dragoman.errors import GatewayError, agent_fault
from dragoman_adapters.wire import failures, json
from dragoman_adapters.wire.error_texts import from_texts, to_texts
from dragoman_adapters.wire.jsonrpc import Fault

if TYPE_CHECKING:
    from dragoman_adapters.wire.grpc_status import Failure

DOMAIN = "a2a-protocol.org"
_ERROR_INFO = "type.googleapis.com/google.rpc.ErrorInfo"
_SERVER_ERROR = -32000  # JSON-RPC's code for what A2A has no name for


class Named(NamedTuple):
    reason: str
    rpc_code: int
    grpc_status: str
    http_status: int
    http_status_v03: int
    code: str  # the gateway's

    @property
    def class_name(self) -> str:
        """What the 0.3 SDKs call it."""
        return self.reason.removesuffix("_ERROR").title().replace("_", "").replace("Json", "JSON") + "Error"

    @property
    def domain(self) -> str:
        return DOMAIN if self.reason in _BY_REASON else "dragoman"


_BAD, _UNMET = "INVALID_ARGUMENT", "FAILED_PRECONDITION"
_TABLE = (
    Named("TASK_NOT_FOUND", -32001, "NOT_FOUND", 404, 404, "run_not_found"),
    Named("TASK_NOT_CANCELABLE", -32002, _UNMET, 400, 409, "run_not_active"),
    Named("UNSUPPORTED_OPERATION", -32004, _UNMET, 400, 501, "unsupported_operation"),
    Named("PUSH_NOTIFICATION_NOT_SUPPORTED", -32003, _UNMET, 400, 501, "unsupported_operation"),
    Named("CONTENT_TYPE_NOT_SUPPORTED", -32005, _BAD, 400, 415, "content_type_not_supported"),
    Named("INVALID_AGENT_RESPONSE", -32006, "INTERNAL", 500, 502, "invalid_agent_response"),
    Named("EXTENDED_AGENT_CARD_NOT_CONFIGURED", -32007, _UNMET, 400, 404, "extended_card_not_configured"),
    Named("EXTENSION_SUPPORT_REQUIRED", -32008, _UNMET, 400, 400, "extension_required"),
    Named("VERSION_NOT_SUPPORTED", -32009, _UNMET, 400, 400, "version_not_supported"),
    Named("INVALID_REQUEST", -32600, _BAD, 400, 400, "invalid_request"),
    Named("METHOD_NOT_FOUND", -32601, "NOT_FOUND", 404, 404, "method_not_found"),
    Named("INVALID_PARAMS", -32602, _BAD, 400, 422, "invalid_request"),
    Named("INTERNAL_ERROR", -32603, "INTERNAL", 500, 500, "upstream_error"),
    Named("JSON_PARSE", -32700, _BAD, 400, 400, "malformed_json"),
)
_BY_REASON = {row.reason: row for row in _TABLE}
_BY_RPC_CODE = {row.rpc_code: row for row in _TABLE}
_BY_CLASS_NAME = {row.class_name: row for row in _TABLE} | {
    "AuthenticatedExtendedCardNotConfiguredError": _BY_REASON["EXTENDED_AGENT_CARD_NOT_CONFIGURED"]
}
_BY_V03_STATUS = {row.http_status_v03: row for row in reversed(_TABLE)} | {400: _BY_REASON["INVALID_REQUEST"]}
_BY_CODE = {row.code: row for row in reversed(_TABLE)} | {
    "invalid_request": _BY_REASON["INVALID_PARAMS"],
    "url_not_allowed": _BY_REASON["INVALID_PARAMS"],
    "webhook_not_found": _BY_REASON["TASK_NOT_FOUND"],
    "thread_not_found": _BY_REASON["TASK_NOT_FOUND"],
}
_GRPC_STATUS_OF_HTTP = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    408: "DEADLINE_EXCEEDED",
    409: "ABORTED",
    413: "RESOURCE_EXHAUSTED",
    429: "RESOURCE_EXHAUSTED",
}
# Clients, proxies and browsers act on these, so they are not hidden in a JSON-RPC 200.
_KEPT_ON_JSONRPC = frozenset({401, 403, 413, 429})


# ---- Towards callers ----


def name(error: GatewayError) -> Named:
    """What A2A calls the error."""
    stated = _BY_REASON.get(str(error.details.get("a2a_reason")))
    if stated is not None and stated.code == error.code:
        return stated
    if error.code == "run_not_active":
        return _BY_REASON["UNSUPPORTED_OPERATION"]
    if (row := _BY_CODE.get(error.code)) and error.code != "upstream_error":
        return row
    if error.status == 422:
        return _BY_REASON["INVALID_PARAMS"]

    status, agents_code = error.status, error.details.get("a2a_code")
    if status < 500:
        reason = error.code.upper().replace("-", "_")
        return Named(reason, _SERVER_ERROR, _GRPC_STATUS_OF_HTTP.get(status, _BAD), status, status, error.code)
    rpc_code = agents_code if type(agents_code) is int and agents_code not in _BY_RPC_CODE else -32603
    # Clients and meshes repeat a call that is UNAVAILABLE.
    return Named(
        "INTERNAL_ERROR", rpc_code, "UNAVAILABLE" if error.retryable else "INTERNAL", status, status, error.code
    )


def _details(error: GatewayError, named: Named) -> list[object]:
    return [{"@type": _ERROR_INFO, "reason": named.reason, "domain": named.domain, "metadata": to_texts(error)}]


def to_jsonrpc(error: GatewayError, named: Named) -> tuple[int, Fault]:
    """The HTTP status and the `error` member."""
    kept = error.status in _KEPT_ON_JSONRPC or error.code == "agent_not_found"
    return error.status if kept else 200, Fault(named.rpc_code, error.message, _details(error, named))


def to_http(error: GatewayError, named: Named, version: str) -> tuple[int, object]:
    """The status and the body on HTTP+JSON."""
    details = _details(error, named)
    if version == "0.3":
        body = {"message": error.message, "code": named.rpc_code, "type": named.class_name, "data": details}
        return named.http_status_v03, body
    status = {"code": named.http_status, "status": named.grpc_status, "message": error.message, "details": details}
    return named.http_status, {"error": status}


# ---- From agents ----


class _Problem(msgspec.Struct):
    """An error in any binding's shape."""

    code: Any = None
    message: Any = None
    type: Any = None
    data: Any = None
    details: Any = None
    error: _Problem | str | None = None


_problem_decoder = msgspec.json.Decoder(_Problem)


def from_fault(fault: Fault) -> GatewayError:
    if error := _from_details(fault.data, fault.message) or failures.from_fields(fault.data):
        return error
    if row := _BY_RPC_CODE.get(fault.code):
        return _agents_error(row, fault.message, fault.data)
    message = fault.message or f"The agent answered with error {fault.code}."
    return agent_fault("upstream_error", message, a2a_code=fault.code, agent_data=fault.data)


def from_body(body: bytes, status: int = 0) -> GatewayError | None:
    """The A2A error in a response or an event, if it holds one."""
    try:
        outer = json.decode(body, _problem_decoder)
    except json.WireError:
        return None
    problem = outer.error if isinstance(outer.error, _Problem) else outer
    message = problem.message if isinstance(problem.message, str) else ""
    if error := _from_details(problem.details or problem.data, message):
        return error
    if status in _KEPT_ON_JSONRPC or (error := failures.from_fields(msgspec.structs.asdict(problem), status)):
        return error
    if isinstance(problem.code, int) and problem.code < 0:
        return from_fault(Fault(problem.code, message, problem.data))
    row = _BY_CLASS_NAME.get(str(problem.type))
    if row is None and message:
        row = _BY_V03_STATUS.get(status or (problem.code if isinstance(problem.code, int) else 500))
    return _agents_error(row, message) if row else None


def from_http(status: int, headers: Mapping[str, str], body: bytes) -> GatewayError:
    error = from_body(body, status)
    return failures.with_headers(error, headers) if error else failures.from_http(status, headers, body)


def from_grpc(failure: Failure) -> GatewayError | None:
    """1.0 names an error in its ErrorInfo, and 0.3 at the start of its text."""
    if row := _BY_REASON.get(failure.reason):
        return _agents_error(row, failure.text, dict(failure.fields))
    class_name, _, message = failure.text.partition(": ")
    return _agents_error(row, message) if (row := _BY_CLASS_NAME.get(class_name)) else None


def _from_details(details: object, message: str) -> GatewayError | None:
    for detail in details if isinstance(details, list) else ():
        if isinstance(detail, dict) and detail.get("@type") == _ERROR_INFO:
            metadata = detail.get("metadata")
            if isinstance(metadata, dict) and (error := from_texts(metadata)):
                return error
            if row := _BY_REASON.get(str(detail.get("reason"))):
                return _agents_error(row, message, None if details == [detail] and not metadata else details)
    return None


def _agents_error(row: Named, message: str, data: object = None) -> GatewayError:
    error = agent_fault(
        row.code,
        message or f"The agent answered with {row.class_name}.",
        maybe_delivered=row.http_status >= 500,
        a2a_reason=row.reason,
        a2a_code=row.rpc_code,
    )
    if data and row.http_status < 500:  # what comes with an internal error may be a trace
        error.details["agent_data"] = data
    return error
