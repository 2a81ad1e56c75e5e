"""A task is the fold of its events."""

import msgspec

from dragoman.v1 import ir_pb2 as ir

_decode_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Fold:
    """Applies events to a task, in place."""

    __slots__ = ("artifacts", "task")

    def __init__(self, task: ir.Task) -> None:
        self.task = task
        self.artifacts = {artifact.artifact_id: artifact for artifact in task.artifacts}

    def apply(self, event: ir.Event) -> None:
        match event.WhichOneof("payload"):
            case "artifact":
                self.apply_artifact(event.artifact)
            case "status":
                self._apply_status(event.status)
            case "message":
                self.task.history.append(event.message)

    def apply_artifact(self, update: ir.ArtifactUpdate) -> None:
        new = update.artifact
        known = self.artifacts.get(artifact_id := new.artifact_id)
        if known is None:
            if not update.withdrawn:
                self.artifacts[artifact_id] = added = self.task.artifacts.add()
                added.CopyFrom(new)
        elif update.append:
            metadata = new.metadata and _merged(known.metadata, new.metadata)
            known.MergeFrom(new)  # adds the parts and extensions, and takes a new name or description
            if metadata:
                known.metadata = metadata
            if extensions := known.extensions:
                extensions[:] = list(dict.fromkeys(extensions))
        elif update.withdrawn:
            del self.task.artifacts[list(self.artifacts).index(artifact_id)]
            del self.artifacts[artifact_id]
        else:
            known.CopyFrom(new)

    def _apply_status(self, update: ir.StatusUpdate) -> None:
        task = self.task
        if update.returned_answers:
            # The question is the status again, so it leaves the history too.
            del task.history[-update.returned_answers - update.status.HasField("message") :]
        else:
            if task.status.HasField("message"):
                task.history.append(task.status.message)
            if update.HasField("outcome"):
                task.outcome.CopyFrom(update.outcome)
        task.status.CopyFrom(update.status)
        if update.metadata:
            task.metadata = _merged(task.metadata, update.metadata)


def _merged(old: bytes, new: bytes) -> bytes:
    if not old or not new:
        return old or new
    return msgspec.json.encode(_decode_members(old) | _decode_members(new))


def replay(log: list[bytes]) -> Fold:
    """Folds serialised events, the first of which is a snapshot."""
    events = map(ir.Event.FromString, log)
    fold = Fold(next(events).task)
    for event in events:
        fold.apply(event)
    return fold
