"""PostgreSQL, for any number of gateways."""

import asyncio
import itertools
import re
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import lru_cache
from typing import Self, cast

import asyncpg
from asyncpg.pool import PoolConnectionProxy

from dragoman.errors import ConfigError
from dragoman.store.changes import LOG_BYTES
from dragoman.store.database import Database, Program, Row, Statement, UnavailableError

_WAIT_SECONDS = 30
# SQLSTATE classes that say nothing against the statement: connection, read-only, authorisation,
# deadlock, resources, locks, shutdown, I/O.
_PASSING = ("08", "25", "28", "40", "53", "55", "57", "58")


@lru_cache(maxsize=1024)
def _numbered(sql: str) -> str:
    numbers = itertools.count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql)


async def _rows(connection: PoolConnectionProxy, statement: Statement) -> Sequence[Row]:
    return cast(Sequence[Row], await connection.fetch(_numbered(statement.sql), *statement.args))


async def _no_reset(connection: asyncpg.Connection) -> None:
    """Nothing here changes a session's state, so the pool can skip that round trip."""


class Postgresql(Database):
    shared = True
    blob_type = "BYTEA"
    clock = "(extract(epoch FROM clock_timestamp()) * 1000000)::bigint"
    schema_lock = Statement("SELECT pg_advisory_xact_lock(hashtext('dragoman schema'))")

    def __init__(self, pool: asyncpg.Pool) -> None:
        self._pool = pool

    @classmethod
    async def connect(cls, url: str) -> Self:
        settings = {
            "application_name": "dragoman",
            "synchronous_commit": "on",
            "idle_in_transaction_session_timeout": "4s",  # a frozen replica must not keep its locks
        }
        try:
            pool = await asyncpg.create_pool(
                url,
                min_size=1,
                max_size=6,
                timeout=5,
                statement_cache_size=512,
                reset=_no_reset,
                server_settings=settings,
            )
        except (OSError, ValueError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
            raise ConfigError(f"store: PostgreSQL cannot be reached: {error or 'timed out'}") from error
        return cls(pool)

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[PoolConnectionProxy]:
        try:
            async with asyncio.timeout(_WAIT_SECONDS), self._pool.acquire() as connection:
                yield connection
        except asyncpg.PostgresError as error:
            if not error.sqlstate.startswith(_PASSING):
                raise
            raise UnavailableError(type(error).__name__) from error
        except (OSError, asyncpg.InterfaceError, asyncpg.InternalClientError) as error:
            raise UnavailableError(type(error).__name__) from error

    async def fetch(self, sql: str, *args: object) -> Sequence[Row]:
        async with self._connection() as connection:
            return await _rows(connection, Statement(sql, args))

    async def transact(self, program: Callable[[], Program]) -> None:
        steps = program()
        async with self._connection() as connection, connection.transaction():
            with suppress(StopIteration):
                statement = next(steps)
                while True:
                    statement = steps.send(await _rows(connection, statement))

    async def used_bytes(self) -> int:
        # Files do not shrink when rows go, so commits keep a running total.
        sql = "SELECT coalesce(sum(tasks), 0) FROM task_counts WHERE owner = ? AND agent = ? AND state = ?"
        return int((await self.fetch(sql, *LOG_BYTES))[0][0])

    async def close(self) -> None:
        self._pool.terminate()
