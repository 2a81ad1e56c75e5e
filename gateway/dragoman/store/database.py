"""What the store needs of a database. SQL is written once, with `?` for parameters."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

Row = Sequence[Any]


class Statement(NamedTuple):
    sql: str
    args: Sequence[object] = ()


# A transaction without I/O: it yields statements and is sent the rows of each.
Program = Generator[Statement, Sequence[Row], None]


class UnavailableError(Exception):
    """The disk or the server failed. The same work may succeed later, and a commit may have succeeded already."""


class Database(ABC):
    shared: bool  # other gateways may use it at the same time
    blob_type: str
    clock: str  # SQL for the database's time, in microseconds since the epoch
    schema_lock: Statement  # keeps other gateways out until the transaction ends

    @abstractmethod
    async def fetch(self, sql: str, *args: object) -> Sequence[Row]:
        """Reads what is committed."""

    @abstractmethod
    async def transact(self, program: Callable[[], Program]) -> None:
        """Runs the program as one transaction, and returns when that is durable."""

    @abstractmethod
    async def used_bytes(self) -> int:
        """How much space the data takes. It falls when tasks are deleted."""

    @abstractmethod
    async def close(self) -> None: ...


@lru_cache(maxsize=1024)
def marks(count: int) -> str:
    """The parameters of an IN list or a row."""
    return "(" + ", ".join("?" * count) + ")"


def insert_many(head: str, rows: Sequence[Sequence[object]], tail: str = "") -> Program:
    """Few statements, however many rows: each one costs a round trip, or a wait for the GIL."""
    for start in range(0, len(rows), 64):
        some = rows[start : start + 64]
        values = ", ".join([marks(len(some[0]))] * len(some))
        yield Statement(f"{head} VALUES {values} {tail}", list(chain.from_iterable(some)))
