"""A2A's operations, and what each version and binding calls them."""

from collections.abc import Mapping
from enum import StrEnum, auto
from typing import NamedTuple


class Operation(StrEnum):
    SEND = auto()
    STREAM = auto()
    GET = auto()
    LIST = auto()
    CANCEL = auto()
    SUBSCRIBE = auto()
    CREATE_WEBHOOK = auto()
    GET_WEBHOOK = auto()
    LIST_WEBHOOKS = auto()
    DELETE_WEBHOOK = auto()
    EXTENDED_CARD = auto()


class Route(NamedTuple):
    rpc: str  # the JSON-RPC method
    grpc: str  # empty if the proto has no such method
    verbs: tuple[str, ...]  # those of HTTP+JSON, the one that all servers take first
    path: str


_GET, _POST = ("GET",), ("POST",)
_WEBHOOKS = "/tasks/{task_id}/pushNotificationConfigs"
_WEBHOOK = _WEBHOOKS + "/{webhook_id}"

_V1 = {
    operation: Route(name, name, verbs, path)
    for operation, name, verbs, path in [
        (Operation.SEND, "SendMessage", _POST, "/message:send"),
        (Operation.STREAM, "SendStreamingMessage", _POST, "/message:stream"),
        (Operation.CANCEL, "CancelTask", _POST, "/tasks/{task_id}:cancel"),
        (Operation.SUBSCRIBE, "SubscribeToTask", ("GET", "POST"), "/tasks/{task_id}:subscribe"),
        (Operation.GET, "GetTask", _GET, "/tasks/{task_id}"),
        (Operation.LIST, "ListTasks", _GET, "/tasks"),
        (Operation.CREATE_WEBHOOK, "CreateTaskPushNotificationConfig", _POST, _WEBHOOKS),
        (Operation.GET_WEBHOOK, "GetTaskPushNotificationConfig", _GET, _WEBHOOK),
        (Operation.LIST_WEBHOOKS, "ListTaskPushNotificationConfigs", _GET, _WEBHOOKS),
        (Operation.DELETE_WEBHOOK, "DeleteTaskPushNotificationConfig", ("DELETE",), _WEBHOOK),
        (Operation.EXTENDED_CARD, "GetExtendedAgentCard", _GET, "/extendedAgentCard"),
    ]
}


def _v03(operation: Operation, rpc: str, grpc: str | None = None, path: str = "") -> tuple[Operation, Route]:
    later = _V1[operation]
    return operation, Route(rpc, later.grpc if grpc is None else grpc, later.verbs, "/v1" + (path or later.path))


_V03 = dict(
    [
        _v03(Operation.SEND, "message/send"),
        _v03(Operation.STREAM, "message/stream"),
        _v03(Operation.CANCEL, "tasks/cancel"),
        _v03(Operation.SUBSCRIBE, "tasks/resubscribe", "TaskSubscription"),
        _v03(Operation.GET, "tasks/get"),
        _v03(Operation.LIST, "tasks/list", grpc=""),
        _v03(Operation.CREATE_WEBHOOK, "tasks/pushNotificationConfig/set"),
        _v03(Operation.GET_WEBHOOK, "tasks/pushNotificationConfig/get"),
        _v03(Operation.LIST_WEBHOOKS, "tasks/pushNotificationConfig/list", "ListTaskPushNotificationConfig"),
        _v03(Operation.DELETE_WEBHOOK, "tasks/pushNotificationConfig/delete"),
        _v03(Operation.EXTENDED_CARD, "agent/getAuthenticatedExtendedCard", "GetAgentCard", "/card"),
    ]
)

ROUTES = {"1.0": _V1, "0.3": _V03}
EXTENSION_HEADERS = {"1.0": "A2A-Extensions", "0.3": "X-A2A-Extensions"}


def read_extensions(headers: Mapping[str, str]) -> list[str]:
    """The extension URIs in either version's header."""
    if "a2a-extensions" not in headers and "x-a2a-extensions" not in headers:
        return []
    lines = (value for name, value in headers.items() if name.lower().removeprefix("x-") == "a2a-extensions")
    return list(dict.fromkeys(uri for line in lines for listed in line.split(",") if (uri := listed.strip())))
