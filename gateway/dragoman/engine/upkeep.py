"""The engine's periodic chores: time limits, recovery, and keeping up with other replicas."""

from __future__ import annotations

import asyncio
import time
from collections import defaultdict
from typing import TYPE_CHECKING

from dragoman import incidents
from dragoman.engine.live import LiveTask
from dragoman.engine.outcome import ended_by
from dragoman.errors import GatewayError, agent_fault
from dragoman.ids import now
from dragoman.lifecycle import ENDED, PAUSED, RUNNING
from dragoman.store.changes import UNHELD
from dragoman.store.database import marks
from dragoman.store.store import WAIT_SECONDS
from dragoman.v1 import ir_pb2 as ir

if TYPE_CHECKING:
    from dragoman.gateway import Gateway

_CANCEL_SECONDS = 2  # for the replica that was asked to cancel a paused task


async def enforce_limits(gateway: Gateway) -> None:
    """Ends running tasks that are over time, and tells callers who wait on a failing store."""
    moment = time.monotonic()
    for driver in list(gateway.engine.drivers):
        live, settings = driver.live, driver.settings
        if waiting_since := driver.journal.waiting_since:
            if moment - waiting_since > WAIT_SECONDS and driver.begun and live.trouble is None:
                live.trouble = incidents.store_failure(maybe_delivered=True)
                live.wake()
        elif driver.interrupted:
            continue
        elif driver.worked_seconds > settings.max_duration_seconds:
            message = f"The task ran for over {settings.max_duration_seconds:g} s (max_duration_seconds)."
            _time_out(gateway, live, message, "max_duration_exceeded", settings.max_duration_seconds)
        elif moment - driver.uplink.heard_at > settings.silence_seconds:
            message = f"The agent was silent for over {settings.silence_seconds:g} s (silence_seconds)."
            _time_out(gateway, live, message, "step_duration_exceeded", settings.silence_seconds)


def _time_out(gateway: Gateway, live: LiveTask, message: str, reason: str, seconds: float) -> None:
    error = agent_fault("upstream_timeout", message, run_id=live.task.id, timeout_ms=round(seconds * 1000))
    gateway.spawn(gateway.engine.cancels.stop(live, ended_by(incidents.report(error, "", live.task.agent), reason)))


async def recover(gateway: Gateway) -> None:
    """Follows the running tasks of gateways that have gone."""
    if not gateway.ready:
        return
    for task_id in await gateway.store.orphans():
        if (live := await gateway.engine.load(task_id)) and live.state in RUNNING:
            gateway.engine.take_over(live, None)


async def expire(gateway: Gateway) -> None:
    """Ends the tasks that have waited too long for their caller: for an answer, or for its credentials."""
    engine, default = gateway.engine, gateway.engine.settings_of("").pause_seconds
    by_patience = defaultdict[float, list[str]](list)
    for name, agent in gateway.agents.agents.items():
        if agent.settings.pause_seconds != default:
            by_patience[agent.settings.pause_seconds].append(name)
    others = ["", *(name for names in by_patience.values() for name in names)]  # PostgreSQL takes no empty list
    groups = [(seconds, "IN", names) for seconds, names in by_patience.items()] + [(default, "NOT IN", others)]

    waiting = f"state IN (1, 2, 3, 4) AND updated_at < ? AND (state >= 3 OR awaits_caller = 1) AND {UNHELD}"
    for seconds, among, names in groups:
        cutoff = now() - int(seconds * 1e6)
        condition = f"{waiting} AND agent {among} {marks(len(names))}"
        for task_id in await gateway.store.open_tasks(condition, cutoff, *names):
            live = await engine.load(task_id)
            if live is not None and live.task.status.time < cutoff:
                ending = _expired(live, seconds)
                if engine.take_over(live, None, ending):  # at once, so that no answer slips in
                    gateway.spawn(engine.cancels.stop(live, ending))


def _expired(live: LiveTask, seconds: float) -> ir.StatusUpdate:
    if live.state in PAUSED:
        message = f"The pause was not answered within {seconds:g} s (pause_seconds)."
        error = GatewayError("request_timeout", message, ir.ORIGIN_GATEWAY, maybe_delivered=True)
        return ended_by(error, "interaction_timeout", ir.STATE_CANCELED, fault=False)
    message = f"The task could not be followed without its caller, who stayed away {seconds:g} s (pause_seconds)."
    error = GatewayError("service_unavailable", message, ir.ORIGIN_GATEWAY, maybe_delivered=True)
    return ended_by(incidents.report(error, "", live.task.agent, incident=True), "run_recovery_reaped")


async def act_on_stored_cancels(gateway: Gateway) -> None:
    """A cancel may have been asked of another replica, or before a crash."""
    engine, store = gateway.engine, gateway.store
    if engine.drivers:
        for task_id in await store.open_tasks(
            "state < 3 AND cancel_requested = 1 AND holder = ?", store.committer.replica
        ):
            if (live := engine.tasks.get(task_id)) and live.driver:
                engine.cancels.begin(live, live.driver.uplink.credentials)


async def cancel_paused(gateway: Gateway) -> None:
    """A paused task has no holder to act on a stored cancel."""
    condition = "state >= 3 AND cancel_requested = 1"
    if wished := set(await gateway.store.open_tasks(condition)):
        await asyncio.sleep(_CANCEL_SECONDS)
        for task_id in wished.intersection(await gateway.store.open_tasks(condition)):
            if live := await gateway.engine.load(task_id):
                gateway.engine.cancels.begin(live, None)


async def mirror(gateway: Gateway) -> None:
    """Brings watchers here what other replicas have written."""
    watched = {
        task_id: live
        for task_id, live in list(gateway.engine.tasks.items())
        if live.watched and live.driver is None and live.state not in ENDED
    }
    for task_id, count in (await gateway.store.event_counts(watched)).items():
        if count > len(watched[task_id].log):
            await gateway.engine.load(task_id)
