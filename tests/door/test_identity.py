"""API keys, JWTs and a proxy's identity header."""

import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import jwt
import pytest

from tests.door.mocks import Issuer
from tests.door.support import bearer, output, refused, run, seen_by_agent, sees
from tests.harness import run_dragoman, wait_until
from tests.harness.process import http

UNKNOWN = 401, "invalid_api_key"
OLD_KEY, NEW_KEY = "old-key", "new-key"


@pytest.fixture(scope="module")
def made():
    """What `dragoman key` printed: the key, and the lines for the configuration."""
    printed = run_dragoman("key", "billing app")
    return printed.stderr.split("Bearer ")[1].split()[0], printed.stdout


@pytest.fixture(scope="module")
def login(server):
    return Issuer(server, "login")


@pytest.fixture(scope="module")
def partner(server):
    return Issuer(server, "partner")


@pytest.fixture(scope="module")
def broken(server):
    issuer = Issuer(server, "broken")
    server.routes[issuer.path] = lambda _: (500, {})
    return issuer


@pytest.fixture(scope="module")
def gateway(serve_module, a2a10_peer, made, login, partner, broken):
    hashes = [f"sha256:{sha256(key.encode()).hexdigest()}" for key in (OLD_KEY, NEW_KEY)]
    config = f"""
        identity_header = "X-User"
        trusted_proxies = ["127.0.0.1"]
        [agents.lab]
        url = "a2a+{a2a10_peer.url}/jsonrpc"
        [agents.trusted]
        url = "a2a+{a2a10_peer.url}/jsonrpc"
        forward_credentials = true
        [callers.alice]
        api_key_hashes = {hashes}
        jwt_subject = "alice"
        jwt_issuer = "{login.name}"
        [callers.carol]
        proxy_identity = "carol@example.com"
        agents = ["trusted"]
        [other_callers]
        agents = ["lab"]
    """
    return serve_module(config=config + login.config + partner.config + broken.config + made[1])


def test_a_key_from_the_command_is_admitted_and_only_its_hash_is_kept(gateway, made):
    key, lines = made
    assert key not in lines
    assert list(tomllib.loads(lines)["callers"]) == ["billing app"]
    for headers in (bearer(key), {"Authorization": f"bearer  {key}"}, {"X-API-Key": key}):
        assert output(run(gateway, headers=headers)) == "hello"


def test_a_call_without_a_good_key_is_challenged(gateway, made):
    stored = tomllib.loads(made[1])["callers"]["billing app"]["api_key_hashes"][0]
    for headers in ({}, bearer("guess"), bearer(made[0][:-1]), bearer(stored), {"Authorization": b"Bearer \xff"}):
        response = run(gateway, headers=headers)
        assert refused(response) == UNKNOWN
        assert response.headers["WWW-Authenticate"].startswith("Bearer")


def test_cards_and_probes_need_no_credential(gateway):
    for path in ("/a2a/lab/.well-known/agent-card.json", "/healthz", "/readyz"):
        assert http.get(gateway.url + path).status_code == 200
    for path in ("/a2a/unknown/.well-known/agent-card.json", "/.well-known/agent-card.json"):
        assert "trusted" not in http.get(gateway.url + path).text  # an agent's name


def test_a_named_caller_is_one_owner_by_any_of_its_proofs(gateway, login):
    task = run(gateway, headers=bearer(OLD_KEY)).json()["run_id"]
    assert sees(gateway, task, bearer(NEW_KEY))
    assert sees(gateway, task, bearer(login.token("alice")))


def test_one_name_under_different_authorities_is_different_owners(gateway, login, partner):
    for name in ("alice", "dave"):
        callers = [bearer(login.token(name)), bearer(partner.token(name)), {"X-User": name}]
        for owner in callers:
            task = run(gateway, headers=owner).json()["run_id"]
            assert [sees(gateway, task, caller) for caller in callers] == [caller is owner for caller in callers]


@pytest.mark.parametrize(
    ("caller", "allowed", "closed"), [("carol@example.com", "trusted", "lab"), ("anyone", "lab", "trusted")]
)
def test_a_caller_sees_and_uses_only_its_agents(gateway, caller, allowed, closed):
    headers = {"X-User": caller}
    assert [agent["name"] for agent in http.get(f"{gateway.url}/agents", headers=headers).json()["agents"]] == [allowed]
    assert output(run(gateway, headers=headers, agent=allowed)) == "hello"
    assert refused(run(gateway, headers=headers, agent=closed)) == (403, "permission_denied")


