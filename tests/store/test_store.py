"""The store, on SQLite and on PostgreSQL."""

import asyncio
import random

import pytest

from dragoman.config.settings import DAY, Limits
from dragoman.engine.live import LiveTask
from dragoman.errors import ConfigError
from dragoman.ids import now
from dragoman.store import retention, schema
from dragoman.store import store as store_module
from dragoman.store.changes import Claim, LostRaceError
from dragoman.store.committer import LeaseLostError
from dragoman.store.database import Statement, UnavailableError
from dragoman.store.store import Store
from dragoman.v1 import ir_pb2 as ir
from tests.store.records import change, moved, new_task

FOR_A_DAY = DAY * 1_000_000


async def keep(store, *tasks):
    await asyncio.gather(*(store.save(change(task)) for task in tasks))
    return [task.task.id for task in tasks]


async def found(store, ids):
    return [stored.row.id for stored in await store.load(ids)]


def count(store, **filters):
    return store.count("", ir.ListTasksRequest(agent="lab", **filters))


async def test_a_task_comes_back_as_it_was_after_reopening(location):
    store, live = await Store.open(location), new_task(text="é\0" * 1000)
    for state in (ir.STATE_WORKING, ir.STATE_INPUT_REQUIRED):
        store.save(change(moved(live, state)))  # nobody waits, and closing writes it
    await store.close()

    store = await Store.open(location)
    [stored], [tail] = await store.load([live.task.id, "none"]), await store.load([live.task.id], after=2)
    await store.close()
    assert (LiveTask.restore(stored).task, stored.row.event_count, tail.log) == (live.task, 3, live.log[2:])


@pytest.mark.parametrize(
    "filters", [{}, {"state": ir.STATE_FAILED}, {"context_id": "a"}, {"updated_since": 10}, {"context_id": "none"}]
)
async def test_pages_have_each_matching_task_once_and_newest_first(store, filters):
    pick = random.Random(1).choice
    tasks = [
        new_task(pick(range(1, 9)), pick(range(1, 20)), pick(["", "other"]), pick(["lab", "other"]), pick("ab"))
        for _ in range(400)
    ]
    await keep(store, *tasks)
    request = ir.ListTasksRequest(agent="lab", **filters)
    expected = [
        (live.task.status.time, live.task.id)
        for live in tasks
        if (live.owner, live.task.agent) == ("", "lab")
        and request.state in (0, live.state)
        and request.context_id in ("", live.task.context_id)
        and live.task.status.time >= request.updated_since
    ]
    listed = [(1 << 62, "")]
    while page := await store.page("", request, listed[-1], 7):
        listed += map(tuple, page)
    assert listed[1:] == sorted(expected, reverse=True)
    assert await count(store, **filters) == len(expected)


async def test_counts_follow_a_task_through_its_states_within_one_commit(store):
    live = new_task()
    states = ir.STATE_WORKING, ir.STATE_WORKING, ir.STATE_COMPLETED
    await asyncio.gather(store.save(change(live)), *(store.save(change(moved(live, state))) for state in states))
    assert [await count(store, state=state) for state in range(6)] == [1, 0, 0, 0, 0, 1]


async def test_a_threads_tasks_are_in_order_and_apart_from_other_owners(store):
    second, first, other = await keep(
        store, new_task(time=2, thread="t"), new_task(time=1, thread="t"), new_task(time=3, thread="t", owner="other")
    )
    assert [row.id for row in await store.thread("t", "lab", "")] == [first, second]
    assert [(await store.latest_in_thread("t", "lab", owner)).id for owner in ("", None)] == [second, other]


async def test_one_claimant_wins_and_the_losers_write_nothing(store):
    tasks = [new_task() for _ in range(5)]

    def claims(live):
        return [Claim(name, live.task.id, 1, "", now() + FOR_A_DAY) for name in (f"own {live.task.id}", "shared")]

    saves = [store.save(change(live, claims=claims(live))) for live in tasks]
    _, *losses = await asyncio.gather(*saves, return_exceptions=True)
    winner = tasks[0].task.id
    assert [(type(loss), loss.claim.task_id) for loss in losses] == [(LostRaceError, winner)] * 4
    assert await found(store, [live.task.id for live in tasks]) == [winner]
    assert await store.claim(f"own {tasks[1].task.id}") is None

    await store.write(claims(tasks[1])[1].release())
    assert (await store.claim("shared")).task_id == winner
    await store.write(claims(tasks[0])[1].release())
    assert await store.claim("shared") is None


async def test_an_expired_claim_is_free(store):
    for expiry in (now() - 1, now() + FOR_A_DAY):
        assert await store.claim("key") is None
        await store.save(change(live := new_task(), claims=[Claim("key", live.task.id, 1, "", expiry)]))
    assert (await store.claim("key")).task_id == live.task.id


async def test_a_task_is_taken_only_if_unheld_and_unchanged(store):
    [task_id], me = await keep(store, new_task(ir.STATE_WORKING)), store.committer.replica
    first, second, stale = [LiveTask.restore((await store.load([task_id]))[0]) for _ in range(3)]
    assert await store.orphans() == [task_id]
    await store.save(change(first, me, takes=True))
    assert await store.orphans() == []
    with pytest.raises(LostRaceError):
        await store.save(change(second, me, takes=True))
    await store.save(change(moved(first, ir.STATE_COMPLETED)))
    with pytest.raises(LostRaceError):
        await store.save(change(moved(stale, ir.STATE_CANCELED), me, takes=True))


