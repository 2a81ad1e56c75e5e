import pytest

from dragoman.admin import search
from dragoman.admin.search import Search, find_tasks
from dragoman.store.changes import TASK_COLUMNS, TaskRow
from dragoman.store.database import insert_many
from dragoman.store.store import Store

ROWS = [
    TaskRow(
        id=f"task-{n:03}",
        owner="",
        agent="rare" if n == 3 else "common",
        context_id=f"thread-{n % 7}",
        front=("acp", "mcp", "acp", "a2a-1.0", "a2a-0.3")[n // 2 % 5],
        caller=f"caller '{n % 3}",
        created_at=1000 + n,
        state=(5, 6, 3)[n % 5 % 3],
        updated_at=1000 + (n // 4 if n < 60 else 15),  # ties, and more of one than a page looks through
        event_count=1,
        holder=None,
        awaits_caller=0,
        route=b"",
    )
    for n in range(90)
]


@pytest.fixture(params=["sqlite", "postgresql"])
async def store(request, tmp_path, monkeypatch):
    monkeypatch.setattr(search, "WINDOW", 10)
    location = request.getfixturevalue("postgres") if request.param == "postgresql" else str(tmp_path / "store.db")
    store = await Store.open(location)
    await store.database.transact(lambda: insert_many(f"INSERT INTO tasks ({TASK_COLUMNS})", ROWS))
    yield store
    await store.close()


async def pages(store, **query):
    found = [await find_tasks(store, Search(page_size=4, **query))]
    while token := found[-1].next_page_token:
        found.append(await find_tasks(store, Search(page_size=4, page_token=token, **query)))
    return [[task.id for task in page.tasks] for page in found]


async def test_paging_gives_every_match_once_and_newest_first(store):
    newest_first = sorted(ROWS, key=lambda row: (row.updated_at, row.id), reverse=True)
    for query, matches in [
        ({}, lambda row: True),
        ({"id": "task-001"}, lambda row: row.id == "task-001"),
        ({"thread": "thread-2"}, lambda row: row.context_id == "thread-2"),
        ({"agent": "rare"}, lambda row: row.agent == "rare"),
        ({"state": "failed"}, lambda row: row.state == 6),
        ({"state": "input-required", "front": "acp"}, lambda row: (row.state, row.front) == (3, "acp")),
        ({"caller": "caller '1", "front": "mcp"}, lambda row: (row.caller, row.front) == ("caller '1", "mcp")),
        ({"front": "ACP"}, lambda row: row.front == "acp"),
        ({"front": "a2a"}, lambda row: row.front in ("a2a-1.0", "a2a-0.3")),
        ({"front": "a2a-0.3"}, lambda row: row.front == "a2a-0.3"),
        ({"caller": "\0"}, lambda row: False),
    ]:
        found = [task_id for page in await pages(store, **query) for task_id in page]
        assert found == [row.id for row in newest_first if matches(row)], query


async def test_a_page_looks_only_so_far_unless_an_index_leads_to_the_match(store):
    assert (await pages(store, agent="rare"))[0] == []
    assert await pages(store, id="task-003") == [["task-003"]]


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
async def test_every_search_walks_an_index(store, monkeypatch):
    fetch, plans = store.database.fetch, []

    async def explained(sql, *args):
        plans.extend(row[3] for row in await fetch(f"EXPLAIN QUERY PLAN {sql}", *args))
        return await fetch(sql, *args)

    monkeypatch.setattr(store.database, "fetch", explained)
    for query, index in [
        ({"agent": "rare", "state": "failed"}, "tasks_by_time"),
        ({"state": "working"}, "open_tasks (state=? AND updated_at"),
        ({"thread": "thread-1", "state": "working"}, "tasks_by_thread"),
        ({"id": "task-001"}, "(id=?)"),
    ]:
        plans.clear()
        await find_tasks(store, Search(**query))
        steps = [plan for plan in plans if "B-TREE" not in plan]
        assert steps and all(step.startswith("SEARCH") and index in step for step in steps), plans
