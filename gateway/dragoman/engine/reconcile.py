"""Turns whatever an agent says into events of the gateway's log, with nothing lost and nothing repeated.

A snapshot becomes its difference from what is known. That one step serves a first frame, a poll and a rejoined stream.
"""

from collections.abc import Mapping

from dragoman.engine.fold import Fold
from dragoman.engine.live import LiveTask
from dragoman.errors import agent_fault
from dragoman.ids import new_id, now
from dragoman.lifecycle import NEXT, SETTLED
from dragoman.v1 import ir_pb2 as ir


class Reconciler:
    __slots__ = (
        "_limit",
        "_live",
        "_metadata",
        "_withheld_size",
        "heard",
        "our_ids",
        "output",
        "overflowed",
        "stale_pause",
        "withholds",
    )

    def __init__(self, live: LiveTask, withholds: bool, limit: int) -> None:
        self._live = live
        self._limit = limit
        self._metadata = b""
        self._withheld_size = 0
        self.withholds = withholds
        self.output = Fold(ir.Task(artifacts=live.route.withheld)) if withholds else live.fold
        self.our_ids: Mapping[str, str] = {}  # for the tasks that the agent may refer to
        self.heard = False
        self.overflowed = False
        self.stale_pause: ir.StatusUpdate | None = None  # the agent still shows the pause that was answered

    def absorb(self, events: list[ir.Event]) -> ir.StatusUpdate | None:
        """Shows the events up to one that pauses or ends the task. That one is returned, to be committed first."""
        route, ending = self._live.route, None
        for event in events:
            if not self.heard or not route.task_id:
                self._learn_ids(event.task_id or event.task.id, event.context_id or event.task.context_id)
            match event.WhichOneof("payload"):
                case "artifact":
                    event.task_id = event.context_id = ""
                    self._artifact(event)
                case "status":
                    ending = self._status(event.status)
                case "task":
                    ending = self._snapshot(event.task)
                case "message":
                    ending = self._message(event.message)
                case None:
                    continue
            self.heard = True
            if ending is not None or self._live.size + self._withheld_size > self._limit:
                break
        if self.size > self._limit:
            self.overflowed = True
            message = f"The task's output is over {self._limit} bytes (limits.task_output_bytes)."
            raise agent_fault("payload_too_large", message)
        return ending

    @property
    def size(self) -> int:
        return self._live.size + self._withheld_size

    def _learn_ids(self, task_id: str, context_id: str) -> None:
        route = self._live.route
        if task_id:
            route.task_id = task_id
        if context_id:
            route.context_id = context_id

    def _artifact(self, event: ir.Event) -> None:
        update, known = event.artifact, self.output.artifacts
        artifact = update.artifact
        if artifact.artifact_id not in known:
            if not artifact.artifact_id:
                last = next(reversed(known), None) if update.append else None
                artifact.artifact_id = last or f"artifact-{len(known)}"
            update.append &= artifact.artifact_id in known  # clients refuse an append to nothing
        self.output.apply_artifact(update)
        if self.withholds:
            self._withheld_size += event.ByteSize()
        else:
            self._live.record(event)

    def _status(self, update: ir.StatusUpdate) -> ir.StatusUpdate | None:
        live, status = self._live, update.status
        self.stale_pause, update.returned_answers = None, 0
        if status.HasField("message"):
            self._adopt(status.message)
        if status.state in SETTLED:
            return update
        live.route.ClearField("pause")
        if status.state not in NEXT[live.state]:
            status.state = ir.STATE_WORKING
        if status.state != live.state or status.HasField("message") or update.metadata:
            status.time = now()
            live.show((ir.Event(status=ir.StatusUpdate(status=status, metadata=update.metadata)),))
        return None

    def _message(self, message: ir.Message) -> ir.StatusUpdate | None:
        if self.heard:
            return self._status(ir.StatusUpdate(status=ir.Status(state=ir.STATE_WORKING, message=message)))
        first_turn = len(self._live.log) == 1
        status = ir.Status(state=ir.STATE_COMPLETED, message=message)
        return self._status(ir.StatusUpdate(status=status, outcome=ir.Outcome(bare_reply=first_turn)))

    def _snapshot(self, task: ir.Task) -> ir.StatusUpdate | None:
        live, status = self._live, task.status
        self._snapshot_artifacts(task)
        if task.history and not self.withholds:
            self._snapshot_history(task)

        update = ir.StatusUpdate(status=status)
        if task.metadata != self._metadata:
            self._metadata = update.metadata = task.metadata
        if task.HasField("outcome"):
            update.outcome.CopyFrom(task.outcome)
        # An agent may stamp the status that it stores a moment before the one that it streams.
        if live.route.HasField("pause") and _same(status, live.route.pause) and status.time <= live.route.pause.time:
            self.stale_pause = update
            return None
        if status.state not in SETTLED and _same(status, live.task.status):
            update.status.ClearField("message")
        return self._status(update)

    def _snapshot_artifacts(self, task: ir.Task) -> None:
        seen = set()
        for position, artifact in enumerate(task.artifacts):
            if not artifact.artifact_id or artifact.artifact_id in seen:
                artifact.artifact_id = f"artifact-{position}"
            seen.add(artifact.artifact_id)
            known = self.output.artifacts.get(artifact.artifact_id)
            if known is not None and (known == artifact or _lags(task, artifact, known)):
                continue
            event = ir.Event(artifact=ir.ArtifactUpdate(last_chunk=task.status.state in SETTLED))
            event.artifact.artifact.CopyFrom(artifact)
            if known is not None and 0 < len(known.parts) < len(artifact.parts):
                event.artifact.append = artifact.parts[: len(known.parts)] == known.parts[:]
                if event.artifact.append:
                    del event.artifact.artifact.parts[: len(known.parts)]
            self._artifact(event)

    def _snapshot_history(self, task: ir.Task) -> None:
        ours = self._live.task
        if said := [message for message in task.history if message.role == ir.ROLE_AGENT and message.message_id]:
            known = {message.message_id for message in (*ours.history, ours.status.message, task.status.message)}
            self._live.show([ir.Event(message=self._adopt(new)) for new in said if new.message_id not in known])

    def _adopt(self, message: ir.Message) -> ir.Message:
        message.message_id = message.message_id or new_id()
        message.role = message.role or ir.ROLE_AGENT
        if message.reference_task_ids:
            ours = {**self.our_ids, self._live.route.task_id: self._live.task.id}
            message.reference_task_ids[:] = [ours.get(theirs, theirs) for theirs in message.reference_task_ids]
        return message


def _lags(task: ir.Task, artifact: ir.Artifact, known: ir.Artifact) -> bool:
    """An agent may stream a chunk before it stores it. To go back to its snapshot would repeat that chunk later."""
    count = len(artifact.parts)
    return task.status.state not in SETTLED and count < len(known.parts) and artifact.parts[:] == known.parts[:count]


def _same(new: ir.Status, old: ir.Status) -> bool:
    return (
        new.state == old.state
        and new.message.message_id in ("", old.message.message_id)
        and new.message.parts[:] == old.message.parts[:]
    )
