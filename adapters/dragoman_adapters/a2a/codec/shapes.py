"""A2A's JSON objects. Each has the fields of all three dialects, and a dialect fills in only its own."""

from datetime import datetime

from msgspec import Raw, Struct

from dragoman_adapters.wire.json import ABSENT

NULL = Raw(b"null")


class Shape(Struct, rename="camel", omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """Strict, so that `Reader` notices JSON that needs tidying."""


class File(Shape):
    name: str = ""
    mime_type: str = ""
    bytes: str | None = None  # 0.3 JSON-RPC
    uri: str | None = None
    file_with_bytes: str | None = None  # 0.3 ProtoJSON
    file_with_uri: str | None = None


class Part(Shape):
    kind: str = ""
    text: str | None = None
    raw: str | None = None
    url: str | None = None
    data: Raw = ABSENT
    file: File | None = None
    media_type: str = ""
    filename: str = ""
    metadata: Raw = ABSENT


class Message(Shape):
    kind: str = ""
    message_id: str | None = None
    task_id: str = ""
    context_id: str = ""
    role: str | int = ""
    parts: list[Part] | None = None
    content: list[Part] | None = None  # 0.3 ProtoJSON
    metadata: Raw = ABSENT
    extensions: list[str] = []
    reference_task_ids: list[str] = []


class Artifact(Shape):
    artifact_id: str | None = None
    name: str = ""
    description: str = ""
    parts: list[Part] | None = None
    metadata: Raw = ABSENT
    extensions: list[str] = []


class Status(Shape):
    state: str | int = 0
    message: Message | None = None
    timestamp: datetime | None = None


class Task(Shape, kw_only=True):
    kind: str = ""
    id: str
    context_id: str = ""
    status: Status
    artifacts: list[Artifact] = []
    history: list[Message] = []
    metadata: Raw = ABSENT


class StatusUpdate(Shape, kw_only=True):
    kind: str = ""
    task_id: str = ""
    context_id: str = ""
    status: Status
    final: bool | None = None
    metadata: Raw = ABSENT


class ArtifactUpdate(Shape, kw_only=True):
    kind: str = ""
    task_id: str = ""
    context_id: str = ""
    artifact: Artifact
    append: bool = False
    last_chunk: bool = False
    metadata: Raw = ABSENT


class Frame(Shape):
    """A send's response or one event of a stream."""

    task: Task | None = None
    message: Message | None = None
    status_update: StatusUpdate | None = None
    artifact_update: ArtifactUpdate | None = None


class Authentication(Shape):
    scheme: str = ""
    schemes: list[str] | None = None  # 0.3
    credentials: str = ""


class Webhook(Shape):
    tenant: str = ""
    id: str = ""
    task_id: str = ""
    url: str = ""
    token: str = ""
    authentication: Authentication | None = None


class TaskWebhook(Shape):
    """0.3 wraps a webhook to say whose it is."""

    task_id: str = ""
    name: str = ""
    push_notification_config: Webhook | None = None


class Configuration(Shape):
    accepted_output_modes: list[str] = []
    history_length: int | None = None
    return_immediately: bool = False
    blocking: bool | None = None  # 0.3
    task_push_notification_config: Webhook | None = None
    push_notification_config: Webhook | None = None  # 0.3 JSON-RPC
    push_notification: Webhook | None = None  # 0.3 ProtoJSON


class Send(Shape, kw_only=True):
    tenant: str = ""
    message: Message
    configuration: Configuration | None = None
    metadata: Raw = ABSENT


class Query(Webhook):
    """The parameters of every operation but a send."""

    history_length: int | None = None
    context_id: str = ""
    status: str | int = 0
    status_timestamp_after: datetime | None = None
    include_artifacts: bool = False
    page_size: int | None = None
    page_token: str = ""

    push_notification_config: Webhook | None = None  # 0.3
    push_notification_config_id: str = ""
    name: str = ""  # 0.3 ProtoJSON
    parent: str = ""
    config_id: str = ""
    config: TaskWebhook | None = None
