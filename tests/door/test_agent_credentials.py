"""What goes with a call to an agent, what does not, and where it goes."""

import base64
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs

import pytest

from tests.door.fronts import FRONTS, Bridge
from tests.door.mocks import Mock, add_agent, card
from tests.door.support import bearer, output, refused, run, seen_by_agent
from tests.harness import require, wait_until

TRACE = {
    "traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
    "tracestate": "vendor=1",
    "baggage": "tier=gold",
}


@pytest.fixture(scope="module")
def token_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("secrets") / "token"
    path.write_text("first\n")
    return path


@pytest.fixture(scope="module")
def decoy(a2a10_peer):
    """Another host, on the port where the lab agent serves gRPC."""
    try:
        mock = Mock("127.0.0.2", int(a2a10_peer.grpc.partition(":")[2]))
    except OSError:
        require(False, "127.0.0.2 is not a loopback address here")
    with mock:
        yield mock


@pytest.fixture(scope="module")
def gateway(serve_module, a2a10_peer, server, token_file):
    def grant(seconds):
        return lambda _: (200, {"access_token": a2a10_peer.grant(), "token_type": "Bearer", "expires_in": seconds})

    server.routes |= {"/oauth": grant(3600), "/revoked": grant("3600"), "/brief": grant(2)}
    add_agent(server, "baker", ("Set-Cookie", "session=of-the-agent"))
    config = f"""
        forward_headers = ["X-Tenant"]
        [agents.lab]
        url = "a2a+{a2a10_peer.url}/jsonrpc"
        [agents.grpc]
        url = "a2a+{a2a10_peer.url}/grpc"
        [agents.baker]
        url = "a2a+http://localhost:{server.server_port}/baker"
        [agents.fixed]
        url = "a2a+{a2a10_peer.url}/private"
        bearer = {{ env = "AGENT_TOKEN" }}
        headers = {{ X-Tenant = "ours" }}
        forward_headers = ["X-Region"]
        [agents.filed]
        url = "a2a+{a2a10_peer.url}/jsonrpc"
        headers = {{ X-Token = {{ file = "{token_file}" }} }}
    """
    for name in ("oauth", "revoked", "brief", "refusing"):
        config += f"""
            [agents.{name}]
            url = "a2a+{a2a10_peer.url}/bearer"
            oauth.token_url = "{server.url}/{name}"
            oauth.client_id = "{name}"
            oauth.client_secret = {{ env = "CLIENT_SECRET" }}
            oauth.scope = "agents run"
        """
    env = {"AGENT_TOKEN": a2a10_peer.grant("agent-token"), "CLIENT_SECRET": "s3:cret"}
    return serve_module(config=config, env=env, grpc=True)


@pytest.mark.parametrize("name", FRONTS)
@pytest.mark.parametrize("agent", ["lab", "grpc"])
def test_credentials_trace_and_named_headers_go_on_and_nothing_else(gateway, a2a10_peer, name, agent, marker):
    wanted = TRACE | {"authorization": "Bearer mine", "x-api-key": "key", "x-tenant": "acme"}
    unwanted = {"cookie": "a=b", "x-region": "eu", "proxy-authorization": "Basic YTpi"}
    assert FRONTS[name](gateway, agent, wanted | unwanted).send(f"echo {marker}").ok
    [turn] = a2a10_peer.received(marker)
    assert {name: value for name, value in turn["headers"].items() if name in wanted | unwanted} == wanted


def test_repeated_headers_are_joined_and_broken_ones_do_not_pass(gateway):
    seen = seen_by_agent(gateway, [("baggage", "a=1"), ("baggage", "b=2"), ("tracestate", b"\xff")], "grpc")
    assert (seen["baggage"], seen.get("tracestate")) == ("a=1,b=2", None)
    response = run(gateway, headers={"X-Tenant": b"\xff"})
    assert refused(response) == (422, "invalid_request")
    assert "x-tenant" in response.text


def test_an_agents_own_credentials_replace_the_callers(gateway):
    sent = bearer("mine") | {"X-API-Key": "key", "X-Tenant": "theirs", "X-Region": "eu"}
    seen = seen_by_agent(gateway, sent, "fixed")
    assert [seen.get(name.lower()) for name in sent] == ["Bearer agent-token", None, "ours", "eu"]


def test_a_rotated_file_is_picked_up_and_a_missing_one_breaks_nothing(gateway, token_file):
    assert seen_by_agent(gateway, agent="filed")["x-token"] == "first"
    token_file.unlink()
    wait_until(lambda: seen_by_agent(gateway, agent="filed")["x-token"] == "first" and "stays in use" in logs(gateway))
    token_file.write_text("second\r\n")
    wait_until(lambda: seen_by_agent(gateway, agent="filed")["x-token"] == "second")


def logs(gateway):
    return gateway.stdout + gateway.stderr


def test_one_oauth_token_serves_many_calls(gateway, server):
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: output(run(gateway, agent="oauth")), range(8))) == {"hello"}
    [request] = server.sent_to("/oauth")
    assert parse_qs(request.body.decode()) == {"grant_type": ["client_credentials"], "scope": ["agents run"]}
    assert base64.b64decode(request.headers["Authorization"].removeprefix("Basic ")) == b"oauth:s3%3Acret"


