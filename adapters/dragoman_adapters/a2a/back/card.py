"""Reads an agent card of either generation, without I/O."""

import ipaddress
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import msgspec
from msgspec import Raw, Struct

from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.a2a.back.security import read_requirements, read_schemes
from dragoman_adapters.a2a.extensions import CONTRACT_URI, MANIFEST_URI
from dragoman_adapters.wire import json


class Advertised(NamedTuple):
    """An interface as the card gives it."""

    version: str  # major.minor
    binding: str
    url: str
    tenant: str = ""


class Card(NamedTuple):
    info: ir.AgentInfo
    interfaces: list[Advertised]
    streaming: bool


class _Wire(Struct, rename="camel"):
    """Every field may be absent or null, as cards written by hand often have it."""


class _Interface(_Wire):
    url: str | None = None
    protocol_binding: str | None = None
    transport: str | None = None
    protocol_version: str | None = None
    tenant: str | None = None


class _Extension(_Wire):
    uri: str | None = None
    description: str | None = None
    required: bool | None = None
    params: Raw = json.ABSENT


class _Capabilities(_Wire):
    streaming: bool | None = None
    extended_agent_card: bool | None = None
    extensions: list[_Extension] | None = None


class _Provider(_Wire):
    organization: str | None = None
    url: str | None = None


class _Described(_Wire):
    name: str | None = None
    description: str | None = None
    security_requirements: list[dict[str, Any]] | None = None
    security: list[dict[str, Any]] | None = None


class _Skill(_Described):
    id: str | None = None
    tags: list[str] | None = None
    examples: list[str] | None = None
    input_modes: list[str] | None = None
    output_modes: list[str] | None = None


class _Card(_Described):
    version: str | int | float | None = None
    supported_interfaces: list[_Interface] | None = None
    url: str | None = None
    preferred_transport: str | None = None
    additional_interfaces: list[_Interface] | None = None
    protocol_version: str | None = None
    capabilities: _Capabilities | None = None
    supports_authenticated_extended_card: bool | None = None
    default_input_modes: list[str] | None = None
    default_output_modes: list[str] | None = None
    skills: list[_Skill] | None = None
    security_schemes: dict[str, dict[str, Any]] | None = None
    provider: _Provider | None = None
    documentation_url: str | None = None
    icon_url: str | None = None


class _ContractParams(Struct):
    input: str = ""
    output: str = ""
    profile: str = ""
    enforced: bool = False
    schemas: dict[str, str] = {}


class _ManifestParams(Struct):
    metadata: str


_card_decoder = msgspec.json.Decoder(_Card)
_contract_decoder = msgspec.json.Decoder(_ContractParams)
_manifest_decoder = msgspec.json.Decoder(_ManifestParams)


def read_card(text: bytes, *own_urls: str) -> Card:
    """`own_urls` are the agent's configured addresses, which callers are not to learn from its links."""
    card = json.decode(text, _card_decoder)
    if not card.name or not (card.capabilities or card.skills or card.supported_interfaces or card.url):
        raise json.WireError("it is not an agent card")
    capabilities = card.capabilities or _Capabilities()
    provider = card.provider or _Provider()
    interfaces = _interfaces(card)
    public = _link_filter([*own_urls, *(interface.url for interface in interfaces)])
    info = ir.AgentInfo(
        name=card.name,
        description=card.description or "",
        version=str(card.version or ""),
        documentation_url=public(card.documentation_url),
        icon_url=public(card.icon_url),
        provider_name=provider.organization or "",
        provider_url=public(provider.url),
        input_modes=card.default_input_modes,
        output_modes=card.default_output_modes,
        skills=[_skill(skill) for skill in card.skills or () if skill.id or skill.name],
        security_schemes=read_schemes(card.security_schemes, _private_origins(own_urls, interfaces)),
        security_requirements=read_requirements(card.security_requirements or card.security),
        has_extended_info=bool(capabilities.extended_agent_card or card.supports_authenticated_extended_card),
    )
    for extension in capabilities.extensions or ():
        _add_extension(info, extension)
    return Card(info, interfaces, bool(capabilities.streaming))


def host_of(url: str) -> str:
    """The host of a URL or of a bare HOST:PORT; empty if it has none."""
    try:
        return urlsplit(url if "//" in url or url.startswith("/") else f"//{url}").hostname or ""
    except ValueError:
        return ""


def _interfaces(card: _Card) -> list[Advertised]:
    found = [
        _advertised(each, each.protocol_version or card.protocol_version or "1.0")
        for each in card.supported_interfaces or ()
    ]
    older = [_Interface(card.url, card.preferred_transport)] if card.url else []
    older += card.additional_interfaces or ()
    found += [_advertised(each, card.protocol_version or "0.3") for each in older]
    return list(dict.fromkeys(found))


def _advertised(interface: _Interface, version: str) -> Advertised:
    major, _, _ = version.strip().lstrip("vV").partition(".")
    binding = (interface.protocol_binding or interface.transport or "JSONRPC").upper()
    # 0.2 has the same JSON-RPC as 0.3, and a 1.x agent takes 1.0.
    version = {"0": "0.3", "1": "1.0"}.get(major, version)
    binding = {"JSON-RPC": "JSONRPC", "REST": "HTTP+JSON"}.get(binding, binding)
    return Advertised(version, binding, (interface.url or "").strip(), interface.tenant or "")


def _link_filter(own_urls: list[str]) -> Callable[[str | None], str]:
    own_hosts = {host_of(url) for url in own_urls}

    def public(url: str | None) -> str:
        if not url or url.startswith("data:"):
            return url or ""
        host = host_of(url)
        return "" if "//" not in url or host in own_hosts or _is_internal(host) else url

    return public


def _private_origins(own_urls: Iterable[str], interfaces: list[Advertised]) -> tuple[str, ...]:
    urls = [*own_urls, *(interface.url for interface in interfaces if _is_internal(host_of(interface.url)))]
    return tuple("/".join(url.lower().split("/")[:3]) + "/" for url in urls if "://" in url)


def _is_internal(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith((".localhost", ".local", ".internal", ".svc"))


def _skill(skill: _Skill) -> ir.Skill:
    return ir.Skill(
        id=skill.id or skill.name or "",
        name=skill.name or skill.id or "",
        description=skill.description or "",
        tags=skill.tags,
        examples=skill.examples,
        input_modes=skill.input_modes,
        output_modes=skill.output_modes,
        security_requirements=read_requirements(skill.security_requirements or skill.security),
    )


def _add_extension(info: ir.AgentInfo, extension: _Extension) -> None:
    params = json.object_bytes(extension.params, "capabilities.extensions[].params")
    try:
        if extension.uri == MANIFEST_URI:
            info.metadata = _json_object(json.decode(params, _manifest_decoder).metadata)
            return
        if extension.uri == CONTRACT_URI:
            info.contract.CopyFrom(_contract(json.decode(params, _contract_decoder)))
            return
    except json.WireError:
        pass  # not what a gateway writes, so it is an ordinary extension
    if extension.uri:
        info.extensions.add(
            uri=extension.uri, description=extension.description, required=extension.required, params=params
        )


def _contract(params: _ContractParams) -> ir.Contract:
    return ir.Contract(
        input=params.input,
        output=params.output,
        profile=params.profile,
        enforced=params.enforced,
        input_schema=_json_object(params.schemas.get("input", "")),
        output_schema=_json_object(params.schemas.get("output", "")),
    )


def _json_object(text: str) -> bytes:
    json.members(encoded := text.encode())
    return encoded
