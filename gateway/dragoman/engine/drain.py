"""Shutting down: finish what would be lost, and leave the rest to the next gateway."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

from dragoman.engine.driver import Driver
from dragoman.errors import GatewayError
from dragoman.store.committer import LeaseLostError
from dragoman.v1 import ir_pb2 as ir

if TYPE_CHECKING:
    from dragoman.gateway import Gateway

_FLUSH_SECONDS = 1


async def finish_work(gateway: Gateway) -> None:
    """Waits for the calls that sent a message, and for the tasks that no other gateway could follow."""
    shows_tasks: dict[tuple[str, str], bool] = {}

    async def can_be_left(driver: Driver) -> bool:
        route = driver.live.route
        if route.unconfirmed or route.needs_credentials or not route.task_id or driver.interrupted:
            return False
        if (place := (driver.live.task.agent, route.instance)) not in shows_tasks:
            shows_tasks[place] = await _agent_shows(gateway, driver)
        return shows_tasks[place]

    while gateway.senders or not all([await can_be_left(driver) for driver in list(gateway.engine.drivers)]):
        await asyncio.sleep(0.05)


async def _agent_shows(gateway: Gateway, driver: Driver) -> bool:
    try:
        await gateway.engine.ask(driver.live.task.agent, driver.live.route, None, lambda back, task: back.get(task))
    except GatewayError as error:
        return error.kind.transient  # waiting does not help an agent that is down
    return True


async def hand_over(gateway: Gateway) -> None:
    """Stops following tasks, stores what was heard of them, and sends away whoever still watches."""
    tasks, drivers = list(gateway.engine.tasks.values()), list(gateway.engine.drivers)
    for driver in drivers:
        if driver.begun and not driver.journal.committing:
            driver.journal.flush()
        driver.job.cancel()
    await asyncio.gather(*(driver.job for driver in drivers), return_exceptions=True)
    with suppress(TimeoutError, LeaseLostError):  # the farewell names the task, so the store should have it first
        await asyncio.wait_for(gateway.store.write(), _FLUSH_SECONDS)
    farewell = "The gateway is shutting down. The task goes on; read it later."
    for live in tasks:
        live.trouble = GatewayError("service_unavailable", farewell, ir.ORIGIN_GATEWAY, True, {"run_id": live.task.id})
        live.wake()
