"""Errors that an agent, or a proxy before it, reports in no particular protocol's shape."""

from collections.abc import Mapping
from typing import Any

import msgspec

from dragoman.errors import CATALOGUE, GatewayError, agent_fault
from dragoman.v1 import ir_pb2 as ir

# status: code, whether the agent may have acted
_BY_STATUS = {
    400: ("invalid_request", False),
    401: ("invalid_api_key", False),
    403: ("permission_denied", False),
    408: ("upstream_timeout", False),
    413: ("payload_too_large", False),
    415: ("content_type_not_supported", False),
    422: ("invalid_request", False),
    429: ("rate_limited", False),
    500: ("upstream_error", True),
    502: ("upstream_unavailable", True),
    503: ("upstream_unavailable", True),
    504: ("upstream_timeout", True),
}


class _Fields(msgspec.Struct):
    type: str
    code: str
    message: str
    details: dict[str, Any] | None = None
    maybe_delivered: bool | None = None
    reference: str | None = None


def from_fields(fields: object, status: int = 0) -> GatewayError | None:
    """Restores an error from the form of `GatewayError.fields`, or returns None if it is not in that form."""
    try:
        found = msgspec.convert(fields, _Fields)
    except msgspec.ValidationError:
        return None
    details = found.details or {}
    status = CATALOGUE[found.code].status if found.code in CATALOGUE else status if status >= 400 else 502
    kept_the_message = bool(details.get("queued") or details.get("resolved_interaction_id"))
    return GatewayError(
        found.code,
        found.message,
        ir.ORIGIN_AGENT,
        (status >= 500 or kept_the_message) if found.maybe_delivered is None else found.maybe_delivered,
        details,
        status=status,
        type=found.type,
        reference=found.reference or "",
    )


def from_http(status: int, headers: Mapping[str, str], body: bytes) -> GatewayError:
    """The error for a response that is neither a result nor an error of the protocol's own."""
    error = from_fields(_enveloped(body), status)
    if error is None:
        # The body is left out: error pages show addresses and traces.
        code, maybe_delivered = _BY_STATUS.get(status, ("invalid_agent_response", not 400 <= status < 500))
        message = f"The agent answered with HTTP status {status}."
        error = agent_fault(code, message, maybe_delivered=maybe_delivered, agent_status=status)
    return with_headers(error, headers)


def with_headers(error: GatewayError, headers: Mapping[str, str]) -> GatewayError:
    """Keeps what the agent's headers say about trying again."""
    if (challenge := headers.get("www-authenticate", "")).isprintable():  # not so with bytes that are no UTF-8
        error.challenge = challenge
    if (seconds := headers.get("retry-after", "")).isdecimal() and len(seconds) < 10:
        error.retry_after = int(seconds)
    return error


def _enveloped(body: bytes) -> object:
    try:
        return msgspec.json.decode(body, type=dict[str, Any]).get("error")
    except (ValueError, RecursionError):
        return None
