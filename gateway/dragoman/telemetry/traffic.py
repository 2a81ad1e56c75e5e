"""Who calls, and how calls have gone lately. Both are sums in the store, so every replica adds to the same ones."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from operator import attrgetter

from dragoman.ids import now
from dragoman.store.database import Database, Program, Row, Statement, UnavailableError, insert_many
from dragoman.telemetry.record import ADMIN, OK, CallRecord

OTHERS = "(others)"
STEP_SECONDS = 5
KEPT_SECONDS = 3600
MOST_ROWS = 1000  # for each front: in passthrough every new token is a new caller

# Bucket n holds durations up to BUCKETS_US[n]: from 0.1 ms to a day, each a fifth longer than the last.
BUCKETS_US = [round(100 * 1.2**n) for n in range(114)]

_NO_SIGN_OF_USE = ("unknown", "card")  # a browser's stray request, and a card that every A2A version reads
_key_of = attrgetter("caller", "front", "agent")

_ADD_TRAFFIC = """
    ON CONFLICT (caller, front, agent) DO UPDATE SET
        calls = traffic.calls + excluded.calls,
        errors = traffic.errors + excluded.errors,
        last_at = CASE WHEN excluded.last_at > traffic.last_at THEN excluded.last_at ELSE traffic.last_at END
"""
_ADD_RECENT = """
    ON CONFLICT (second, bucket) DO UPDATE SET
        calls = recent_calls.calls + excluded.calls, errors = recent_calls.errors + excluded.errors
"""
_TAKE_SURPLUS = """
    DELETE FROM traffic WHERE (caller, front, agent) IN (
        SELECT caller, front, agent FROM (
            SELECT caller, front, agent, row_number() OVER (PARTITION BY front ORDER BY last_at DESC) AS place
            FROM traffic WHERE caller <> ?
        ) AS ranked WHERE place > ?
    ) RETURNING front, agent, calls, errors, last_at
"""


class _Sums:
    def __init__(self) -> None:
        self.callers: dict[tuple[str, str, str], list[int]] = {}  # calls, errors, time of the last
        self.recent: dict[tuple[int, int], list[int]] = {}  # calls, errors

    def add_caller(self, key: tuple[str, str, str], calls: int, errors: int, last_at: int) -> None:
        if key not in self.callers and len(self.callers) >= MOST_ROWS:
            key = (OTHERS, key[1], key[2])
        old = self.callers.get(key, (0, 0, 0))
        self.callers[key] = [old[0] + calls, old[1] + errors, max(old[2], last_at)]

    def add_recent(self, key: tuple[int, int], calls: int, errors: int) -> None:
        old = self.recent.get(key, (0, 0))
        self.recent[key] = [old[0] + calls, old[1] + errors]

    def write(self) -> Program:
        """In key order, so that two replicas never wait for each other in a circle."""
        yield from insert_many("INSERT INTO traffic", _rows(self.callers.items()), _ADD_TRAFFIC)
        yield from insert_many("INSERT INTO recent_calls", _rows(self.recent.items()), _ADD_RECENT)


class Traffic:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._unsaved = _Sums()
        self._untidy = False

    def count(self, records: Sequence[CallRecord]) -> None:
        time = now()
        step = time // 1_000_000 // STEP_SECONDS * STEP_SECONDS
        calls = [record for record in records if record.operation not in _NO_SIGN_OF_USE]
        failed = [record for record in calls if record.outcome != OK]

        errors = _by_bucket(failed)
        for bucket, count in _by_bucket(calls).items():
            self._unsaved.add_recent((step, bucket), count, errors[bucket])

        failures = Counter(map(_key_of, failed))
        for key, count in Counter(map(_key_of, calls)).items():
            if key[1] != ADMIN:
                self._unsaved.add_caller(key, count, failures[key], time)

    async def save(self) -> None:
        if not self._unsaved.recent and not self._unsaved.callers:
            return
        sums, self._unsaved, self._untidy = self._unsaved, _Sums(), True
        try:
            await self._database.transact(sums.write)
        except UnavailableError:
            for key, values in sums.callers.items():  # the chart can do with a gap; who called must not be lost
                self._unsaved.add_caller(key, *values)
            raise

    async def tidy(self) -> None:
        if self._untidy:
            self._untidy = False
            await self._database.transact(_tidy)


def _tidy() -> Program:
    yield Statement("DELETE FROM recent_calls WHERE second < ?", (now() // 1_000_000 - KEPT_SECONDS,))
    others = _Sums()
    for front, agent, *values in (yield Statement(_TAKE_SURPLUS, (OTHERS, MOST_ROWS))):
        others.add_caller((OTHERS, front, agent), *values)
    yield from others.write()


def _by_bucket(records: Iterable[CallRecord]) -> Counter[int]:
    return Counter(map(partial(bisect_left, BUCKETS_US), map(attrgetter("duration_us"), records)))


def _rows(sums: Iterable[tuple[Row, Row]]) -> Sequence[Row]:
    return sorted((*key, *values) for key, values in sums)
