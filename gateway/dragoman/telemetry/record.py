"""What is kept of a finished call. As JSON, it is the call's log line."""

from datetime import UTC, datetime
from time import perf_counter

from msgspec import Struct

from dragoman.call import Call
from dragoman.errors import CATALOGUE
from dragoman.lifecycle import SETTLED, state_name
from dragoman.v1 import ir_pb2 as ir

ADMIN = "admin"  # the front of the operator's own calls
OK = "ok"

_STATE_NAMES = {state: state_name(state) for state in ir.State.values()}
_FAILED = (ir.STATE_FAILED, ir.STATE_REJECTED)


class CallRecord(Struct, omit_defaults=True, gc=False):
    time: datetime
    level: str
    message: str
    request_id: str
    front: str
    operation: str
    caller: str
    outcome: str  # "ok" or a code of the catalogue, so that it can label a metric
    duration_us: int
    agent: str = ""
    back: str = ""
    task_id: str = ""
    state: str = ""
    first_chunk_us: int = 0
    gateway_us: int = 0  # the part of the duration that was not spent waiting for the agent
    trace_id: str = ""


def record_of(call: Call) -> CallRecord:
    seconds = perf_counter() - call.started
    outcome, task_id, state, own_seconds, first_chunk = OK, "", "", 0.0, call.first_chunk_seconds
    if (task := call.task) is not None:
        task_id, number = task.id, task.status.state
        state = _STATE_NAMES[number]
        if call.agent_seconds and number in SETTLED:  # this call ran the turn and saw it end; it did not only read
            own_seconds = max(seconds - call.agent_seconds, 1e-6)
            if number == ir.STATE_COMPLETED:
                first_chunk = first_chunk or seconds  # the output came all at once, with the end
            elif number in _FAILED:
                outcome = _known(task.outcome.error.code, "run_failed")
    if call.error is not None:
        outcome = _known(call.error.code, "upstream_error")
    return CallRecord(
        datetime.now(UTC),
        "info",
        "call",
        call.request_id,
        call.front,
        call.operation,
        call.caller.name,
        outcome,
        int(seconds * 1e6),
        call.agent,
        call.back,
        task_id,
        state,
        int(first_chunk * 1e6),
        int(own_seconds * 1e6),
    )


def _known(code: str, otherwise: str) -> str:
    """An agent's own code could be any text."""
    return code if code in CATALOGUE else otherwise
