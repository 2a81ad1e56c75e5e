"""A task as a tool's result, and a result as what an agent said."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Raw

from dragoman.errors import GatewayError
from dragoman.lifecycle import PAUSED, RUNNING
from dragoman.payload import json_texts, payload_in, pieces_of
from dragoman.transcript import output_parts
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.mcp import carried, elicitation, records
from dragoman_adapters.mcp.parts import Block, decode_blocks, text_block, text_of
from dragoman_adapters.mcp.protocol import parse
from dragoman_adapters.mcp.records import Holder, encode_holder
from dragoman_adapters.mcp.tools import CONTROL_ARGUMENT, OUTPUT_WRAPPER, Tool
from dragoman_adapters.wire import json
from dragoman_adapters.wire.failures import from_fields
from dragoman_adapters.wire.reports import encode_report

ARTIFACT_ID = "result"


class _Task(carried.Record):
    """A result's `_meta.dragoman`. A call that was refused has only `error`."""

    task_id: str = ""
    context_id: str = ""
    state: str = ""
    time: int = 0
    input_hash: str = ""
    output_hash: str = ""
    qom_report: dict[str, Any] | None = None
    error: dict[str, Any] | None = None
    terminal_reason: str = ""
    bare_reply: bool = False
    metadata: str = ""
    message: Holder | None = None
    artifacts: list[Holder] = msgspec.field(default_factory=list)


class Result(msgspec.Struct):
    resultType: str | None = None
    content: list[Raw] | None = None
    structuredContent: Raw = json.ABSENT
    isError: bool | None = None
    inputRequests: dict[str, elicitation.InputRequest] | None = None
    requestState: str | None = None
    meta: json.Members | None = msgspec.field(default=None, name="_meta")


result_decoder = msgspec.json.Decoder(Result)
_task_decoder = msgspec.json.Decoder(_Task)


def encode_result(task: ir.Task, tool: Tool, *, elicit: bool = False) -> dict[str, Any]:
    """With `elicit`, a question becomes an input request where it can."""
    status = task.status
    meta, record = _describe(task)
    if elicit and status.state == ir.STATE_INPUT_REQUIRED and (requests := elicitation.encode_request(status.message)):
        return {"resultType": "input_required", "inputRequests": requests, "requestState": task.id, "_meta": meta}

    completed = status.state == ir.STATE_COMPLETED
    content: list[Block] = []
    if status.HasField("message"):
        record.message = encode_holder(status.message, None if completed and task.artifacts else content)
    record.artifacts = [encode_holder(artifact, content) for artifact in task.artifacts]
    result: dict[str, Any] = {"content": content, "isError": False, "_meta": meta}
    if completed:
        if (structured := _structured(output_parts(task), tool)) is not None:
            result["structuredContent"] = structured
        return result
    if note := _note(task, tool):
        content.append(text_block(note))
    # A client rejects a success that lacks the output which the tool's schema promises.
    result["isError"] = tool.has_output_schema or status.state not in PAUSED
    return result


def _describe(task: ir.Task) -> tuple[dict[str, object], _Task]:
    outcome = task.outcome
    meta, metadata = carried.take_meta(task.metadata)
    meta[carried.META_KEY] = record = _Task(
        task_id=task.id,
        context_id=task.context_id,
        state=records.STATE_NAMES[task.status.state],
        time=task.status.time,
        input_hash=outcome.input_hash,
        output_hash=outcome.output_hash,
        qom_report=encode_report(outcome.report) if outcome.HasField("report") else None,
        error=GatewayError.from_ir(outcome.error).fields() if outcome.HasField("error") else None,
        terminal_reason=outcome.terminal_reason,
        bare_reply=outcome.bare_reply,
        metadata=metadata.decode(),
    )
    return meta, record


def _structured(parts: Sequence[ir.Part], tool: Tool) -> object:
    pieces = pieces_of(parts)
    has_json = bool(json_texts(pieces))
    if not has_json and not tool.has_output_schema:
        return None
    if tool.wraps_text and not has_json:
        return {OUTPUT_WRAPPER: text_of(parts)}
    payload = payload_in(pieces)
    if tool.wraps_output:
        return {OUTPUT_WRAPPER: Raw(payload)}
    return Raw(payload) if payload.lstrip().startswith(b"{") else None


