import pytest

from tests.bridge.client import connect
from tests.bridge.peer import bridge_peer  # noqa: F401
from tests.harness import Gateway, free_port


@pytest.fixture(scope="package")
def gateway(bridge_peer):  # noqa: F811
    """In front of each variant of the lab agent."""
    agents = [f"{variant}={url}" for variant, url in bridge_peer.urls.items()]
    config = 'default_agent = "full"\n[limits]\nbody_bytes = 8_000_000\nwrite_seconds = 1\n'
    with Gateway(*agents, f"down=bridge://127.0.0.1:{free_port()}", config=config, grpc=True) as gateway:
        yield gateway


@pytest.fixture
async def stub(gateway):
    async with connect(gateway) as stub:
        yield stub
