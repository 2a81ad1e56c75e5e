"""Agent manifests."""

import re
from datetime import datetime
from typing import Literal

from msgspec import Struct

from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.acp.codec.carried import KEY, Json, dump_object, exact_decoder, object_decoder, read_as
from dragoman_adapters.acp.codec.fields import from_json, to_json
from dragoman_adapters.acp.codec.parts import is_absolute_url
from dragoman_adapters.wire import json

_ANY = ["*/*"]
_NOT_CARRIED = ("name", "description", "input_modes", "output_modes", "protocol", "takes_history", "has_extended_info")


class Manifest(Struct):
    name: str
    description: str | None = None
    input_content_types: list[str] | None = None
    output_content_types: list[str] | None = None
    metadata: Json | None = None


class Manifests(Struct):
    agents: list[Manifest]


class _Linked(Struct, kw_only=True):
    url: str | None = None

    def __post_init__(self) -> None:
        if self.url is not None and not is_absolute_url(self.url):
            raise ValueError("not a URL")


class _Person(_Linked):
    name: str
    email: str | None = None


class _Link(_Linked, kw_only=True):
    type: Literal["source-code", "container-image", "homepage", "documentation"]
    url: str


class _Capability(Struct):
    name: str
    description: str


class _Dependency(Struct):
    type: Literal["agent", "tool", "model"]
    name: str


class _Metadata(Struct):
    """What the SDK insists on. One manifest that breaks it would hide every agent from a caller."""

    annotations: Json | None = None
    documentation: str | None = None
    license: str | None = None
    programming_language: str | None = None
    natural_languages: list[str] | None = None
    framework: str | None = None
    capabilities: list[_Capability] | None = None
    domains: list[str] | None = None
    tags: list[str] | None = None
    created_at: datetime | None = None
    updated_at: datetime | None = None
    author: _Person | None = None
    contributors: list[_Person] | None = None
    links: list[_Link] | None = None
    dependencies: list[_Dependency] | None = None
    recommended_models: list[str] | None = None


manifests_decoder = exact_decoder(Manifests)


def decode_manifest(manifest: Manifest) -> ir.AgentInfo:
    # The SDK writes null for every field that was never set.
    metadata = {name: value for name, value in (manifest.metadata or {}).items() if not _is_unset(name, value)}
    known = read_as(_Metadata, metadata) or _Metadata()
    annotations = dict(known.annotations or {})
    if (info := from_json(ir.AgentInfo, annotations.pop(KEY, None))) is None:
        info = _describe(manifest, known)
        info.metadata = dump_object(metadata or None)
    elif not info.metadata and (own := {**metadata, "annotations": annotations or None}) != _summary(info):
        info.metadata = dump_object(own)
    info.name = manifest.name
    info.description = manifest.description or ""
    info.input_modes[:] = manifest.input_content_types or _ANY
    info.output_modes[:] = manifest.output_content_types or _ANY
    info.protocol = "ACP"
    info.takes_history = info.has_extended_info = False
    return info


def _is_unset(name: str, value: object) -> bool:
    return value is None and name in _Metadata.__struct_fields__


def _describe(manifest: Manifest, known: _Metadata) -> ir.AgentInfo:
    info = ir.AgentInfo()
    if known.author:
        info.provider_name, info.provider_url = known.author.name, known.author.url or ""
    info.documentation_url = next((link.url for link in known.links or () if link.type == "documentation"), "")
    taken = set()
    for number, capability in enumerate(known.capabilities or [_Capability(manifest.name, manifest.description or "")]):
        skill_id = "-".join(re.findall(r"\w+", capability.name.lower()))
        if not skill_id or skill_id in taken:
            skill_id += f"_{number + 1}"
        taken.add(skill_id)
        info.skills.add(id=skill_id, name=capability.name, description=capability.description, tags=known.tags)
    return info


def encode_manifest(info: ir.AgentInfo) -> Json:
    carried = {name: value for name, value in to_json(info).items() if name not in _NOT_CARRIED}
    metadata = json.decode(info.metadata, object_decoder) if info.metadata else None
    if metadata is not None and read_as(_Metadata, metadata) is not None:
        del carried["metadata"]
    else:
        metadata = _summary(info)
    metadata["annotations"] = {**(metadata.get("annotations") or {}), KEY: carried}
    return {
        "name": info.name,
        "description": info.description or None,
        "metadata": metadata,
        "input_content_types": list(info.input_modes) or _ANY,
        "output_content_types": list(info.output_modes) or _ANY,
    }


def _summary(info: ir.AgentInfo) -> Json:
    """Manifest metadata for an agent that was not described in ACP."""
    metadata: Json = {
        "annotations": None,
        "capabilities": [{"name": skill.name or skill.id, "description": skill.description} for skill in info.skills],
        "tags": list(dict.fromkeys(tag for skill in info.skills for tag in skill.tags)),
    }
    if info.provider_name:
        url = info.provider_url if is_absolute_url(info.provider_url) else None
        metadata["author"] = {"name": info.provider_name, "url": url}
    if is_absolute_url(info.documentation_url):
        metadata["links"] = [{"type": "documentation", "url": info.documentation_url}]
    return metadata
