"""Callers' webhooks: setting, reading and deleting them."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from typing import TYPE_CHECKING

from dragoman.call import Call
from dragoman.errors import GatewayError, refusal
from dragoman.ids import format_uuid
from dragoman.lifecycle import ENDED
from dragoman.push.claim import lease_seconds
from dragoman.push.dispatcher import Dispatcher, push_formats
from dragoman.push.poster import Poster
from dragoman.store.database import Statement
from dragoman.v1 import ir_pb2 as ir

if TYPE_CHECKING:
    from dragoman.gateway import Gateway

# A webhook that is set again keeps its place in the log, so a new token or URL loses nothing.
# It stops backing off, but a post that is under way keeps its lease.
_SET = """
    INSERT INTO webhooks (task_id, id, config, delivered, finished) SELECT ?, ?, ?, ?, ?
    WHERE (SELECT count(*) FROM webhooks WHERE task_id = ? AND id <> ?) < ?
    ON CONFLICT (task_id, id) DO UPDATE SET
        config = excluded.config,
        attempts = 0,
        finished = CASE WHEN webhooks.delivered < excluded.delivered THEN 0 ELSE excluded.finished END,
        due_at = CASE WHEN webhooks.due_at > {lease_end} THEN 0 ELSE webhooks.due_at END
    RETURNING 1
"""


class Webhooks:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._poster = Poster(lambda: gateway.settings.push)
        self._dispatcher = Dispatcher(gateway, self._poster)
        self.wake = self._dispatcher.wake

    async def run(self) -> None:
        """Delivers until it is cancelled."""
        try:
            await self._dispatcher.run()
        finally:
            await self._poster.close()

    async def create(self, call: Call, webhook: ir.Webhook, agent: str = "") -> ir.Webhook:
        """Has the task's later events posted. Replaces the task's webhook with the same id, if there is one."""
        store = self._gateway.store
        task_id = (await self._gateway.engine.get(call, webhook.task_id, agent)).id
        delivered = (await store.event_counts([task_id])).get(task_id, 0)
        # Read after the count: if the task is still open now, its last event is among those to be posted.
        ended = (await self._gateway.engine.get(call, task_id, agent)).status.state in ENDED
        webhook = await self._accept(webhook, task_id)
        if not await self._write(self._setting(webhook, delivered, ended)):
            raise self._too_many()
        return webhook

    async def prepare(self, webhook: ir.Webhook, task_id: str, delivered: int) -> Statement:
        """Checks a webhook that came with a message, and returns what to commit along with that message."""
        webhook = await self._accept(webhook, task_id)
        sql = "SELECT count(*) FROM webhooks WHERE task_id = ? AND id <> ?"
        [(others,)] = await self._gateway.store.database.fetch(sql, task_id, webhook.id)
        if others >= self._gateway.settings.push.max_per_task:
            raise self._too_many()
        return self._setting(webhook, delivered, ended=False)

    async def get(self, call: Call, task_id: str, webhook_id: str, agent: str = "") -> ir.Webhook:
        for webhook in await self.list(call, task_id, agent):
            if webhook.id == webhook_id:
                return webhook
        raise refusal("webhook_not_found", "The task has no webhook with this id.")

    async def delete(self, call: Call, task_id: str, webhook_id: str, agent: str = "") -> None:
        """Deleting one that is gone already is no error."""
        for webhook in await self.list(call, task_id, agent):
            if webhook.id == webhook_id:
                sql = "DELETE FROM webhooks WHERE task_id = ? AND id = ?"
                await self._write(Statement(sql, (webhook.task_id, webhook.id)))

    async def list(self, call: Call, task_id: str, agent: str = "") -> list[ir.Webhook]:
        gateway = self._gateway
        task = await gateway.engine.get(call, task_id, agent)
        rows = await gateway.store.database.fetch("SELECT config FROM webhooks WHERE task_id = ? ORDER BY id", task.id)
        return [ir.Webhook.FromString(gateway.secret.unseal(config)) for (config,) in rows]

    async def _accept(self, asked: ir.Webhook, task_id: str) -> ir.Webhook:
        if asked.format not in push_formats():
            message = f"The webhook's `format` must be one of {', '.join(push_formats())}."
            raise refusal("invalid_request", message, field="format")
        await self._poster.check(asked)
        webhook = copy(asked)
        webhook.task_id = task_id
        # Clients repeat their webhook with every message, and should not get each event twice for it.
        webhook.id = asked.id or format_uuid(self._gateway.secret.digest("webhook", task_id, asked.url), version=8)
        return webhook

    def _setting(self, webhook: ir.Webhook, delivered: int, ended: bool) -> Statement:
        gateway = self._gateway
        self._dispatcher.expect()
        settings, key = gateway.settings.push, (webhook.task_id, webhook.id)
        lease_end = f"{gateway.store.database.clock} + {int(lease_seconds(settings) * 1e6)}"
        config = gateway.secret.seal(webhook.SerializeToString())
        args = (*key, config, delivered, int(ended), *key, settings.max_per_task)
        return Statement(_SET.format(lease_end=lease_end), args)

    async def _write(self, statement: Statement) -> Sequence[object]:
        self._gateway.check_store()
        return await self._gateway.store.write(statement)

    def _too_many(self) -> GatewayError:
        limit = self._gateway.settings.push.max_per_task
        return refusal("invalid_request", f"A task can have {limit} webhooks (push.max_per_task).")
