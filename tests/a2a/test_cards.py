"""Cards, as each generation of the SDK reads them."""

import json

from a2a.client.card_resolver import parse_agent_card
from a2a.compat.v0_3.types import AgentCard as Card03
from a2a.types import a2a_pb2 as pb
from google.protobuf.json_format import MessageToDict, ParseDict

from dragoman.config.settings import CallerSettings, Settings
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.a2a.extensions import CONTRACT_URI, MANIFEST_URI
from dragoman_adapters.a2a.front.cards import Place, write_card
from dragoman_adapters.wire.json import encode

PLACE = Place("lab", "https://example.org/a2a/lab", None, is_default=False)
SCHEMES = {
    "key": {"apiKeySecurityScheme": {"location": "header", "name": "X-API-Key"}},
    "token": {"httpAuthSecurityScheme": {"scheme": "bearer", "bearerFormat": "JWT"}},
    "oauth": {"oauth2SecurityScheme": {"flows": {"clientCredentials": {"tokenUrl": "https://example.org/token"}}}},
    "oidc": {"openIdConnectSecurityScheme": {"openIdConnectUrl": "https://example.org/oidc"}},
    "mtls": {"mtlsSecurityScheme": {}},
}
REQUIREMENTS = [{"schemes": {"oauth": {"list": ["read"]}, "key": {}}}]
GUARDED = ir.AgentInfo(
    security_schemes=encode(SCHEMES),
    security_requirements=encode(REQUIREMENTS),
    skills=[{"id": "lab", "security_requirements": encode(REQUIREMENTS)}],
)


def card_of(info, with_v03_fields=True, **settings):
    return json.loads(encode(write_card(info, PLACE, Settings(**settings), with_v03_fields)))


def test_both_generations_read_every_kind_of_security_scheme():
    older = Card03.model_validate(card_of(GUARDED))
    kinds = [scheme.root.type for scheme in older.security_schemes.values()]
    assert kinds == ["apiKey", "http", "oauth2", "openIdConnect", "mutualTLS"]
    assert older.security == older.skills[0].security == [{"oauth": ["read"], "key": []}]

    newer = MessageToDict(parse_agent_card(card_of(GUARDED)))
    assert (newer["securitySchemes"], newer["securityRequirements"]) == (SCHEMES, REQUIREMENTS)


def test_a_card_for_1_0_alone_has_no_field_that_its_proto_lacks():
    assert ParseDict(card_of(GUARDED, with_v03_fields=False), pb.AgentCard()) == parse_agent_card(card_of(GUARDED))


def test_a_gateway_that_authenticates_declares_its_own_scheme():
    card = card_of(GUARDED, callers={"billing": CallerSettings(api_key_hashes=("hash",))})
    assert {name: scheme["scheme"] for name, scheme in card["securitySchemes"].items()} == {"bearer": "bearer"}
    assert card["security"] == [{"bearer": []}] and "security" not in card["skills"][0]


def test_contracts_and_manifests_are_announced_as_text_that_a_struct_keeps():
    contract = ir.Contract(input="org.example.Invoice.v1", input_schema=b'{"maxItems":3}', enforced=True)
    info = ir.AgentInfo(contract=contract, metadata=b'{"stars":5}', extensions=[{"uri": CONTRACT_URI}])
    extensions = MessageToDict(parse_agent_card(card_of(info)))["capabilities"]["extensions"]
    assert [(extension["uri"], extension["params"]) for extension in extensions] == [
        (CONTRACT_URI, {"input": contract.input, "schemas": {"input": '{"maxItems":3}'}, "enforced": True}),
        (MANIFEST_URI, {"metadata": '{"stars":5}'}),
    ]
