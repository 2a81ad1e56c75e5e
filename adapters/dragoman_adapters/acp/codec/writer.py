"""IR events to ACP events. ACP has one open message at a time, and only appends to it."""

from collections.abc import Iterable
from itertools import groupby

from msgspec import Raw

from dragoman.errors import GatewayError
from dragoman.lifecycle import ENDED
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.acp.codec.carried import KEY, NO_MARK, Json, Mark, load_object
from dragoman_adapters.acp.codec.errors import encode_error
from dragoman_adapters.acp.codec.messages import agent_role, encode_artifact, encode_message, mark_of
from dragoman_adapters.acp.codec.parts import encode_parts
from dragoman_adapters.acp.codec.runs import encode_run, encode_stamps
from dragoman_adapters.wire.json import encode
from dragoman_adapters.wire.times import to_datetime


class EventWriter:
    """Writes the events of one run. Each method returns JSON documents."""

    __slots__ = ("_created_at", "_message", "_open_id", "_role", "_sent")

    def __init__(self, task: ir.Task) -> None:
        self._role = agent_role(task.agent)
        self._created_at = to_datetime(task.created_at)
        self._sent: dict[str, list[ir.Part]] = {}  # by artifact id
        self._message: Json | None = None  # the open one
        self._open_id = ""

    def begin(self, task: ir.Task) -> list[bytes]:
        created = ir.Task(id=task.id, context_id=task.context_id, agent=task.agent, created_at=task.created_at)
        created.outcome.input_hash = task.outcome.input_hash
        run = encode_run(created)
        documents = [_run_event(run), _run_event(run | {"status": "in-progress"})]
        return documents + self._unsent(task)

    def resume(self, task: ir.Task) -> list[bytes]:
        self._sent = {artifact.artifact_id: list(artifact.parts) for artifact in task.artifacts}
        return [_run_event(encode_run(task) | {"status": "in-progress", "await_request": None})]

    def write(self, event: ir.Event) -> list[bytes]:
        """For any event but the status that pauses or ends the task."""
        match event.WhichOneof("payload"):
            case "artifact":
                return self._artifact(event.artifact)
            case "status":
                return self._progress(event.status)
        return []

    def settle(self, task: ir.Task) -> list[bytes]:
        """The last events of a stream, for a task that has paused or ended."""
        run = encode_run(task)
        documents = self._unsent(task) + self._close(more=task.status.state not in ENDED, at=task.status.time)
        if run["output"] and not task.artifacts:
            documents += self._open(run["output"][0]) + self._close(more=False)
        return [*documents, _run_event(run)]

    def _unsent(self, task: ir.Task) -> list[bytes]:
        unsent = [artifact for artifact in task.artifacts if artifact.artifact_id not in self._sent]
        return [document for artifact in unsent for document in self._artifact(ir.ArtifactUpdate(artifact=artifact))]

    def _artifact(self, update: ir.ArtifactUpdate) -> list[bytes]:
        artifact = update.artifact
        artifact_id, parts = artifact.artifact_id, artifact.parts[:]
        sent = self._sent.get(artifact_id)
        message = self._message if artifact_id == self._open_id else None
        if update.withdrawn:
            self._sent.pop(artifact_id, None)
            return self._close(more=True) if message else []

        if sent is not None and update.append:
            if message:
                documents = _extend(message, parts, sent, update.metadata)
            else:
                documents = self._switch_to(update, append=True) if parts else []
            sent += parts
        else:
            rest = None if sent is None else _beyond(sent, parts)
            if message and sent is not None and rest is not None:
                message |= self._heading(artifact)  # it may now have its time of completion
                documents = _extend(message, rest, sent, update.metadata)
            else:
                documents = [] if rest == [] else self._switch_to(update, append=False)
            self._sent[artifact_id] = parts
        if update.last_chunk and artifact_id == self._open_id:
            documents += self._close(more=False)
        return documents

    def _heading(self, artifact: ir.Artifact) -> Json:
        message = encode_artifact(ir.Artifact(metadata=artifact.metadata), None, self._role, None)
        return {name: message[name] for name in ("role", "created_at", "completed_at") if name in message}

    def _switch_to(self, update: ir.ArtifactUpdate, append: bool) -> list[bytes]:
        documents = self._close(more=True)
        message = encode_artifact(update.artifact, None, self._role, (self._created_at, None))
        mark_of(message).append = append
        self._open_id = update.artifact.artifact_id
        return documents + self._open(message, update.metadata)

    def _open(self, message: Json, metadata: bytes = b"") -> list[bytes]:
        self._message = message
        created = encode({"type": "message.created", "message": message | {"parts": []}})
        return [created, *_part_events(message["parts"], metadata)]

    def _close(self, more: bool, at: int = 0) -> list[bytes]:
        if (message := self._message) is None:
            return []
        self._message = None
        mark = mark_of(message)
        mark.more = more
        if mark.minted and not message.get("completed_at"):
            message["completed_at"] = to_datetime(at) if at else self._created_at
        return [encode({"type": "message.completed", "message": message})]

    def _progress(self, update: ir.StatusUpdate) -> list[bytes]:
        has_message, message = update.status.HasField("message"), update.status.message
        if not has_message and not update.metadata:
            return []
        generic: Json | Raw
        if not update.metadata and (data := _sole_object(message)):
            generic, mark = Raw(data), Mark(message.message_id)
        else:
            generic, mark = {}, Mark(source="status")
            if has_message:
                generic["message"] = encode_message(message, self._role)
            if update.metadata:
                generic["metadata"] = Raw(update.metadata)
        return [encode({"type": "generic", "generic": generic} | ({} if mark == NO_MARK else {KEY: mark}))]


