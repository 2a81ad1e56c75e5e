"""A TCP proxy that breaks the connection on which a given word passes."""

import asyncio
import socket
import struct
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

from tests.harness import free_port


@cache
def proxy_loop():
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def run(work):
    return asyncio.run_coroutine_threadsafe(work, proxy_loop()).result(30)


@dataclass
class Fault:
    """Strikes once. From then on nothing that the agent says on that connection gets through."""

    word: bytes
    in_reply: bool = False  # the word is looked for in the reply, which passes up to the middle of the word
    delivers: bool = True  # the request with the word reaches the agent
    says: bytes = b""  # what the proxy answers in the agent's place
    closes: bool = True
    struck: threading.Event = field(default_factory=threading.Event)


class Proxy:
    def __init__(self, target, rewrite=None):
        self.port = free_port()
        self.target = target
        self.rewrite = rewrite or {}  # in replies; each replacement is as long as what it replaces
        self.connections = 0
        self._fault = None
        self._server = None
        self._writers = set()
        self.open()

    def inject(self, word, **how):
        self._fault = Fault(word.encode(), **how)
        return self._fault

    def open(self):
        self._server = self._server or run(asyncio.start_server(self._connect, "127.0.0.1", self.port))

    def cut(self):
        """Resets every connection."""
        run(self._cut(refuse=False))

    def close(self):
        """Resets every connection, and refuses new ones."""
        run(self._cut(refuse=True))

    async def _cut(self, refuse):
        if refuse and self._server:
            self._server.close()
            self._server = None
        for writer in list(self._writers):
            reset(writer)
        await asyncio.sleep(0.03)  # a message that is sent as the reset travels is rightly taken for maybe delivered

    def _strikes(self, data, in_reply):
        fault = self._fault
        if fault and fault.in_reply == in_reply and fault.word in data:
            self._fault = None
            fault.struck.set()
            return fault
        return None

    async def _connect(self, from_gateway, to_gateway):
        self.connections += 1
        self._writers.add(to_gateway)
        from_agent, to_agent = await asyncio.open_connection("127.0.0.1", self.target)
        muted = False

        def answer(fault, start=b""):
            nonlocal muted
            muted = True
            to_gateway.write(start + fault.says)
            if fault.closes:
                to_gateway.close() if start or fault.says else reset(to_gateway)

        async def requests():
            with suppress(OSError):
                while data := await from_gateway.read(1 << 20):
                    fault = self._strikes(data, in_reply=False)
                    if not fault or fault.delivers:
                        to_agent.write(data)
                    if fault:
                        answer(fault)
            to_agent.close()

        async def replies():
            with suppress(OSError):
                while data := await from_agent.read(1 << 20):
                    for old, new in self.rewrite.items():
                        data = data.replace(old, new)
                    if muted:
                        continue
                    if fault := self._strikes(data, in_reply=True):
                        answer(fault, data[: data.index(fault.word) + len(fault.word) // 2])
                    else:
                        to_gateway.write(data)
            to_gateway.close()

        await asyncio.gather(requests(), replies())
        self._writers.discard(to_gateway)


def reset(writer):
    with suppress(OSError):
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    writer.transport.abort()