def test_a_credential_goes_on_only_where_configured(gateway):
    assert "authorization" not in seen_by_agent(gateway, bearer(OLD_KEY))
    assert seen_by_agent(gateway, bearer(OLD_KEY), "trusted")["authorization"] == f"Bearer {OLD_KEY}"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"exp": 1}, "expired"),
        ({"exp": None}, "exp"),
        ({"exp": "never"}, "exp"),
        ({"nbf": 2**40}, "not valid yet"),
        ({"aud": "another"}, "audience"),
        ({"aud": None}, "aud"),
        ({"sub": ""}, "sub"),
        ({"iss": "https://unknown.example"}, "no valid credential"),
    ],
)
def test_a_token_with_a_bad_claim_is_refused_with_the_cause(gateway, login, changes, cause):
    response = run(gateway, headers=bearer(login.token("dave", **changes)))
    assert refused(response) == UNKNOWN
    assert cause in response.json()["message"]


def test_a_token_needs_its_issuers_signature(gateway, login, partner):
    claims, header = login.claims("alice"), {"kid": next(iter(login.keys))}
    tokens = [
        jwt.encode(claims, None, "none", header),
        jwt.encode(claims, jwt.Key.load(login.published[1]["x"], "HS256"), "HS256", header),
        partner.token("alice", header=header, iss=login.name),
        login.token("alice").rpartition(".")[0] + ".",
        "a.b.c",
        "WyJhbGciXQ." + login.token("alice").partition(".")[2],  # its header is a list
    ]
    assert [refused(run(gateway, headers=bearer(token))) for token in tokens] == [UNKNOWN] * len(tokens)


def test_ordinary_kinds_of_token_and_newly_published_keys_work(gateway, login):
    assert output(run(gateway, headers=bearer(login.token("dave", aud=["other", "dragoman"])))) == "hello"
    rsa, edwards = login.add_key("RS256"), login.add_key("EdDSA")
    for token in (login.token("dave", rsa), login.token("dave", edwards), login.token("dave", header={"nonce": "1"})):
        assert output(run(gateway, headers=bearer(token))) == "hello"


def test_a_token_that_was_accepted_still_expires(gateway, login):
    run(gateway, headers=bearer(login.token("dave")))
    expiry = time.time() + 2
    headers = bearer(login.token("dave", exp=expiry))
    wait_until(lambda: http.get(f"{gateway.url}/agents", headers=headers).status_code == 401)
    assert time.time() >= expiry


def test_keys_are_kept_and_unknown_key_ids_cannot_flood_the_issuer(gateway, partner):
    for _ in range(3):
        assert output(run(gateway, headers=bearer(partner.token("dave")))) == "hello"
    assert partner.fetches == 1
    tokens = [partner.token("dave", header={"kid": f"unknown-{number}"}) for number in range(20)]
    started = time.monotonic()
    with ThreadPoolExecutor(len(tokens)) as pool:
        assert set(pool.map(lambda token: refused(run(gateway, headers=bearer(token))), tokens)) == {UNKNOWN}
    assert partner.fetches <= 2 + (time.monotonic() - started)


def test_an_issuer_that_is_down_is_not_the_callers_fault(gateway, broken, server):
    response = run(gateway, headers=bearer(broken.token("dave")))
    assert refused(response) == (503, "service_unavailable")
    assert server.url not in response.text


def test_the_identity_header_counts_once(gateway):
    assert refused(run(gateway, headers=[("X-User", "carol@example.com"), ("x-user", "dave")])) == UNKNOWN


def test_only_a_trusted_proxy_names_callers_and_only_named_ones_get_in(serve, a2a10_peer, login):
    config = f"""
        identity_header = "X-User"
        trusted_proxies = ["127.0.0.9"]
        [callers.alice]
        jwt_subject = "alice"
        {login.config}
    """
    gateway = serve(f"lab=a2a+{a2a10_peer.url}/jsonrpc", config=config)
    assert refused(run(gateway, headers={"X-User": "alice", "X-Forwarded-For": "127.0.0.9"})) == UNKNOWN
    assert output(run(gateway, headers=bearer(login.token("alice")))) == "hello"
    response = run(gateway, headers=bearer(login.token("dave")))
    assert refused(response) == (403, "permission_denied")
    assert "other_callers" in response.text
