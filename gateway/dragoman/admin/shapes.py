"""The documents of /api/v1. The OpenAPI schemas are made from these types, and a client can decode into them."""

from datetime import datetime
from typing import Annotated, Literal, cast

from msgspec import UNSET, Meta, Raw, Struct, UnsetType

State = Literal[
    "submitted", "working", "input-required", "auth-required", "completed", "failed", "canceled", "rejected"
]
Time = Annotated[datetime, Meta(tz=True)]

ABSENT = cast(Raw, UNSET)  # false, and left out of the JSON; msgspec takes no union with Raw


class Sparse(Struct, omit_defaults=True):
    """Empty members are left out."""


class Part(Sparse, forbid_unknown_fields=True):
    """At most one of text, data (any JSON value), raw (a file's bytes) and url."""

    text: str | UnsetType = UNSET
    data: Raw = ABSENT
    raw: bytes | UnsetType = UNSET
    url: str | UnsetType = UNSET
    media_type: str = ""
    filename: str = ""
    metadata: Raw = ABSENT


class Message(Sparse):
    id: str
    role: Literal["user", "agent"]
    parts: list[Part]
    metadata: Raw = ABSENT
    extensions: list[str] = []
    reference_task_ids: list[str] = []


class Artifact(Sparse):
    id: str
    parts: list[Part]
    name: str = ""
    description: str = ""
    metadata: Raw = ABSENT
    extensions: list[str] = []


class Error(Sparse):
    type: str
    code: str
    message: str
    request_id: str
    retryable: bool
    maybe_delivered: bool
    details: Raw = ABSENT
    reference: str = ""


class Failure(Struct):
    error: Error


class Check(Struct):
    subject: str
    stype: str
    metrics: dict[str, float]
    failures: list[Error]


class Report(Struct):
    """How a task's payloads measured against their contracts."""

    meets_profile: bool
    profile: str
    checks: list[Check]


class Outcome(Sparse):
    input_hash: str = ""
    output_hash: str = ""
    error: Error | None = None
    terminal_reason: str = ""
    report: Report | None = None


class TaskSummary(Struct):
    id: str
    thread: str
    agent: str
    state: State
    caller: str
    front: str
    created_at: Time
    updated_at: Time


class Task(TaskSummary, omit_defaults=True):
    """`input` opened the task, `history` came after it, and `message` belongs to the present state."""

    skill: str
    instance: str
    input: list[Message]
    history: list[Message]
    artifacts: list[Artifact]
    outcome: Outcome
    event_count: int
    message: Message | None = None
    prelude: list[Message] = []
    config: Raw = ABSENT
    metadata: Raw = ABSENT


class TaskPage(Struct):
    """Newest status first. While there is a next_page_token the search goes on, even after a short page."""

    tasks: list[TaskSummary]
    next_page_token: str


class Logged(Struct, omit_defaults=True, tag_field="kind"):
    position: int


class Opened(Logged, tag="opened"):
    state: State
    time: Time
    messages: list[Message]
    artifacts: list[Artifact] = []


class StatusChanged(Logged, tag="status"):
    state: State
    time: Time
    message: Message | None = None
    outcome: Outcome | None = None
    returned_answers: int = 0
    metadata: Raw = ABSENT


class Answered(Logged, tag="message"):
    message: Message


class ArtifactChanged(Logged, tag="artifact"):
    """Adds its parts to the artifact with that id, withdraws it, or else replaces it."""

    artifact: Artifact
    append: bool = False
    last_chunk: bool = False
    withdrawn: bool = False


Event = Opened | StatusChanged | Answered | ArtifactChanged


class Events(Struct):
    events: list[Event]


class Answer(Struct, forbid_unknown_fields=True):
    parts: Annotated[list[Part], Meta(min_length=1)]


class Trial(Answer):
    agent: str = ""
    skill: str = ""
    thread: str = ""


class Instance(Struct):
    url: str
    protocol: str
    weight: float
    up: bool
    in_flight: int
    problem: str


class Skill(Struct):
    id: str
    name: str
    description: str
    examples: list[str]


class Contract(Struct):
    input: str
    output: str
    profile: str
    enforced: bool


class Agent(Struct):
    """`routes` has the URL for each kind of caller."""

    name: str
    description: str
    version: str
    health: Literal["up", "degraded", "down"]
    instances: list[Instance]
    routes: dict[str, str]
    skills: list[Skill]
    contract: Contract | None


class Agents(Struct):
    """`awaited` are configured URLs that have not named an agent yet."""

    agents: list[Agent]
    awaited: list[Instance]


class TrafficRow(Struct):
    caller: str
    front: str
    agent: str
    calls: int
    errors: int
    last_at: Time


class Traffic(Struct):
    traffic: list[TrafficRow]


class Load(Struct):
    """Calls that ended from `time` on. Percentiles are within 10%, and null without calls."""

    time: Time
    calls: int
    errors: int
    p50_ms: float | None
    p95_ms: float | None


class RecentCalls(Struct):
    step_seconds: int
    total: Load
    steps: list[Load]
