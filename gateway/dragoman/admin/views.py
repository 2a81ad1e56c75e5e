"""From the IR to the documents of /api/v1, and back."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import cast

from msgspec import UNSET, Raw

from dragoman.admin import shapes
from dragoman.engine.live import LiveTask
from dragoman.errors import GatewayError, refusal
from dragoman.lifecycle import state_name
from dragoman.store.changes import TaskRow
from dragoman.v1 import ir_pb2 as ir

_EPOCH = datetime.fromtimestamp(0, UTC)


def time(microseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=microseconds)


def summary(row: TaskRow) -> shapes.TaskSummary:
    times = time(row.created_at), time(row.updated_at)
    return shapes.TaskSummary(row.id, row.context_id, row.agent, _state(row.state), row.caller, row.front, *times)


def task(task: ir.Task, live: LiveTask, event_count: int) -> shapes.Task:
    return shapes.Task(
        id=task.id,
        thread=task.context_id,
        agent=task.agent,
        state=_state(task.status.state),
        caller=live.caller,
        front=live.front,
        created_at=time(task.created_at),
        updated_at=time(task.status.time),
        skill=task.skill,
        instance=live.route.instance,
        input=_messages(task.history[: task.input_count]),
        history=_messages(task.history[task.input_count :]),
        artifacts=list(map(_artifact, task.artifacts)),
        outcome=_outcome(task.outcome),
        event_count=event_count,
        message=_status_message(task.status),
        prelude=_messages(task.prelude.messages),
        config=_json(live.route.config),
        metadata=_json(task.metadata),
    )


def event(position: int, serialised: bytes) -> shapes.Event:
    event = ir.Event.FromString(serialised)
    match event.WhichOneof("payload"):
        case "task":
            opened = event.task
            content = _messages(opened.history), list(map(_artifact, opened.artifacts))
            return shapes.Opened(position, _state(opened.status.state), time(opened.status.time), *content)
        case "message":
            return shapes.Answered(position, _message(event.message))
        case "artifact":
            change = event.artifact
            flags = change.append, change.last_chunk, change.withdrawn
            return shapes.ArtifactChanged(position, _artifact(change.artifact), *flags)
    update = event.status
    return shapes.StatusChanged(
        position,
        _state(update.status.state),
        time(update.status.time),
        _status_message(update.status),
        _outcome(update.outcome) if update.HasField("outcome") else None,
        update.returned_answers,
        _json(update.metadata),
    )


def read_part(part: shapes.Part) -> ir.Part:
    given = {"text": part.text, "data": bytes(part.data) if part.data else UNSET, "raw": part.raw, "url": part.url}
    content = {name: value for name, value in given.items() if value is not UNSET}
    if len(content) > 1:
        raise refusal("invalid_request", f"A part has one kind of content, and this has {' and '.join(content)}.")
    if (metadata := bytes(part.metadata or b"")) and not metadata.startswith(b"{"):
        raise refusal("invalid_request", "A part's metadata must be an object.")
    result = ir.Part(media_type=part.media_type, filename=part.filename, metadata=metadata)
    for name, value in content.items():
        setattr(result, name, value)
    return result


def _part(part: ir.Part) -> shapes.Part:
    result = shapes.Part(media_type=part.media_type, filename=part.filename, metadata=_json(part.metadata))
    if kind := part.WhichOneof("content"):
        setattr(result, kind, _json(part.data) if kind == "data" else getattr(part, kind))
    return result


def _message(message: ir.Message) -> shapes.Message:
    return shapes.Message(
        message.message_id,
        "agent" if message.role == ir.ROLE_AGENT else "user",
        list(map(_part, message.parts)),
        _json(message.metadata),
        list(message.extensions),
        list(message.reference_task_ids),
    )


def _messages(messages: Iterable[ir.Message]) -> list[shapes.Message]:
    return list(map(_message, messages))


def _status_message(status: ir.Status) -> shapes.Message | None:
    return _message(status.message) if status.HasField("message") else None


def _artifact(artifact: ir.Artifact) -> shapes.Artifact:
    about = artifact.name, artifact.description, _json(artifact.metadata), list(artifact.extensions)
    return shapes.Artifact(artifact.artifact_id, list(map(_part, artifact.parts)), *about)


def _outcome(outcome: ir.Outcome) -> shapes.Outcome:
    error = _error(outcome.error) if outcome.HasField("error") else None
    report = _report(outcome.report) if outcome.HasField("report") else None
    return shapes.Outcome(outcome.input_hash, outcome.output_hash, error, outcome.terminal_reason, report)


def _report(report: ir.QomReport) -> shapes.Report:
    checks = [
        shapes.Check(check.subject, check.stype, dict(check.metrics), list(map(_error, check.failures)))
        for check in report.checks
    ]
    return shapes.Report(report.meets_profile, report.profile, checks)


def _error(error: ir.Error) -> shapes.Error:
    fields = GatewayError.from_ir(error).fields()
    fields["details"] = _json(error.details)
    return shapes.Error(**fields)


def _state(state: ir.State.ValueType) -> shapes.State:
    return cast(shapes.State, state_name(state))


def _json(text: bytes) -> Raw:
    return Raw(text) if text else shapes.ABSENT
