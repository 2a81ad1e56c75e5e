"""Tasks in and out of the database."""

import asyncio
import time
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, Self

import msgspec

from dragoman.errors import ConfigError
from dragoman.ids import now
from dragoman.store.changes import TASK_COLUMNS, UNHELD, Change, Claim, TaskRow
from dragoman.store.committer import LEASE_SECONDS, Committer, Saved, fail
from dragoman.store.database import Database, Program, Row, Statement, UnavailableError, marks
from dragoman.store.schema import migrate
from dragoman.store.sqlite import Sqlite
from dragoman.v1 import ir_pb2 as ir

encode_page = msgspec.msgpack.Encoder().encode
_decode_page = msgspec.msgpack.Decoder(list[bytes]).decode

WAIT_SECONDS = 5  # for a commit, before a caller is told that the store is failing

_STATES = ir.State.values()[1:]


class StoredTask(NamedTuple):
    row: TaskRow
    log: list[bytes]  # serialised ir.Events


def is_postgresql(location: str) -> bool:
    return location.startswith(("postgresql://", "postgres://"))


class Store:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.committer = Committer(database)
        self.save = self.committer.save

    @classmethod
    async def open(cls, location: str) -> Self:
        database: Database
        if is_postgresql(location):
            from dragoman.store.postgresql import Postgresql

            database = await Postgresql.connect(location)
        else:
            database = Sqlite(Path(location).expanduser().resolve())
        store = cls(database)
        try:
            await database.transact(lambda: migrate(database))
            if not database.shared:  # whoever had the file before is gone
                await database.transact(_forget_replicas)
        except (ConfigError, UnavailableError) as error:
            await database.close()
            raise ConfigError(f"store: {error}") from error
        return store

    async def bind_secret(self, fingerprint: str) -> None:
        """Under another secret no idempotency key would be found, so a retry would be a second delivery."""
        try:
            await self.database.transact(lambda: _bind_secret(fingerprint))
        except UnavailableError as error:
            raise ConfigError(f"store: {error}") from error

    async def close(self) -> None:
        await self.committer.leave()
        await self.database.close()

    def write(self, *statements: Statement) -> Saved:
        """Commits the statements together, and gives the rows of the last.

        The wait is bounded. After an `UnavailableError` they are still written, if the store comes back.
        """
        saved = self.save(Change(statements=statements))
        timer = asyncio.get_running_loop().call_later(WAIT_SECONDS, _give_up, saved)
        saved.add_done_callback(lambda _: timer.cancel())
        return saved

    async def load(self, task_ids: Sequence[str], after: int = 0) -> list[StoredTask]:
        """Those of the tasks that exist, in the order asked for, with their logs from position `after` on."""
        found: dict[str, StoredTask] = {}
        for start in range(0, len(task_ids), 100):
            some = task_ids[start : start + 100]
            sql = f"""
                SELECT {TASK_COLUMNS}, first, coalesce(piece, page) FROM tasks
                LEFT JOIN log ON task_id = id AND first >= ? LEFT JOIN pieces USING (page_id)
                WHERE id IN {marks(len(some))} ORDER BY id, first, number
            """
            rows = await self.database.fetch(sql, after, *some)
            for (*columns, first), pieces in groupby(rows, lambda row: row[:-1]):
                if (task := found.get(columns[0])) is None:
                    task = found[columns[0]] = StoredTask(TaskRow(*columns), [])
                if first is not None:
                    task.log.extend(_decode_page(b"".join([row[-1] for row in pieces])))
        return [found[task_id] for task_id in task_ids if task_id in found]

    async def rows(self, condition: str, *args: object) -> list[TaskRow]:
        rows = await self.database.fetch(f"SELECT {TASK_COLUMNS} FROM tasks WHERE {condition}", *args)
        return [TaskRow(*row) for row in rows]

    async def latest_in_thread(self, context_id: str, agent: str, owner: str | None) -> TaskRow | None:
        """The thread's newest task; with no `owner`, whoever's it is."""
        condition, args = _matching(context_id=context_id, agent=agent, owner=owner)
        rows = await self.rows(f"{condition} ORDER BY created_at DESC LIMIT 1", *args)
        return rows[0] if rows else None

    async def thread(self, context_id: str, agent: str | None, owner: str | None) -> list[TaskRow]:
        condition, args = _matching(context_id=context_id, agent=agent, owner=owner)
        return await self.rows(f"{condition} ORDER BY created_at", *args)

    async def page(self, owner: str, request: ir.ListTasksRequest, before: tuple[int, str], size: int) -> Sequence[Row]:
        """The (time, id) of an agent's tasks that match, newest status first, from such a position on."""
        selects, args = [], list[object]()
        # One short index scan for each state, so that the cost does not grow with the store.
        for state in [request.state or None] if request.state or request.context_id else _STATES:
            condition, values = _listing(owner, request, state)
            selects.append(f"""
                SELECT * FROM (
                    SELECT updated_at, id FROM tasks WHERE {condition} AND updated_at <= ? AND (updated_at, id) < (?, ?)
                    ORDER BY updated_at DESC, id DESC LIMIT ?
                ) AS newest
            """)
            args += [*values, before[0], *before, size]
        return await self.database.fetch(" UNION ALL ".join(selects) + " ORDER BY 1 DESC, 2 DESC LIMIT ?", *args, size)

    async def count(self, owner: str, request: ir.ListTasksRequest) -> int:
        if request.context_id or request.updated_since:
            condition, args = _listing(owner, request, request.state or None)
            sql = f"SELECT count(*) FROM tasks WHERE {condition} AND state IN {tuple(_STATES)}"
        else:
            condition, args = _matching(owner=owner, agent=request.agent, state=request.state or None)
            sql = f"SELECT sum(tasks) FROM task_counts WHERE {condition}"
        return int((await self.database.fetch(sql, *args))[0][0] or 0)

    async def claim(self, name: str) -> Claim | None:
        rows = await self.database.fetch("SELECT * FROM claims WHERE name = ? AND expires_at >= ?", name, now())
        return Claim(*rows[0]) if rows else None

    async def open_tasks(self, condition: str, *args: object) -> list[str]:
        """The ids of some open tasks that meet the condition."""
        rows = await self.database.fetch(f"SELECT id FROM tasks WHERE state < 5 AND {condition} LIMIT 1000", *args)
        return [task_id for (task_id,) in rows]

    async def orphans(self) -> list[str]:
        """Running tasks that no gateway follows, though one could."""
        return await self.open_tasks(f"state < 3 AND awaits_caller = 0 AND {UNHELD}")

    async def is_unheld(self, task_id: str) -> bool:
        return bool(await self.open_tasks(f"id = ? AND {UNHELD}", task_id))

    def let_go(self, task_id: str) -> None:
        sql = "UPDATE tasks SET holder = NULL WHERE id = ? AND holder = ?"
        self.write(Statement(sql, (task_id, self.committer.replica)))

    async def event_counts(self, task_ids: Iterable[str]) -> dict[str, int]:
        counts, ids = dict[str, int](), list(task_ids)
        for start in range(0, len(ids), 500):
            some = ids[start : start + 500]
            rows = await self.database.fetch(f"SELECT id, event_count FROM tasks WHERE id IN {marks(len(some))}", *some)
            counts.update((row[0], row[1]) for row in rows)
        return counts

    def set_cancel_requested(self, task_id: str, requested: bool) -> Saved:
        return self.write(Statement("UPDATE tasks SET cancel_requested = ? WHERE id = ?", (int(requested), task_id)))

    async def keep_lease(self) -> None:
        """Any commit renews this replica's lease. This one also ends those that others let run out."""
        if time.monotonic() - self.committer.working_since < LEASE_SECONDS or self.committer.failing:
            await self.write()  # after an outage all leases have run out, and nobody is to blame
        else:
            await self.write(Statement(f"DELETE FROM replicas WHERE expires_at < {self.database.clock}"))


