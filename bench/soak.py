"""Kills a gateway again and again under load, and watches its memory. Exits with 1 if a promise is broken.

    python -m bench.soak [--kills 50] [--tasks 200000] [--seed 1]

It runs on Linux, on loopback, with a store in a temporary folder.
"""

import argparse
import asyncio
import itertools
import json
import random
import re
import socket
import sys
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path

import aiohttp
from aiohttp import web

from bench.counting_agent import FLOOD_CHUNK_BYTES, FLOOD_CHUNKS, CountingAgent, Json, chunks_for

CALLERS = 32
READERS = 50
MOST_SECONDS = 1800
SETTLING_SECONDS = 60
FLAT_MIB = 10  # growth that still counts as flat
ENDED = ("completed", "failed", "cancelled")
A2A = {"A2A-Version": "1.0"}


class Gateway:
    """`dragoman serve` in front of the counting agent."""

    def __init__(self, agent_port: int, folder: str, http: aiohttp.ClientSession) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url, self.http = f"http://127.0.0.1:{self.port}", http
        self._log = Path(folder, "log")
        self._arguments = [f"soak=a2a+http://127.0.0.1:{agent_port}", "--listen", f"127.0.0.1:{self.port}"]
        self._arguments += ["--store", f"{folder}/store.db"]

    async def start(self) -> None:
        with self._log.open("wb") as log:
            command = sys.executable, "-m", "dragoman", "serve", *self._arguments
            self._process = await asyncio.create_subprocess_exec(*command, stdout=log, stderr=log)
        while self._process.returncode is None:
            with suppress(aiohttp.ClientError):
                await self.get("/readyz")
                return
            await asyncio.sleep(0.05)
        raise SystemExit(f"The gateway did not start:\n{self._log.read_text()}")

    async def kill(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()
        await self._process.wait()

    def memory(self) -> float:
        """Resident, in MiB."""
        return int(re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{self._process.pid}/status").read_text())[0]) / 1024

    async def get(self, path: str) -> Json:
        async with self.http.get(self.url + path, headers=A2A) as response:
            return dict(await response.json())

    async def post(self, path: str, body: Json | None = None, headers: dict[str, str] | None = None) -> Json:
        async with self.http.post(self.url + path, json=body, headers=headers) as response:
            return dict(await response.json())


@asynccontextmanager
async def running(agent: CountingAgent) -> AsyncIterator[Gateway]:
    runner = web.AppRunner(agent.app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    with tempfile.TemporaryDirectory() as folder:
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=60)) as http:
            gateway = Gateway(runner.addresses[0][1], folder, http)
            try:
                await gateway.start()
                yield gateway
            finally:
                await gateway.kill()
                await runner.cleanup()


def message(text: str) -> Json:
    return {"role": "user", "parts": [{"content": text}]}


def new_run(text: str, mode: str) -> Json:
    return {"agent_name": "soak", "input": [message(text)], "mode": mode}


def text_of(run: Json) -> str:
    return "".join(part["content"] for output in run["output"] for part in output["parts"])


class Callers:
    """Mixed load, and a ledger of all that the gateway has acknowledged."""

    def __init__(self, gateway: Gateway, seed: int) -> None:
        self._gateway, self._chance = gateway, random.Random(seed)
        self._tokens = map(str, itertools.count())
        self.going = True
        self.outputs: dict[str, str] = {}  # by task: what it must hold if it completes
        self.ends: dict[str, str] = {}  # by task: the final state that a caller has seen
        self.unanswered: set[str] = set()  # pauses that a caller has seen
        self.undelivered: set[str] = set()  # tokens that the gateway said it did not send

    async def keep_calling(self) -> None:
        kinds = self._send, self._send, self._stream, self._a2a, self._retry, self._converse, self._cancel
        while self.going:
            try:
                await self._chance.choice(kinds)(
                    self._chance.choice(["say", "say", "work", "work", "dawdle"]), next(self._tokens)
                )
            except aiohttp.ClientError:
                await asyncio.sleep(0.1)

    def _note(self, run: Json, command: str, token: str) -> str | None:
        if (task_id := run.get("run_id")) is None:
            if not run["data"]["maybe_delivered"]:
                self.undelivered.add(token)
            return None
        self.outputs[task_id] = "".join(chunks_for(command, token))
        if run["status"] in ENDED:
            self.ends[task_id] = run["status"]
        return str(task_id)

    async def _send(self, command: str, token: str, mode: str = "") -> str | None:
        body = new_run(f"{command} {token}", mode or self._chance.choice(["sync", "async"]))
        return self._note(await self._gateway.post("/runs", body), command, token)

    async def _stream(self, command: str, token: str) -> None:
        body = new_run(f"{command} {token}", "stream")
        async with self._gateway.http.post(f"{self._gateway.url}/runs", json=body) as response:
            async for line in response.content:
                if line.startswith(b"data:") and line.endswith(b"\n") and (run := json.loads(line[5:]).get("run")):
                    self._note(run, command, token)

    async def _a2a(self, command: str, token: str) -> None:
        body = {"message": {"messageId": token, "role": "ROLE_USER", "parts": [{"text": f"{command} {token}"}]}}
        if task := (await self._gateway.post("/a2a/soak/message:send", body, A2A)).get("task"):
            status = task["status"]["state"].removeprefix("TASK_STATE_").lower()
            self._note({"run_id": task["id"], "status": status}, command, token)

    async def _retry(self, command: str, token: str) -> None:
        """Sends again and again under one key, through crashes, until there is an answer."""
        while self.going:
            with suppress(aiohttp.ClientError):
                reply = await self._gateway.post(
                    "/runs", new_run(f"{command} {token}", "sync"), {"Idempotency-Key": token}
                )
                if not reply.get("data", {}).get("retryable"):
                    self._note(reply, command, token)
                    return
            await asyncio.sleep(0.1)

    async def _converse(self, command: str, token: str) -> None:
        if task_id := await self._send("ask", token, "sync"):
            self.unanswered.add(task_id)
            if self._chance.random() < 0.8:  # the rest stay paused through the crashes to come
                await self.answer(task_id, command)

    async def answer(self, task_id: str, command: str) -> None:
        token = next(self._tokens)
        self.unanswered.discard(task_id)
        self.outputs[task_id] = "".join(chunks_for(command, token))
        body = {"await_resume": {"type": "message", "message": message(f"{command} {token}")}, "mode": "sync"}
        self._note(await self._gateway.post(f"/runs/{task_id}", body), command, token)

    async def _cancel(self, command: str, token: str) -> None:
        if task_id := await self._send("work", token, "async"):
            await self._gateway.post(f"/runs/{task_id}/cancel")


async def still_running(gateway: Gateway) -> int:
    """How many tasks, acknowledged or not, have neither paused nor ended after a good wait."""
    deadline = time.monotonic() + SETTLING_SECONDS
    while True:
        pages = [await gateway.get(f"/a2a/soak/tasks?status=TASK_STATE_{state}") for state in ("SUBMITTED", "WORKING")]
        if not (count := sum(int(page["totalSize"]) for page in pages)) or time.monotonic() > deadline:
            return count
        await asyncio.sleep(0.5)


async def survive_kills(kills: int, seed: int) -> bool:
    agent, chance = CountingAgent(remembers=True), random.Random(seed)
    async with running(agent) as gateway:
        callers = Callers(gateway, seed)
        load = asyncio.gather(*(callers.keep_calling() for _ in range(CALLERS)))
        for _ in range(kills):
            await asyncio.sleep(chance.uniform(0.1, 1.2))
            await gateway.kill()
            await gateway.start()
        callers.going = False
        await load
        stuck, pauses = await still_running(gateway), list(callers.unanswered)
        for task_id in pauses:
            await callers.answer(task_id, "say")
        runs = {task_id: await gateway.get(f"/runs/{task_id}") for task_id in callers.outputs}

    states = {task_id: run.get("status", "missing") for task_id, run in runs.items()}
    completed = [task_id for task_id, state in states.items() if state == "completed"]
    reasons = Counter(run["error"]["data"].get("terminal_reason") for run in runs.values() if run.get("error"))
    broken = {
        "lost": list(states.values()).count("missing"),
        "delivered twice": sum(count > 1 for count in agent.deliveries.values()),
        "delivered, though the error said not": len(callers.undelivered & agent.deliveries.keys()),
        "still running": stuck,
        "final state changed": sum(states[task_id] != end for task_id, end in callers.ends.items()),
        "output lost or repeated": sum(text_of(runs[task_id]) != callers.outputs[task_id] for task_id in completed),
        "pause that took no answer": sum(states[task_id] != "completed" for task_id in pauses),
        "failed without a reason": reasons[None],
    }
    print(f"{kills} kills, {len(runs)} acknowledged tasks, {agent.deliveries.total()} deliveries")
    print(f"  states: {dict(Counter(states.values()))}\n  terminal reasons: {dict(reasons)}")
    print(f"  pauses answered after the last kill: {len(pauses)}")
    for name, count in broken.items():
        print(f"  {name}: {count}")
    return bool(completed) and not any(broken.values())


async def stay_flat(tasks: int) -> bool:
    async def call(numbers: range) -> None:
        for number in numbers:
            body = new_run(f"say {number}", ("sync", "sync", "async", "stream")[number % 4])
            async with gateway.http.post(f"{gateway.url}/runs", json=body, raise_for_status=True) as response:
                await response.read()

    async with running(CountingAgent(remembers=False)) as gateway:
        began, sizes = time.monotonic(), []
        for _ in range(10):
            await asyncio.gather(*(call(range(first, tasks // 10, CALLERS)) for first in range(CALLERS)))
            sizes.append(gateway.memory())
    print(f"{tasks} tasks in {time.monotonic() - began:.0f} s")
    print("  MiB after each tenth:", ", ".join(f"{size:.1f}" for size in sizes))
    return sizes[-1] - sizes[0] < FLAT_MIB


async def memory_after_a_flood(stopped_readers: int) -> list[float]:
    """MiB, second by second, once a large stream has ended with these subscribers not reading it."""
    async with running(CountingAgent(remembers=True)) as gateway:
        task_id = (await gateway.post("/runs", new_run("ask 0", "sync")))["run_id"]
        request = f"GET /a2a/soak/tasks/{task_id}:subscribe HTTP/1.1\r\nHost: localhost\r\nA2A-Version: 1.0\r\n\r\n"
        with ExitStack() as readers:
            for _ in range(stopped_readers):
                reader = readers.enter_context(socket.create_connection(("127.0.0.1", gateway.port)))
                reader.sendall(request.encode())
                await asyncio.to_thread(reader.recv, 1)
            answer = {"await_resume": {"type": "message", "message": message("flood 1")}, "mode": "async"}
            await gateway.post(f"/runs/{task_id}", answer)
            if await still_running(gateway):
                raise SystemExit("Readers that had stopped held up their task.")
            return [await asyncio.sleep(1, gateway.memory()) for _ in range(5)]


async def outlast_stopped_readers() -> bool:
    """A task is in memory once, however many read it. A reader that has stopped adds one batch of events."""
    one, many = await memory_after_a_flood(1), await memory_after_a_flood(1 + READERS)
    each = (many[-1] - one[-1]) / READERS
    print(f"A stream of {FLOOD_CHUNKS * FLOOD_CHUNK_BYTES >> 20} MiB that its readers do not read")
    print("  MiB each second, with one reader:", ", ".join(f"{size:.1f}" for size in one))
    print(f"  MiB for each of {READERS} more readers: {each:.1f}")
    return max(one[-1] - one[0], many[-1] - many[0], each) < FLAT_MIB


async def soak(kills: int, tasks: int, seed: int) -> bool:
    async with asyncio.timeout(MOST_SECONDS):
        kept = [await survive_kills(kills, seed)] if kills else []
        if tasks:
            kept += await stay_flat(tasks), await outlast_stopped_readers()
    return all(kept)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=50, help="0 skips the crashes")
    parser.add_argument("--tasks", type=int, default=200_000, help="0 skips the checks of memory")
    parser.add_argument("--seed", type=int, default=1)
    passed = asyncio.run(soak(**vars(parser.parse_args())))
    print("All promises were kept." if passed else "A promise was broken.")
    sys.exit(not passed)
