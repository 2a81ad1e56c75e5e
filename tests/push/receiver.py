"""A webhook receiver on loopback."""

import asyncio
from collections import namedtuple

from aiohttp import web

from dragoman.v1 import ir_pb2 as ir
from tests.harness import eventually, free_port

Post = namedtuple("Post", "path headers body status")


class Receiver:
    """Answers with the next of `statuses`, then with `status`. While `open` is clear, it does not answer."""

    def __init__(self):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/hook"
        self.statuses = []
        self.status = 200
        self.open = asyncio.Event()
        self.open.set()
        self.posts = []
        self.at_once = self.most_at_once = self.connections = 0

    @property
    def events(self):
        return [ir.Event.FromString(post.body) for post in self.posts if post.status == 200]

    async def until(self, state):
        await eventually(lambda: any(event.status.status.state == state for event in self.events))
        return self.events

    async def handle(self, request):
        body = await request.read()
        self.at_once += 1
        self.most_at_once = max(self.most_at_once, self.at_once)
        await self.open.wait()
        await asyncio.sleep(0.001)  # room for a second poster to show itself
        self.at_once -= 1
        status = self.statuses.pop(0) if self.statuses else self.status
        self.posts.append(Post(request.raw_path, request.headers, body, status))
        return web.Response(status=status, headers={"Location": f"{self.url}/moved", "Set-Cookie": "a=b"})

    async def __aenter__(self):
        self.http = web.Server(self.handle)

        def connected():
            self.connections += 1
            return self.http()

        self.server = await asyncio.get_running_loop().create_server(connected, "127.0.0.1", self.port)
        return self

    async def __aexit__(self, *error):
        self.open.set()
        self.server.close()
        await self.http.shutdown(0.1)
