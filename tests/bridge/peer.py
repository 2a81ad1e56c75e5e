"""The Bridge lab agent, seen from a test. Import `bridge_peer` into a conftest.py to use it."""

import sys

import pytest

from tests.harness import Peer, Process, free_port


class BridgePeer(Peer):
    """`urls` has one URL for each variant of the agent `lab`.

    full: every method. polled: Send, GetTask and CancelTask. waiting: Send alone. bearer: full, with a granted token.
    """

    def __init__(self):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"  # the control routes
        ports = {variant: free_port() for variant in ("full", "polled", "waiting", "bearer")}
        self.urls = {variant: f"bridge://127.0.0.1:{port}" for variant, port in ports.items()}
        command = [sys.executable, "-m", "tests.bridge.lab_agent", self.port, *ports.values()]
        Process.__init__(self, "bridge peer", command, ready_url=f"{self.url}/_lab/ready")


@pytest.fixture(scope="session")
def bridge_peer():
    with BridgePeer() as peer:
        yield peer