def _note(task: ir.Task, tool: Tool) -> str:
    """What a model must know about a task without output. It reads the content, and never `_meta`."""
    state = task.status.state
    if state in PAUSED:
        how = f'"task_id": "{task.id}" and the answer in "message"'
        if tool.takes_payload:
            how = f'the same arguments and "{CONTROL_ARGUMENT}": {{"task_id": "{task.id}", "answer": ANSWER}}'
        wanted = "authorization" if state == ir.STATE_AUTH_REQUIRED else "an answer"
        return f"The agent is waiting for {wanted}. To go on, call this tool again with {how}."
    if state in RUNNING or not task.outcome.HasField("error"):
        return f"The task is {records.STATE_NAMES[state]}."
    error = GatewayError.from_ir(task.outcome.error)
    return "" if error.message == text_of(task.status.message.parts) and not error.details else _explain(error)


def _explain(error: GatewayError) -> str:
    details = f"\n{json.encode(error.details).decode()}" if error.details else ""
    return f"{error.code}: {error.message}{details}"


def encode_refusal(error: GatewayError) -> dict[str, Any]:
    """An error that a model can mend by calling differently."""
    meta = {carried.META_KEY: _Task(error=error.fields())}
    return {"content": [text_block(_explain(error))], "isError": True, "_meta": meta}


def decode_gateway_result(result: Result) -> ir.Task:
    """Another gateway's task. Raises its refusal."""
    meta = dict(result.meta or ())
    record = json.decode(meta.pop(carried.META_KEY, Raw(b"{}")), _task_decoder)
    error = from_fields(record.error)
    if error and not record.task_id:
        raise error
    if not 0 <= record.time < 1 << 62:
        raise json.WireError("`time` is out of range")
    shown = iter(result.content or ())
    message = records.decode_message(record.message, shown) if record.message else None
    return ir.Task(
        id=record.task_id,
        context_id=record.context_id,
        status=ir.Status(state=records.decode_state(record.state), message=message, time=record.time),
        artifacts=[records.decode_artifact(holder, shown) for holder in record.artifacts],
        metadata=carried.keep_meta(meta, carried.object_text(record.metadata)),
        outcome=ir.Outcome(
            error=error.to_ir() if error else None, terminal_reason=record.terminal_reason, bare_reply=record.bare_reply
        ),
    )


def decode_result(result: Result) -> list[ir.Event]:
    """The last events of a call to any other server's tool."""
    parts = _without_doubles(decode_blocks(result.content or ()), bytes(result.structuredContent))
    update = ir.StatusUpdate(metadata=carried.keep_meta(result.meta or {}))
    events = []
    if result.resultType == "input_required":
        question = elicitation.decode_question(result.inputRequests or {}, result.requestState)
        update.status.CopyFrom(ir.Status(state=ir.STATE_INPUT_REQUIRED, message=question))
    elif result.resultType not in (None, "complete") or (result.content is None and not parts and not result.isError):
        raise json.WireError("it is no result of a tool")
    elif result.isError:
        message = ir.Message(role=ir.ROLE_AGENT, parts=parts) if parts else None
        update.status.CopyFrom(ir.Status(state=ir.STATE_FAILED, message=message))
    else:
        update.status.state = ir.STATE_COMPLETED
        if parts:
            artifact = ir.Artifact(artifact_id=ARTIFACT_ID, parts=parts)
            events.append(ir.Event(artifact=ir.ArtifactUpdate(artifact=artifact, last_chunk=True)))
    return [*events, ir.Event(status=update)]


def _without_doubles(parts: list[ir.Part], structured: bytes) -> list[ir.Part]:
    """Servers repeat structured content as text for older clients. The caller gets it once."""
    if structured in (b"", b"null"):
        return parts
    value = parse(structured)
    for part in parts:
        if _spells(part, value):
            part.data = structured
            return parts
    if isinstance(value, dict) and value.keys() == {OUTPUT_WRAPPER}:  # the Python SDK's form for what is no object
        inner = value[OUTPUT_WRAPPER]
        items = inner if isinstance(inner, list) else [inner]
        if len(items) == len(parts) and all(map(_spells, parts, items)):
            return parts if isinstance(inner, str) else [ir.Part(data=structured)]
    return [*parts, ir.Part(data=structured)]


def _spells(part: ir.Part, value: object) -> bool:
    try:
        return part.HasField("text") and (part.text == value or parse(part.text.encode()) == value)
    except json.WireError:
        return False
