"""Pages that are written a piece at a time, on SQLite and on PostgreSQL."""

import asyncio
import secrets

import pytest

from dragoman.config.settings import Limits
from dragoman.ids import now
from dragoman.store import retention
from dragoman.store.changes import Claim, LostRaceError
from dragoman.store.database import Statement, UnavailableError
from dragoman.store.drafts import PIECE_BYTES
from dragoman.store.store import Store
from dragoman.v1 import ir_pb2 as ir
from tests.store.records import change, moved, new_task


def long_task(pieces=4, **fields):
    return new_task(text=secrets.token_hex((pieces * PIECE_BYTES - 1000) // 2), **fields)


async def logs(store, *tasks, after=0):
    return [stored.log for stored in await store.load([live.task.id for live in tasks], after)]


async def pieces_and_drafts(store):
    return tuple((await store.database.fetch("SELECT (SELECT count(*) FROM pieces), count(*) FROM drafts"))[0])


def stall_after(store, commits):
    """Lets so many commits through. The event is set when the next one hangs."""
    transact, left, stalled = store.database.transact, iter(range(commits)), asyncio.Event()

    async def stalling(program):
        if next(left, None) is None:
            stalled.set()
            await asyncio.Future()
        await transact(program)

    store.database.transact = stalling
    return stalled


async def test_long_and_short_pages_come_back_in_order_after_reopening(location):
    store, live, other = await Store.open(location), long_task(12), long_task(2)
    store.save(change(live))
    store.save(change(other))
    store.save(change(moved(live, ir.STATE_WORKING)))
    live.show([ir.Event(message=ir.Message(parts=[ir.Part(raw=secrets.token_bytes(2 * PIECE_BYTES))]))])
    store.save(change(live))
    await store.save(change(moved(live, ir.STATE_COMPLETED)))
    await store.close()

    store = await Store.open(location)
    assert await logs(store, live, other) == [live.log, other.log]
    assert await logs(store, live, after=2) == [live.log[2:]]
    assert await pieces_and_drafts(store) == (12 + 2 + 3, 0)
    await store.close()


async def test_only_other_tasks_overtake_a_long_page(store):
    long, short, order = long_task(), new_task(), []
    saves = {
        "long": store.save(change(long)),
        "its next": store.save(change(moved(long, ir.STATE_COMPLETED))),
        "statements": store.write(),
        "another task": store.save(change(short)),
    }
    for name, saved in saves.items():
        saved.add_done_callback(lambda _, name=name: order.append(name))
    await asyncio.gather(*saves.values())
    assert order == ["another task", "long", "its next", "statements"]


async def test_pieces_are_unseen_and_kept_while_their_writer_lives_and_deleted_after(location):
    store, live = await Store.open(location), long_task()
    stalled = stall_after(store, commits=2)
    store.save(change(live))
    await stalled.wait()
    del store.database.transact
    await retention.prune(other := Store(store.database), Limits())
    assert (await logs(other, live), await pieces_and_drafts(other)) == ([], (2, 1))

    await other.write(Statement("DELETE FROM replicas WHERE id = ?", (store.committer.replica,)))
    await retention.prune(other, Limits())
    assert await pieces_and_drafts(other) == (0, 0)
    await store.close()


async def test_the_loser_of_a_race_leaves_no_pieces(store):
    def claiming(live):
        return change(live, claims=[Claim("key", live.task.id, 1, "", now() + 10**9)])

    await store.save(claiming(new_task()))
    with pytest.raises(LostRaceError):
        await store.save(claiming(loser := long_task()))
    assert (await logs(store, loser), await pieces_and_drafts(store)) == ([], (0, 0))


async def test_a_page_that_lacks_a_piece_is_refused_and_fails_alone(store):
    saved = store.save(made := change(long := long_task()))
    await store.database.transact(
        lambda: (yield Statement("INSERT INTO pieces VALUES (?, 9, ?)", (made.draft.id, b"")))
    )
    short = store.save(change(new_task()))
    with pytest.raises(LookupError):
        await saved
    assert (await short, await logs(store, long)) == ((), [])


async def test_an_outage_between_pieces_loses_none_and_doubles_none(store, monkeypatch):
    transact, attempts = store.database.transact, []

    async def flaky(program):
        attempts.append(program)
        if len(attempts) % 2:
            raise UnavailableError
        await transact(program)

    monkeypatch.setattr(store.database, "transact", flaky)
    await store.save(change(live := long_task()))
    assert (await logs(store, live), await pieces_and_drafts(store)) == ([live.log], (4, 0))


async def test_retention_takes_the_pieces_and_their_bytes(store):
    empty = await store.database.used_bytes()
    await store.save(change(long_task(state=ir.STATE_COMPLETED, time=1)))
    assert await store.database.used_bytes() - empty == pytest.approx(4 * PIECE_BYTES, rel=0.02)
    await retention.prune(store, Limits())
    assert (await pieces_and_drafts(store), await store.database.used_bytes()) == ((0, 0), empty)
