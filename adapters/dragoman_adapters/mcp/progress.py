"""A running task's events as progress notifications, and back."""

import msgspec
from msgspec import Raw

from dragoman.lifecycle import RUNNING
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.mcp import carried, records
from dragoman_adapters.mcp.parts import text_of
from dragoman_adapters.mcp.records import Holder, encode_holder
from dragoman_adapters.wire import json

METHOD = "notifications/progress"


class _Update(carried.Record):
    """A notification's `_meta.dragoman`: a chunk of output if it has `artifact`, else news of the work."""

    task_id: str
    context_id: str = ""
    message: Holder | None = None
    artifact: Holder | None = None
    append: bool = False
    last_chunk: bool = False
    withdrawn: bool = False
    metadata: str = ""


class _Measure(carried.Record):
    progress: int | float | None = None
    total: int | float | None = None


class _Params(_Measure):
    message: str | None = None
    meta: json.Members | None = msgspec.field(default=None, name="_meta")


_params_decoder = msgspec.json.Decoder(_Params)
_measure_decoder = msgspec.json.Decoder(_Measure)
_update_decoder = msgspec.json.Decoder(_Update)


class Reporter:
    """Writes one request's notifications, whose `progress` must rise."""

    def __init__(self, token: Raw, task: ir.Task, *, to_gateway: bool) -> None:
        self._token = token
        self._ids = task.id, task.context_id
        self._to_gateway = to_gateway
        self._progress: float | None = None
        self._texts: dict[str, list[str]] = {}  # by artifact id

    def opening(self) -> list[bytes]:
        return [self._notification(self._update(), "", _Measure(progress=-1))] if self._to_gateway else []

    def encode(self, events: list[ir.Event]) -> list[bytes]:
        return [document for event in events if (document := self._encode(event))]

    def _update(self) -> _Update:
        return _Update(task_id=self._ids[0], context_id=self._ids[1])

    def _encode(self, event: ir.Event) -> bytes | None:
        update = self._update()
        if event.HasField("artifact"):
            chunk = event.artifact
            update.artifact, update.metadata = encode_holder(chunk.artifact), chunk.metadata.decode()
            update.append, update.last_chunk, update.withdrawn = chunk.append, chunk.last_chunk, chunk.withdrawn
            return self._notification(update, self._new_text(chunk))
        status = event.status.status
        if status.state not in RUNNING:
            return None
        update.metadata = event.status.metadata.decode()
        if not status.HasField("message"):
            return self._notification(update, "") if self._to_gateway else None
        update.message = encode_holder(status.message)
        measure, _ = carried.take(status.message.metadata, _measure_decoder)
        return self._notification(update, text_of(status.message.parts), measure)

    def _new_text(self, chunk: ir.ArtifactUpdate) -> str:
        """Many agents close a stream with the whole artifact, which a client would show a second time."""
        text, pieces = text_of(chunk.artifact.parts), self._texts.setdefault(chunk.artifact.artifact_id, [])
        if chunk.append:
            pieces.append(text)
            return text
        shown, pieces[:] = "".join(pieces), [text]
        return text.removeprefix(shown)

    def _notification(self, update: _Update, text: str, measure: _Measure | None = None) -> bytes:
        params: dict[str, object] = {"progressToken": self._token}
        last = self._progress
        if measure and measure.progress is not None and (last is None or measure.progress > last):
            self._progress = measure.progress
            if measure.total is not None:
                params["total"] = measure.total
        else:
            self._progress = (last or 0) + 1
        params["progress"] = self._progress
        if text:
            params["message"] = text
        params["_meta"] = {carried.META_KEY: update}
        return json.encode({"jsonrpc": "2.0", "method": METHOD, "params": params})


def decode_progress(text: Raw) -> ir.Event:
    params = json.decode(text, _params_decoder)
    measure = _Measure(progress=params.progress, total=params.total)
    part = ir.Part(text=params.message) if params.message else ir.Part(data=json.encode(measure))
    message = ir.Message(role=ir.ROLE_AGENT, parts=[part], metadata=carried.keep(measure))
    return ir.Event(status=ir.StatusUpdate(status=ir.Status(state=ir.STATE_WORKING, message=message)))


def decode_gateway_progress(text: Raw) -> ir.Event:
    meta = json.decode(text, _params_decoder).meta or {}
    update = json.decode(meta.get(carried.META_KEY, Raw(b"{}")), _update_decoder)
    event = ir.Event(task_id=update.task_id, context_id=update.context_id)
    metadata = carried.object_text(update.metadata)
    if update.artifact:
        chunk = ir.ArtifactUpdate(
            artifact=records.decode_artifact(update.artifact),
            append=update.append,
            last_chunk=update.last_chunk,
            withdrawn=update.withdrawn,
            metadata=metadata,
        )
        event.artifact.CopyFrom(chunk)
    else:
        message = records.decode_message(update.message) if update.message else None
        status = ir.Status(state=ir.STATE_WORKING, message=message)
        event.status.CopyFrom(ir.StatusUpdate(status=status, metadata=metadata))
    return event
