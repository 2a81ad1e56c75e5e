"""Chores and terminal reasons that need a store prepared by hand, or a fault inside the gateway."""

import asyncio

import pytest

from dragoman.config.settings import DAY, AgentSettings, Settings
from dragoman.engine import upkeep
from dragoman.engine.reconcile import Reconciler
from dragoman.errors import GatewayError
from dragoman.gateway import Gateway
from dragoman.ids import now
from dragoman.store.database import UnavailableError
from dragoman.v1 import ir_pb2 as ir
from tests.harness import eventually
from tests.store.conftest import location  # noqa: F401
from tests.store.records import change, new_task


@pytest.fixture
async def gateway(location, a2a10_peer, monkeypatch):  # noqa: F811
    monkeypatch.setenv("DRAGOMAN_SECRET", "a secret that is long enough for a store")
    url = f"a2a+{a2a10_peer.url}/jsonrpc"
    agents = {"lab": AgentSettings(url=url), "impatient": AgentSettings(url=url, pause_seconds=60)}
    yield (gateway := await Gateway.open(Settings(store=location, agents=agents)))
    await gateway.close()


def days_ago(days):
    return now() - days * DAY * 1_000_000


async def reason(gateway, task_id):
    return (await gateway.engine.peek(task_id)).outcome.terminal_reason


async def send(gateway, text, mode=ir.MODE_WAIT):
    request = ir.SendRequest(agent="lab", mode=mode, messages=[ir.Message(parts=[ir.Part(text=text)])])
    return await gateway.engine.send(gateway.open_call("bridge", "send", {}), request)


async def test_each_agents_pauses_expire_however_many_others_are_waiting(gateway):
    patient = [new_task(ir.STATE_INPUT_REQUIRED, days_ago(2)) for _ in range(1100)]
    overdue = [
        new_task(ir.STATE_INPUT_REQUIRED, days_ago(1), agent="impatient"),
        new_task(ir.STATE_AUTH_REQUIRED, days_ago(15)),
        new_task(ir.STATE_INPUT_REQUIRED, days_ago(15), agent="removed"),
        deserted := new_task(ir.STATE_WORKING, days_ago(15)),
    ]
    deserted.route.needs_credentials, deserted.route.task_id = True, "theirs"
    await asyncio.gather(*(gateway.store.save(change(live)) for live in patient + overdue))
    await upkeep.expire(gateway)
    reasons = [await eventually(lambda live=live: reason(gateway, live.task.id)) for live in overdue]
    assert reasons == ["interaction_timeout"] * 3 + ["run_recovery_reaped"]
    assert await gateway.store.count("", ir.ListTasksRequest(agent="lab", state=ir.STATE_INPUT_REQUIRED)) == 1100


async def test_a_fault_in_the_engine_ends_the_task_and_is_logged_once(gateway, monkeypatch, caplog):
    monkeypatch.setattr(Reconciler, "absorb", lambda self, events: {}["a payload"])
    watch = await send(gateway, "hello")
    with pytest.raises(GatewayError) as raised:
        await watch.result()
    error = raised.value
    assert (error.code, error.maybe_delivered) == ("internal_error", True)
    assert await reason(gateway, watch.task_id) == "engine_fault"
    assert [record.fields["reference"] for record in caplog.records if record.msg == "incident"] == [error.reference]


async def test_a_message_that_could_not_be_stored_in_time_is_never_sent(gateway, a2a10_peer, marker, monkeypatch):
    async def fail(program):
        raise UnavailableError

    with monkeypatch.context() as outage:
        outage.setattr(gateway.store.database, "transact", fail)
        outage.setattr("dragoman.engine.intake.WAIT_SECONDS", 0.05)
        with pytest.raises(GatewayError) as raised:
            await send(gateway, marker, ir.MODE_ASYNC)
    assert raised.value.retryable
    [row] = await eventually(lambda: gateway.store.rows("state = ?", ir.STATE_FAILED))
    assert (await reason(gateway, row.id), a2a10_peer.deliveries(marker)) == ("snapshot_unavailable", 0)


async def test_a_task_that_ends_while_an_answer_is_being_checked_stays_ended(gateway, a2a10_peer, marker, monkeypatch):
    paused = await (await send(gateway, "ask")).result()
    call, locate = gateway.open_call("bridge", "send", {}), gateway.agents.locate

    async def cancel_meanwhile(*args):
        monkeypatch.setattr(gateway.agents, "locate", locate)
        await gateway.engine.cancel(call, paused.id)
        return await locate(*args)

    monkeypatch.setattr(gateway.agents, "locate", cancel_meanwhile)
    answer = ir.SendRequest(task_id=paused.id, messages=[ir.Message(parts=[ir.Part(text=marker)])])
    with pytest.raises(GatewayError, match="canceled"):
        await gateway.engine.send(call, answer)
    assert ((await gateway.engine.peek(paused.id)).status.state, a2a10_peer.deliveries(marker)) == (
        ir.STATE_CANCELED,
        0,
    )
