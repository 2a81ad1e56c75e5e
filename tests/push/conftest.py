import pytest

from tests.bridge.peer import bridge_peer  # noqa: F401
from tests.push.receiver import Receiver


@pytest.fixture
async def receiver():
    async with Receiver() as receiver:
        yield receiver
