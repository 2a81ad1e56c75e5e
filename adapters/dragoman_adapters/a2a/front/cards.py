"""Agent cards. They describe the route through the gateway, so the agent's URLs and signatures are not in them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote

import msgspec
from msgspec import Raw

from dragoman.call import Call
from dragoman.config.settings import Settings
from dragoman.errors import GatewayError
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.a2a.extensions import CONTRACT_URI, MANIFEST_URI
from dragoman_adapters.a2a.front import security

if TYPE_CHECKING:
    from dragoman.gateway import Gateway

Json = dict[str, Any]


class Place(NamedTuple):
    """Where callers find an agent."""

    name: str
    url: str
    grpc_address: str | None
    is_default: bool


async def place_of(gateway: Gateway, call: Call, name: str, base_url: str, with_grpc: bool = True) -> Place:
    grpc_address = gateway.grpc_address if with_grpc else None
    is_default = grpc_address is not None and await _default_agent(gateway, call) == name
    call.agent = name
    return Place(name, f"{base_url}/a2a/{quote(name, safe='')}", grpc_address, is_default)


async def _default_agent(gateway: Gateway, call: Call) -> str | None:
    try:
        return (await gateway.agents.find(call, "")).name
    except GatewayError:
        return None


def write_card(info: ir.AgentInfo, place: Place, settings: Settings, with_v03_fields: bool) -> Json:
    own_schemes = security.gateway_schemes(settings)
    card: Json = {
        "name": place.name,
        "description": info.description or place.name,
        "version": info.version or "0.0.0",
        "supportedInterfaces": _interfaces(place),
        "capabilities": {
            "streaming": True,  # the engine supplies both, whatever the agent can do
            "pushNotifications": True,
            "extendedAgentCard": info.has_extended_info,
            **_present(extensions=_extensions(info)),
        },
        "defaultInputModes": info.input_modes[:] or ["*/*"],
        "defaultOutputModes": info.output_modes[:] or ["*/*"],
        "skills": [_skill(skill, keeps_security=not own_schemes) for skill in info.skills],
        **_present(
            provider=info.provider_name and {"organization": info.provider_name, "url": info.provider_url},
            documentationUrl=info.documentation_url,
            iconUrl=info.icon_url,
            securitySchemes=own_schemes or _parsed(info.security_schemes),
            securityRequirements=security.any_of(own_schemes) or _parsed(info.security_requirements),
        ),
    }
    if with_v03_fields:
        _add_v03_fields(card, place)
    return card


def as_v03_proto(card: Json) -> Json:
    """0.3's proto has 1.0's form of security requirements, under the older name."""
    for holder in (card, *card["skills"]):
        holder["security"] = holder.get("securityRequirements", [])
    return card


def _interfaces(place: Place) -> list[Json]:
    interfaces = []
    for version in ("1.0", "0.3"):
        for binding in ("JSONRPC", "HTTP+JSON"):
            interfaces.append({"url": place.url, "protocolBinding": binding, "protocolVersion": version})
        # 0.3 has no tenant, so its gRPC callers reach the default agent.
        if place.grpc_address and (version == "1.0" or place.is_default):
            tenant = {"tenant": place.name} if version == "1.0" else {}
            interfaces.append(
                {"url": place.grpc_address, "protocolBinding": "GRPC", "protocolVersion": version} | tenant
            )
    return interfaces


def _add_v03_fields(card: Json, place: Place) -> None:
    card.update(
        protocolVersion="0.3.0",
        url=place.url,
        preferredTransport="JSONRPC",
        additionalInterfaces=[
            {"url": interface["url"], "transport": interface["protocolBinding"]}
            for interface in card["supportedInterfaces"]
            if interface["protocolVersion"] == "0.3"
        ],
        supportsAuthenticatedExtendedCard=card["capabilities"]["extendedAgentCard"],
    )
    if schemes := card.get("securitySchemes"):
        card["securitySchemes"] = security.in_both_forms(schemes)
    for holder in (card, *card["skills"]):
        if requirements := holder.get("securityRequirements"):
            holder["security"] = security.v03_requirements(requirements)


def _skill(skill: ir.Skill, keeps_security: bool) -> Json:
    return {
        "id": skill.id,
        "name": skill.name or skill.id,
        "description": skill.description or skill.name or skill.id,
        "tags": skill.tags[:],
        **_present(
            examples=skill.examples[:],
            inputModes=skill.input_modes[:],
            outputModes=skill.output_modes[:],
            securityRequirements=keeps_security and _parsed(skill.security_requirements),
        ),
    }


def _extensions(info: ir.AgentInfo) -> list[Json]:
    extensions = {
        extension.uri: _present(
            description=extension.description, required=extension.required, params=Raw(extension.params)
        )
        for extension in info.extensions
    }
    if info.HasField("contract"):
        contract = info.contract
        schemas = _present(input=contract.input_schema.decode(), output=contract.output_schema.decode())
        params = _present(input=contract.input, output=contract.output, profile=contract.profile, schemas=schemas)
        extensions[CONTRACT_URI] = {
            "description": "The MPL types of this agent's input and output.",
            "params": {**params, "enforced": contract.enforced},
        }
    if info.metadata:
        extensions[MANIFEST_URI] = {
            "description": "The metadata of this agent's ACP manifest.",
            "params": {"metadata": info.metadata.decode()},
        }
    return [{"uri": uri, **extension} for uri, extension in extensions.items()]


def _present(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value}


def _parsed(text: bytes) -> Any:
    return msgspec.json.decode(text) if text else None
