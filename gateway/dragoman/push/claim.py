"""The sole right to post to a webhook, for a while. The `due_at` of its row is both the lease and its proof."""

import time
from dataclasses import dataclass
from typing import Self

from dragoman.config.settings import Push
from dragoman.store.database import Statement
from dragoman.store.store import Store

Key = tuple[str, str]  # the task's id and the webhook's

_MARGIN_SECONDS = 4


def lease_seconds(settings: Push) -> float:
    return settings.timeout_seconds + _MARGIN_SECONDS


@dataclass(slots=True)
class Claim:
    store: Store
    key: Key
    seconds: float
    due_at: int
    config: bytes
    delivered: int
    attempts: int  # failed posts of the next event
    renewed: float

    @classmethod
    async def take(cls, store: Store, key: Key, settings: Push) -> Self | None:
        """None if the webhook is not due, as when another replica was quicker."""
        clock, seconds, began = store.database.clock, lease_seconds(settings), time.monotonic()
        sql = f"""
            UPDATE webhooks SET due_at = {clock} + ? WHERE task_id = ? AND id = ? AND finished = 0 AND due_at <= {clock}
            RETURNING due_at, config, delivered, attempts
        """
        for due_at, config, delivered, attempts in await store.write(Statement(sql, (int(seconds * 1e6), *key))):
            return cls(store, key, seconds, due_at, config, delivered, attempts, began)
        return None

    @property
    def covers_a_post(self) -> bool:
        return time.monotonic() - self.renewed < _MARGIN_SECONDS / 2

    async def renew(self, delivered: int) -> bool:
        """Records progress. False if the webhook was deleted, or the lease ran out and another replica took it."""
        return await self._record(delivered, self.seconds, finished=False)

    async def release(self, delivered: int, *, due_in: float = 0, finished: bool = False) -> None:
        await self._record(delivered, due_in, finished)

    async def _record(self, delivered: int, due_in: float, finished: bool) -> bool:
        # A caller that has set the webhook anew meanwhile gets a fresh start, whatever became of the old one.
        sql = f"""
            UPDATE webhooks SET delivered = ?, due_at = {self.store.database.clock} + ?,
                attempts = CASE WHEN config = ? THEN ? ELSE 0 END,
                finished = CASE WHEN config = ? THEN ? ELSE 0 END
            WHERE task_id = ? AND id = ? AND due_at = ? RETURNING due_at, config
        """
        values = (delivered, int(due_in * 1e6), self.config, self.attempts, self.config, int(finished))
        began = time.monotonic()
        rows = await self.store.write(Statement(sql, (*values, *self.key, self.due_at)))
        if rows:
            self.due_at, self.config = rows[0]
            self.delivered, self.renewed = delivered, began
        return bool(rows)
