import pytest

from tests.contracts.registries import ORDER, write_registry
from tests.mpl.peer import mpl_peer  # noqa: F401


@pytest.fixture(scope="package")
def registry(tmp_path_factory):
    return write_registry(tmp_path_factory.mktemp("registry"))


@pytest.fixture(scope="package")
def gateway(serve_session, registry, a2a10_peer):
    """An A2A agent under several contracts, for MPL callers."""
    url = f"a2a+{a2a10_peer.url}/jsonrpc"
    config = f"""
        [agents]
        lab = {{ url = "{url}" }}
        skilled = {{ url = "a2a+{a2a10_peer.url}/skills" }}
        shop = {{ url = "{url}", input = "{ORDER}", output = "{ORDER}" }}
        writer = {{ url = "{url}", output = "{ORDER}" }}
        lenient = {{ url = "{url}", input = "{ORDER}", output = "{ORDER}", mode = "development" }}
        hasty = {{ url = "{url}", max_duration_seconds = 0.2 }}
        down = {{ url = "a2a+http://127.0.0.1:1" }}
        [limits]
        body_bytes = 1_000_000
        [push]
        allow_hosts = ["127.0.0.1"]
    """
    return serve_session("--registry", registry, config=config)