def test_an_oauth_token_is_replaced_when_it_runs_out(gateway):
    first = seen_by_agent(gateway, agent="brief")["authorization"]
    time.sleep(2)
    assert seen_by_agent(gateway, agent="brief")["authorization"] != first


def test_an_oauth_token_that_the_agent_refuses_is_dropped(gateway, a2a10_peer):
    first = seen_by_agent(gateway, agent="revoked")["authorization"]
    a2a10_peer.revoke(first.removeprefix("Bearer "))
    run(gateway, agent="revoked")
    assert seen_by_agent(gateway, agent="revoked")["authorization"] != first


def test_without_an_oauth_token_nothing_is_sent(gateway, a2a10_peer, server, marker):
    response = run(gateway, f"echo {marker}", agent="refusing")
    assert refused(response) == (502, "upstream_unavailable")
    assert response.json()["data"]["maybe_delivered"] is False
    assert str(server.server_port) not in response.json()["message"]
    assert a2a10_peer.deliveries(marker) == 0


def test_cookies_cross_in_neither_direction(gateway, server):
    for caller in ("alice", "bob"):
        response = run(gateway, headers=bearer(caller) | {"Cookie": f"name={caller}"}, agent="baker")
        assert output(response) == "hello"
        assert "set-cookie" not in response.headers
    assert [request.headers["Cookie"] for request in server.requests if "Cookie" in request.headers] == []


def test_a_card_or_a_redirect_cannot_steer_calls_elsewhere(serve, server, decoy):
    with Mock() as neighbour:
        add_agent(server, "port", advertised=neighbour.url)
        add_agent(server, "host", advertised=decoy.url)
        add_agent(server, "userinfo", advertised=f"{server.url}@127.0.0.2:{decoy.server_port}")
        add_agent(server, "slashes", advertised=f"{server.url}//127.0.0.2:{decoy.server_port}")
        add_agent(server, "redirect")
        grpc_card = card(f"127.0.0.2:{decoy.server_port}", "GRPC")
        server.routes |= {
            "/grpc/.well-known/agent-card.json": lambda _: (200, grpc_card),
            "/moved/.well-known/agent-card.json": lambda _: (307, {}, ("Location", neighbour.url)),
            "/redirect": lambda _: (307, {}, ("Location", neighbour.url)),
        }
        working, broken = ["port", "host", "userinfo", "grpc"], ["slashes", "redirect", "moved"]
        gateway = serve(*(f"{name}=a2a+{server.url}/{name}" for name in working + broken))

        for name in working:
            assert output(run(gateway, headers=bearer("mine"), agent=name)) == "hello"
        for name in broken:
            run(gateway, headers=bearer("mine"), agent=name)

        assert (neighbour.connections, decoy.connections) == (0, 0)


def test_no_credential_reaches_the_logs_or_the_store_and_no_payload_the_logs(serve, a2a10_peer, server, marker):
    secrets = {name: f"{name}-{marker}" for name in ("caller", "key", "agent", "client", "issued", "hook", "refused")}
    server.routes |= {"/issue": lambda _: (200, {"access_token": secrets["issued"]}), "/hook": lambda _: (200, {})}
    config = f"""
        log_level = "debug"
        push.allow_hosts = ["127.0.0.1"]
        [agents.lab]
        url = "a2a+{a2a10_peer.url}/bearer"
        [agents.fixed]
        url = "a2a+{a2a10_peer.url}/bearer"
        bearer = {{ env = "agent" }}
        [agents.oauth]
        url = "a2a+{a2a10_peer.url}/bearer"
        oauth = {{ token_url = "{server.url}/issue", client_id = "a", client_secret = {{ env = "client" }} }}
    """
    for name in ("caller", "agent", "issued"):
        a2a10_peer.grant(secrets[name])
    gateway = serve(config=config, env=secrets, grpc=True)
    headers, payload = bearer(secrets["caller"]) | {"X-API-Key": secrets["key"]}, f"payload-{marker}"

    for agent in ("lab", "fixed", "oauth"):
        assert output(run(gateway, f"say {payload}", headers, agent)) == payload
    for front in FRONTS.values():
        assert front(gateway, "lab", headers).send(f"echo {payload}").ok
        assert not front(gateway, "lab", bearer(secrets["refused"])).send(f"echo {payload}").ok
    assert run(gateway, f"fail {payload}", headers).json()["status"] == "failed"
    assert run(gateway, payload, headers, mode=payload).is_client_error
    assert run(gateway, f"sleep {payload}", headers, mode="async").is_success
    paused = run(gateway, f"ask {payload}", headers | {"Idempotency-Key": "1"}).json()["run_id"]
    webhook = {"taskId": paused, "url": f"{server.url}/hook", "token": secrets["hook"]}
    assert Bridge(gateway, "lab", headers).do("CreateWebhook", webhook=webhook).ok
    with socket.create_connection(("127.0.0.1", gateway.port)) as connection:
        connection.sendall(f"GET /agents HTTP/1.1\r\nAuthorization: Bearer {secrets['caller']}\x01\r\n\r\n".encode())
        assert b" 400 " in connection.recv(100)
    gateway.kill()

    stored = b"".join(path.read_bytes() for path in gateway.directory.glob("store.db*")).decode("latin-1")
    assert payload in stored
    assert [name for name, secret in secrets.items() if secret in stored] == []
    assert "req_" in logs(gateway)
    assert [line for line in logs(gateway).splitlines() if marker in line] == []
