"""Removes NovaOS's duplicates.

It gives a skill's result twice, as the artifact `output` and as the status message, even when the result is
a question or a rejection. A completed task keeps the artifact, and any other keeps the message.
"""

from collections.abc import Collection

import msgspec

from dragoman.lifecycle import RUNNING
from dragoman.payload import is_content, metadata_text
from dragoman.v1 import ir_pb2 as ir

_RESULT_ID = "output"
_TYPE_KEY = "novaos.platform/content-type"
_PLATFORM_METADATA = "application/vnd.novaos.metadata+json"


class _Failure(msgspec.Struct):
    skill_error: str = ""


class Output:
    """One stream's events."""

    def __init__(self, skills: Collection[str]) -> None:
        self._skills = skills
        self._held: ir.Event | None = None  # a result, until the status right behind it says what it is
        self._has_draft = False  # the skill has streamed to the artifact that its result replaces

    def once(self, batch: list[ir.Event]) -> list[ir.Event]:
        events = []
        for event in batch:
            _name_types(event.artifact.artifact, event.status.status.message)
            held, self._held = self._held, None
            if event.HasField("status"):
                events += self._status(event, held)
                continue
            if held:
                events.append(held)
            if event.HasField("task"):
                result = next(filter(self._is_result, event.task.artifacts), None)
                if result is not None and event.task.status.state in RUNNING:
                    self._held = _update(result, last_chunk=True)
                self.snapshot(event.task)
                self._has_draft = any(artifact.artifact_id == _RESULT_ID for artifact in event.task.artifacts)
            elif event.artifact.last_chunk and not event.artifact.append and self._is_result(event.artifact.artifact):
                self._held = event
                continue
            self._has_draft |= event.artifact.artifact.artifact_id == _RESULT_ID
            events.append(event)
        return events

    def snapshot(self, task: ir.Task) -> ir.Task:
        _name_types(*task.artifacts, task.status.message)
        result = next(filter(self._is_result, task.artifacts), None)
        if result is None:
            task.artifacts.extend(_lone_metadata(task.status))
        elif not _keeps_result(task.status, result):
            task.artifacts.remove(result)
        return task

    def _status(self, event: ir.Event, held: ir.Event | None) -> list[ir.Event]:
        status = event.status.status
        if held is None:
            return [*(_update(artifact, last_chunk=True) for artifact in _lone_metadata(status)), event]
        _name_types(held.artifact.artifact)
        if held.artifact.artifact.parts != status.message.parts or _keeps_result(status, held.artifact.artifact):
            return [*(_text_then_metadata(held) if self._has_draft else [held]), event]
        event.extensions.extend(held.extensions)
        return [_update(ir.Artifact(artifact_id=_RESULT_ID), withdrawn=True), event] if self._has_draft else [event]

    def _is_result(self, artifact: ir.Artifact) -> bool:
        named_after_skill = artifact.name in self._skills if self._skills else bool(artifact.name)
        return artifact.artifact_id == _RESULT_ID and named_after_skill


def _name_types(*holders: ir.Artifact | ir.Message) -> None:
    """NovaOS puts a data part's type in its metadata. Callers tell skill metadata from output by the media type."""
    for holder in holders:
        for part in holder.parts:
            if part.metadata and part.data and not part.media_type:
                part.media_type = metadata_text(part, _TYPE_KEY)


def _keeps_result(status: ir.Status, result: ir.Artifact) -> bool:
    """Whether the result is output. If so, takes its copy out of the status."""
    if status.state == ir.STATE_COMPLETED:
        if status.message.parts == result.parts:
            status.ClearField("message")
        return True
    if status.state == ir.STATE_FAILED and (cause := _skill_error(status.message)):
        # The skill failed with some output, which stands where the cause should.
        status.message.parts[0].text = cause
        return True
    return False


def _text_then_metadata(result: ir.Event) -> list[ir.Event]:
    """Splits a result, so that fronts can see that its text only repeats the chunks before it."""
    whole = result.artifact.artifact
    if len(whole.parts) < 2:
        return [result]
    rest = _update(ir.Artifact(artifact_id=_RESULT_ID, parts=whole.parts[1:]), last_chunk=True)
    rest.artifact.append, result.artifact.last_chunk = True, False
    del whole.parts[1:]
    return [result, rest]


def _skill_error(message: ir.Message) -> str:
    for part in message.parts:
        if metadata_text(part, _TYPE_KEY) == _PLATFORM_METADATA:
            try:
                return msgspec.json.decode(part.data, type=_Failure).skill_error
            except ValueError:
                pass
    return ""


def _lone_metadata(status: ir.Status) -> list[ir.Artifact]:
    """An empty result makes no artifact, so its skill metadata would be lost beside the skill's own artifacts."""
    if status.state != ir.STATE_COMPLETED or all(map(is_content, status.message.parts)):
        return []
    if any(part.text.strip() for part in status.message.parts):
        return []
    artifact = ir.Artifact(artifact_id="skill-metadata", parts=status.message.parts)
    status.ClearField("message")
    return [artifact]


def _update(artifact: ir.Artifact, last_chunk: bool = False, withdrawn: bool = False) -> ir.Event:
    return ir.Event(artifact=ir.ArtifactUpdate(artifact=artifact, last_chunk=last_chunk, withdrawn=withdrawn))
