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


def history_addition(event: ir.Event) -> ir.Event:
    """A message that follows a snapshot, as the engine takes it: alone, it would be read as a status."""
    task = ir.Task(status=ir.Status(state=ir.STATE_WORKING), history=[event.message])
    return ir.Event(task=task)
