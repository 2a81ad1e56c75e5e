import asyncio

import pytest
from msgspec import structs

from dragoman.admin import overview
from dragoman.call import Call
from dragoman.store.database import UnavailableError
from dragoman.store.store import Store
from dragoman.telemetry.record import record_of
from dragoman.telemetry.traffic import MOST_ROWS, OTHERS, Traffic

CALL = record_of(Call("acp", "send", {}))


@pytest.fixture(params=["sqlite", "postgresql"])
async def database(request, tmp_path):
    location = request.getfixturevalue("postgres") if request.param == "postgresql" else str(tmp_path / "store.db")
    store = await Store.open(location)
    yield store.database
    await store.close()


async def test_replicas_add_to_the_same_sums(database):
    replicas = [Traffic(database), Traffic(database)]
    for replica, durations in zip(replicas, [range(1, 101, 2), range(2, 101, 2)], strict=True):
        replica.count([structs.replace(CALL, duration_us=ms * 1000) for ms in durations])
    replicas[0].count([structs.replace(CALL, outcome="run_failed", duration_us=50_000)])
    await asyncio.gather(*(replica.save() for replica in replicas))
    [row] = (await overview.traffic(database)).traffic
    total = (await overview.recent_calls(database, 5)).total
    assert (row.calls, row.errors) == (total.calls, total.errors) == (101, 1)
    assert (total.p50_ms, total.p95_ms) == pytest.approx((50, 95), rel=0.1)


async def test_a_crowd_of_callers_is_bounded_and_hides_nobody_of_another_protocol(database):
    traffic = Traffic(database)
    traffic.count([structs.replace(CALL, caller="nightly")])
    for wave in range(3):
        traffic.count([structs.replace(CALL, caller=f"{wave}-{n}", front="mcp") for n in range(MOST_ROWS + 200)])
        await traffic.save()
    await traffic.tidy()
    rows = (await overview.traffic(database)).traffic
    assert len(rows) == MOST_ROWS + 2
    assert {"nightly", OTHERS} <= {row.caller for row in rows}
    assert sum(row.calls for row in rows) == 1 + 3 * (MOST_ROWS + 200)


async def test_who_called_outlasts_a_failing_store(database, monkeypatch):
    async def fail(program):
        raise UnavailableError

    traffic = Traffic(database)
    traffic.count([CALL])
    with monkeypatch.context() as patch, pytest.raises(UnavailableError):
        patch.setattr(database, "transact", fail)
        await traffic.save()
    await traffic.save()
    assert [row.calls for row in (await overview.traffic(database)).traffic] == [1]
