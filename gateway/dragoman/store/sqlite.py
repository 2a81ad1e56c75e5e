"""One SQLite file, for one gateway."""

import asyncio
import sqlite3
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from dragoman.errors import ConfigError
from dragoman.store.database import Database, Program, Row, Statement, UnavailableError
from dragoman.store.schema import refuse_if_newer

Result = TypeVar("Result")

# Result codes that say nothing against the statement. To repeat any other would block all writes for ever.
_FAILING = {
    getattr(sqlite3, f"SQLITE_{name}")
    for name in ("PERM", "BUSY", "LOCKED", "READONLY", "IOERR", "CORRUPT", "FULL", "CANTOPEN", "PROTOCOL", "NOTADB")
}


class _Connection:
    """A connection with the one thread that uses it."""

    def __init__(self, path: Path) -> None:
        self.sql = sqlite3.connect(path, isolation_level=None, check_same_thread=False, cached_statements=512)
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="store")

    async def run(self, work: Callable[[], Result]) -> Result:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF not in _FAILING:
                raise
            raise UnavailableError(str(error)) from error

    async def close(self) -> None:
        await self.run(self.sql.close)
        self._thread.shutdown()


class Sqlite(Database):
    shared = False
    blob_type = "BLOB"
    clock = "CAST((julianday('now') - 2440587.5) * 86400000000 AS INTEGER)"
    schema_lock = Statement("SELECT 1")  # the file lock does that

    def __init__(self, path: Path) -> None:
        self._lock = FileLock(f"{path}.lock", mode=0o600, blocking=False, thread_local=False)
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock.acquire()
            if not path.exists():
                path.touch(mode=0o600)  # SQLite gives its other files the same mode
            self._writer = _Connection(path)
            self._prepare(self._writer.sql)
            path.chmod(0o600)
            self._reader = _Connection(path)
        except Timeout:
            raise ConfigError(f"Another gateway is using {path}. Give this one its own file with --store.") from None
        except (OSError, sqlite3.DatabaseError) as error:
            self._lock.release()
            raise ConfigError(f"The store {path} cannot be opened: {error}. Choose another with --store.") from error

    @staticmethod
    def _prepare(sql: sqlite3.Connection) -> None:
        tables = {name for (name,) in sql.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        if "schema_version" in tables:
            refuse_if_newer(sql.execute("SELECT version FROM schema_version").fetchone()[0])
        elif tables:
            raise sqlite3.DatabaseError("it is another program's database")
        sql.execute("PRAGMA journal_mode = WAL")
        sql.execute("PRAGMA synchronous = FULL")  # an acknowledged task survives power loss
        sql.execute("PRAGMA fullfsync = ON")  # on macOS too
        # Checkpoints stay with the writer: before SQLite 3.51.3, one beside a commit can lose that commit.
        sql.execute("PRAGMA journal_size_limit = 67108864")

    async def fetch(self, sql: str, *args: object) -> Sequence[Row]:
        return await self._reader.run(lambda: self._reader.sql.execute(sql, args).fetchall())

    async def transact(self, program: Callable[[], Program]) -> None:
        await self._writer.run(lambda: self._transact(program()))

    def _transact(self, program: Program) -> None:
        sql = self._writer.sql
        with sql, suppress(StopIteration):
            sql.execute("BEGIN IMMEDIATE")
            statement = next(program)
            while True:
                statement = program.send(sql.execute(statement.sql, statement.args).fetchall())

    async def used_bytes(self) -> int:
        rows = await self.fetch(
            "SELECT (page_count - freelist_count) * page_size"
            " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
        return int(rows[0][0])

    async def close(self) -> None:
        await self._reader.close()
        await self._writer.close()
        self._lock.release()
