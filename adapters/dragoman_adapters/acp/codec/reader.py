"""ACP events to IR events.

A part comes up to four times: in `message.created`, `message.part`, `message.completed` and the last Run. Chunks are
taken from `message.part` alone; the later two only close or correct the artifact.
"""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from dragoman.lifecycle import ENDED, SETTLED
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.acp.codec.carried import Json, dump_object, exact_decoder, read_as, read_mark
from dragoman_adapters.acp.codec.errors import decode_abort
from dragoman_adapters.acp.codec.messages import Error, Message, agent_role, decode_artifact, decode_message, output_id
from dragoman_adapters.acp.codec.parts import decode_parts
from dragoman_adapters.acp.codec.runs import Run, decode_run
from dragoman_adapters.wire import json
from dragoman_adapters.wire.json import WireError


class _Event(Struct):
    type: str
    run: Run | None = None
    message: Message | None = None
    part: Json | None = None
    generic: Json | None = None
    error: Error | None = None
    dragoman: Any = None


_event_decoder = exact_decoder(_Event)


class EventReader:
    """Reads one stream. `earlier` is the run as it stood, when the stream resumes it."""

    def __init__(self, agent: str, earlier: Run | None = None) -> None:
        self._role = agent_role(agent)
        self._artifacts: dict[str, ir.Artifact] = {}  # as passed on so far
        self._unclosed: set[str] = set()
        self._count = 0  # of the run's messages
        self._opening: Message | None = None  # created, and no part of it seen yet
        self._current: ir.Artifact | None = None
        self._withdraws = False  # only another gateway takes output back
        if earlier and earlier.output:
            self._artifacts = {artifact.artifact_id: artifact for artifact in decode_run(earlier).artifacts}
            self._count = len(earlier.output)
            if not earlier.output[-1].completed_at:  # a pause leaves the message open
                self._current = self._artifacts.get(output_id(self._count - 1))
                self._unclosed.add(output_id(self._count - 1))

    def read(self, document: bytes) -> list[ir.Event]:
        match event := json.decode(document, _event_decoder):
            case _Event(type="message.part", part=dict(part)):
                return self._part(part, event.dragoman)
            case _Event(type="message.created", message=Message() as message):
                self._count += 1
                self._opening, self._current = message, None
                return []
            case _Event(type="message.completed", message=Message() as message):
                return self._completed(message)
            case _Event(type="generic", generic=dict(generic)):
                return [self._progress(generic, event.dragoman)]
            case _Event(type="error", error=Error() as error):
                raise decode_abort(error)
            case _Event(run=Run() as run):
                self._withdraws = run.dragoman is not None
                return self._run(decode_run(run))
        if event.type.startswith(("run.", "message.")) or event.type in ("generic", "error"):
            raise WireError("An event lacks its payload")
        return []

    def _part(self, part: Json, mark: object) -> list[ir.Event]:
        if (current := self._current) is not None:
            parts = decode_parts([part], current.parts[-1] if current.parts else None)
            current.parts.extend(parts)
            update = ir.ArtifactUpdate(artifact=ir.Artifact(artifact_id=current.artifact_id, parts=parts), append=True)
        else:
            if self._opening is None:
                self._count += 1
                self._opening = Message([])
            opening = read_mark(self._opening.dragoman)
            if opening.source == "status":  # it comes again in the last Run
                return []
            artifact = decode_artifact(replace(self._opening, parts=[part]), self._count - 1, self._role)
            earlier = self._artifacts.get(artifact.artifact_id) if opening.append else None
            update = ir.ArtifactUpdate(artifact=artifact, append=earlier is not None)
            if earlier is not None:
                earlier.parts.extend(artifact.parts)
            self._current = self._artifacts[artifact.artifact_id] = artifact if earlier is None else earlier
            self._unclosed.add(artifact.artifact_id)
        if mark is not None:
            update.metadata = dump_object(read_mark(mark).metadata)
        return [ir.Event(artifact=update)]

    def _completed(self, message: Message) -> list[ir.Event]:
        current, mark = self._current, read_mark(message.dragoman)
        if current is None and self._opening is None:
            self._count += 1
        self._opening = self._current = None
        if mark.more or mark.source == "status" or not message.parts:
            return []
        if mark.append and current is not None:
            return [self._whole(current, last_chunk=True)]
        return [self._whole(decode_artifact(message, self._count - 1, self._role), last_chunk=True)]

    def _whole(self, artifact: ir.Artifact, last_chunk: bool) -> ir.Event:
        self._artifacts[artifact.artifact_id] = artifact
        self._unclosed.discard(artifact.artifact_id)
        return ir.Event(artifact=ir.ArtifactUpdate(artifact=artifact, last_chunk=last_chunk))

    def _progress(self, generic: Json, carried: object) -> ir.Event:
        mark = read_mark(carried)
        update = ir.StatusUpdate(status=ir.Status(state=ir.STATE_WORKING))
        if mark.source != "status":
            message = ir.Message(message_id=mark.id, role=ir.ROLE_AGENT, parts=[ir.Part(data=dump_object(generic))])
            update.status.message.CopyFrom(message)
        else:
            if wrapped := read_as(Message, generic.get("message")):
                update.status.message.CopyFrom(decode_message(wrapped, self._role))
            update.metadata = dump_object(read_as(Json, generic.get("metadata")))
        return ir.Event(status=update)

    def _run(self, task: ir.Task) -> list[ir.Event]:
        update = ir.StatusUpdate(status=task.status, metadata=task.metadata)
        if task.HasField("outcome"):
            update.outcome.CopyFrom(task.outcome)
        events = self._corrections(task) if task.status.state in SETTLED else []
        return [*events, ir.Event(task_id=task.id, context_id=task.context_id, status=update)]

    def _corrections(self, task: ir.Task) -> list[ir.Event]:
        """Closes what is open at the end, and makes the artifacts those of the Run."""
        ended = task.status.state in ENDED
        final = {artifact.artifact_id: artifact for artifact in task.artifacts}
        if not final and not self._withdraws:
            final = dict(self._artifacts)  # a server that does not repeat what it streamed
        events = [
            ir.Event(artifact=ir.ArtifactUpdate(artifact=ir.Artifact(artifact_id=artifact_id), withdrawn=True))
            for artifact_id in self._artifacts
            if artifact_id not in final
        ]
        for artifact_id, artifact in final.items():
            if (ended and artifact_id in self._unclosed) or artifact != self._artifacts.get(artifact_id):
                events.append(self._whole(artifact, last_chunk=ended))
        return events
