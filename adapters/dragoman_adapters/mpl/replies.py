"""A task, or an error, in the form that the client's request calls for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import Raw

from dragoman.contracts.profiles import SCHEMA_FIDELITY
from dragoman.errors import GatewayError, agent_fault
from dragoman.hashing import hash_json
from dragoman.payload import metadata_text
from dragoman.transcript import output_parts
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.mpl import content, errors, handshake
from dragoman_adapters.mpl.envelope import (
    SLOT,
    Carried,
    CarriedArtifact,
    CarriedMessage,
    Kept,
    raw,
    state_name,
    take_kept,
)
from dragoman_adapters.mpl.requests import RESUME, Incoming
from dragoman_adapters.wire import json, jsonrpc

PAUSED = (ir.STATE_INPUT_REQUIRED, ir.STATE_AUTH_REQUIRED)


@dataclass(slots=True)
class Reply:
    body: bytes
    status: int
    headers: dict[str, str]


def failure_of(task: ir.Task) -> GatewayError | None:
    """MPL has no task states, so any end but completion is an error."""
    state = task.status.state
    if state == ir.STATE_COMPLETED or state in PAUSED:
        return None
    if task.outcome.HasField("error"):
        error = GatewayError.from_ir(task.outcome.error)
    else:
        last_word = "".join(part.text for part in task.status.message.parts)
        error = agent_fault("run_failed", last_word or f"The task was {state_name(state)}.")
    error.details.update(task_id=task.id, task_state=state_name(state))
    if task.outcome.terminal_reason:
        error.details["terminal_reason"] = task.outcome.terminal_reason
    return error


def encode_error(incoming: Incoming, error: GatewayError, endpoint: str) -> bytes:
    rendered = errors.render(error, endpoint, "handshake" if incoming.form == "hello" else "send")
    match incoming.form:
        case "hello":
            return json.encode(handshake.refuse(rendered))
        case "call":
            return jsonrpc.error(incoming.id, errors.rpc_code(error), rendered["message"], rendered)
        case "envelope":  # a Session shows its user only the payload, and would check one that had an SType
            return json.encode({"id": incoming.id, "error": rendered, "payload": {"error": rendered}})
        case "bare":
            return json.encode({"error": rendered})


def encode_task(incoming: Incoming, declaration: ir.Declaration, task: ir.Task, output_stype: str) -> Reply:
    """The reply for a task that has completed or paused."""
    headers = {"X-Dragoman-Task-Id": task.id}
    paused = task.status.state in PAUSED
    kept = take_kept(task.artifacts[0].metadata)[0] if len(task.artifacts) == 1 and not paused else Kept()
    if paused:
        stype, payload = "", _question(task)
    else:
        parts = output_parts(task)
        stype = output_stype or _stype_of(parts)
        payload = content.to_payload(parts, typed=bool(stype))
    if stype and len(stype) <= 256 and stype.isascii() and stype.isprintable():
        headers["X-MPL-SType"] = stype
    if kept.qom_result == "fail":
        headers["X-MPL-QoM-Result"] = "fail"
    if incoming.form == "bare":
        body = payload
    elif incoming.form == "call":
        body = json.encode({"jsonrpc": "2.0", "id": incoming.id, "result": Raw(payload), SLOT: _ids(task)})
    else:
        body = _envelope(incoming, declaration, task, stype, payload, kept)
    return Reply(body, 202 if paused else 200, headers)


def _stype_of(parts: Sequence[ir.Part]) -> str:
    return metadata_text(parts[0], "stype") if len(parts) == 1 and parts[0].metadata else ""


def _question(task: ir.Task) -> bytes:
    parts = task.status.message.parts
    question = Raw(content.to_payload(parts, typed=False)) if parts else None
    return json.encode({"state": state_name(task.status.state), RESUME: task.id, "question": question})


def _ids(task: ir.Task) -> Carried:
    return Carried(task_id=task.id, context_id=task.context_id, state=state_name(task.status.state))


def _envelope(
    incoming: Incoming, declaration: ir.Declaration, task: ir.Task, stype: str, payload: bytes, kept: Kept
) -> bytes:
    report = task.outcome.report
    members = {
        "id": task.id if incoming.id == jsonrpc.NO_ID else incoming.id,  # the TypeScript Session waits for its own
        "stype": stype,
        "payload": Raw(payload),
        "args_stype": kept.args_stype,
        "profile": report.profile,
        "sem_hash": hash_json(payload),
        "features": kept.features or Raw(b"[]"),
        "timestamp": kept.timestamp,
        "provenance": kept.provenance or _provenance(declaration, task),
        "qom_report": _report(report) if report.checks else kept.qom_report,
        SLOT: _carry(task, bool(stype)),
    }
    return json.encode({name: value for name, value in members.items() if value or name == "id"})


def _provenance(declaration: ir.Declaration, task: ir.Task) -> dict[str, Any]:
    asked = json.members(declaration.provenance)
    provenance = {"intent": task.skill or task.agent, "agent": task.agent, "inputs_ref": [task.outcome.input_hash]}
    if declaration.envelope_id:
        provenance["parent_id"] = declaration.envelope_id
    return provenance | {name: asked[name] for name in ("intent", "consent_ref", "policy_ref") if name in asked}


def _report(report: ir.QomReport) -> dict[str, Any]:
    """MPL's report is about one payload, so each metric is the lower of the input's and the output's."""
    metrics: dict[str, float] = {}
    for check in report.checks:
        for metric, score in check.metrics.items():
            metrics[metric] = min(score, metrics.get(metric, score))
    metrics.setdefault(SCHEMA_FIDELITY, 0.0)
    failures = [GatewayError.from_ir(failure) for check in report.checks for failure in check.failures]
    verdict = {"meets_profile": report.meets_profile, "profile": report.profile}
    shortfalls = [
        {
            "metric": failure.details.get("metric", SCHEMA_FIDELITY),
            "actual": failure.details.get("actual") or 0.0,
            "threshold": failure.details.get("expected") or 1.0,
        }
        for failure in failures
        if failure.code == "E-SCHEMA-FIDELITY" or failure.details.get("metric")
    ]
    hints = [f"[{failure.code}] {failure.message}" for failure in failures]
    return {**verdict, "metrics": metrics, "evaluation": {**verdict, "failures": shortfalls}, "hints": hints}


def _carry(task: ir.Task, typed: bool) -> Carried:
    carried = _ids(task)
    carried.metadata = raw(task.metadata)
    payload_is_an_artifact = len(task.artifacts) == 1 and task.status.state not in PAUSED
    carried.artifacts = [
        CarriedArtifact(
            artifact.artifact_id,
            artifact.name,
            artifact.description,
            content.carry_parts(artifact.parts, typed)
            if payload_is_an_artifact
            else list(map(content.carry_part, artifact.parts)),
            raw(artifact.metadata),
            list(artifact.extensions),
        )
        for artifact in task.artifacts
    ]
    if task.status.HasField("message"):
        message = task.status.message
        parts = list(map(content.carry_part, message.parts))
        carried.message = CarriedMessage(parts, raw(message.metadata), list(message.extensions))
    return carried
