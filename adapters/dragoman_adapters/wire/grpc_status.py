"""A `GatewayError` as a gRPC status with `google.rpc.ErrorInfo`, and back."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError
from google.rpc import error_details_pb2, status_pb2  # type: ignore[import-untyped]
from grpc import StatusCode

from dragoman.errors import GatewayError, agent_fault
from dragoman_adapters.wire import json
from dragoman_adapters.wire.error_texts import to_texts

DETAILS_KEY = "grpc-status-details-bin"

# Clients begin to turn trailers down at 8 KiB, and the text stands there twice, once percent-encoded.
_TEXT_BYTES = 500
_MESSAGE_BYTES = 2000
_FIELDS_BYTES = 4400
_NAME_BYTES = 100

_BY_HTTP_STATUS = {
    401: StatusCode.UNAUTHENTICATED,
    403: StatusCode.PERMISSION_DENIED,
    404: StatusCode.NOT_FOUND,
    408: StatusCode.DEADLINE_EXCEEDED,
    409: StatusCode.FAILED_PRECONDITION,
    413: StatusCode.RESOURCE_EXHAUSTED,
    429: StatusCode.RESOURCE_EXHAUSTED,
    504: StatusCode.DEADLINE_EXCEEDED,
}
_BY_CODE = {
    "unsupported_operation": StatusCode.FAILED_PRECONDITION,
    "extended_card_not_configured": StatusCode.FAILED_PRECONDITION,
    "method_not_found": StatusCode.UNIMPLEMENTED,
    "thread_busy": StatusCode.ABORTED,
}
# Statuses with which an agent turns a request down. Their text is its own, so it passes to the caller.
_REFUSALS = {
    StatusCode.INVALID_ARGUMENT: "invalid_request",
    StatusCode.OUT_OF_RANGE: "invalid_request",
    StatusCode.FAILED_PRECONDITION: "invalid_request",
    StatusCode.UNAUTHENTICATED: "invalid_api_key",
    StatusCode.PERMISSION_DENIED: "permission_denied",
    StatusCode.NOT_FOUND: "run_not_found",
    StatusCode.UNIMPLEMENTED: "unsupported_operation",
}
_FAULTS = {
    StatusCode.UNAVAILABLE: "upstream_unavailable",
    StatusCode.CANCELLED: "upstream_unavailable",
    StatusCode.DEADLINE_EXCEEDED: "upstream_timeout",
    StatusCode.RESOURCE_EXHAUSTED: "rate_limited",
}
# How grpcio's own text begins when a stream breaks. Its status may be one that an agent's exception has too.
_BROKEN_STREAM = ("Stream removed", "Received RST_STREAM")


class Label(NamedTuple):
    """How a protocol names an error."""

    status: StatusCode
    reason: str
    domain: str
    prefix: str = ""  # goes before the message in the status text


@dataclass(frozen=True, slots=True)
class Failure:
    """The status with which an agent ended a call."""

    status: StatusCode
    text: str
    reason: str  # these two are from its ErrorInfo, or empty
    fields: Mapping[str, str]
    trailers: Mapping[str, str]


def plain_label(error: GatewayError) -> Label:
    status = _BY_CODE.get(error.code) or _BY_HTTP_STATUS.get(error.status)
    if error.status >= 500 and error.status != 504:
        # Clients and meshes repeat a call that is UNAVAILABLE.
        status = StatusCode.UNAVAILABLE if error.retryable else StatusCode.INTERNAL
    return Label(status or StatusCode.INVALID_ARGUMENT, error.code.upper().replace("-", "_"), "dragoman")


def render(error: GatewayError, label: Label) -> tuple[str, bytes]:
    """The status text, and the value of the `DETAILS_KEY` trailer."""
    text = _clip(label.prefix + error.message, _TEXT_BYTES)
    status = status_pb2.Status(code=label.status.value[0], message=text)
    reason = _clip(label.reason, _NAME_BYTES)
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=reason, domain=label.domain, metadata=_fields(error)))
    return text, status.SerializeToString()


def _fields(error: GatewayError) -> dict[str, str]:
    """The error's texts, cut to fit a trailer."""
    message = _clip(error.message, _MESSAGE_BYTES)
    texts = {name: _clip(text, _NAME_BYTES) for name, text in to_texts(error).items()}
    details = _fit(error.fields()["details"], _FIELDS_BYTES - len(message.encode()))
    return texts | {"message": message, "details": details.decode()}


def _fit(details: dict[str, Any], room: int) -> bytes:
    """The details as JSON. If they are too long: what fits, lists cut short, and `"truncated": true`."""
    if len(whole := json.encode(details)) <= room:
        return whole
    kept: dict[str, Any] = {"truncated": True}
    for name, value in sorted(details.items(), key=lambda member: len(json.encode(member))):
        while (too_long := len(json.encode({**kept, name: value})) > room) and isinstance(value, list) and value:
            value = value[: len(value) // 2]
        if too_long:
            break
        kept[name] = value
    return json.encode(kept)


def _clip(text: str, size: int) -> str:
    encoded = text.encode(errors="replace")
    return encoded.decode() if len(encoded) <= size else encoded[: size - 3].decode(errors="ignore") + "…"


def text_metadata(metadata: Iterable[tuple[str, str | bytes]] | None) -> dict[str, str]:
    """Metadata as HTTP headers: repeated names joined, binary values left out."""
    headers: dict[str, str] = {}
    for name, value in metadata or ():
        if isinstance(value, str):
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


def read_failure(status: StatusCode, text: str, trailers: Iterable[tuple[str, str | bytes]]) -> Failure:
    info = error_details_pb2.ErrorInfo()
    try:
        for name, value in trailers:
            if name == DETAILS_KEY:
                any(detail.Unpack(info) for detail in status_pb2.Status.FromString(value).details)
    except DecodeError:
        info.Clear()
    return Failure(status, text, info.reason, dict(info.metadata), text_metadata(trailers))


def plain_error(failure: Failure) -> GatewayError:
    """The error for a status of no particular protocol."""
    status = failure.status
    if status in _REFUSALS:
        message = failure.text or f"The agent answered with gRPC status {status.name}."
        return agent_fault(_REFUSALS[status], message, maybe_delivered=False, agent_status=status.name)
    if status is StatusCode.RESOURCE_EXHAUSTED and "larger than max" in failure.text:
        if failure.text.startswith("SERVER"):
            return agent_fault("payload_too_large", "The request is too large for the agent.", maybe_delivered=False)
        return agent_fault("invalid_agent_response", "A message is too large (limits.body_bytes, or the agent's own).")
    if status in (StatusCode.UNKNOWN, StatusCode.INTERNAL) and failure.text.startswith(_BROKEN_STREAM):
        return agent_fault("upstream_unavailable", "The agent's connection broke.", agent_status=status.name)
    # The text is left out: gRPC puts addresses and exceptions there.
    message = f"The call to the agent ended with gRPC status {status.name}."
    return agent_fault(_FAULTS.get(status, "upstream_error"), message, agent_status=status.name)
