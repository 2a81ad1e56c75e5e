"""Group commit under a lease: whatever queues up during one fsync shares the next."""

import asyncio
import logging
import random
import time
from collections.abc import Callable, Sequence

from dragoman.ids import new_id
from dragoman.store.changes import Change, write
from dragoman.store.database import Database, Program, Row, Statement, UnavailableError
from dragoman.store.drafts import PIECE_BYTES, Draft

LEASE_SECONDS = 8

logger = logging.getLogger(__name__)

Saved = asyncio.Future[Sequence[Row]]
Batch = list[tuple[Change, Saved]]


class LeaseLostError(Exception):
    """Other replicas took this one for dead, and may have taken its tasks."""


class Committer:
    """Writes each task's changes in order. While the database is unavailable it keeps them and tries again."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._queue: Batch = []
        self._draining: asyncio.Task[None] | None = None
        self._commits = 0
        self._joined = False
        self.replica = new_id()
        self.shard = random.randrange(64) if database.shared else 0
        self.failing = False
        self.working_since = time.monotonic()
        self.on_commit: Callable[[], None] = lambda: None
        self.on_lease_lost: Callable[[], None] = lambda: None

    def save(self, change: Change) -> Saved:
        """The future is done when the change is durable. Cancelling it does not take the change back."""
        loop = asyncio.get_running_loop()
        saved: Saved = loop.create_future()
        if len(change.page) > PIECE_BYTES:
            change.draft = Draft(change.page, self.replica)
        self._queue.append((change, saved))
        if self._draining is None:
            self._draining = loop.create_task(self._drain())
        return saved

    async def leave(self) -> None:
        """Writes what is queued and gives up the lease, so that others take over at once."""
        try:
            async with asyncio.timeout(2):
                await self.save(Change(statements=[Statement("DELETE FROM replicas WHERE id = ?", (self.replica,))]))
        except (TimeoutError, LeaseLostError):
            logger.warning("The store did not take the last writes.")
        if self._draining:
            self._draining.cancel()

    async def _drain(self) -> None:
        try:
            while self._queue:
                await self._commit(self._take_batch())
                self.on_commit()
        finally:
            self._draining = None

    def _take_batch(self) -> Batch:
        """A commit takes one piece of one long page. Only the changes of other tasks overtake the rest of it."""
        queued, self._queue = self._queue, []
        batch: Batch = []
        held_up = set[str | None]()
        for change, saved in queued:
            task_id = change.task.id if change.task else None
            if change.draft and not change.draft.finished:
                if not held_up:
                    batch.append((Change(statements=change.draft.next_piece()), saved.get_loop().create_future()))
            elif not held_up or (task_id and task_id not in held_up):
                batch.append((change, saved))
                continue
            held_up.add(task_id)
            self._queue.append((change, saved))
        return batch

    async def _commit(self, batch: Batch) -> None:
        try:
            await self._persist([change for change, _ in batch])
        except LeaseLostError as error:
            logger.error("This replica's lease ran out. Others follow its tasks from here.")
            batch, self._queue = batch + self._queue, []
            self.replica, self._joined = new_id(), False
            self.on_lease_lost()
            _fail(batch, error)
        except Exception as error:
            if len(batch) == 1:
                logger.exception("The store refused a change.")
                _fail(batch, error)
            else:  # one bad change must not take the others with it
                self._queue[:0] = batch[len(batch) // 2 :]
                await self._commit(batch[: len(batch) // 2])
        else:
            for change, saved in batch:
                if change.lost:
                    fail(saved, change.lost)
                elif not saved.done():
                    saved.set_result(change.rows)

    async def _persist(self, changes: list[Change]) -> None:
        self._commits += 1
        delay = 0.0
        while True:
            try:
                await self._database.transact(lambda: self._program(changes))
                break
            except UnavailableError as error:
                if delay and not self.failing:  # the first try may only have met a stale connection
                    self.failing = True
                    logger.error("The store is failing, so new work is refused: %s", error)
                await asyncio.sleep(delay)
                delay = min(delay * 2 or 0.05, 0.5)
        self._joined = True
        if self.failing:
            self.failing, self.working_since = False, time.monotonic()
            logger.warning("The store works again.")

    def _program(self, changes: list[Change]) -> Program:
        expiry = f"{self._database.clock} + {LEASE_SECONDS * 1_000_000}"
        if not self._joined:
            yield Statement(f"INSERT INTO replicas VALUES (?, {expiry}, 0) ON CONFLICT DO NOTHING", (self.replica,))
        if self._database.shared:
            # The row is the lease. Its counter tells whether a commit whose answer was lost went through.
            sql = f"UPDATE replicas SET expires_at = {expiry}, commits = ? WHERE id = ? AND commits < ? RETURNING 1"
            if not (yield Statement(sql, (self._commits, self.replica, self._commits))):
                if (yield Statement("SELECT 1 FROM replicas WHERE id = ?", (self.replica,))):
                    return
                raise LeaseLostError
        yield from write(changes, self.shard)


def _fail(batch: Batch, error: Exception) -> None:
    for _, saved in batch:
        fail(saved, error)


def fail(saved: Saved, error: Exception) -> None:
    if not saved.done():
        saved.set_exception(error)
        saved.exception()  # nobody waits for a write of chunks
