"""One caller for each front. None of them uses the gateway's codecs."""

from functools import partial

from tests.matrix.callers.a2a import A2aCaller
from tests.matrix.callers.acp import AcpCaller
from tests.matrix.callers.bridge import BridgeCaller
from tests.matrix.callers.mcp import McpCaller
from tests.matrix.callers.mpl import MplCaller

BINDINGS = {"jsonrpc": "JSONRPC", "rest": "HTTP+JSON", "grpc": "GRPC"}
A2A_FRONTS = {
    f"a2a{version.replace('.', '')}-{name}": partial(A2aCaller, version=version, binding=binding)
    for version in ("1.0", "0.3")
    for name, binding in BINDINGS.items()
}
FRONTS = {"acp": AcpCaller, **A2A_FRONTS, "bridge": BridgeCaller, "mpl": MplCaller, "mcp": McpCaller}
