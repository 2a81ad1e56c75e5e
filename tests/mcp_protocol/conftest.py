import json
import sys

import pytest

from tests.harness import Gateway, Peer

ORDER = {
    "$id": "urn:stype:org.shop.Order.v1",
    "$schema": "http://json-schema.org/draft-07/schema#",
    "type": "object",
    "properties": {"item": {"type": "string"}, "count": {"type": "integer", "minimum": 1}},
    "required": ["item", "count"],
    "additionalProperties": False,
}
SCHEMAS = {"Order": ORDER, "Line": {"type": "string", "minLength": 2}}
TOOLS = {
    "tool": ("lab", "lab"),
    "add": ("lab", "add"),
    "image": ("lab", "image"),
    "shout": ("lab", "shout"),
    "old-tool": ("old-lab", "lab"),
    "json-tool": ("old-json", "lab"),
    "old-count": ("old", "count"),
    "old-form": ("old", "form"),
}


@pytest.fixture(scope="package")
def tools():
    peer = Peer("mcp")
    peer.command = [sys.executable, "-m", "tests.mcp_protocol.tool_server", peer.port]
    with peer:
        yield peer


@pytest.fixture(scope="package")
def gateway(tools, a2a10_peer, tmp_path_factory):
    registry = tmp_path_factory.mktemp("registry")
    for name, schema in SCHEMAS.items():
        folder = registry / "stypes/org/shop" / name / "v1"
        folder.mkdir(parents=True)
        (folder / "schema.json").write_text(json.dumps(schema))
    agent = f'url = "a2a+{a2a10_peer.url}/jsonrpc"'
    config = f"""
        limits.keep_alive_seconds = 1
        agents.lab = {{ {agent} }}
        agents.skilled = {{ url = "a2a+{a2a10_peer.url}/skills" }}
        agents.orders = {{ {agent}, input = "org.shop.Order.v1", output = "org.shop.Order.v1" }}
        agents.lines = {{ {agent}, input = "org.shop.Line.v1", output = "org.shop.Line.v1" }}
        agents.broken = {{ {agent}, output = "org.shop.Order.v1" }}
    """
    for name, (path, tool) in TOOLS.items():
        config += f'agents.{name} = {{ url = [{{ url = "mcp+{tools.url}/{path}/mcp", name = "{tool}" }}] }}\n'
    with Gateway(f"{tools.url}/mcp", "--registry", registry, config=config) as running:
        yield running


@pytest.fixture(scope="package")
def outer(gateway):
    """A second gateway, whose agents are the first one's tools."""
    with Gateway(f"mcp+{gateway.url}/mcp") as running:
        yield running
