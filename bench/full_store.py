"""Reading from a store that holds a million tasks, and the command line's start."""

import asyncio
import json
import subprocess
import sys
import time
from statistics import median

from bench import calls, load
from bench.lab import KEY
from bench.report import duration, targets
from dragoman.engine.fold import replay
from dragoman.engine.live import LiveTask
from dragoman.ids import new_id, now
from dragoman.store.store import Store
from dragoman.v1 import ir_pb2 as ir
from dragoman.v1.record_pb2 import Route

# What the console asks for before it can draw its first page
_CONSOLE = ["/console", "/api/v1/agents", "/api/v1/traffic", "/api/v1/calls", "/api/v1/tasks"]


async def _fill(path, model_id, count):
    """Stores copies of one real task, and returns the ids of a thousand that are spread among them."""
    store, ids = await Store.open(str(path)), []
    [(row, log)] = await store.load([model_id])
    opening = ir.Event.FromString(log[0])
    for number in range(count):
        opening.task.id, opening.task.context_id, opening.task.created_at = new_id(), new_id(), now()
        copied = [opening.SerializeToString(), *log[1:]]
        live = LiveTask(replay(copied), copied, Route.FromString(row.route), row.owner, row.front, row.caller)
        live.task.status.time = now()
        saved = store.save(live.change(holder=None))
        if number % (count // 1000) == 0:
            ids.append(live.task.id)
            await saved
    await store.close()
    return ids


def _read_times(lab, count):
    path = lab.folder / f"{count}.db"
    with lab.dragoman(store=path) as server:
        model = json.loads(load.Caller(server).send(calls.fronts(lab.text)["ACP"])[1])["run_id"]
    ids = asyncio.run(_fill(path, model, count))
    with lab.dragoman(store=path) as server:
        caller, admin = load.Caller(server), {"Authorization": f"Bearer {KEY}"}
        console = sum(
            caller.timed(calls.Call(page, b"", admin), "" if "tasks" not in page else "stub") for page in _CONSOLE
        )
        get = median(caller.timed(calls.Call(f"/runs/{task_id}", b""), lab.mark) for task_id in ids)
        listing = calls.Call("/a2a/stub/tasks", b"", calls.V1)
        return get, median(caller.timed(listing, f'"totalSize":{count + 1}') for _ in range(200)), console


def _help_seconds():
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "dragoman", "--help"], check=True, capture_output=True)
    return time.perf_counter() - began


def store(lab):
    """Get, list and the console with 1,000,000 tasks; `dragoman --help`."""
    few, many = _read_times(lab, 1000), _read_times(lab, 1_000_000)
    rows = [
        (name, f"{duration(large)}, {large / small:.2f} times that with 1,000", "2", large <= 2 * small)
        for name, small, large in zip(("Get", "List"), few, many, strict=False)
    ]
    usage = median(_help_seconds() for _ in range(5))
    size = (lab.folder / "1000000.db").stat().st_size
    rows += [
        ("The requests of the console's first page", duration(many[2]), "0.3 s", many[2] <= 0.3),
        ("`dragoman --help`", duration(usage), "0.3 s", usage <= 0.3),
    ]
    targets(f"With 1,000,000 stored tasks ({size / 1e9:.2f} GB)", rows)
