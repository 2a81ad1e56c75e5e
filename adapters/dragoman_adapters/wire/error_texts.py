"""`GatewayError.fields` as the map of strings that `google.rpc.ErrorInfo` has: what is not text is written as JSON."""

from collections.abc import Mapping
from typing import Any

import msgspec

from dragoman.errors import GatewayError
from dragoman_adapters.wire import failures, json


def to_texts(error: GatewayError) -> dict[str, str]:
    fields = {**error.fields(), "http_status": error.status}
    return {name: value if isinstance(value, str) else json.encode(value).decode() for name, value in fields.items()}


def from_texts(texts: Mapping[str, Any]) -> GatewayError | None:
    """The error that another gateway rendered, or an agent that follows the same contract."""
    fields = dict(texts)
    try:
        for name in fields.keys() & {"details", "maybe_delivered"}:
            if isinstance(fields[name], str):
                fields[name] = msgspec.json.decode(fields[name])
        status = int(fields.get("http_status", 0))
    except (ValueError, TypeError, OverflowError, RecursionError):
        return None
    return failures.from_fields(fields, status if status < 600 else 0)
