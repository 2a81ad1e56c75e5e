"""Tasks to put in a store."""

from dragoman.engine.fold import Fold
from dragoman.engine.live import LiveTask
from dragoman.ids import new_id, now
from dragoman.v1 import ir_pb2 as ir
from dragoman.v1.record_pb2 import Route


def new_task(state=ir.STATE_SUBMITTED, time=None, owner="", agent="lab", thread=None, text=""):
    status = ir.Status(state=state, time=time or now())
    task = ir.Task(id=new_id(), context_id=thread or new_id(), agent=agent, created_at=status.time, status=status)
    task.history.add().parts.add(text=text)
    return LiveTask(Fold(task), [ir.Event(task=task).SerializeToString()], Route(), owner, "acp", "anonymous")


def moved(live, state):
    live.show([ir.Event(status=ir.StatusUpdate(status=ir.Status(state=state, time=now())))])
    return live


def change(live, holder=None, **fields):
    made = live.change(holder)
    for name, value in fields.items():
        setattr(made, name, value)
    return made
