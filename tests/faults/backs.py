"""Every back, with its lab agent behind a proxy that can be made to fail."""

from typing import NamedTuple
from urllib.parse import urlsplit

from tests.bridge.peer import BridgePeer
from tests.faults.proxy import Proxy
from tests.harness import Peer
from tests.harness.process import http
from tests.mpl.peer import MplPeer


class Way(NamedTuple):
    kind: str  # of peer
    scheme: str
    path: str = ""
    keeps_tasks: bool = True  # so that a task can be paused and rejoined


BACKS = {
    "acp": Way("acp", "acp", "/solo"),
    **{
        f"{kind}-{binding}": Way(kind, "a2a", f"/{binding}")
        for kind in ("a2a10", "a2a03")
        for binding in ("jsonrpc", "rest", "grpc")
    },
    "novaos": Way("novaos", "novaos"),
    "bridge": Way("bridge", "bridge"),
    "mpl": Way("mpl", "mpl", keeps_tasks=False),
    "mcp": Way("mcp", "mcp", "/mcp", keeps_tasks=False),
}


def new_peer(kind):
    return BridgePeer() if kind == "bridge" else MplPeer() if kind == "mpl" else Peer(kind)


class Back:
    """`proxy` carries the calls. An A2A agent on gRPC has another for its card, which names the first one's port."""

    def __init__(self, name, peer):
        self.name, self.way, self.peer = name, BACKS[name], peer
        self.grpc = name == "bridge" or name.endswith("grpc")
        self.proxy = self.entry = Proxy(self.port_at(peer))
        if name.endswith("grpc"):
            self.entry = Proxy(peer.port, {b":%d" % self.proxy.target: b":%d" % self.proxy.port})
        scheme = "bridge" if name == "bridge" else f"{self.way.scheme}+http"
        self.url = f"{scheme}://127.0.0.1:{self.entry.port}{self.way.path}"

    def port_at(self, peer):
        if self.name == "bridge":
            return urlsplit(peer.urls["full"]).port
        if not self.grpc:
            return peer.port
        card = http.get(f"{peer.url}/grpc/.well-known/agent-card.json").json()
        return int(card.get("supportedInterfaces", [card])[0]["url"].rpartition(":")[2])

    def config(self, suffix="", settings=""):
        return f'[agents.{self.name}{suffix}]\nurl = [{{url = "{self.url}", name = "lab"}}]\n{settings}\n'

    def close(self):
        self.proxy.close()
        self.entry.close()