def error_event(error: GatewayError, task: ir.Task) -> bytes:
    """Ends a stream so that the client raises."""
    body = encode_error(error)
    body["data"].update(run_id=task.id, terminal_reason=task.outcome.terminal_reason or None)
    return encode({"type": "error", "error": body, KEY: encode_stamps(task.outcome)})


def _run_event(run: Json) -> bytes:
    return encode({"type": "run." + run["status"], "run": run})


def _extend(message: Json, parts: list[ir.Part], sent: list[ir.Part], metadata: bytes) -> list[bytes]:
    added = encode_parts(parts, sent[-1] if sent else None)
    message["parts"] += added
    return _part_events(added, metadata)


def _part_events(parts: list[Json], metadata: bytes) -> list[bytes]:
    events: list[Json] = [{"type": "message.part", "part": part} for part in parts]
    if metadata and events:
        events[0][KEY] = Mark(metadata=load_object(metadata))
    return list(map(encode, events))


def _sole_object(message: ir.Message) -> bytes | None:
    """The JSON object, if that is all there is to the message: the form that a `generic` event takes in the IR."""
    data = message.parts[0].data if message.parts else b""
    plain = ir.Message(message_id=message.message_id, role=ir.ROLE_AGENT, parts=[ir.Part(data=data)])
    return data if data.startswith(b"{") and message == plain else None


def _beyond(sent: list[ir.Part], parts: list[ir.Part]) -> list[ir.Part] | None:
    """What `parts` add to those sent, however the text was cut into chunks; None if they do not begin with them."""
    old, new = _joined(sent), _joined(parts)
    if new[: len(old)] == old:
        return new[len(old) :]
    last = len(old) - 1
    if last >= len(new) or new[:last] != old[:last]:
        return None
    form = _text_form(old[last])
    if form is None or form != _text_form(new[last]) or not new[last].text.startswith(old[last].text):
        return None
    new[last].text = new[last].text.removeprefix(old[last].text)
    return new[last:]


def _joined(parts: Iterable[ir.Part]) -> list[ir.Part]:
    """Makes one new part of each run of like text."""
    joined: list[ir.Part] = []
    for form, group in groupby(parts, _text_form):
        run = list(group)
        if form is not None:
            text = "".join(part.text for part in run)
            run = [ir.Part(text=text, media_type=form[0], filename=form[1], metadata=form[2])]
        joined += run
    return joined


def _text_form(part: ir.Part) -> tuple[str, str, bytes] | None:
    return (part.media_type, part.filename, part.metadata) if part.HasField("text") else None
