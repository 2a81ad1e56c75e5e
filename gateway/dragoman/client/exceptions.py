"""One exception class for each row of the error contract."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from dragoman.errors import CATALOGUE, GatewayError

if TYPE_CHECKING:
    from dragoman.client.task import Task


class DragomanError(Exception):
    """A call or a task failed. A misconfigured client raises `ConfigError` instead."""

    def __init__(self, error: GatewayError, task: Task | None = None) -> None:
        super().__init__(error, task)
        self.type = error.type
        self.code = error.code
        self.message = error.message
        self.status = error.status
        self.request_id = error.request_id
        self.reference = error.reference
        self.details = error.details
        self.maybe_delivered = error.maybe_delivered  # the agent may have acted
        self.retryable = error.retryable
        self.retry_after = error.retry_after
        self.task = task  # the task that it ended, if there was one
        self._error = error

    def __str__(self) -> str:
        return self.message

    def fields(self) -> dict[str, Any]:
        """The error as JSON, as the gateway's own API gives it."""
        return self._error.fields()


class InvalidRequestError(DragomanError):
    """400, 413 or 422: the request cannot succeed as it is."""


class ContractError(InvalidRequestError):
    """A payload broke its MPL contract. `details` has MPL's own fields for the code."""

    @property
    def validation_errors(self) -> list[dict[str, str]]:
        """Where the payload does not fit its schema: a `path` and a `message` each."""
        return list(self.details.get("validation_errors", ()))


class AuthenticationError(DragomanError):
    """401."""


class PermissionDeniedError(DragomanError):
    """403."""


class NotFoundError(DragomanError):
    """404: no such agent, thread or task."""


class ConflictError(DragomanError):
    """409: the thread is busy, the task is not active, or the idempotency key was used for another request."""


class RateLimitError(DragomanError):
    """429: wait `retry_after` seconds."""


class InsufficientQuotaError(DragomanError):
    """429: the agent's account has run out, and waiting does not help."""


class TimedOutError(DragomanError):
    """408 or 504."""


class ServerError(DragomanError):
    """5xx: the agent cannot be reached, broke, or answered nonsense."""


class TaskFailedError(DragomanError):
    """The call went through, and the agent failed or rejected the task."""


_BY_STATUS: dict[int, type[DragomanError]] = {
    401: AuthenticationError,
    403: PermissionDeniedError,
    404: NotFoundError,
    408: TimedOutError,
    409: ConflictError,
    429: RateLimitError,
    504: TimedOutError,
}


def exception_for(error: GatewayError, task: Task | None = None) -> DragomanError:
    kind: type[DragomanError]
    if error.code == "run_failed" or (task is not None and error.code not in CATALOGUE and error.status >= 500):
        kind = TaskFailedError
    elif error.type == "insufficient_quota":
        kind = InsufficientQuotaError
    elif error.status in _BY_STATUS:
        kind = _BY_STATUS[error.status]
    elif error.status >= 500:
        kind = ServerError
    else:
        kind = ContractError if error.code.startswith("E-") else InvalidRequestError
    return kind(error, task)
