"""Events between the engine and the service. Both speak the IR, so little is left to translate."""

from collections.abc import Iterable, Iterator

from dragoman.v1 import bridge_pb2 as bridge
from dragoman.v1 import ir_pb2 as ir

SERVICE = "dragoman.v1.Bridge"
PUSH_FORMAT = "bridge"

_FRAME_BYTES = 1 << 20  # well below the 4 MiB that gRPC clients take by default


def snapshot(task: ir.Task) -> ir.Event:
    return ir.Event(task_id=task.id, context_id=task.context_id, task=task)


def frames(events: Iterable[ir.Event], task_id: str, context_id: str) -> Iterator[bridge.Events]:
    """Copies of the events, with the task's ids, in as few messages as fit."""
    frame, size = bridge.Events(), 0
    for event in events:
        if (size := size + event.ByteSize() + len(task_id) + len(context_id)) > _FRAME_BYTES and frame.events:
            yield frame
            frame, size = bridge.Events(), event.ByteSize()
        frame.events.add(task_id=task_id, context_id=context_id).MergeFrom(event)
    if frame.events:
        yield frame


def notification(task: ir.Task, event: ir.Event) -> tuple[str, bytes]:
    """A webhook's body. Encoded messages merge when joined."""
    ids = ir.Event(task_id=task.id, context_id=task.context_id)
    return "application/protobuf", event.SerializeToString() + ids.SerializeToString()


class AgentStream:
    """Reads one stream of an agent, which may be another gateway."""

    def __init__(self) -> None:
        self._has_task = False

    def read(self, events: Iterable[ir.Event]) -> list[ir.Event]:
        return [found for event in events if (found := self._read(event)) is not None]

    def _read(self, event: ir.Event) -> ir.Event | None:
        kind = event.WhichOneof("payload")
        if kind == "message":
            # Once there is a task, a message adds to its history, which the engine keeps for itself.
            return None if self._has_task else event
        self._has_task |= kind is not None
        if kind == "task" and event.task.outcome.bare_reply:
            return _bare_reply(event, event.task.status)
        if kind == "status" and event.status.outcome.bare_reply:
            return _bare_reply(event, event.status.status)
        return event


def _bare_reply(event: ir.Event, status: ir.Status) -> ir.Event:
    if status.state != ir.STATE_COMPLETED:  # it broke a contract there
        return event
    context_id = event.context_id or event.task.context_id
    return ir.Event(context_id=context_id, message=status.message, extensions=event.extensions)
