"""Finds tasks, whoever's they are, in a time that does not grow with the store."""

from typing import Annotated

from msgspec import Meta, Struct

from dragoman.admin import shapes, views
from dragoman.engine.access import is_id
from dragoman.errors import refusal
from dragoman.lifecycle import ENDED, state_name
from dragoman.store.store import Store
from dragoman.v1 import ir_pb2 as ir

WINDOW = 10_000  # tasks that one page looks through, where no index leads to the matches

_STATES = {state_name(state): state for state in ir.State.values()}


class Search(Struct, forbid_unknown_fields=True):
    id: str = ""
    thread: str = ""
    agent: str = ""
    state: shapes.State | None = None
    caller: str = ""
    front: str = ""
    page_size: Annotated[int, Meta(ge=1, le=200)] = 50
    page_token: str = ""


async def find_tasks(store: Store, search: Search) -> shapes.TaskPage:
    texts = {"id": search.id, "context_id": search.thread, "agent": search.agent}
    texts |= {"caller": search.caller, "front": search.front.lower()}
    if not all(is_id(text) for text in texts.values() if text):
        return shapes.TaskPage([], "")
    before = _read_token(search.page_token)
    columns = {"front": "substr(front, 1, 3)"} if texts["front"] == "a2a" else {}  # of either version
    conditions = [f"{columns.get(column, column)} = ?" for column, text in texts.items() if text]
    if search.state:
        conditions.append(f"state = {_STATES[search.state]}")
    time, oldest = "updated_at", 0
    if search.id or search.thread:
        time = "updated_at + 0"  # keeps the planner from the index of times
    elif search.state and _STATES[search.state] not in ENDED:
        oldest = await _window_start(store, before[0], f"state < 5 AND {conditions[-1]}")
        conditions.append("state < 5")  # lets it use the index of open tasks
    elif conditions:
        oldest = await _window_start(store, before[0], "1 = 1")
    conditions += [f"{time} BETWEEN ? AND ?", f"({time} < ? OR id < ?)"]
    rows = await store.rows(
        f"{' AND '.join(conditions)} ORDER BY {time} DESC, id DESC LIMIT ?",
        *filter(None, texts.values()),
        *(oldest, before[0], *before, search.page_size + 1),
    )
    page = rows[: search.page_size]
    token = f"{page[-1].updated_at}_{page[-1].id}" if len(rows) > len(page) else f"{oldest}_" if oldest else ""
    return shapes.TaskPage(list(map(views.summary, page)), token)


async def _window_start(store: Store, end: int, condition: str) -> int:
    sql = f"SELECT updated_at FROM tasks WHERE {condition} AND updated_at < ? ORDER BY updated_at DESC LIMIT 1 OFFSET ?"
    rows = await store.database.fetch(sql, end, WINDOW)
    return int(rows[0][0]) if rows else 0


def _read_token(token: str) -> tuple[int, str]:
    if not token:
        return 1 << 62, ""
    time, _, task_id = token.partition("_")
    if not (time.isascii() and time.isdigit() and len(time) < 19 and is_id(token)):
        raise refusal("invalid_request", "page_token: it is not one that this gateway gave out.")
    return int(time), task_id
