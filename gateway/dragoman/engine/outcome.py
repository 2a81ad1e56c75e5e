"""The status that pauses or ends a task: its hashes, its contract's verdict and its error."""

from dragoman import incidents
from dragoman.config.settings import AgentSettings
from dragoman.contracts import Contracts
from dragoman.errors import GatewayError, agent_fault
from dragoman.hashing import hash_parts
from dragoman.ids import new_id, now
from dragoman.lifecycle import state_name
from dragoman.payload import check_nesting
from dragoman.transcript import final_parts, text_of
from dragoman.v1 import ir_pb2 as ir


def ended_by(
    error: GatewayError, reason: str = "", state: ir.State.ValueType = ir.STATE_FAILED, fault: bool = True
) -> ir.StatusUpdate:
    """The gateway's own last word on a task."""
    message = ir.Message(message_id=new_id(), role=ir.ROLE_AGENT, parts=[ir.Part(text=error.message)])
    outcome = ir.Outcome(error=error.to_ir(), terminal_reason=reason, fault=fault)
    return ir.StatusUpdate(status=ir.Status(state=state, message=message), outcome=outcome)


def conclude(
    task: ir.Task,
    update: ir.StatusUpdate,
    output: ir.Task,
    contracts: Contracts,
    settings: AgentSettings,
    nesting: int,
) -> list[ir.Event]:
    """The last events of a turn. `output` has the artifacts, and is not `task` while they are held back."""
    events = []
    if task.outcome.HasField("report"):  # it goes before one from a gateway behind this one
        update.outcome.report.CopyFrom(task.outcome.report)
    if update.status.state == ir.STATE_COMPLETED:
        parts = final_parts(output.artifacts, update.status)
        update = _checked(task, update, parts, contracts, settings, nesting)
    if update.status.state != ir.STATE_COMPLETED:
        parts = final_parts(task.artifacts, update.status)
    elif output is not task:
        events = [ir.Event(artifact=ir.ArtifactUpdate(artifact=held, last_chunk=True)) for held in output.artifacts]

    status, outcome = update.status, update.outcome
    status.time = now()
    outcome.input_hash = task.outcome.input_hash
    outcome.output_hash = "" if outcome.fault else hash_parts(parts)
    if status.state in (ir.STATE_FAILED, ir.STATE_REJECTED) and not outcome.HasField("error"):
        message = text_of(status.message) or f"The agent's task ended as {state_name(status.state)}."
        outcome.error.CopyFrom(agent_fault("run_failed", message).to_ir())
    events.append(ir.Event(status=update))
    return events


def _checked(
    task: ir.Task,
    update: ir.StatusUpdate,
    parts: list[ir.Part],
    contracts: Contracts,
    settings: AgentSettings,
    nesting: int,
) -> ir.StatusUpdate:
    for part in parts:
        if (data := part.data) and not check_nesting(data, nesting):
            message = f"The agent's output is nested more than {nesting} levels deep (limits.nesting)."
            return ended_by(incidents.report(agent_fault("invalid_agent_response", message), "", task.agent))
    report = task.outcome.report if task.outcome.HasField("report") else None
    if (verdict := contracts.check_output(settings, parts, report)) is not None:
        if verdict.error is not None:
            update = ended_by(verdict.error, fault=False)
        if verdict.report is not None:
            update.outcome.report.CopyFrom(verdict.report)
    return update
