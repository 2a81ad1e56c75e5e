"""Tasks and their events: what an agent says."""

from collections.abc import Mapping
from typing import ClassVar, Generic, TypeVar

from msgspec import Raw

from dragoman.lifecycle import state_name
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.a2a import errors
from dragoman_adapters.a2a.codec import carry
from dragoman_adapters.a2a.codec.carry import NOTHING, Carried
from dragoman_adapters.a2a.codec.content import ContentCodec
from dragoman_adapters.a2a.codec.outcome import read_outcome, write_outcome
from dragoman_adapters.a2a.codec.reader import Reader
from dragoman_adapters.a2a.codec.shapes import ArtifactUpdate, Frame, Shape, Status, StatusUpdate, Task
from dragoman_adapters.wire import json
from dragoman_adapters.wire.json import WireError
from dragoman_adapters.wire.jsonrpc import Fault
from dragoman_adapters.wire.times import to_datetime, to_micros

T = TypeVar("T")

_STATES_BY_NUMBER = (
    ir.STATE_UNSPECIFIED,
    ir.STATE_SUBMITTED,
    ir.STATE_WORKING,
    ir.STATE_COMPLETED,
    ir.STATE_FAILED,
    ir.STATE_CANCELED,
    ir.STATE_INPUT_REQUIRED,
    ir.STATE_REJECTED,
    ir.STATE_AUTH_REQUIRED,
)
PROTO_STATE_NAMES: dict[int, str] = {state: "TASK_" + ir.State.Name(state) for state in _STATES_BY_NUMBER}
PLAIN_STATE_NAMES: dict[int, str] = {state: state_name(state) if state else "unknown" for state in _STATES_BY_NUMBER}
_STATES: dict[str | int, ir.State.ValueType] = {
    spelling: state
    for number, state in enumerate(_STATES_BY_NUMBER)
    for spelling in (number, str(number), PROTO_STATE_NAMES[state], PLAIN_STATE_NAMES[state])
} | {"TASK_STATE_CANCELLED": ir.STATE_CANCELED}


def read_state(spelling: str | int) -> ir.State.ValueType:
    if (state := _STATES.get(spelling)) is None:
        raise WireError(f"{str(spelling)[:40]!r} is not a task state")
    return state


class Envelope(Shape, Generic[T], forbid_unknown_fields=True):
    jsonrpc: str = ""
    id: Raw = json.ABSENT
    result: T | None = None
    error: Fault | None = None


class Answer(Generic[T]):
    """Reads an agent's answer in one parse, with the JSON-RPC envelope if it has one."""

    def __init__(self, shape: type[T]) -> None:
        self._bare = Reader(shape)
        self._enveloped: Reader[Envelope[T]] = Reader(Envelope[shape])  # type: ignore[valid-type]

    def __call__(self, text: bytes, binding: str) -> T:
        if binding != "JSONRPC":
            return self._bare(text)
        envelope = self._enveloped(text)
        if envelope.error is not None:
            raise errors.from_fault(envelope.error)
        if envelope.result is None:
            raise WireError("it is no JSON-RPC response with a `result` or an `error`")
        return envelope.result


class _Result(Shape):
    result: Raw = json.ABSENT
    error: Fault | None = None


_frame_answer, _task_answer, _result_reader = Answer(Frame), Answer(Task), Reader(_Result)


