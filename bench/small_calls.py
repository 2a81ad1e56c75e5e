"""Small calls: beside the peers, on every route, under contracts and on PostgreSQL."""

import json
import os
import time
from contextlib import ExitStack
from copy import copy
from functools import partial
from itertools import chain
from statistics import median, quantiles

from bench import calls, load
from bench.lab import prose
from bench.report import duration, mebibytes, ratio, table, targets

_MAIN_FRONTS = ("ACP", "A2A")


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
    with ExitStack() as stack:
        rivals = {}
        for name in ("nginx", "aiohttp relay", "ContextForge", "LiteLLM"):
            server = stack.enter_context(lab.peer(name))
            rivals[name] = server, server.a2a({"text": lab.text})
        for front in _MAIN_FRONTS:
            rivals[front] = stack.enter_context(lab.dragoman()), calls.fronts(lab.text)[front]
        time.sleep(1)
        servers = {name: server for name, (server, _) in rivals.items()}
        memory = {name: server.memory() for name, server in servers.items()}
        alone = dict(zip(rivals, lab.in_turn(lambda rival: load.rate(lab, *rival, 1), rivals.values()), strict=True))
        loaded = dict(zip(rivals, lab.in_turn(lambda rival: load.rate(lab, *rival), rivals.values()), strict=True))
        rates = {name: [rate.per_second for rate in found] for name, found in loaded.items()}
        latencies = {name: [rate.median for rate in found] for name, found in alone.items()}
        paced = (*_MAIN_FRONTS, "aiohttp relay")  # the relay shows how much of a tail is the machine's
        *spreads, floor = lab.in_turn(lambda name: load.paced(lab, *rivals[name], median(rates[name]) / 2), paced)

    head = ["", "req/s, 64 connections", "CPU per call", "Median, 1 connection", "Idle memory", "Start"]
    rows = [
        [
            f"**Dragoman, {name} to A2A**" if name in _MAIN_FRONTS else name,
            f"{median(rates[name]):,.0f}",
            duration(median(rate.cpu_per_call for rate in loaded[name])),
            duration(median(latencies[name])),
            mebibytes(memory[name]),
            duration(server.start_seconds),
        ]
        for name, server in servers.items()
    ]
    table("Beside the peers", head, rows)

    fsync, rows = _fsync_seconds(lab), []
    for front, spread in zip(_MAIN_FRONTS, spreads, strict=True):
        times = ratio(rates[front], rates["LiteLLM"])
        quicker = ratio(latencies["LiteLLM"], [latency - fsync for latency in latencies[front]])
        rows += [
            (f"{front} to A2A, req/s", f"{times:.1f} times LiteLLM's", "25", times >= 25),
            (f"Its median, less an fsync of {duration(fsync)}", f"1/{quicker:.1f} of LiteLLM's", "1/8", quicker >= 8),
            _tail("Its p99 at half that rate", spread),
        ]
    smaller, sooner = memory["LiteLLM"] / memory["A2A"], servers["LiteLLM"].start_seconds / servers["A2A"].start_seconds
    rows += [
        _tail("For comparison, the relay's p99 at half its rate", floor),
        ("Idle memory", f"1/{smaller:.1f} of LiteLLM's", "1/4", smaller >= 4),
        ("Start to ready", f"1/{sooner:.1f} of LiteLLM's", "1/6", sooner >= 6),
    ]
    targets("Against LiteLLM", rows)


def _tail(name, rounds):
    percentiles = quantiles(chain(*rounds), n=100)
    p50, p99 = percentiles[49], percentiles[98]
    return name, f"{duration(p99)}, {p99 / p50:.1f} times the median", "4", p99 <= 4 * p50


def routes(lab):
    """Every front with every back."""
    names, columns = list(lab.backs), []
    with lab.peer("LiteLLM") as litellm:
        yardstick = partial(load.rate, lab, litellm, litellm.a2a({"text": lab.text}))
        after = yardstick()
        for back in names:
            sent = [calls.for_back(front, back, lab.text) for front in names]
            with lab.dragoman(back, grpc=True) as server:
                rates = [load.rate(lab, server, call) for call in sent]
            before, after = after, yardstick()
            columns.append(column := [])
            for call, rate in zip(sent, rates, strict=True):
                times = 2 * rate.per_second / (before.per_second + after.per_second)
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

    lab = copy(lab)
    lab.seconds, lab.rounds = 1, 10 * lab.rounds  # a difference of a few percent takes many short turns to show
    with ExitStack() as stack:
        servers = []
        for name in ("", "Plain", "Ruled"):
            contract = f'input = "bench.shop.{name}.v1"' if name else ""
            config = lab.folder / f"contract{name}.toml"
            config.write_text(f'[agents.stub]\nurl = "{lab.backs["A2A"]}"\n{contract}')
            gateway = lab.dragoman("A2A", "--config", config, "--registry", lab.folder / "registry")
            servers.append(stack.enter_context(gateway))
        call = calls.a2a({"data": payload})
        bare, plain, ruled = lab.in_turn(lambda server: load.rate(lab, server, call).cpu_per_call, servers)
    schema, each = ratio(plain, bare) - 1, (ratio(ruled, bare) - ratio(plain, bare)) / len(rules)
    rows = [
        (f"A schema, on a call of {duration(median(bare))} CPU", f"{schema:+.1%}", "15%", schema < 0.15),
        (f"Each of {len(rules)} assertions", f"{each:+.1%}", "5%", each < 0.05),
    ]
    targets("Contracts on a 1 KB payload", rows)


def postgresql(lab):
    """The same calls with the store on PostgreSQL, and what the database spends on them."""
    with lab.dragoman() as local, lab.postgresql() as (url, postmaster), lab.dragoman(store=url) as shared:
        call = calls.fronts(lab.text)["ACP"]
        on_file, on_server = lab.in_turn(lambda server: load.rate(lab, server, call), (local, shared))
        rows = []
        for name, sent in ("waits", call), ("streams", calls.acp({"content": lab.text}, mode="stream")):
            for connections in (64, 1):
                load.rate(lab, shared, sent, connections)
                before, gateway_before = _cpu_of_children(postmaster), shared.cpu_seconds()
                rate = load.rate(lab, shared, sent, connections)
                share = (_cpu_of_children(postmaster) - before) / (shared.cpu_seconds() - gateway_before)
                costs = map(duration, (rate.cpu_per_call, rate.cpu_per_call * share))
                rows.append([f"{name.capitalize()}, {connections} at a time", f"{rate.per_second:,.0f}", *costs])
    table("On PostgreSQL, ACP to A2A", ["Caller", "req/s", "Gateway's CPU per call", "Database's CPU per call"], rows)
    share = ratio([rate.cpu_per_call for rate in on_file], [rate.cpu_per_call for rate in on_server])
    targets("PostgreSQL", [("Calls per CPU second of the gateway", f"{share:.0%} of SQLite's", "60%", share >= 0.6)])


def _cpu_of_children(process):
    return sum(sum(child.cpu_times()[:2]) for child in process.children())
