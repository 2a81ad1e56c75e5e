"""Ways to send calls. Each checks every answer, and raises if one is wrong."""

import asyncio
import random
import subprocess
import time
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

import uvloop

from bench import http2


@dataclass
class Rate:
    per_second: float
    cpu_per_call: float
    median: float | None


def rate(lab, server, call, connections=64):
    """Calls as fast as they are answered, after a second's warm-up if the server has not had this call yet."""
    send = _grpc if call.grpc else _wrk
    if call not in server.warmed:
        server.warmed.append(call)
        send(lab, server, call, connections, 1)
        server.wait_until_idle()
    began = server.cpu_seconds()
    count, elapsed, median = send(lab, server, call, connections, lab.seconds)
    ended = server.cpu_seconds()
    server.wait_until_idle()
    # To leave out the calls in flight at the end would wrong a slow server, so they count, with the time they took.
    count, drained = count + connections, server.cpu_seconds()
    return Rate(count / (elapsed + drained - ended), (drained - began) / count, median)


def _wrk(lab, server, call, connections, seconds):
    (body := lab.folder / "body").write_bytes(call.body)
    command = [
        "wrk",
        "-t1",
        f"-c{connections}",
        f"-d{seconds}",
        "--timeout=30",
        "-s",
        Path(__file__).parent / "check.lua",
    ]
    command += [f"-H{name}: {value}" for name, value in call.headers.items()]
    command += [f"http://127.0.0.1:{server.port}{call.path}", "--", body, lab.mark]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    count, elapsed, median, wrong = map(float, output.splitlines()[-1].split())
    if wrong:
        raise RuntimeError(f"{wrong:.0f} of {count:.0f} answers were wrong: {Caller(server).send(call)[1][:500]!r}")
    return count, elapsed, median


class _GrpcLoad(http2.Connection):
    is_client = True

    def __init__(self, call, mark):
        headers = {
            ":method": "POST",
            ":scheme": "http",
            ":path": call.path,
            ":authority": "127.0.0.1",
            "te": "trailers",
        }
        headers |= {"content-type": "application/grpc", **call.headers}
        self.head = http2.header_block({name.lower().encode(): value.encode() for name, value in headers.items()})
        self.body, self.mark = http2.grpc_message(call.body), mark.encode()
        self.stream, self.right, self.wrong = -1, 0, 0

    def next_call(self):
        self.stream += 2
        head = http2.frame(http2.HEADERS, http2.END_HEADERS, self.stream, self.head)
        return head + http2.frame(http2.DATA, http2.END_STREAM, self.stream, self.body)

    def finished(self, stream, data):
        self.right += self.mark in data
        self.wrong += self.mark not in data
        return self.next_call()


def _grpc(lab, server, call, connections, seconds):
    """gRPC callers share a connection, so `connections` is the number of calls in flight on one."""

    async def run():
        connect = asyncio.get_running_loop().create_connection
        transport, load = await connect(lambda: _GrpcLoad(call, lab.mark), "127.0.0.1", server.port + 1)
        transport.write(b"".join(load.next_call() for _ in range(connections)))
        await asyncio.sleep(seconds)
        transport.abort()
        return load

    load = uvloop.run(run())
    if load.wrong:
        raise RuntimeError(f"{load.wrong} of {load.right + load.wrong} gRPC answers were wrong")
    return load.right, seconds, None


class Caller:
    """One call at a time, on one connection."""

    def __init__(self, server):
        self._connection = HTTPConnection("127.0.0.1", server.port, timeout=120)

    def send(self, call):
        began = time.perf_counter()
        self._connection.request("POST" if call.body else "GET", call.path, call.body or None, call.headers)
        answer = self._connection.getresponse().read()
        return time.perf_counter() - began, answer

    def timed(self, call, mark):
        seconds, answer = self.send(call)
        if mark.encode() not in answer:
            raise RuntimeError(f"A wrong answer: {answer[:500]!r}")
        return seconds


def request_bytes(call):
    headers = "".join(f"{name}: {value}\r\n" for name, value in call.headers.items())
    head = f"POST {call.path} HTTP/1.1\r\nHost: 127.0.0.1\r\n{headers}Content-Length: {len(call.body)}\r\n\r\n"
    return head.encode() + call.body


class _Paced(asyncio.Protocol):
    def __init__(self, idle, latencies, mark):
        self.idle, self.latencies, self.mark, self.sent_at = idle, latencies, mark, 0

    def connection_made(self, transport):
        self.transport = transport
        self.idle.append(self)

    def data_received(self, data):  # a small answer comes in one piece
        self.latencies.append(time.perf_counter() - self.sent_at if self.mark in data else None)
        self.idle.append(self)


def paced(lab, server, call, per_second):
    """The latencies of calls that arrive at random, whether or not earlier ones have been answered."""
    request, idle, latencies = request_bytes(call), [], []

    async def run():
        connect = asyncio.get_running_loop().create_connection
        for _ in range(1024):
            await connect(lambda: _Paced(idle, latencies, lab.mark.encode()), "127.0.0.1", server.port)
        due, sent = time.perf_counter(), 0
        end = due + lab.seconds
        while due < end:
            while due <= (now := time.perf_counter()) and idle:
                caller = idle.pop()
                caller.sent_at = min(now, due + 0.001)  # the timer's grain is forgiven, a wait for a connection is not
                caller.transport.write(request)
                due, sent = due + random.expovariate(per_second), sent + 1
            await asyncio.sleep(0.001)
        async with asyncio.timeout(30):
            while len(latencies) < sent:
                await asyncio.sleep(0.01)
        for caller in idle:
            caller.transport.close()

    uvloop.run(run())
    if None in latencies:
        raise RuntimeError(f"{latencies.count(None)} of {len(latencies)} answers were wrong")
    return latencies
