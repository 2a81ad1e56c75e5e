"""What a webhook is sent."""

from dragoman.lifecycle import ENDED
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.a2a.codec import dialect_for
from dragoman_adapters.wire import json


def every_frame(task: ir.Task, event: ir.Event) -> tuple[str, bytes] | None:
    """1.0 posts what a stream would carry."""
    frame = dialect_for("1.0", "HTTP+JSON").write_update(event, task.id, task.context_id, ENDED)
    return None if frame is None else ("application/json", json.encode(frame))


def whole_task(task: ir.Task, event: ir.Event) -> tuple[str, bytes] | None:
    """0.3 posts the task. Doing so for each chunk would cost the square of the output's length."""
    if event.WhichOneof("payload") not in ("task", "status"):
        return None
    return "application/json", json.encode(dialect_for("0.3", "JSONRPC").write_task(task))
