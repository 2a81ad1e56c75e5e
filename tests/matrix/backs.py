"""The matrix's agents: for each back, its peer, its URL, and the URL of a twin that wants a token."""

from tests.matrix.callers import BINDINGS


def _a2a(peer, path):
    locked = {"jsonrpc": "bearer", "rest": "bearer-rest", "grpc": "bearer-grpc"}.get(path, "bearer")
    return peer, f"a2a+{{url}}/{path}", f"a2a+{{url}}/{locked}"


BACKS = {
    "acp": ("acp_peer", "acp+{url}/solo", "acp+{url}/bearer"),
    **{f"{version}-{path}": _a2a(f"{version}_peer", path) for version in ("a2a10", "a2a03") for path in BINDINGS},
    "a2a-polled": _a2a("a2a10_peer", "nostream"),
    "novaos": ("novaos_peer", "novaos+{url}", "novaos+{url}/bearer"),
    "bridge": ("bridge_peer", "{urls[full]}", "{urls[bearer]}"),
    "mpl": ("mpl_peer", "mpl+{url}", "mpl+{url}/bearer"),
    "mcp": ("mcp_peer", "mcp+{url}/mcp", "mcp+{url}/bearer/mcp"),
}


def agent_table(name, url, remote_name=None):
    instance = f'[{{ url = "{url}", name = "{remote_name}" }}]' if remote_name else f'"{url}"'
    return f'[agents.{name}]\nurl = {instance}\nheaders = {{ x-configured = "by the operator" }}\n'


def tables(back, peer, closed_address):
    _, url, locked = BACKS[back]
    url, locked = url.format_map(vars(peer)), locked.format_map(vars(peer))
    tool = "lab" if back == "mcp" else None
    yield agent_table(back, url, tool)
    yield agent_table(f"{back}-locked", locked, tool)
    yield agent_table(f"{back}-down", f"{url.partition('://')[0]}://{closed_address}", tool)
    if tool:
        yield agent_table("mcp-add", url, "add")
