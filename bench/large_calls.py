"""Long streams, long threads, large payloads and many open streams."""

import base64
import json
import multiprocessing
import operator
import os
import random
import resource
import socket
import time
import uuid
from contextlib import ExitStack
from functools import partial
from statistics import median

from bench import calls, load
from bench.lab import prose
from bench.report import duration, ratio, targets


def _streaming(text):
    return {
        "ACP": calls.acp({"content": text}, mode="stream"),
        "A2A": calls.a2a({"text": text}, "SendStreamingMessage"),
    }


def _cpu_per_chunk(server, front, chunks):
    caller, call, repeats = load.Caller(server), _streaming(f"chunks {chunks}")[front], 100_000 // chunks
    before = server.cpu_seconds()
    for _ in range(repeats):
        answer = caller.send(call)[1]
        if (
            answer.count(b'"message.part"' if front == "ACP" else b'"token "') != chunks
            or b"completed" not in answer.lower()
        ):
            raise RuntimeError(f"A wrong stream: {answer[-500:]!r}")
    return (server.cpu_seconds() - before) / (chunks * repeats)


def _turn_seconds(lab, server, turns):
    caller, total, threads = load.Caller(server), 0, 1000 // turns
    for _ in range(threads):
        call = calls.acp({"content": lab.text}, session_id=str(uuid.uuid4()))
        total += sum(caller.timed(call, lab.mark) for _ in range(turns))
    return total / (turns * threads)


def streams(lab):
    """Events in bulk, and whether long streams and threads cost more for each step."""
    rows = []
    with lab.dragoman() as server, lab.peer("aiohttp relay") as relay:
        for front in ("ACP", "A2A"):
            measures = [lambda: load.rate(lab, relay, relay.a2a({"text": lab.text})).cpu_per_call]
            measures += [partial(_cpu_per_chunk, server, front, chunks) for chunks in (10_000, 100_000)]
            relayed, short, long = lab.in_turn(operator.call, measures)
            cheaper, growth = ratio(relayed, short), ratio(long, short)
            share = f"{duration(median(short))}, 1/{cheaper:.1f} of the relay's per call"
            rows += [
                (f"CPU per event, to an {front} caller", share, "1/10", cheaper >= 10),
                ("The same in 100,000 chunks", f"{growth:.2f} times that in 10,000", "1.5", growth <= 1.5),
            ]
        growth = ratio(*lab.in_turn(partial(_turn_seconds, lab, server), (1000, 100)))
    rows.append(("A turn, in a thread of 1,000", f"{growth:.2f} times that in 100", "1.5", growth <= 1.5))
    targets("Streams and threads", rows)


def _nested(size):
    def node(depth):
        children = [node(depth - 1) for _ in range(3)] if depth else []
        return {"name": prose(12), "count": random.randrange(10**6), "score": random.random(), "children": children}

    return [node(4) for _ in range(size // len(json.dumps(node(4))))]


def _payload_calls(kind, size, server):
    """The same payload from an A2A caller and from an ACP caller."""
    if kind == "download":
        return server.a2a({"text": f"download {size}"}), calls.acp({"content": f"download {size}"})
    if kind == "upload":
        text = base64.b64encode(os.urandom(size)).decode()
        part = {"content": text, "content_encoding": "base64", "content_type": "application/pdf"}
        return server.a2a({"raw": text, "mediaType": "application/pdf"}), calls.acp(part)
    data = _nested(size)
    return server.a2a({"data": data}), calls.acp({"content": json.dumps(data), "content_type": "application/json"})


def _median_seconds(server, call, mark):
    caller = load.Caller(server)
    return median(caller.timed(call, mark) for _ in range(7))


def _slower_seconds(mark, rival):
    server, sent = rival
    return max(_median_seconds(server, call, mark) for call in sent)


def _longest_wait(lab, server, mark, large):
    """The slowest small call while another process sends large ones."""
    other = multiprocessing.get_context("fork").Process(target=_median_seconds, args=(server, large, mark))
    other.start()
    caller, small, longest = load.Caller(server), calls.fronts(lab.text)["ACP"], 0
    while other.is_alive():
        longest = max(longest, caller.timed(small, lab.mark))
    if other.exitcode:
        raise RuntimeError("The large calls failed")
    return longest


def payloads(lab):
    """A 10 MB file each way, and 1 MB of nested JSON."""
    rows = []
    kinds = {"upload": "10 MB file, to the agent", "download": "10 MB file, from the agent", "json": "1 MB of JSON"}
    with lab.dragoman() as server, lab.peer("aiohttp relay") as relay:
        for kind, name in kinds.items():
            size, mark = 10**6 if kind == "json" else 10**7, "f.bin" if kind == "download" else lab.mark
            large, small = _payload_calls(kind, size, server), _payload_calls(kind, size // 10, server)
            rivals = [(server, large), (server, small), (relay, _payload_calls(kind, size, relay)[:1])]
            full, tenth, relayed = lab.in_turn(partial(_slower_seconds, mark), rivals)
            seconds, times, growth = duration(median(full)), ratio(full, relayed), ratio(full, tenth)
            wait = max(map(median, lab.in_turn(partial(_longest_wait, lab, server, mark), large)))
            if kind != "json":
                rows.append((name, f"{seconds}, {times:.1f} times the relay's", "5", times <= 5))
            linear = f"{seconds}, {growth:.1f} times a tenth of the size", "linear (15)", growth <= 15
            rows.append((name if kind == "json" else "Its growth", *linear))
            rows.append(("Slowest small call beside it", duration(wait), "50 ms", wait < 0.05))
    targets("Large payloads (the slower of an ACP and an A2A caller)", rows)


def idle(lab):
    """Memory for open streams in which nothing happens."""
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (files, files))
    count = min(10_000, files // 2 - 100)  # the gateway has two sockets for each
    request = load.request_bytes(_streaming("hold")["ACP"])
    with lab.dragoman() as server, ExitStack() as stack:
        before = server.memory()
        for _ in range(count // 100):
            some = [stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 30)) for _ in range(100)]
            for connection in some:
                connection.sendall(request)
            for connection in some:
                seen = b""
                while b"run.in-progress" not in seen:
                    seen += connection.recv(65536) or b"run.failed"
                    if b"run.failed" in seen or b'"code"' in seen:
                        raise RuntimeError(f"A stream did not open: {seen[-500:]!r}")
        time.sleep(2)
        each = (server.memory() - before) / count / 1024
    targets("Idle streams", [(f"Memory for each of {count:,}", f"{each:.1f} KiB", "60 KiB", each <= 60)])
