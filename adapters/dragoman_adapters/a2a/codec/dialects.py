"""The three dialects: 1.0, and how each of 0.3's two differs from it."""

from collections.abc import Mapping
from functools import cache
from typing import ClassVar

from msgspec import Raw
from pybase64 import b64encode_as_string

from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.a2a.codec.carry import Carried
from dragoman_adapters.a2a.codec.reader import Reader
from dragoman_adapters.a2a.codec.requests import ReceivedSend, RequestCodec
from dragoman_adapters.a2a.codec.shapes import (
    NULL,
    ArtifactUpdate,
    Authentication,
    Configuration,
    File,
    Frame,
    Message,
    Part,
    Query,
    StatusUpdate,
    Task,
    TaskWebhook,
    Webhook,
)
from dragoman_adapters.a2a.codec.struct_fit import Fit
from dragoman_adapters.a2a.codec.tasks import PLAIN_STATE_NAMES, PROTO_STATE_NAMES, TaskCodec
from dragoman_adapters.wire import json
from dragoman_adapters.wire.json import WireError


class Dialect(RequestCodec, TaskCodec):
    """Translates between the IR and one of A2A's JSON forms. Without changes, that is 1.0's."""

    version = "1.0"


class _V03(Dialect):
    """What 0.3's two forms share: only files have a media type and a name, and data is an object."""

    version = "0.3"
    marks_final = True

    def fit_data(self, data: bytes) -> Fit:
        return super().fit_data(data) if data.lstrip().startswith(b"{") else Fit.UNFIT

    def reshape_part(self, part: Part, carried: Carried) -> None:
        if part.raw is not None or part.url is not None:
            part.file = File(name=part.filename, mime_type=part.media_type, bytes=part.raw, uri=part.url)
            part.raw = part.url = None
        else:
            carried.media_type = (carried.media_type if carried.content == "data" else part.media_type) or None
            carried.filename = part.filename or None
        part.media_type = part.filename = ""

    def unshape_part(self, part: Part) -> None:
        if part.data == NULL:
            part.data = json.ABSENT
        if (file := part.file) is not None:
            part.raw, part.url, part.media_type, part.filename = file.bytes, file.uri, file.mime_type, file.name

    def write_configuration(self, output_modes: list[str], waits: bool) -> Configuration:
        return Configuration(accepted_output_modes=output_modes, blocking=waits)

    def read_send(self, text: bytes | Raw) -> ReceivedSend:
        received = super().read_send(text)
        return received._replace(history_length=received.history_length or None)  # in 0.3, zero means all

    def unshape_query(self, query: Query) -> None:
        query.history_length = query.history_length or None
        if (webhook := query.push_notification_config) is not None:
            query.id, query.url = webhook.id or query.config_id, webhook.url
            query.token, query.authentication = webhook.token, webhook.authentication

    def write_webhook(self, webhook: ir.Webhook) -> TaskWebhook:
        wire = Webhook(id=webhook.id, url=webhook.url, token=webhook.token)
        if webhook.auth_schemes:
            wire.authentication = Authentication(schemes=webhook.auth_schemes[:], credentials=webhook.auth_credentials)
        return TaskWebhook(task_id=webhook.task_id, push_notification_config=wire)


class V03JsonRpc(_V03):
    """Objects name their `kind`, and enums are plain words."""

    role_names: ClassVar[Mapping[int, str]] = {ir.ROLE_USER: "user", ir.ROLE_AGENT: "agent"}
    state_names = PLAIN_STATE_NAMES

    _read_task_frame, _read_message_frame = Reader(Task), Reader(Message)
    _read_status_frame, _read_artifact_frame = Reader(StatusUpdate), Reader(ArtifactUpdate)

    def reshape_part(self, part: Part, carried: Carried) -> None:
        super().reshape_part(part, carried)
        part.kind = "file" if part.file else "data" if part.data else "text"

    def reshape_message(self, message: Message, carried: Carried) -> None:
        message.kind = "message"

    def write_task(self, task: ir.Task, history_length: int | None = None, with_artifacts: bool = True) -> Task:
        wire = super().write_task(task, history_length, with_artifacts)
        wire.kind = "task"
        return wire

    def reshape_frame(self, frame: Frame) -> object:
        if frame.artifact_update:
            frame.artifact_update.kind = "artifact-update"
        elif frame.status_update:
            frame.status_update.kind = "status-update"
        return frame.artifact_update or frame.status_update or frame.task or frame.message

    def read_frame(self, text: bytes) -> Frame:
        result = self.read_result(text)
        members = json.members(result)
        match bytes(members.get("kind", json.ABSENT)) or _implied_kind(members):
            case b'"artifact-update"':
                return Frame(artifact_update=self._read_artifact_frame(result))
            case b'"status-update"':
                return Frame(status_update=self._read_status_frame(result))
            case b'"task"':
                return Frame(task=self._read_task_frame(result))
            case b'"message"':
                return Frame(message=self._read_message_frame(result))
        raise WireError("`kind` must be task, message, status-update or artifact-update")

    def waits(self, configuration: Configuration) -> bool:
        return configuration.blocking is not False

    def unshape_query(self, query: Query) -> None:
        if not query.task_id:
            query.task_id, query.id = query.id, query.push_notification_config_id
        super().unshape_query(query)

    def write_webhooks(self, webhooks: list[ir.Webhook], next_page_token: str) -> object:
        return [self.write_webhook(webhook) for webhook in webhooks]