async def test_a_bad_change_fails_alone(store):
    tasks = [new_task() for _ in range(9)]
    changes = [change(live) for live in tasks]
    changes[4].statements = [Statement("DELETE FROM no_such_table")]
    results = await asyncio.gather(*map(store.save, changes), return_exceptions=True)
    assert [isinstance(result, Exception) for result in results] == [index == 4 for index in range(9)]
    assert (await count(store), store.committer.failing) == (8, False)


async def test_an_outage_keeps_changes_in_order_and_bounds_the_wait(store, monkeypatch):
    async def fail(program):
        raise UnavailableError

    live = new_task()
    with monkeypatch.context() as outage:
        outage.setattr(store.database, "transact", fail)
        outage.setattr(store_module, "WAIT_SECONDS", 0.1)
        saves = [store.save(change(moved(live, state))) for state in (ir.STATE_WORKING, ir.STATE_COMPLETED)]
        with pytest.raises(UnavailableError):
            await store.write()
        assert (store.committer.failing, any(save.done() for save in saves)) == (True, False)
    await asyncio.gather(*saves)
    assert ((await store.load([live.task.id]))[0].log, store.committer.failing) == (live.log, False)


async def test_retention_takes_only_ended_tasks_past_their_time(store):
    long_ago = now() - 8 * FOR_A_DAY
    old = await keep(store, *(new_task(ir.STATE_COMPLETED, long_ago) for _ in range(450)))
    kept = await keep(store, new_task(ir.STATE_INPUT_REQUIRED, long_ago), new_task(ir.STATE_FAILED))
    assert await retention.prune(store, Limits())
    assert (await found(store, old + kept), await count(store)) == (kept, 2)
    assert (await store.database.fetch("SELECT count(*) FROM log"))[0][0] == 2


async def test_the_size_cap_takes_the_oldest_but_no_fresh_result(store, monkeypatch):
    monkeypatch.setattr(retention, "_AT_ONCE", 1)
    empty = await store.database.used_bytes()
    ids = await keep(store, *(new_task(ir.STATE_COMPLETED, now() - age * 10**8, text="x" * 10**6) for age in range(5)))
    assert 5_000_000 < await store.database.used_bytes() - empty < 5_200_000
    assert await retention.prune(store, Limits(store_bytes=empty + 3_500_000))
    assert await found(store, ids) == ids[:3]
    assert not await retention.prune(store, Limits(store_bytes=1))
    assert await found(store, ids) == ids[:1]


async def test_a_migration_runs_once_and_then_shuts_older_versions_out(location, monkeypatch):
    store = await Store.open(location)
    ids = await keep(store, new_task())
    await store.close()
    with monkeypatch.context() as newer:
        newer.setattr(schema, "MIGRATIONS", (*schema.MIGRATIONS, "ALTER TABLE tasks ADD COLUMN colour TEXT"))
        for _ in range(2):
            store = await Store.open(location)
            assert [row.id for row in await store.rows("colour IS NULL")] == ids
            await store.close()
    with pytest.raises(ConfigError, match="Upgrade Dragoman"):
        await Store.open(location)


async def test_a_commit_whose_answer_is_lost_is_not_made_twice(postgres, monkeypatch):
    store = await Store.open(postgres)
    transact, attempts = store.database.transact, []

    async def forgetful(program):
        await transact(program)
        attempts.append(program)
        if len(attempts) % 2:
            raise UnavailableError

    monkeypatch.setattr(store.database, "transact", forgetful)
    for number in (1, 2):  # a replica's first commit also makes its lease
        live = new_task()
        use = Statement("INSERT INTO usage VALUES (?, 1, 7) RETURNING used", (live.task.id,))
        claim = Claim(live.task.id, live.task.id, 1, "", now() + FOR_A_DAY)
        rows = await store.save(change(live, claims=[claim], statements=[use]))
        assert (rows[0][0], await count(store), len(attempts)) == (7, number, 2 * number)
    await store.close()


async def test_a_replica_that_was_taken_for_dead_writes_nothing_more(postgres):
    old, new = await asyncio.gather(Store.open(postgres), Store.open(postgres))
    live = new_task(ir.STATE_WORKING)
    await old.save(change(live, old.committer.replica))
    await new.keep_lease()
    assert await new.orphans() == []
    await new.write(Statement("UPDATE replicas SET expires_at = 0 WHERE id = ?", (old.committer.replica,)))
    new.committer.working_since -= 60
    await new.keep_lease()
    assert await new.orphans() == [live.task.id]

    with pytest.raises(LeaseLostError):
        await old.save(change(moved(live, ir.STATE_COMPLETED)))
    assert (await new.load([live.task.id]))[0].row.state == ir.STATE_WORKING
    assert await found(new, fresh := await keep(old, new_task())) == fresh  # it goes on under a new name
    await asyncio.gather(old.close(), new.close())
