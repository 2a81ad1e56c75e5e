"""Damaged answers of real agents, on every back: each call ends, and none as the gateway's own fault."""

import json
from contextlib import asynccontextmanager, suppress

import aiohttp
import grpc
import pytest
from aiohttp import web

from dragoman.agents.server import Server, parse_endpoint
from dragoman.config.settings import AgentSettings, Limits
from dragoman_adapters.wire.sse import EventReader, frames
from tests.faults.backs import BACKS
from tests.faults.mutation import damage_bytes, damage_events, damage_json, rounds
from tests.faults.requests import FILE, HTTP_REQUESTS
from tests.harness import free_port

COMMANDS = ("echo", "echo", "stream", "progress", "ask", "fail", "file", "bare", "cite", "meta")
OF_ONE_HOP = ("content-length", "transfer-encoding", "connection")


@pytest.fixture(scope="module")
def gateway(serve_module, backs):
    return serve_module(config="".join(back.config("", "rejoin_seconds = 0.1") for back in backs.values()))


class Saboteur(grpc.GenericRpcHandler):
    """Stands before an agent, and damages its answer to a marked message, or to the look at the task that follows."""

    def __init__(self, port):
        self.port = port
        self.chance, self.word, self.done = None, None, None

    def aim(self, chance, word):
        self.chance, self.word, self.done = chance, word, None

    def spoil(self, request, events, damage):
        if self.word is None or self.word not in request or not events:
            return events
        if self.word and len(events) > 1 and self.chance.random() < 0.3:
            self.word, self.done = b"", events[:1]
        else:
            self.word, self.done = None, damage_events(self.chance, events, damage)
        return self.done

    async def relay_http(self, request):
        body, url = await request.read(), f"http://127.0.0.1:{self.port}{request.raw_path}"
        async with self.http.request(request.method, url, data=body or None, headers=request.headers) as reply:
            answer = await reply.read()
        if reply.content_type == "text/event-stream":
            answer = frames(self.spoil(body, EventReader(10**7).feed(answer), damage_json))
        else:
            answer = b"".join(self.spoil(body, [answer], damage_json))
        headers = {name: value for name, value in reply.headers.items() if name.lower() not in OF_ONE_HOP}
        return web.Response(body=answer, status=reply.status, headers=headers)

    def service(self, details):
        async def relay(request, context):
            metadata = [pair for pair in details.invocation_metadata if pair[0] != "user-agent"]
            try:
                replies = [each async for each in self.channel.unary_stream(details.method)(request, metadata=metadata)]
            except grpc.aio.AioRpcError as error:
                await context.abort(error.code(), error.details(), tuple(error.trailing_metadata()))
            # grpcio waits out its time limit for a unary call with two replies, which no generated server can send.
            for reply in self.spoil(request, replies, damage_bytes)[: None if "Stream" in details.method else 1]:
                yield reply

        if "Subscri" in details.method:  # one to a paused task would never end
            return None
        return grpc.unary_stream_rpc_method_handler(relay)


@web.middleware
async def no_subscriptions(request, handler):
    refused = b"subscribe" in (request.path.encode() + await request.read()).lower()
    return web.Response(status=405) if refused else await handler(request)


@asynccontextmanager
async def sabotage(back):
    saboteur, port = Saboteur(back.proxy.target), free_port()
    app = web.Application(middlewares=[no_subscriptions])
    app.router.add_route("*", "/{path:.*}", saboteur.relay_http)
    runner, server = web.AppRunner(app, access_log=None, shutdown_timeout=0.1), grpc.aio.server(handlers=[saboteur])
    await runner.setup()
    if back.grpc:
        server.add_insecure_port(f"127.0.0.1:{port}")
        await server.start()
    else:
        await web.TCPSite(runner, "127.0.0.1", port).start()
    channel = grpc.aio.insecure_channel(f"127.0.0.1:{saboteur.port}", [("grpc.enable_http_proxy", 0)])
    async with aiohttp.ClientSession() as saboteur.http, channel as saboteur.channel:
        back.proxy.target = port
        back.proxy.cut()
        try:
            yield saboteur
        finally:
            back.proxy.target = saboteur.port
            back.proxy.cut()
            await server.stop(0)
            await runner.cleanup()


@pytest.mark.parametrize("name", BACKS)
async def test_answers(gateway, backs, name):
    damaged = 0
    timeout = aiohttp.ClientTimeout(total=20)
    async with sabotage(backs[name]) as saboteur, aiohttp.ClientSession(gateway.url, timeout=timeout) as http:
        for chance in rounds(50, name):
            path, headers, make = HTTP_REQUESTS[chance.choice(list(HTTP_REQUESTS))]
            parts = {"data": {"a": [1.5]}, "file": FILE} if name.startswith(("a2a", "acp", "bridge")) else {}
            body = json.dumps(make(f"{chance.choice(COMMANDS)} marked", **parts)).replace('"lab"', f'"{name}"')
            body = body.replace('"sync"', chance.choice(['"sync"', '"stream"']))
            saboteur.aim(chance, b"marked")
            with suppress(TimeoutError):
                text = "internal_error, or no answer"
                async with http.post(path.replace("/lab", f"/{name}"), data=body, headers=headers) as response:
                    text = await response.text()
            assert "internal_error" not in text, (body, [event[:1500] for event in saboteur.done or ()], text)
            damaged += saboteur.done is not None
    assert damaged > 25


def test_nothing_was_logged_with_a_traceback(gateway):
    assert [line for line in gateway.stderr.splitlines() if "traceback" in line.lower()] == []


@pytest.mark.parametrize("name", [name for name in BACKS if not name.endswith("grpc")])
async def test_descriptions(backs, name):
    back, found = backs[name], set()
    async with sabotage(back) as saboteur:
        for chance in rounds(30, name):
            server = Server(parse_endpoint(back.url, None, AgentSettings(url=back.url), Limits()))
            saboteur.aim(chance, b"tools/list" if name == "mcp" and chance.random() < 0.7 else b"")
            try:
                await server.discover({})  # it keeps an agent's fault as `problem`, and raises any other
            finally:
                await server.close()
            assert server.problem is None or server.problem.code != "upstream_timeout", saboteur.done
            found.add(server.problem is None)
    assert True in found
