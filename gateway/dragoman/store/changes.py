"""What a commit is made of, and the SQL that writes many changes at once."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dragoman.ids import now
from dragoman.store.database import Program, Row, Statement, insert_many
from dragoman.store.drafts import Draft
from dragoman.v1 import ir_pb2 as ir

UNHELD = "(holder IS NULL OR holder NOT IN (SELECT id FROM replicas))"
LOG_BYTES = ("", "", 0)  # the key in `task_counts` under which the log's size is added up
ROW_BYTES = 500  # what a page costs beyond itself: its row, its task's, and their index entries


class TaskRow(NamedTuple):
    id: str
    owner: str
    agent: str
    context_id: str
    front: str
    caller: str
    created_at: int
    state: ir.State.ValueType
    updated_at: int
    event_count: int
    holder: str | None
    awaits_caller: int
    route: bytes


TASK_COLUMNS = ", ".join(TaskRow._fields)


class Claim(NamedTuple):
    """A name that only one task can have: an idempotency key, or a thread."""

    name: str
    task_id: str
    position: int  # where in the task's log the claiming request's turn begins
    fingerprint: str
    expires_at: int

    def release(self) -> Statement:
        return Statement("DELETE FROM claims WHERE name = ? AND task_id = ?", (self.name, self.task_id))


class LostRaceError(Exception):
    """Another request holds the claim, or without one, has taken the task. Nothing of the change was written."""

    def __init__(self, claim: Claim | None = None) -> None:
        self.claim = claim


@dataclass(slots=True)
class Change:
    """Written whole or not at all."""

    task: TaskRow | None = None
    state_before: ir.State.ValueType | None = None  # None for a task that is not stored yet
    first: int = 0  # the position of the page's first event, which is also the stored count
    page: bytes = b""
    takes: bool = False  # the task is not ours yet: write only if it is unheld and unchanged
    claims: Sequence[Claim] = ()
    statements: Sequence[Statement] = ()

    draft: Draft | None = None  # of a long page
    rows: Sequence[Row] = ()  # what the last statement returned
    lost: LostRaceError | None = None


_UPSERT_TASKS = "ON CONFLICT (id) DO UPDATE SET " + ", ".join(
    f"{column} = excluded.{column}" for column in TaskRow._fields[TaskRow._fields.index("state") :]
)
_ADD_COUNTS = "ON CONFLICT (owner, agent, state, shard) DO UPDATE SET tasks = task_counts.tasks + excluded.tasks"
_CLAIM = """
    INSERT INTO claims VALUES (?, ?, ?, ?, ?) ON CONFLICT (name) DO UPDATE
    SET task_id = excluded.task_id, position = excluded.position,
        fingerprint = excluded.fingerprint, expires_at = excluded.expires_at
    WHERE claims.expires_at < ? RETURNING 1
"""


def write(changes: Sequence[Change], shard: int) -> Program:
    tasks: dict[str, TaskRow] = {}
    pages: list[Row] = []
    counts = Counter[tuple[str, str, int]]()
    for change in changes:
        if change.takes or change.claims:
            yield from _compete(change)
            if change.lost:
                continue
        if task := change.task:
            tasks[task.id] = task
            counts[task.owner, task.agent, task.state] += 1
            if change.state_before is not None:
                counts[task.owner, task.agent, change.state_before] -= 1
            if change.page:
                if draft := change.draft:
                    yield from draft.adopt()
                pages.append(
                    (task.id, change.first, b"", draft.id) if draft else (task.id, change.first, change.page, None)
                )
                counts[LOG_BYTES] += ROW_BYTES + len(change.page)
        for statement in change.statements:
            change.rows = yield statement

    yield from insert_many(f"INSERT INTO tasks ({TASK_COLUMNS})", list(tasks.values()), _UPSERT_TASKS)
    yield from insert_many("INSERT INTO log", pages)
    yield from add_counts(counts, shard)


def add_counts(counts: Counter[tuple[str, str, int]], shard: int) -> Program:
    rows = sorted((*key, shard, count) for key, count in counts.items() if count)  # one lock order for all replicas
    yield from insert_many("INSERT INTO task_counts", rows, _ADD_COUNTS)


def _compete(change: Change) -> Program:
    change.lost = None
    won = []
    for claim in change.claims:
        if not (yield Statement(_CLAIM, (*claim, now()))):
            holders = yield Statement("SELECT * FROM claims WHERE name = ?", (claim.name,))
            change.lost = LostRaceError(Claim(*holders[0]) if holders else claim)
            break
        won.append(claim)
    if change.takes and change.task and not change.lost:
        sql = f"UPDATE tasks SET holder = ? WHERE id = ? AND event_count = ? AND {UNHELD} RETURNING 1"
        if not (yield Statement(sql, (change.task.holder, change.task.id, change.first))):
            change.lost = LostRaceError()
    if change.lost:
        for claim in won:
            yield claim.release()
        if change.draft:
            yield from change.draft.discard()
