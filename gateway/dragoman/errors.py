"""The one error, and the catalogue of its codes. Fronts only render it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import msgspec

from dragoman.v1 import ir_pb2 as ir


class Kind(NamedTuple):
    status: int
    type: str
    transient: bool = False  # the same request may succeed later
    incident: bool = False  # a fault of the gateway or the agent, which gets a reference


_INVALID = "invalid_request_error"

CATALOGUE = {
    "malformed_json": Kind(400, _INVALID),
    "invalid_request": Kind(422, _INVALID),
    "skill_required": Kind(422, _INVALID),
    "content_type_not_supported": Kind(422, _INVALID),
    "url_not_allowed": Kind(400, _INVALID),
    "payload_too_large": Kind(413, _INVALID),
    "unsupported_operation": Kind(400, _INVALID),
    "version_not_supported": Kind(400, _INVALID),
    "extension_required": Kind(400, _INVALID),
    "extended_card_not_configured": Kind(400, _INVALID),
    "method_not_allowed": Kind(405, _INVALID),
    "invalid_api_key": Kind(401, "authentication_error"),
    "permission_denied": Kind(403, "permission_error"),
    "agent_not_found": Kind(404, "not_found"),
    "thread_not_found": Kind(404, "not_found"),
    "run_not_found": Kind(404, "not_found"),
    "webhook_not_found": Kind(404, "not_found"),
    "resource_not_found": Kind(404, "not_found"),
    "method_not_found": Kind(404, "not_found"),
    "thread_busy": Kind(409, "api_error", transient=True),
    "run_not_active": Kind(409, "api_error"),
    "idempotency_key_conflict": Kind(409, "api_error"),
    "name_conflict": Kind(409, "api_error"),
    "resource_in_use": Kind(409, "api_error"),
    "rate_limited": Kind(429, "rate_limit_error", transient=True),
    "quota_exceeded": Kind(429, "rate_limit_error", transient=True),
    "insufficient_quota": Kind(429, "insufficient_quota"),
    "request_timeout": Kind(408, "api_error", transient=True),
    "upstream_timeout": Kind(504, "api_error", transient=True, incident=True),
    "upstream_unavailable": Kind(502, "api_error", transient=True, incident=True),
    "upstream_error": Kind(502, "api_error", incident=True),
    "invalid_agent_response": Kind(502, "api_error", incident=True),
    "run_failed": Kind(500, "api_error"),  # an agent's ordinary failure; the call itself succeeded
    "service_unavailable": Kind(503, "api_error", transient=True),
    "internal_error": Kind(500, "api_error", incident=True),
    "E-SCHEMA-FIDELITY": Kind(422, _INVALID),
    "E-QOM-BREACH": Kind(422, _INVALID),
    "E-UNKNOWN-STYPE": Kind(422, _INVALID),
    "E-HASH-MISMATCH": Kind(422, _INVALID),
    "E-HANDSHAKE-FAILED": Kind(400, _INVALID),
    "E-CONNECTION-FAILED": Kind(502, "api_error", transient=True, incident=True),
    "E-TIMEOUT": Kind(504, "api_error", transient=True, incident=True),
    "E-MPL-UNKNOWN": Kind(502, "api_error"),
}

_AN_AGENTS_OWN = Kind(502, "api_error")


class ConfigError(Exception):
    """A mistake in the configuration. The message names the key and what would fit."""


@dataclass(eq=False)
class GatewayError(Exception):
    """A failed call or task. `message` and `details` reach the caller, so they hold no internal address."""

    code: str
    message: str
    origin: ir.Origin.ValueType
    maybe_delivered: bool  # the agent may have acted on the request; when unsure, True
    details: dict[str, Any] = field(default_factory=dict)
    retry_after: float = 0
    status: int = 0  # these two come from the catalogue, unless an agent gave its own
    type: str = ""
    reference: str = ""
    request_id: str = ""
    challenge: str = ""  # the WWW-Authenticate header of a 401

    def __post_init__(self) -> None:
        self.kind = CATALOGUE.get(self.code, _AN_AGENTS_OWN)
        self.status = self.status or self.kind.status
        self.type = self.type or self.kind.type

    def __str__(self) -> str:
        return self.message

    @property
    def retryable(self) -> bool:
        """Whether sending the request again is both safe and worth it."""
        return self.kind.transient and not self.maybe_delivered

    def fields(self) -> dict[str, Any]:
        """The error as JSON, for a protocol's extension slot or under "error" in Dragoman's own API."""
        fields = {
            "type": self.type,
            "code": self.code,
            "message": self.message,
            "request_id": self.request_id,
            "details": self.details,
            "retryable": self.retryable,
            "maybe_delivered": self.maybe_delivered,
        }
        if self.reference:
            fields["reference"] = self.reference
        return fields

    def to_ir(self) -> ir.Error:
        return ir.Error(
            type=self.type,
            code=self.code,
            message=self.message,
            details=msgspec.json.encode(self.details) if self.details else b"",
            origin=self.origin,
            maybe_delivered=self.maybe_delivered,
            reference=self.reference,
            request_id=self.request_id,
            http_status=self.status,
            retry_after_seconds=self.retry_after,
            challenge=self.challenge,
        )

    @classmethod
    def from_ir(cls, error: ir.Error) -> Self:
        return cls(
            error.code,
            error.message,
            error.origin,
            error.maybe_delivered,
            details=msgspec.json.decode(error.details) if error.details else {},
            retry_after=error.retry_after_seconds,
            status=error.http_status,
            type=error.type,
            reference=error.reference,
            request_id=error.request_id,
            challenge=error.challenge,
        )


def refusal(code: str, message: str, /, *, retry_after: float = 0, **details: Any) -> GatewayError:
    """The gateway turns a request down before any agent sees it."""
    origin = ir.ORIGIN_GATEWAY if CATALOGUE[code].status >= 500 else ir.ORIGIN_CALLER
    return GatewayError(code, message, origin, maybe_delivered=False, details=details, retry_after=retry_after)


def agent_fault(code: str, message: str, /, *, maybe_delivered: bool = True, **details: Any) -> GatewayError:
    """An agent refused, broke or could not be reached."""
    return GatewayError(code, message, ir.ORIGIN_AGENT, maybe_delivered, details)
