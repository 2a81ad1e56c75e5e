"""Small calls: beside the peers, on every route, under contracts and on PostgreSQL."""

import json
import os
import time
from dataclasses import dataclass
from functools import cache
from statistics import median

from bench import calls, load
from bench.lab import prose
from bench.report import duration, mebibytes, table, targets


@dataclass
class Figures:
    start: float
    idle_memory: int
    alone: load.Rate
    loaded: load.Rate


def _figures(lab, server, call):
    time.sleep(1)
    memory = server.memory()
    return Figures(server.start_seconds, memory, load.rate(lab, server, call, 1), load.rate(lab, server, call))


@cache
def peer_figures(lab, name):
    with lab.peer(name) as server:
        return _figures(lab, server, server.a2a({"text": lab.text}))


def _fsync_seconds(lab):
    """One write and sync of a page, as a commit does it."""
    times = []
    with open(lab.folder / "fsync", "wb", buffering=0) as file:
        file.write(bytes(4096 * 500))
        os.fsync(file)
        file.seek(0)
        for _ in range(500):
            file.write(os.urandom(4096))
            began = time.perf_counter()
            os.fdatasync(file)
            times.append(time.perf_counter() - began)
    return median(times)


def peers(lab):
    """The main routes beside nginx, a bare relay, LiteLLM and ContextForge."""
    found = {name: peer_figures(lab, name) for name in ("nginx", "aiohttp relay", "ContextForge", "LiteLLM")}
    litellm, fsync, rows = found["LiteLLM"], _fsync_seconds(lab), []
    for front in ("ACP", "A2A"):
        with lab.dragoman() as server:
            call = calls.fronts(lab.text)[front]
            ours = found[f"**Dragoman, {front} to A2A**"] = _figures(lab, server, call)
            spread = load.paced(lab, server, call, ours.loaded.per_second / 2, lab.seconds)
        times = ours.loaded.per_second / litellm.loaded.per_second
        share = (ours.alone.median - fsync) / litellm.alone.median
        p50, p99 = spread[len(spread) // 2], spread[len(spread) * 99 // 100]
        rows += [
            (f"{front} to A2A, req/s", f"{times:.1f} times LiteLLM's", "25", times >= 25),
            (
                f"Its median, less an fsync of {duration(fsync)}",
                f"1/{1 / share:.1f} of LiteLLM's",
                "1/8",
                share <= 1 / 8,
            ),
            ("Its p99 at half that rate", f"{duration(p99)}, {p99 / p50:.1f} times the median", "4", p99 <= 4 * p50),
        ]
    memory, start = litellm.idle_memory / ours.idle_memory, litellm.start / ours.start
    rows += [
        ("Idle memory", f"1/{memory:.1f} of LiteLLM's", "1/4", memory >= 4),
        ("Start to ready", f"1/{start:.1f} of LiteLLM's", "1/6", start >= 6),
    ]
    head = ["", "req/s, 64 connections", "CPU per call", "Median, 1 connection", "Idle memory", "Start"]
    table("Beside the peers", head, [[name, *_cells(figures)] for name, figures in found.items()])
    targets("Against LiteLLM", rows)


def _cells(figures):
    loaded = figures.loaded
    times = map(duration, (loaded.cpu_per_call, figures.alone.median))
    return f"{loaded.per_second:,.0f}", *times, mebibytes(figures.idle_memory), duration(figures.start)


def routes(lab):
    """Every front with every back."""
    litellm, names, columns = peer_figures(lab, "LiteLLM").loaded.per_second, list(lab.backs), []
    for back in names:
        columns.append(column := [])
        with lab.dragoman(back, grpc=True) as server:
            for front in names:
                call = calls.for_back(front, back, lab.text)
                times = load.rate(lab, server, call, seconds=max(lab.seconds // 3, 1)).per_second / litellm
                target = 8 if call.grpc or back.endswith(("gRPC", "Bridge")) else 15
                column.append(f"{times:.1f}" if times >= target else f"**{times:.1f}**")
    title = "Every route, in times LiteLLM's req/s (bold is under the target: 15, or 8 with gRPC on a side)"
    table(title, ["Caller \\ agent", *names], zip(names, *columns, strict=True))


def contracts(lab):
    """What a schema and its assertions add to a call with a 1 KB payload."""
    lines = [{"sku": f"SKU-{n}", "quantity": n + 1, "price": n + 0.99, "note": prose(50)} for n in range(8)]
    payload = {"customer": "C-17", "currency": "EUR", "total": 99.5, "due": "2027-03-01", "lines": lines}
    line = {"type": "object", "required": ["sku", "quantity"], "additionalProperties": False}
    line["properties"] = {"sku": {"pattern": "^SKU-"}, "quantity": {"minimum": 1}, "price": {"type": "number"}}
    line["properties"]["note"] = {"type": "string", "maxLength": 200}
    fields = {"customer": {"type": "string"}, "due": {"format": "date"}, "lines": {"type": "array", "items": line}}
    rules = ["payload.total > 0.0", "size(payload.lines) > 0", "payload.currency in ['EUR', 'USD']"]
    rules += ["payload.customer.startsWith('C-')", "payload.lines.all(line, line.quantity < 100)"]
    for name in ("Plain", "Ruled"):
        (folder := lab.folder / "registry/stypes/bench/shop" / name / "v1").mkdir(parents=True)
        (folder / "schema.json").write_text(json.dumps({"type": "object", "properties": fields}))
    assertions = [{"id": f"rule-{n}", "expression": rule, "message": rule} for n, rule in enumerate(rules)]
    (folder / "assertions.json").write_text(json.dumps({"assertions": assertions}))

    costs = {"": [], "Plain": [], "Ruled": []}
    for _ in range(3):  # in turn, since the differences are smaller than a machine's drift
        for name, found in costs.items():
            contract = f'input = "bench.shop.{name}.v1"' if name else ""
            (config := lab.folder / "contract.toml").write_text(
                f'[agents.stub]\nurl = "{lab.backs["A2A"]}"\n{contract}'
            )
            with lab.dragoman("A2A", "--config", config, "--registry", lab.folder / "registry") as server:
                found.append(load.rate(lab, server, server.a2a({"data": payload})).cpu_per_call)
    bare, plain, ruled = map(median, costs.values())
    schema, each = plain / bare - 1, (ruled - plain) / bare / len(rules)
    rows = [
        (f"A schema, on a call of {duration(bare)} CPU", f"{schema:+.1%}", "15%", schema < 0.15),
        (f"Each of {len(rules)} assertions", f"{each:+.1%}", "5%", each < 0.05),
    ]
    targets("Contracts on a 1 KB payload", rows)


def postgresql(lab):
    """The same calls with the store on PostgreSQL."""
    call = calls.fronts(lab.text)["ACP"]
    with lab.dragoman() as server:
        sqlite = load.rate(lab, server, call)
    with lab.postgresql() as (url, postmaster), lab.dragoman(store=url) as server:
        shared = load.rate(lab, server, call)
        before = _cpu_of_children(postmaster)
        again = load.rate(lab, server, call)
        database = (_cpu_of_children(postmaster) - before) / (again.per_second * (lab.seconds + 1))
    share = sqlite.cpu_per_call / shared.cpu_per_call
    rows = [
        ["SQLite", f"{sqlite.per_second:,.0f}", duration(sqlite.cpu_per_call), ""],
        ["PostgreSQL", f"{shared.per_second:,.0f}", duration(shared.cpu_per_call), duration(database)],
    ]
    table("The two stores, ACP to A2A", ["", "req/s", "Gateway's CPU per call", "Database's CPU per call"], rows)
    targets("PostgreSQL", [("Calls per CPU second of the gateway", f"{share:.0%} of SQLite's", "60%", share >= 0.6)])


def _cpu_of_children(process):
    return sum(sum(child.cpu_times()[:2]) for child in process.children())
