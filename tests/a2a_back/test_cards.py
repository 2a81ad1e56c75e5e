"""Cards as they are found in the field."""

import json

import pytest

from dragoman.errors import GatewayError
from dragoman_adapters.a2a.back.card import read_card
from dragoman_adapters.a2a.extensions import CONTRACT_URI, MANIFEST_URI
from tests.a2a_back.support import CARD_PATH, card, result, run, status, task

TOKEN = {"Authorization": "Bearer secret"}


def info_of(**fields):
    return read_card(json.dumps(card("https://agent.example.com/", **fields)).encode(), "http://billing.corp:81").info


@pytest.mark.parametrize(
    ("configured", "card_at", "advertised", "served"),
    [
        ("", CARD_PATH, "http://0.0.0.0:1/", "/"),
        ("/", "/.well-known/agent.json", "https://public.example/rpc/", "/rpc/"),
        (CARD_PATH, CARD_PATH, "localhost:1/rpc", "/rpc"),
        ("", CARD_PATH, "http://localhost:1//example.org/rpc", "//example.org/rpc"),
        ("", CARD_PATH, "http://[broken", "/"),
        ("", CARD_PATH, "https://public.example/stripped/on/the/way", "/"),
        ("/rpc", CARD_PATH, "http://localhost:1/rpc", "/rpc"),
        ("/rpc", CARD_PATH, "http://localhost:1/", "/rpc"),
        ("/team/a", f"/team/a{CARD_PATH}", "http://localhost:1/team/a/rpc", "/team/a/rpc"),
        ("/team/a/", f"/team/a{CARD_PATH}", "http://localhost:1/", "/team/a/"),
        ("/team/a", f"/team/a{CARD_PATH}", "http://localhost:1/rpc", "/team/a/rpc"),
        ("/team/a", f"/team/a{CARD_PATH}", "http://localhost:1/team/ab", "/team/ab"),
        ("/team/a", f"/team/a{CARD_PATH}", "/rpc", "/rpc"),
    ],
)
async def test_the_agent_is_called_on_the_configured_origin(reach, mock, configured, card_at, advertised, served):
    mock.pages, mock.rpc_path = {card_at: card(advertised)}, served
    assert (await run(await reach(mock.url + configured), "hi")).text == "done"
    assert len(mock.sends) == 1


async def test_an_agent_behind_a_prefix_is_not_mixed_up_with_the_one_at_the_root(reach, mock):
    mock.pages = {f"/b{CARD_PATH}": card("http://localhost:1/"), CARD_PATH: card(), "/": result({"task": task("root")})}
    mock.rpc_path = "/b/"
    assert (await run(await reach(f"{mock.url}/b"), "hi")).text == "done"


async def test_a_card_cannot_steer_calls_to_another_server(reach, mock, start_mock):
    other = await start_mock()
    mock.pages[CARD_PATH] = card(other.url)
    back = await reach(mock.url, headers=TOKEN)
    await run(back, "hi", headers=TOKEN)
    await back.survey(TOKEN)
    assert (len(mock.sends), other.requests) == (1, [])


async def test_a_card_on_another_origin_gets_no_credentials(reach, mock, start_mock):
    other = await start_mock()
    other.pages = {"/card.json": card(other.url)}
    await run(await reach(mock.url, card=f"{other.url}/card.json", headers=TOKEN), "hi")
    assert [request.headers.get("Authorization") for request in other.requests] == [None]
    assert len(mock.sends) == 1


@pytest.mark.parametrize(
    ("page", "code", "words"),
    [
        (None, "invalid_agent_response", "no card"),
        ({"status": "ok"}, "invalid_agent_response", "not an agent card"),
        (card(skills="many"), "invalid_agent_response", "$.skills"),
        (status(200), "invalid_agent_response", "cannot be read"),
        (status(302, Location="/elsewhere"), "invalid_agent_response", "redirects"),
        (status(401), "invalid_api_key", "401"),
        (status(503), "upstream_unavailable", "503"),
        (card(binding="CARRIER-PIGEON"), "upstream_error", "CARRIER-PIGEON 1.0"),
        (card(version="2.0"), "upstream_error", "JSONRPC 2.0"),
    ],
)
async def test_a_card_that_is_of_no_use_says_why(reach, mock, page, code, words):
    mock.pages[CARD_PATH] = page
    with pytest.raises(GatewayError) as raised:
        await reach(mock.url)
    assert raised.value.code == code
    assert words in raised.value.message


