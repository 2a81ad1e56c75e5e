import asyncio
import socket
from contextlib import AsyncExitStack

import pytest
import pytest_asyncio

from tests.bridge.peer import bridge_peer  # noqa: F401
from tests.harness import Gateway
from tests.matrix.backs import BACKS, tables
from tests.matrix.callers import FRONTS
from tests.mpl.peer import mpl_peer  # noqa: F401

SETTINGS = """
forward_headers = ["X-Tenant"]
trusted_proxies = ["127.0.0.1"]
push.allow_hosts = ["127.0.0.1"]
default_agent = "acp"
"""


@pytest.fixture(scope="package")
def peers(request):
    """Each back's peer, or the reason why its SDK is not there."""
    found = {}
    for back, (fixture, *_) in BACKS.items():
        try:
            found[back] = request.getfixturevalue(fixture)
        except pytest.skip.Exception as absent:
            found[back] = str(absent)
    return found


@pytest.fixture(scope="package")
def gateway(peers):
    with socket.socket() as closed:  # bound but not listening, so it refuses connections
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        agents = [
            table for back, peer in peers.items() if not isinstance(peer, str) for table in tables(back, peer, address)
        ]
        with Gateway(config="".join([SETTINGS, *agents]), grpc=True) as running:
            yield running


@pytest.fixture
def peer(peers, back):
    if isinstance(peers[back], str):
        pytest.skip(peers[back])
    return peers[back]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def callers(gateway):
    connected, finished = asyncio.get_running_loop().create_future(), asyncio.Event()

    async def hold():  # the mcp client must be closed by the task that opened it
        async with AsyncExitStack() as stack:
            made = {front: make(gateway) for front, make in FRONTS.items()}
            for caller in made.values():
                await caller.connect(stack)
            connected.set_result(made)
            await finished.wait()

    holder = asyncio.create_task(hold())
    (first, *_), _ = await asyncio.wait([connected, holder], return_when=asyncio.FIRST_COMPLETED)
    yield first.result()
    finished.set()
    await holder