class V03Proto(_V03):
    """The ProtoJSON of 0.3's proto, for HTTP+JSON and gRPC. Things are addressed by resource names."""

    state_names = PROTO_STATE_NAMES | {ir.STATE_CANCELED: "TASK_STATE_CANCELLED"}

    def reshape_part(self, part: Part, carried: Carried) -> None:
        super().reshape_part(part, carried)
        if (file := part.file) is not None:
            file.file_with_bytes, file.file_with_uri, file.bytes, file.uri = file.bytes, file.uri, None, None
            if file.file_with_bytes and not self.true_bytes:  # the Python SDKs keep base64 text in the bytes field
                file.file_with_bytes = b64encode_as_string(file.file_with_bytes.encode())
        elif part.data:
            part.data = Raw(b'{"data":%b}' % bytes(part.data))

    def unshape_part(self, part: Part) -> None:
        if (file := part.file) is not None:
            file.bytes, file.uri = file.file_with_bytes, file.file_with_uri
            if file.bytes and not self.true_bytes:
                file.bytes = json.decode_base64(file.bytes, "fileWithBytes").decode("latin-1")
        super().unshape_part(part)
        if part.data:
            wrapper = json.members(part.data)
            if wrapper and "data" not in wrapper:
                raise WireError('`data` must wrap its object, as {"data": {"data": {...}}}')
            part.data = Raw(json.object_bytes(wrapper.get("data", json.ABSENT), "data.data") or b"{}")

    def reshape_message(self, message: Message, carried: Carried) -> None:
        message.content, message.parts = message.parts, None
        carried.reference_task_ids, message.reference_task_ids = message.reference_task_ids or None, []

    def waits(self, configuration: Configuration) -> bool:
        return configuration.blocking is True

    def write_task_query(self, task_id: str, tenant: str = "") -> Query:
        return Query(name=f"tasks/{task_id}")

    def unshape_query(self, query: Query) -> None:
        name = query.parent or query.name
        if query.config is not None:
            name, query.push_notification_config = name or query.config.name, query.config.push_notification_config
        task, _, webhook = name.removeprefix("tasks/").partition("/pushNotificationConfigs")
        query.task_id, query.id = task, webhook.removeprefix("/")
        super().unshape_query(query)

    def write_webhook(self, webhook: ir.Webhook) -> TaskWebhook:
        wire = super().write_webhook(webhook)
        wire.task_id, wire.name = "", f"tasks/{webhook.task_id}/pushNotificationConfigs/{webhook.id}"
        return wire


@cache
def dialect_for(version: str, binding: str, true_bytes: bool = False) -> Dialect:
    """`version` is "1.0" or "0.3", and `binding` is "JSONRPC", "HTTP+JSON" or "GRPC"."""
    if version == "1.0":
        return Dialect(binding, true_bytes)
    return (V03JsonRpc if binding == "JSONRPC" else V03Proto)(binding, true_bytes)


def _implied_kind(members: json.Members) -> bytes:
    """The Python SDK reads a result that lacks `kind` by its other fields, so agents leave it out unnoticed."""
    telling = {"artifact": b'"artifact-update"', "id": b'"task"', "status": b'"status-update"', "parts": b'"message"'}
    return next((kind for name, kind in telling.items() if name in members), b"")
