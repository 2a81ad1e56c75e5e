"""Runs, which are tasks in the IR."""

import re
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from msgspec import Struct

from dragoman.errors import GatewayError, agent_fault
from dragoman.lifecycle import ENDED, PAUSED
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.acp.codec.carried import (
    KEY,
    Carried,
    Json,
    RunDetails,
    carrier,
    dump_object,
    exact_decoder,
    load_object,
    read_as,
    read_carried,
    read_mark,
    split_residue,
    with_residue,
)
from dragoman_adapters.acp.codec.messages import (
    Error,
    Message,
    Residue,
    Times,
    agent_role,
    decode_artifact,
    decode_message,
    encode_artifact,
    encode_message,
    mark_of,
    residue_decoder,
)
from dragoman_adapters.wire import failures
from dragoman_adapters.wire.reports import encode_report
from dragoman_adapters.wire.times import to_datetime, to_micros

STATUS = {
    ir.STATE_UNSPECIFIED: "created",
    ir.STATE_SUBMITTED: "created",
    ir.STATE_WORKING: "in-progress",
    ir.STATE_INPUT_REQUIRED: "awaiting",
    ir.STATE_AUTH_REQUIRED: "awaiting",
    ir.STATE_COMPLETED: "completed",
    ir.STATE_FAILED: "failed",
    ir.STATE_REJECTED: "failed",
    ir.STATE_CANCELED: "cancelled",
}
_STATE = {
    "created": ir.STATE_SUBMITTED,
    "in-progress": ir.STATE_WORKING,
    "cancelling": ir.STATE_WORKING,
    "awaiting": ir.STATE_INPUT_REQUIRED,
    "completed": ir.STATE_COMPLETED,
    "failed": ir.STATE_FAILED,
    "cancelled": ir.STATE_CANCELED,
}
_CARRIED_STATE: dict[int, Literal["auth-required", "rejected"]] = {
    ir.STATE_AUTH_REQUIRED: "auth-required",
    ir.STATE_REJECTED: "rejected",
}
_TRUE_STATE: dict[tuple[str, str | None], ir.State.ValueType] = {
    (STATUS[state], name): state for state in STATUS if (name := _CARRIED_STATE.get(state))
}
_QUESTION = {
    ir.STATE_INPUT_REQUIRED: "The agent needs more input.",
    ir.STATE_AUTH_REQUIRED: "The agent needs authorization to go on.",
}

is_uuid = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}").fullmatch


class Run(Struct):
    run_id: UUID
    status: Literal["created", "in-progress", "awaiting", "cancelling", "cancelled", "completed", "failed"]
    agent_name: str = ""
    session_id: UUID | None = None
    await_request: Json | None = None  # stays set after the pause
    output: list[Message] | None = None
    error: Error | None = None
    created_at: datetime | None = None
    finished_at: datetime | None = None
    dragoman: Any = None


run_decoder = exact_decoder(Run)


def times_of(task: ir.Task) -> Times:
    status = task.status
    return to_datetime(task.created_at), to_datetime(status.time) if status.state in ENDED else None


def encode_run(task: ir.Task) -> Json:
    status, role, times = task.status, agent_role(task.agent), times_of(task)
    state, context_id = status.state, task.context_id
    output = [encode_artifact(artifact, position, role, times) for position, artifact in enumerate(task.artifacts)]
    run: Json = {
        "run_id": task.id,
        "agent_name": task.agent,
        "session_id": context_id if is_uuid(context_id) else None,
        "status": STATUS[state],
        "await_request": None,
        "output": output,
        "error": None,
        "created_at": times[0],
        "finished_at": times[1],
        KEY: encode_stamps(task.outcome),
    }
    if context_id and run["session_id"] is None:
        run[KEY]["context_id"] = context_id

    status_message = None
    if state in PAUSED:
        run["await_request"] = {"type": "message", "message": _encode_question(status, role)}
    elif status.HasField("message"):
        if state == ir.STATE_COMPLETED and not output:
            output.append(encode_message(status.message, role, times))
            mark_of(output[0]).source = "status"
        elif state != ir.STATE_COMPLETED or not _repeats_output(task):
            status_message = encode_message(status.message, role)
    if run["status"] == "failed" or (state == ir.STATE_CANCELED and task.outcome.terminal_reason):
        run["error"] = _encode_failure(task)
    if status_message or task.metadata or state in _CARRIED_STATE:
        _carry(run, RunDetails(_CARRIED_STATE.get(state), load_object(task.metadata), status_message))
    return run


def encode_stamps(outcome: ir.Outcome) -> Json:
    stamps: Json = {"input_hash": outcome.input_hash or None, "output_hash": outcome.output_hash or None}
    if outcome.terminal_reason:
        stamps["terminal_reason"] = outcome.terminal_reason
    if outcome.HasField("report"):
        stamps["qom_report"] = encode_report(outcome.report)
    if outcome.bare_reply:
        stamps["bare_reply"] = True
    return stamps


