from contextlib import AsyncExitStack

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from dragoman.adapter import Endpoint
from dragoman.config.settings import AgentSettings, Limits
from dragoman_adapters.a2a.back import connect
from tests.a2a_back.support import MockAgent


@pytest.fixture
async def cleanup():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def reach(cleanup):
    """A function that returns a back which has discovered its agent, with what it found as `.info`."""

    async def discovered(url, scheme="a2a", card=None, headers=None, limits=None, **settings):
        back = connect(Endpoint(url, scheme, card, AgentSettings(url=url, **settings), limits or Limits()))
        cleanup.push_async_callback(back.close)
        (back.info,) = await back.discover(headers or {})
        return back

    return discovered


@pytest.fixture
def start_mock(cleanup):
    async def start():
        agent, app = MockAgent(), web.Application(client_max_size=64 << 20)
        app.router.add_route("*", "/{path:.*}", agent.handle)
        agent.server = await cleanup.enter_async_context(TestServer(app))
        agent.url = f"http://127.0.0.1:{agent.server.port}"
        return agent

    return start


@pytest.fixture
async def mock(start_mock):
    return await start_mock()
