"""Deletes ended tasks that are past their time, or the oldest when the store is past its size."""

from collections import Counter

from dragoman.config.settings import DAY, Limits
from dragoman.ids import now
from dragoman.store.changes import LOG_BYTES, ROW_BYTES, add_counts
from dragoman.store.database import Program, Statement, marks
from dragoman.store.drafts import discard_abandoned
from dragoman.store.store import Store

_AT_ONCE = 200  # few enough that calls hardly wait for the writer
_FRESH = 60_000_000  # a caller must get the time to read its result, however full the store


async def prune(store: Store, limits: Limits) -> bool:
    """Returns whether the store is within its size."""
    while await _delete_ended(store, before=now() - int(limits.retention_seconds * 1e6)):
        pass
    await store.write(
        Statement("DELETE FROM claims WHERE expires_at < ?", (now(),)),
        Statement("DELETE FROM usage WHERE day < ?", (now() // (DAY * 1_000_000) - 1,)),
        Statement("DELETE FROM traffic WHERE last_at < ?", (now() - 90 * DAY * 1_000_000,)),
        Statement("DELETE FROM task_counts WHERE tasks = 0"),
    )
    await store.database.transact(discard_abandoned)
    while await store.database.used_bytes() > limits.store_bytes:
        if not await _delete_ended(store, before=now() - _FRESH):
            return False
    return True


async def _delete_ended(store: Store, before: int) -> bool:
    sql = f"SELECT id FROM tasks WHERE updated_at < ? AND state + 0 >= 5 ORDER BY updated_at LIMIT {_AT_ONCE}"
    ids = [task_id for (task_id,) in await store.database.fetch(sql, before)]

    def delete() -> Program:
        among = marks(len(ids))
        gone = yield Statement(f"DELETE FROM tasks WHERE id IN {among} RETURNING owner, agent, state", ids)
        long_pages = f"SELECT page_id FROM log WHERE task_id IN {among}"
        pieces = yield Statement(f"DELETE FROM pieces WHERE page_id IN ({long_pages}) RETURNING length(piece)", ids)
        pages = yield Statement(f"DELETE FROM log WHERE task_id IN {among} RETURNING length(page)", ids)
        yield Statement(f"DELETE FROM webhooks WHERE task_id IN {among}", ids)
        counts = Counter[tuple[str, str, int]]()
        counts.subtract((owner, agent, state) for owner, agent, state in gone)
        counts[LOG_BYTES] -= ROW_BYTES * len(pages) + sum(size for (size,) in (*pages, *pieces))
        yield from add_counts(counts, store.committer.shard)

    if ids:
        await store.database.transact(delete)
    return bool(ids)
