"""One request of one caller, from the door to its log line."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dragoman.config.settings import CallerSettings
from dragoman.errors import GatewayError
from dragoman.ids import new_request_id
from dragoman.v1 import ir_pb2 as ir


@dataclass(frozen=True, slots=True)
class Caller:
    owner: str  # what its tasks are stored under
    name: str  # for logs and the console
    authenticated: bool  # False in passthrough, where only the agent can vouch for it
    credentials: Mapping[str, str] = field(default_factory=dict)  # headers, as it sent them
    settings: CallerSettings | None = None

    def may_use(self, agent: str) -> bool:
        return self.settings is None or self.settings.agents is None or agent in self.settings.agents


ANONYMOUS = Caller(owner="", name="anonymous", authenticated=False)


class Call:
    __slots__ = (
        "agent",
        "agent_seconds",
        "back",
        "caller",
        "error",
        "extensions",
        "first_chunk_seconds",
        "followed",
        "front",
        "headers",
        "operation",
        "request_id",
        "span",
        "started",
        "task",
        "trace_headers",
    )

    def __init__(self, front: str, operation: str, headers: Mapping[str, str]) -> None:
        self.front = front  # "acp", "a2a-1.0", "a2a-0.3", "mpl", "mcp" or "bridge"; a front may refine it
        self.operation = operation  # from a fixed set: it labels metrics
        self.headers = headers  # looked up by lower-case name
        self.request_id = new_request_id()
        self.started = time.perf_counter()
        self.caller = ANONYMOUS

        # Filled in as the call goes on
        self.agent = ""
        self.back = ""
        self.task: ir.Task | None = None
        self.extensions: Sequence[str] = ()  # those that the agent activated
        self.error: GatewayError | None = None
        self.agent_seconds = 0.0  # spent waiting for the agent
        self.first_chunk_seconds = 0.0
        self.followed = False  # the agent's answer stopped early, so the task was rejoined or polled
        self.span: object = None
        self.trace_headers: Mapping[str, str] | None = None  # replaces the caller's, when the gateway traces

    def stamps(self) -> dict[str, str]:
        """The headers of the response, or the metadata on gRPC."""
        stamps = {"X-Request-Id": self.request_id}
        if self.task is not None:
            outcome = self.task.outcome
            if input_hash := outcome.input_hash:
                stamps["X-MPL-Request-Hash"] = input_hash
            if output_hash := outcome.output_hash:
                stamps["X-MPL-Sem-Hash"] = output_hash
            if outcome.HasField("report"):
                stamps["X-MPL-QoM-Result"] = "pass" if outcome.report.meets_profile else "fail"
        if self.error is not None:
            if self.error.code in ("E-SCHEMA-FIDELITY", "E-QOM-BREACH", "E-UNKNOWN-STYPE", "E-HASH-MISMATCH"):
                stamps["X-MPL-QoM-Result"] = "fail"
            if self.error.retry_after:
                stamps["Retry-After"] = str(max(1, round(self.error.retry_after)))
            if self.error.challenge:
                stamps["WWW-Authenticate"] = self.error.challenge
        return stamps
