"""AI-ALPN, in which a client and a server agree on STypes and a profile."""

from typing import Any

import msgspec
from msgspec import Struct

from dragoman.config.settings import AgentSettings
from dragoman.contracts import Contracts, plain_stype
from dragoman.errors import GatewayError, refusal
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.mpl.envelope import SLOT, UNTYPED
from dragoman_adapters.wire import json

PATH = "/.well-known/ai-alpn"
HELLO, SELECT, REFUSAL = "ai-alpn-hello", "ai-alpn-select", "ai-alpn-error"
VERSION = "1.0"


class Hello(Struct):
    type: str
    version: str
    stypes: list[str]
    qom_profiles: list[str] | None = None


class Introduction(Struct, omit_defaults=True):
    """What a Dragoman says of its agent, since MPL has no card."""

    name: str = ""
    description: str = ""
    skills: list[str] = []


class Extensions(Struct):
    dragoman: Introduction | None = None


class Answer(Struct):
    """A server's select, or its refusal."""

    type: str
    common_stypes: list[str] | None = None
    extensions: Extensions | None = None
    reason: str | None = None
    message: str | None = None
    server_stypes: list[str] | None = None


hello_decoder = msgspec.json.Decoder(Hello)
answer_decoder = msgspec.json.Decoder(Answer)


def hello(stypes: list[str], profile: str | None) -> bytes:
    return json.encode(Hello(HELLO, VERSION, stypes, [profile] if profile else []))


def failed(reason: str, client_stypes: list[str], server_stypes: list[str]) -> GatewayError:
    message = f"The handshake failed: {reason}."
    return refusal(
        "E-HANDSHAKE-FAILED", message, client_stypes=client_stypes, server_stypes=server_stypes, reason=reason
    )


def served_stypes(contracts: Contracts, contract: ir.Contract) -> list[str]:
    """An agent without an input contract takes any SType of the registry."""
    return list(dict.fromkeys(filter(None, (contract.input, contract.output)))) if contract.input else contracts.stypes


def select(offer: Hello, contracts: Contracts, settings: AgentSettings, info: ir.AgentInfo) -> dict[str, Any]:
    """The answer to a hello. Raises if the client could not then make a call that passes."""
    served = served_stypes(contracts, info.contract)
    known = {*served, UNTYPED}
    common = [stype for stype in offer.stypes if plain_stype(stype) in known]
    usable = [profile for profile in offer.qom_profiles or () if profile in contracts.profiles]
    if reason := _obstacle(offer) or (settings.mode == "production" and _mismatch(offer, common, usable, contracts)):
        raise failed(reason, offer.stypes, served)
    return {
        "type": SELECT,
        "common_stypes": common,
        "selected_profile": contracts.profile_for(settings, usable[0] if usable else "").name,
        "extensions": {SLOT: Introduction(info.name, info.description, [skill.id for skill in info.skills])},
    }


def _obstacle(offer: Hello) -> str:
    if offer.type != HELLO:
        return f'`type` must be "{HELLO}"'
    return "" if offer.version.partition(".")[0] == "1" else f"only version {VERSION} is spoken"


def _mismatch(offer: Hello, common: list[str], usable: list[str], contracts: Contracts) -> str:
    if offer.stypes and not common:
        return "no SType is in common" + ("" if contracts.stypes else ", as no registry is set (--registry)")
    if offer.qom_profiles and not usable:
        return f"no offered profile can be measured; use {' or '.join(contracts.profiles)}"
    return ""


def refuse(error: dict[str, Any]) -> dict[str, Any]:
    """Any failure of a handshake takes this form: the SDKs read every other JSON as consent."""
    details = error["details"]
    return {
        "type": REFUSAL,
        "message": error["message"].removeprefix("[E-HANDSHAKE-FAILED] "),  # the SDKs add that
        "reason": details.get("reason", details["code"]),
        "server_stypes": details.get("server_stypes", []),
        "error": error,
    }
