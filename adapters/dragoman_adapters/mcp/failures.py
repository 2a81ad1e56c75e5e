"""The gateway's errors as JSON-RPC errors, and a server's as the gateway's."""

from collections.abc import Mapping

from msgspec import Raw

from dragoman.errors import GatewayError, agent_fault, refusal
from dragoman_adapters.mcp.protocol import HEADER_MISMATCH, UNSUPPORTED_VERSION
from dragoman_adapters.wire import jsonrpc
from dragoman_adapters.wire.failures import from_fields, from_http, with_headers

_FOR_HTTP = frozenset({401, 403, 405, 408, 413, 429, 503})  # clients and proxies act on these statuses
_RPC_CODES = {
    "malformed_json": jsonrpc.PARSE_ERROR,
    "invalid_request": jsonrpc.INVALID_REQUEST,
    "version_not_supported": UNSUPPORTED_VERSION,
    "method_not_found": jsonrpc.METHOD_NOT_FOUND,
    "agent_not_found": jsonrpc.INVALID_PARAMS,
}
# JSON-RPC code: ours, and whether the tool may have run. Tools raise "invalid params" themselves, too.
_FROM_RPC = {
    jsonrpc.PARSE_ERROR: ("invalid_request", False),
    jsonrpc.INVALID_REQUEST: ("invalid_request", True),
    jsonrpc.INVALID_PARAMS: ("invalid_request", True),
    jsonrpc.METHOD_NOT_FOUND: ("invalid_agent_response", True),
    HEADER_MISMATCH: ("upstream_error", False),
    UNSUPPORTED_VERSION: ("invalid_agent_response", False),
}


def header_mismatch(header: str, subject: str) -> GatewayError:
    return refusal("invalid_request", f"The header {header} must be given once and match {subject}.", header=header)


def bad_params(message: str) -> GatewayError:
    return refusal("invalid_request", message, field="params")


def is_mendable(error: GatewayError) -> bool:
    """Whether a model could do better by calling the tool differently."""
    return error.status < 500 and error.status not in _FOR_HTTP


def encode_error(request_id: Raw, error: GatewayError, *, stateless: bool) -> tuple[int, bytes]:
    """The HTTP status and the body."""
    code = _RPC_CODES.get(error.code, jsonrpc.INTERNAL_ERROR if error.status >= 500 else jsonrpc.INVALID_REQUEST)
    data = error.fields()
    if error.code == "invalid_request" and error.details:
        code = HEADER_MISMATCH if "header" in error.details else jsonrpc.INVALID_PARAMS
    elif code == UNSUPPORTED_VERSION:
        data |= error.details

    if error.status in _FOR_HTTP:
        status = error.status
    elif code == jsonrpc.METHOD_NOT_FOUND:
        status = 404 if stateless else 200  # after a handshake, 404 says that the session is gone
    else:
        status = 200 if error.status >= 500 or error.code == "agent_not_found" else 400
    return status, jsonrpc.error(request_id, code, error.message, data)


def decode_error(fault: jsonrpc.Fault, status: int, headers: Mapping[str, str]) -> GatewayError:
    if error := from_fields(fault.data, status):
        return with_headers(error, headers)
    if status in _FOR_HTTP:
        return from_http(status, headers, b"")
    code, maybe_delivered = _FROM_RPC.get(fault.code, ("upstream_error", True))
    details = {"mcp_code": fault.code} | ({} if fault.data is None else {"mcp_data": fault.data})
    message = fault.message or f"The server answered with error {fault.code}."
    return agent_fault(code, message, maybe_delivered=maybe_delivered and not 400 <= status < 500, **details)
