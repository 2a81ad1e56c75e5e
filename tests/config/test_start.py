"""What `dragoman serve` says as it starts, or refuses to."""

import pytest

from tests.harness import free_port, run_dragoman, wait_until


def test_the_banner_gives_each_agent_and_a_url_for_each_caller(serve, acp_peer):
    down = f"127.0.0.1:{free_port()}"
    gateway = serve(f"lab={acp_peer.url.removeprefix('http://')}", f"late={down}", grpc=True)
    wait_until(lambda: "as tenant late" in gateway.stdout)
    heading, lab, late, *_ = gateway.stdout.split("\n\n")
    rows = dict(line.split(maxsplit=1) for line in lab.splitlines()[1:])

    assert heading.startswith(f"Dragoman is listening on {gateway.url}")
    assert rows.pop("agent").lower().startswith(f"{acp_peer.url} (acp")
    assert rows == {
        "ACP": gateway.url,
        "A2A": f"{gateway.url}/a2a/lab",
        "MPL": f"{gateway.url}/mpl/lab",
        "MCP": f"{gateway.url}/mcp",
        "gRPC": f"{gateway.grpc}, as tenant lab",
    }
    assert f"http://{down}" in late
    assert "It is served when it comes up." in late


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ([], "There is no agent. Give a URL"),
        (["a2b+localhost:1"], "the protocol 'a2b' is unknown. Use one of a2a, acp"),
        (["my agent=localhost:1"], "Try 'my-agent'"),
    ],
)
def test_a_gateway_that_cannot_start_says_why(arguments, advice):
    result = run_dragoman("serve", *arguments, "--listen", free_port())
    assert result.returncode == 2
    assert advice in result.stderr
    assert "Traceback" not in result.stderr
