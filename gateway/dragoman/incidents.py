"""Turns any exception into the one error, and gives each incident its one log record."""

import logging
import traceback
import uuid

from aiohttp import web

from dragoman.errors import GatewayError, refusal
from dragoman.store.committer import LeaseLostError
from dragoman.store.database import UnavailableError
from dragoman.v1 import ir_pb2 as ir

logger = logging.getLogger(__name__)


def report(exception: BaseException, request_id: str, agent: str, incident: bool = False) -> GatewayError:
    """`incident` makes one of an error whose code usually is none."""
    error = _as_error(exception)
    error.request_id = request_id or error.request_id
    if (incident or error.kind.incident or error is not exception) and error.status >= 500 and not error.reference:
        error.reference = str(uuid.uuid4())
        fields = {"reference": error.reference, "request_id": request_id, "agent": agent, "code": error.code}
        # An exception's text, or an agent's, can quote a payload. So the record has types and places only.
        cause = exception.__cause__ if error is exception else exception
        if cause is not None:
            fields["cause"] = repr(cause) if isinstance(cause, OSError | UnavailableError) else type(cause).__name__
        if error.code == "internal_error":
            fields["traceback"] = "".join(traceback.format_tb(exception.__traceback__))
        logger.error("incident", extra={"fields": fields})
    return error


def _as_error(exception: BaseException) -> GatewayError:
    match exception:
        case GatewayError():
            return exception
        case UnavailableError() | LeaseLostError():
            return store_failure(maybe_delivered=False)
        case web.HTTPClientError():
            return refusal("invalid_request", exception.text or exception.reason)
    return GatewayError("internal_error", "The gateway failed.", ir.ORIGIN_GATEWAY, maybe_delivered=True)


def store_failure(maybe_delivered: bool) -> GatewayError:
    message = "The gateway's store is failing, and nothing is acknowledged that it has not kept."
    return GatewayError("service_unavailable", message, ir.ORIGIN_GATEWAY, maybe_delivered, retry_after=1)
