"""A web page cannot drive the gateway, and its URLs are the ones that the caller used."""

import msgspec
import pytest
from aiohttp.test_utils import make_mocked_request

from dragoman.call import Call
from dragoman.config.settings import Settings
from dragoman.door.door import Door
from dragoman.errors import GatewayError
from tests.door.fronts import FRONTS
from tests.door.support import output, refused, run
from tests.harness.process import http

CARD = "/a2a/lab/.well-known/agent-card.json"
FORWARDED = {"X-Forwarded-Proto": "https", "X-Forwarded-Host": "agents.example.com", "X-Forwarded-Prefix": "/gw/"}


@pytest.fixture(scope="module")
def plain(serve_module, a2a10_peer):
    return serve_module(f"lab=a2a+{a2a10_peer.url}/jsonrpc")


@pytest.fixture(scope="module")
def meshed(serve_module, a2a10_peer):
    config = """
        allowed_hosts = ["*.mesh.example", "Sidecar:8700"]
        allowed_origins = ["https://App.example.com/"]
        trusted_proxies = ["127.0.0.0/8"]
    """
    return serve_module(f"lab=a2a+{a2a10_peer.url}/jsonrpc", config=config)


def card_base(gateway, headers):
    return http.get(gateway.url + CARD, headers=headers).json()["url"].rstrip("/").removesuffix("/a2a/lab")


@pytest.mark.parametrize("name", [name for name in FRONTS if "grpc" not in name and name != "bridge"])
@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://page.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
    ids=str,
)
def test_a_page_of_another_site_is_refused_on_every_front(plain, a2a10_peer, name, headers, marker):
    reply = FRONTS[name](plain, "lab", headers).send(f"echo {marker}")
    assert not reply.ok
    assert "allowed_origins" in reply.text
    assert a2a10_peer.deliveries(marker) == 0


@pytest.mark.parametrize("host", ["page.example", "localhost.page.example", "127.0.0.1.page.example", "a@localhost"])
def test_a_foreign_name_is_refused_except_by_the_probes(plain, host):
    headers = {"Host": host, "Origin": f"http://{host}"}
    response = run(plain, headers=headers)
    assert refused(response) == (403, "permission_denied")
    assert "allowed_hosts" in response.text
    statuses = [http.get(plain.url + path, headers=headers).status_code for path in (CARD, "/healthz", "/readyz")]
    assert statuses == [403, 200, 200]


@pytest.mark.parametrize("host", ["localhost:8700", "LOCALHOST.", "127.0.0.1", "[::1]:8700", "app.localhost:1"])
def test_local_names_work_and_stand_in_cards(plain, host):
    assert output(run(plain, headers={"Host": host, "Origin": f"http://{host}"})) == "hello"
    assert card_base(plain, {"Host": host}) == f"http://{host}"


def test_a_link_to_a_card_opens(plain):
    assert http.get(plain.url + CARD, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 200


def test_allowed_hosts_admit_a_mesh(meshed):
    hosts = "lab.mesh.example", "sidecar:9000", "localhost", "mesh.example.page.example"
    assert [run(meshed, headers={"Host": host}).status_code for host in hosts] == [200, 200, 200, 403]


@pytest.mark.parametrize(("origin", "allowed"), [("https://app.example.com", True), ("http://app.example.com", False)])
def test_only_an_allowed_page_may_call_and_read(meshed, origin, allowed):
    headers = {"Origin": origin, "Sec-Fetch-Site": "cross-site"}
    preflight = http.options(f"{meshed.url}/runs", headers=headers | {"Access-Control-Request-Method": "POST"})
    for response in (preflight, run(meshed, headers=headers), run(meshed, headers=headers, mode="stream")):
        assert response.is_success == allowed
        assert response.headers.get("Access-Control-Allow-Origin") == (origin if allowed else None)


def test_forwarding_headers_count_only_from_a_trusted_proxy(plain, meshed):
    assert card_base(plain, FORWARDED) == plain.url
    assert card_base(meshed, FORWARDED) == "https://agents.example.com/gw"
    standard = {"Forwarded": 'for=192.0.2.1;proto=https;host="agents.example.com:8443", host=inner'}
    assert card_base(meshed, standard) == "https://agents.example.com:8443"
    assert card_base(meshed, {"X-Forwarded-Host": 'a"/><b', "X-Forwarded-Proto": "javascript"}) == meshed.url


def test_the_public_url_is_admitted_and_wins(serve, a2a10_peer):
    gateway = serve(f"lab=a2a+{a2a10_peer.url}/jsonrpc", "--public-url", "https://agents.example.com/gw/")
    assert card_base(gateway, {}) == "https://agents.example.com/gw"
    for host in ("agents.example.com", "127.0.0.1"):
        assert output(run(gateway, headers={"Host": host, "Origin": "https://agents.example.com"})) == "hello"


KEYED = {"callers": {"app": {"api_key_hashes": ["0" * 64]}}}


@pytest.mark.parametrize(
    ("settings", "host", "admitted"),
    [
        ({"auth": "passthrough"}, "gateway:8700", True),
        ({"auth": "passthrough"}, "gateway.agents.svc.cluster.local", True),
        ({"auth": "passthrough"}, "10.1.2.3:8700", True),
        ({"auth": "passthrough"}, "page.example", False),
        (KEYED, "agents.example.com", True),
        (KEYED, "not a host", False),
        (KEYED | {"allowed_hosts": ["agents.example.com"]}, "page.example", False),
        ({"identity_header": "X-User", "trusted_proxies": ["10.0.0.0/8"]}, "page.example", False),
    ],
)
async def test_hosts_beyond_loopback(settings, host, admitted):
    """Without a socket, since tests listen on loopback only."""
    door = Door(None, msgspec.convert(settings | {"listen": "0.0.0.0:8700"}, Settings))
    request = make_mocked_request("GET", CARD, {"Host": host})
    admission = door.admit_http(Call("acp", "card", request.headers), request, public=True)
    if admitted:
        await admission
        assert door.base_url(request) == f"http://{host}"
    else:
        with pytest.raises(GatewayError, match="allowed_hosts"):
            await admission