def _encode_question(status: ir.Status, role: str) -> Json:
    asked = status.HasField("message")
    question = (
        status.message if asked else ir.Message(role=ir.ROLE_AGENT, parts=[ir.Part(text=_QUESTION[status.state])])
    )
    wire = encode_message(question, role, (to_datetime(status.time),) * 2)
    if not asked:
        mark_of(wire).source = "none"
    return wire


def _repeats_output(task: ir.Task) -> bool:
    message = task.status.message
    return not message.metadata and list(message.parts) == [part for each in task.artifacts for part in each.parts]


def _encode_failure(task: ir.Task) -> Json:
    status, outcome = task.status, task.outcome
    if outcome.HasField("error"):
        error = GatewayError.from_ir(outcome.error)
    else:
        words = "".join(part.text for part in status.message.parts)
        error = agent_fault("run_failed", words or f"The run ended: {outcome.terminal_reason or 'it failed'}.")
    code = "invalid_input" if status.state == ir.STATE_REJECTED or error.origin == ir.ORIGIN_CALLER else "server_error"
    data = error.fields() | {"terminal_reason": outcome.terminal_reason or None}
    _, residue = split_residue(status.message.metadata, residue_decoder)
    if residue and residue.error and not outcome.fault:  # an ACP agent's own error comes back as it was
        return {"code": residue.error.code, "message": residue.error.message, "data": residue.error.data or data}
    return {"code": code, "message": error.message, "data": data}


def _carry(run: Json, details: RunDetails) -> None:
    """Puts the details where the SDK keeps them, if the run has such a place."""
    error = run["error"]
    if error and _is_gateways(error["data"]):
        error["data"] = error["data"] | {KEY: Carried(run=details)}
    elif error is None and run["await_request"]:
        carrier(run["await_request"]["message"]["parts"]).run = details
    elif error is None and run["output"]:
        carrier(run["output"][-1]["parts"]).run = details
    else:
        run[KEY][KEY] = Carried(run=details)


def decode_run(run: Run) -> ir.Task:
    role = agent_role(run.agent_name)
    stamps = run.dragoman if isinstance(run.dragoman, dict) else {}
    question = read_as(Message, (run.await_request or {}).get("message")) if run.status == "awaiting" else None
    details = _find_details(run, question, stamps)
    task = ir.Task(
        id=str(run.run_id),
        context_id=str(run.session_id or ""),
        agent=run.agent_name,
        created_at=to_micros(run.created_at),
        metadata=dump_object(details.metadata),
    )
    status = task.status
    status.state = _TRUE_STATE.get((run.status, details.state), _STATE[run.status])
    status.time = to_micros(run.finished_at)

    for position, message in enumerate(run.output or ()):
        mark = read_mark(message.dragoman)
        if mark.source == "status":
            status.message.CopyFrom(decode_message(message, role))
        elif message.parts or mark.id:
            task.artifacts.append(decode_artifact(message, position, role))
    if status_message := read_as(Message, details.status_message):
        status.message.CopyFrom(decode_message(status_message, role))
    if question and read_mark(question.dragoman).source != "none":
        status.message.CopyFrom(decode_message(question, role))
        status.message.role = ir.ROLE_AGENT  # the SDK's default role is "user", here too
    elif run.status == "awaiting" and run.await_request and not question:  # the spec allows any object
        status.message.CopyFrom(ir.Message(role=ir.ROLE_AGENT, parts=[ir.Part(data=dump_object(run.await_request))]))

    if run.status == "failed" and run.error:
        _decode_failure(run.error, task)
    reason = stamps.get("terminal_reason") or (run.error and (run.error.data or {}).get("terminal_reason"))
    if isinstance(reason, str):
        task.outcome.terminal_reason = reason
    if stamps.get("bare_reply") is True and status.HasField("message") and not task.artifacts:
        task.outcome.bare_reply = True
    return task


def _find_details(run: Run, question: Message | None, stamps: Json) -> RunDetails:
    last = question or (run.output[-1] if run.output else None)
    holders = [stamps, (run.error and run.error.data) or {}, *(last.parts[:1] if last else ())]
    return next((details for holder in holders if (details := read_carried(holder).run)), RunDetails())


def _decode_failure(error: Error, task: ir.Task) -> None:
    restored = failures.from_fields(error.data)
    if restored and _is_gateways(error.data):
        error = Error(error.code, error.message)
        is_ordinary = error.code == "server_error" or restored.code != "run_failed"
    else:
        is_ordinary = error.code == "server_error" and not error.data
        task.status.message.CopyFrom(ir.Message(role=ir.ROLE_AGENT, parts=[ir.Part(text=error.message)]))
    failure = restored or agent_fault("run_failed", error.message)
    if not is_ordinary and task.status.state != ir.STATE_REJECTED:
        last_word = task.status.message
        last_word.metadata = with_residue(load_object(last_word.metadata), Residue(error=error))
        if restored is None:
            failure.details.update(agent_code=error.code, agent_data=error.data)
    task.outcome.error.CopyFrom(failure.to_ir())


def _is_gateways(data: Json | None) -> bool:
    return data is not None and "maybe_delivered" in data
