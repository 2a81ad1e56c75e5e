"""The lab agents of tests/peers, seen from a test."""

import sys
from uuid import uuid4

from tests.harness.ports import free_port
from tests.harness.process import Process, http
from tests.harness.surroundings import PEERS, require

MODULES = {"a2a10": "a2a10", "a2a03": "a2a03", "novaos": "novaos", "acp": "acp", "mcp": "mcp_tools"}
OWN_ENVIRONMENT = {"a2a03": "run scripts/test", "novaos": "install Python 3.12 and run scripts/test"}


def python_of(kind):
    """The interpreter that has this peer's SDK."""
    if kind not in OWN_ENVIRONMENT:
        return sys.executable
    python = PEERS / kind / "bin/python"
    require(python.exists(), f"no environment for the {kind} peer: {OWN_ENVIRONMENT[kind]}")
    return python


class Peer(Process):
    def __init__(self, kind):
        self.python = python_of(kind)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        # One port that `/elsewhere` advertises and nothing listens on, then one for each gRPC variant.
        more_ports = [free_port() for _ in range(4)] if kind.startswith("a2a") else []
        self.grpc = f"127.0.0.1:{more_ports[1]}" if more_ports else None
        command = [self.python, "-m", f"tests.peers.{MODULES[kind]}", self.port, *more_ports]
        super().__init__(f"{kind} peer", command, ready_url=f"{self.url}/_lab/ready")

    def control(self, action, argument=""):
        return http.post(f"{self.url}/_lab/{action}", json=argument).raise_for_status().json()

    def deliveries(self, marker):
        """How many messages with `marker` in their text reached the agent."""
        return self.control("seen", marker)["deliveries"]

    def cancels(self, marker):
        """How many cancels reached the tasks of those messages."""
        return self.control("seen", marker)["cancels"]

    def received(self, marker):
        """Those messages, each as `whoami` would describe it."""
        return self.control("seen", marker)["turns"]

    def requests(self):
        """The method, path and headers of the last 1000 HTTP requests."""
        return self.control("requests")

    def release(self, marker):
        """Let `hold MARKER` go on."""
        self.control("release", marker)

    def grant(self, token=None):
        """Make the bearer variants accept a token, by default a new one, and return it."""
        token = token or f"token-{uuid4().hex}"
        self.control("grant", token)
        return token

    def revoke(self, token):
        self.control("revoke", token)
