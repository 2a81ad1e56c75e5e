from tests.harness import wait_until


def test_it_tells_an_agent_that_wants_credentials_from_one_that_is_down(serve, a2a10_peer):
    gateway = serve(f"locked={a2a10_peer.url}/private", "gone=127.0.0.1:1")
    wait_until(lambda: "Console" in gateway.stdout)
    locked, gone = (line for line in gateway.stdout.splitlines() if "It is served" in line)
    assert "when it gets credentials" in locked
    assert "when it comes up" in gone
