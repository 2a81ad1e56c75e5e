import httpx
import pytest
from acp_sdk.client import Client

from tests.contracts.registries import ORDER, write_registry
from tests.harness import Gateway, free_port


@pytest.fixture(scope="package")
def gateway(a2a10_peer, acp_peer, tmp_path_factory):
    config = f"""
        limits.keep_alive_seconds = 0.2
        limits.body_bytes = 4_000_000
        [agents]
        a2a.url = "a2a+{a2a10_peer.url}/jsonrpc"
        polled.url = "a2a+{a2a10_peer.url}/nostream"
        skills.url = "a2a+{a2a10_peer.url}/skills"
        guarded.url = "a2a+{a2a10_peer.url}/bearer"
        "Odd.Name".url = "a2a+{a2a10_peer.url}/elsewhere"
        acp.url = "acp+{acp_peer.url}/solo"
        acp-guarded.url = "acp+{acp_peer.url}/bearer"
        down.url = "a2a+http://127.0.0.1:{free_port()}"
        shop = {{ url = "a2a+{a2a10_peer.url}/jsonrpc", input = "{ORDER}", output = "{ORDER}" }}
        hasty = {{ url = "a2a+{a2a10_peer.url}/jsonrpc", max_duration_seconds = 0.5 }}
    """
    with Gateway("--registry", write_registry(tmp_path_factory.mktemp("registry")), config=config) as running:
        yield running


@pytest.fixture(scope="package")
def nova_gateway(novaos_peer):
    with Gateway(f"nova=novaos+{novaos_peer.url}") as running:
        yield running


def sdk_client(url, **options):
    return Client(base_url=url, timeout=30, trust_env=False, verify=False, **options)  # loading CAs is slow


@pytest.fixture
async def client(gateway):
    async with sdk_client(gateway.url) as opened:
        yield opened


@pytest.fixture
def http(gateway):
    with httpx.Client(base_url=gateway.url, timeout=30, trust_env=False, verify=False) as opened:
        yield opened


@pytest.fixture(params=["a2a", "polled", "acp", "nova"])
async def route(request):
    """A client, and the name of an agent on each SDK."""
    gateway = request.getfixturevalue("nova_gateway" if request.param == "nova" else "gateway")
    async with sdk_client(gateway.url) as opened:
        yield opened, request.param