def _bind_secret(fingerprint: str) -> Program:
    """The first secret claims the store for good."""
    yield Statement("INSERT INTO claims VALUES ('secret', '', 0, ?, ?) ON CONFLICT DO NOTHING", (fingerprint, 1 << 62))
    rows = yield Statement("SELECT fingerprint FROM claims WHERE name = 'secret'")
    if rows[0][0] != fingerprint:
        raise ConfigError(
            "store: it was made with another secret. Restore that DRAGOMAN_SECRET, or the .secret file beside the "
            "store. If it is lost, run `DELETE FROM claims WHERE name = 'secret'` on the store: idempotency keys, "
            "webhooks and unnamed callers' tasks are then forgotten."
        )


def _forget_replicas() -> Program:
    yield Statement("DELETE FROM replicas")


def _give_up(saved: Saved) -> None:
    fail(saved, UnavailableError(f"no commit within {WAIT_SECONDS} s"))


def _matching(**columns: object) -> tuple[str, list[object]]:
    given = {column: value for column, value in columns.items() if value is not None}
    return " AND ".join(f"{column} = ?" for column in given), list(given.values())


def _listing(owner: str, request: ir.ListTasksRequest, state: int | None) -> tuple[str, list[object]]:
    condition, args = _matching(agent=request.agent, context_id=request.context_id or None, state=state)
    # A thread is short, so its index beats the owner's. The `||` keeps the planner from choosing that one.
    by_owner = "owner || '' = ?" if request.context_id else "owner = ?"
    return f"{condition} AND {by_owner} AND updated_at >= ?", [*args, owner, request.updated_since]