@pytest.mark.parametrize(
    ("settings", "chosen"),
    [
        ({}, "1.0 over JSONRPC"),
        ({"binding": "HTTP+JSON"}, "1.0 over HTTP+JSON"),
        ({"a2a_version": "0.3"}, "0.3 over JSONRPC"),
        ({"a2a_version": "0.3", "binding": "HTTP+JSON"}, "0.3 over HTTP+JSON"),
    ],
)
async def test_the_choice_of_interface(reach, mock, settings, chosen):
    offered = [("JSONRPC", "0.3.0"), ("HTTP+JSON", "1.0.1"), ("JSONRPC", "1.0")]
    interfaces = [card("/", *each)["supportedInterfaces"][0] for each in offered]
    mock.pages[CARD_PATH] = card(supportedInterfaces=interfaces)
    assert (await reach(mock.url, **settings)).info.protocol == f"A2A {chosen}"


async def test_the_tenant_goes_with_each_call(reach, mock):
    interfaces = [{"url": "/", "protocolBinding": name, "tenant": "a b"} for name in ("JSONRPC", "HTTP+JSON")]
    mock.pages = {CARD_PATH: card(supportedInterfaces=interfaces), "/a b/message:stream": {"task": task("rest")}}
    await run(await reach(mock.url), "hi")
    assert mock.sends[0]["params"]["tenant"] == "a b"
    assert (await run(await reach(mock.url, binding="HTTP+JSON"), "hi")).text == "rest"


async def test_a_survey_names_the_interface_that_does_not_answer(reach, mock):
    mock.pages[CARD_PATH]["supportedInterfaces"] += card("/rest", "HTTP+JSON")["supportedInterfaces"]
    rpc, rest = await (await reach(mock.url)).survey({})
    assert (rpc.problem, rest.url, mock.sends) == ("", f"{mock.url}/rest", [])
    assert "404" in rest.problem


@pytest.mark.parametrize(
    "url",
    [
        "http://billing.corp:81/docs",
        "https://AGENT.example.com/docs",
        "http://localhost:8000/docs",
        "http://10.0.0.7/docs",
        "http://[::1]/docs",
        "http://billing/docs",
        "http://billing.ns.svc.cluster.local/docs",
        "/docs",
    ],
)
def test_links_to_the_agents_own_address_are_dropped(url):
    info = info_of(documentationUrl=url, iconUrl=url, provider={"organization": "Acme", "url": url})
    assert (info.documentation_url, info.icon_url, info.provider_url, info.provider_name) == ("", "", "", "Acme")


def test_public_links_are_kept():
    info = info_of(documentationUrl="https://docs.example.com/a", iconUrl="data:image/png;base64,AA==")
    assert (info.documentation_url, info.icon_url) == ("https://docs.example.com/a", "data:image/png;base64,AA==")


def test_older_security_schemes_take_the_newer_form():
    flows = {"clientCredentials": {"tokenUrl": "https://id.example.com/token", "scopes": {"read": "Reads"}}}
    schemes = {"key": {"type": "apiKey", "in": "header", "name": "X-Key"}, "id": {"type": "oauth2", "flows": flows}}
    info = info_of(securitySchemes=schemes, security=[{"id": ["read"]}])
    assert json.loads(info.security_schemes) == {
        "key": {"apiKeySecurityScheme": {"location": "header", "name": "X-Key"}},
        "id": {"oauth2SecurityScheme": {"flows": flows}},
    }
    assert json.loads(info.security_requirements) == [{"schemes": {"id": {"list": ["read"]}}}]


def test_a_token_endpoint_at_the_agents_own_address_is_not_shown():
    flows = {"clientCredentials": {"tokenUrl": "http://billing.corp:81/token", "scopes": {}}}
    info = info_of(securitySchemes={"id": {"type": "oauth2", "flows": flows}})
    assert json.loads(info.security_schemes) == {"id": {"httpAuthSecurityScheme": {"scheme": "bearer"}}}


def test_a_gateways_own_extensions_are_read_back():
    contract = {"input": "org.example.A.v1", "profile": "qom-basic", "schemas": {"input": '{"type":"object"}'}}
    extensions = [{"uri": MANIFEST_URI, "params": {"metadata": '{"n":1}'}}, {"uri": CONTRACT_URI, "params": contract}]
    info = info_of(capabilities={"extensions": extensions})
    assert (info.metadata, list(info.extensions)) == (b'{"n":1}', [])
    assert (info.contract.input, info.contract.input_schema) == ("org.example.A.v1", b'{"type":"object"}')


def test_a_malformed_carried_manifest_stays_an_extension():
    info = info_of(capabilities={"extensions": [{"uri": MANIFEST_URI, "params": {"metadata": "[not json"}}]})
    assert (info.metadata, info.extensions[0].uri) == (b"", MANIFEST_URI)


def test_nulls_and_a_byte_order_mark():
    text = json.dumps(card(provider=None, description=None, skills=[{"name": "only", "tags": None}]))
    assert read_card(text.encode("utf-8-sig")).info.skills[0].id == "only"
