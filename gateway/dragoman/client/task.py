"""A task, as a program sees it."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal, cast

from dragoman.client.content import File, Part, read_parts, text_in
from dragoman.client.exceptions import DragomanError, exception_for
from dragoman.errors import GatewayError
from dragoman.lifecycle import ENDED, PAUSED, state_name
from dragoman.payload import payload_of
from dragoman.transcript import output_parts, parts_of
from dragoman.v1 import ir_pb2

State = Literal[
    "submitted", "working", "input-required", "auth-required", "completed", "failed", "canceled", "rejected"
]


@dataclass(frozen=True, repr=False)
class Task:
    """A task at one moment. Its ids are the agent's own, so they serve in another program too."""

    id: str
    thread: str
    ir: ir_pb2.Task = field(hash=False)  # all of it: artifacts, history, metadata, the contract's report

    def __repr__(self) -> str:
        return f"Task(id={self.id!r}, state={self.state!r})"

    @property
    def state(self) -> State:
        return cast(State, state_name(self.ir.status.state))

    @property
    def paused(self) -> bool:
        """Whether it waits for an answer. `message` is then the question."""
        return self.ir.status.state in PAUSED

    @property
    def ended(self) -> bool:
        return self.ir.status.state in ENDED

    @property
    def message(self) -> str:
        """The text that goes with the present state: progress, a question or the last word."""
        return text_in(read_parts(self.ir.status.message.parts))

    @property
    def output(self) -> tuple[Part, ...]:
        return read_parts(self._output_parts())

    @property
    def text(self) -> str:
        return text_in(self.output)

    @property
    def data(self) -> Any:
        """What a contract would cover: the sole JSON part, else the text read as JSON, else the text."""
        return json.loads(payload_of(self._output_parts()))

    @property
    def files(self) -> list[File]:
        return [part for part in self.output if isinstance(part, File)]

    @property
    def error(self) -> DragomanError | None:
        outcome = self.ir.outcome
        return exception_for(GatewayError.from_ir(outcome.error), self) if outcome.HasField("error") else None

    @property
    def terminal_reason(self) -> str | None:
        """The policy or fault that ended it, if one did."""
        return self.ir.outcome.terminal_reason or None

    @property
    def input_hash(self) -> str:
        return self.ir.outcome.input_hash

    @property
    def output_hash(self) -> str:
        return self.ir.outcome.output_hash

    def _output_parts(self) -> list[ir_pb2.Part]:
        return output_parts(self.ir) if self.state == "completed" else parts_of(self.ir.artifacts)
