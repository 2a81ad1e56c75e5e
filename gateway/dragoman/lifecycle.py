"""The states of a task, and which may follow which."""

from dragoman.v1 import ir_pb2 as ir

RUNNING = frozenset({ir.STATE_SUBMITTED, ir.STATE_WORKING})
PAUSED = frozenset({ir.STATE_INPUT_REQUIRED, ir.STATE_AUTH_REQUIRED})
ENDED = frozenset({ir.STATE_COMPLETED, ir.STATE_FAILED, ir.STATE_CANCELED, ir.STATE_REJECTED})
SETTLED = PAUSED | ENDED  # the agent has nothing more to say for now

NEXT = {
    ir.STATE_SUBMITTED: RUNNING | SETTLED,  # a poll can miss WORKING
    ir.STATE_WORKING: SETTLED | {ir.STATE_WORKING},
    **dict.fromkeys(PAUSED, SETTLED | {ir.STATE_WORKING}),
    **dict.fromkeys(ENDED, frozenset()),
}


def state_name(state: ir.State.ValueType) -> str:
    """The state as people read it: "input-required"."""
    return ir.State.Name(state).removeprefix("STATE_").lower().replace("_", "-")