class TaskCodec(ContentCodec):
    state_names: ClassVar[Mapping[int, str]] = PROTO_STATE_NAMES
    marks_final: ClassVar[bool] = False

    # ---- Where the dialects differ ----

    def reshape_frame(self, frame: Frame) -> object:
        """Turns 1.0's form into the dialect's."""
        return frame

    def read_frame(self, text: bytes) -> Frame:
        return _frame_answer(text, self.binding)

    # ---- Writing ----

    def write_task(self, task: ir.Task, history_length: int | None = None, with_artifacts: bool = True) -> Task:
        task_id, context_id, history = task.id, task.context_id, task.history
        skipped = 0 if history_length is None else max(len(history) - history_length, 0)
        return Task(
            id=task_id,
            context_id=context_id,
            status=self._write_status(task.status, task_id, context_id),
            artifacts=[self.write_artifact(artifact) for artifact in task.artifacts] if with_artifacts else [],
            history=[self.write_message(message, task_id, context_id) for message in history[skipped:]],
            metadata=carry.pack(task.metadata, write_outcome(task.outcome), self.through_struct),
        )

    def write_snapshot(self, task: ir.Task, history_length: int | None = None) -> object:
        """A send's response, or the first frame of a stream."""
        return self.reshape_frame(Frame(task=self.write_task(task, history_length)))

    def write_bare_reply(self, task: ir.Task, with_outcome: bool = False) -> object:
        carried = write_outcome(task.outcome) if with_outcome else None
        return self.reshape_frame(Frame(message=self.write_message(task.status.message, "", task.context_id, carried)))

    def write_update(self, event: ir.Event, task_id: str, context_id: str, last_states: frozenset[int]) -> object:
        """The frame of an event, or None if A2A has none for it. The stream ends at one of `last_states`."""
        match event.WhichOneof("payload"):
            case "artifact":
                frame = Frame(artifact_update=self._write_artifact_update(event.artifact, task_id, context_id))
            case "status":
                frame = Frame(status_update=self._write_status_update(event.status, task_id, context_id, last_states))
            case "task":
                frame = Frame(task=self.write_task(event.task))
            case _:  # an addition to the history; clients take a Message frame for the end of the stream
                return None
        return self.reshape_frame(frame)

    def _write_status(self, status: ir.Status, task_id: str, context_id: str) -> Status:
        return Status(
            state=self.state_names[status.state],
            message=self.write_message(status.message, task_id, context_id) if status.HasField("message") else None,
            timestamp=to_datetime(time) if (time := status.time) else None,
        )

    def _write_status_update(
        self, update: ir.StatusUpdate, task_id: str, context_id: str, last_states: frozenset[int]
    ) -> StatusUpdate:
        carried = write_outcome(update.outcome) if update.HasField("outcome") else NOTHING
        return StatusUpdate(
            task_id=task_id,
            context_id=context_id,
            status=self._write_status(update.status, task_id, context_id),
            final=update.status.state in last_states if self.marks_final else None,
            metadata=carry.pack(update.metadata, carried, self.through_struct),
        )

    def _write_artifact_update(self, update: ir.ArtifactUpdate, task_id: str, context_id: str) -> ArtifactUpdate:
        carried = Carried(withdrawn=True) if update.withdrawn else NOTHING
        return ArtifactUpdate(
            task_id=task_id,
            context_id=context_id,
            artifact=self.write_artifact(update.artifact),
            append=update.append,
            last_chunk=update.last_chunk,
            metadata=carry.pack(update.metadata, carried, self.through_struct),
        )

    # ---- Reading ----

    def read_event(self, text: bytes) -> ir.Event:
        """A send's response or a frame of a stream. Raises the agent's error if that is what it holds."""
        frame, event = self.read_frame(text), ir.Event()
        if (chunk := frame.artifact_update) is not None:
            event.task_id, event.context_id = chunk.task_id, chunk.context_id
            self._read_artifact_update(chunk, event.artifact)
        elif (update := frame.status_update) is not None:
            event.task_id, event.context_id = update.task_id, update.context_id
            self._read_status_and_metadata(update, event.status)
        elif (task := frame.task) is not None:
            event.task_id, event.context_id = task.id, task.context_id
            self._read_task(task, event.task)
        elif (message := frame.message) is not None and (message.parts or message.content or message.message_id):
            event.task_id, event.context_id = message.task_id, message.context_id
            self.read_message(message, event.message, ir.ROLE_AGENT)
        else:
            raise errors.from_body(text) or WireError("it holds no task, message or update")
        return event

    def read_task(self, text: bytes) -> ir.Task:
        task = ir.Task()
        self._read_task(_task_answer(text, self.binding), task)
        return task

    def read_result(self, text: bytes) -> bytes:
        """Any answer's JSON, without the JSON-RPC envelope."""
        if self.binding != "JSONRPC":
            return text
        envelope = _result_reader(text)
        if envelope.error is not None:
            raise errors.from_fault(envelope.error)
        if not envelope.result:
            raise WireError("it is no JSON-RPC response with a `result` or an `error`")
        return bytes(envelope.result)

    def _read_task(self, wire: Task, task: ir.Task) -> None:
        task.id, task.context_id = wire.id, wire.context_id
        self._read_status_and_metadata(wire, task)
        for artifact in wire.artifacts:
            self.read_artifact(artifact, task.artifacts.add())
        for message in wire.history:
            self.read_message(message, task.history.add(), ir.ROLE_USER)

    def _read_status_and_metadata(self, wire: Task | StatusUpdate, owner: ir.Task | ir.StatusUpdate) -> None:
        status = owner.status
        status.state, status.time = read_state(wire.status.state), to_micros(wire.status.timestamp)
        if wire.status.message is not None:
            self.read_message(wire.status.message, status.message, ir.ROLE_AGENT)
        if wire.metadata:
            owner.metadata, carried = carry.unpack(wire.metadata, "metadata")
            read_outcome(carried, owner.outcome)

    def _read_artifact_update(self, wire: ArtifactUpdate, update: ir.ArtifactUpdate) -> None:
        self.read_artifact(wire.artifact, update.artifact)
        update.append = wire.append
        if wire.last_chunk:
            update.last_chunk = True
        if wire.metadata:
            update.metadata, carried = carry.unpack(wire.metadata, "metadata")
            update.withdrawn = carried.withdrawn
