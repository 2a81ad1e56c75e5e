"""Errors that no agent is asked about, under the name that each front has for them."""

from uuid import uuid4

import pytest

from tests.matrix.callers import A2A_FRONTS, FRONTS
from tests.matrix.callers.base import Refused

pytestmark = pytest.mark.asyncio(loop_scope="module")


def names(acp, a2a, bridge, mpl, mcp):
    return {"acp": acp, **dict.fromkeys(A2A_FRONTS, a2a), "bridge": bridge, "mpl": mpl, "mcp": mcp}


async def refusal_of(call):
    with pytest.raises(Refused) as refused:
        await call
    return refused.value.code, refused.value.name


@pytest.mark.parametrize("front", FRONTS)
async def test_an_unknown_agent(callers, front):
    code, _ = await refusal_of(callers[front].send("nobody", "hello"))
    assert code == "agent_not_found"


@pytest.mark.parametrize("front", FRONTS)
async def test_an_answer_to_an_unknown_task(callers, front):
    name = names("not_found", "TaskNotFoundError", "NOT_FOUND", "E-MPL-UNKNOWN", "isError")[front]
    assert await refusal_of(callers[front].send("acp", "42", task=str(uuid4()))) == ("run_not_found", name)


@pytest.mark.parametrize("front", FRONTS)
async def test_an_answer_to_an_ended_task(callers, front):
    name = names("server_error", "UnsupportedOperationError", "FAILED_PRECONDITION", "E-MPL-UNKNOWN", "isError")[front]
    ended = await callers["bridge"].send("acp", "hello")
    assert await refusal_of(callers[front].send("acp", "42", task=ended.task)) == ("run_not_active", name)


@pytest.mark.parametrize("front", [front for front in FRONTS if front != "mpl"])
async def test_reading_and_cancelling_what_is_not_open(callers, front):
    caller, ended = callers[front], await callers["bridge"].send("acp", "hello")
    name = names("server_error", "TaskNotCancelableError", "FAILED_PRECONDITION", None, "isError")[front]
    assert await refusal_of(caller.cancel("acp", ended.task)) == ("run_not_active", name)
    assert (await refusal_of(caller.get("acp", str(uuid4()))))[0] == "run_not_found"
    assert (await caller.get("acp", ended.task)).text == "hello"
