import pytest

from tests.admin.calls import ENV
from tests.harness import free_port


@pytest.fixture(scope="session")
def observed(serve_session, a2a10_peer):
    agents = [f"{name}=a2a+{a2a10_peer.url}/jsonrpc" for name in ("lab", "counted", "streamed")]
    agents += [f"polled=a2a+{a2a10_peer.url}/nostream", f"gone=a2a+http://127.0.0.1:{free_port()}"]
    return serve_session(*agents, "--log-level", "debug", env=ENV)
