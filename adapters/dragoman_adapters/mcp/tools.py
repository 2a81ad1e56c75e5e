"""An agent as a tool, and a tool as an agent."""

from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Raw

from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.mcp import carried
from dragoman_adapters.mcp.protocol import HeaderParameters, header_parameters, parse
from dragoman_adapters.wire import json

INPUT_WRAPPER = "value"
OUTPUT_WRAPPER = "result"
CONTROL_ARGUMENT = "_dragoman"

_THREAD_HINT = (
    f'To hold a conversation, add the argument "{CONTROL_ARGUMENT}": {{"context_id": ID}} to each of its calls,'
    " with one random ID of your choice."
)
_STRING = {"type": "string"}
_MESSAGE_PROPERTIES: dict[str, object] = {
    "message": {"type": "string", "description": "What to tell or ask the agent."},
    "data": {"type": "object", "description": "Structured input, if the agent needs any."},
    "files": {
        "type": "array",
        "description": "Attachments, each with either `url` or `base64`.",
        "items": {
            "type": "object",
            "properties": {"name": _STRING, "mime_type": _STRING, "url": _STRING, "base64": _STRING},
        },
    },
    "context_id": {
        "type": "string",
        "description": "Calls with the same id are one conversation. To begin one, make up a random id.",
    },
    "task_id": {"type": "string", "description": "Only to answer a question: the id that came with it."},
}


class _Skill(carried.Record):
    id: str
    name: str = ""
    description: str = ""
    tags: list[str] = msgspec.field(default_factory=list)
    examples: list[str] = msgspec.field(default_factory=list)
    input_modes: list[str] = msgspec.field(default_factory=list)
    output_modes: list[str] = msgspec.field(default_factory=list)


class _Agent(carried.Record):
    """A tool's `_meta.dragoman`. It also tells a second gateway that the tool takes whole messages."""

    takes_messages: bool
    version: str = ""
    input_modes: list[str] = msgspec.field(default_factory=list)
    output_modes: list[str] = msgspec.field(default_factory=list)
    skills: list[_Skill] = msgspec.field(default_factory=list)
    takes_history: bool = False
    input_stype: str = ""
    output_stype: str = ""
    profile: str = ""
    enforced: bool = False
    has_input_schema: bool = False
    wraps_input: bool = False
    wraps_output: bool = False


class _Hints(carried.Record):
    title: str | None = None
    readOnlyHint: bool | None = None
    destructiveHint: bool | None = None
    idempotentHint: bool | None = None
    openWorldHint: bool | None = None


class _Kept(carried.Record):
    title: str | None = None
    annotations: _Hints | None = None


class Listing(_Kept, kw_only=True):
    """A tool as a server lists it."""

    name: str
    description: str | None = None
    inputSchema: Raw = json.ABSENT
    outputSchema: Raw = json.ABSENT
    meta: json.Members | None = msgspec.field(default=None, name="_meta")


_agent_decoder = msgspec.json.Decoder(_Agent)
_kept_decoder = msgspec.json.Decoder(_Kept)


@dataclass(frozen=True, slots=True)
class Tool:
    """How the front offers one agent."""

    info: ir.AgentInfo
    listing: Raw
    takes_payload: bool
    wraps_input: bool
    has_output_schema: bool
    wraps_output: bool
    wraps_text: bool  # its own schema puts plain text under "result", as the Python SDK does
    header_parameters: HeaderParameters


def encode_tool(info: ir.AgentInfo) -> Tool:
    contract = info.contract
    takes = parse(contract.input_schema) if contract.input_schema else None
    # Clients reject a result that breaks the output schema, which development mode would let through.
    promised = contract.output_schema and (contract.enforced or not contract.output)
    gives = parse(contract.output_schema) if promised else None
    agent = _describe(info)
    agent.has_input_schema = takes is not None
    agent.wraps_input = takes is not None and not _is_object(takes)
    agent.wraps_output = gives is not None and not _is_object(gives)

    kept = carried.take(info.metadata, _kept_decoder)[0] or _Kept()
    listing = {"name": info.name, **msgspec.to_builtins(kept), "description": _description(info)}
    listing["inputSchema"] = _message_schema(info) if takes is None else _as_object(takes, INPUT_WRAPPER)
    if gives is not None:
        listing["outputSchema"] = _as_object(gives, OUTPUT_WRAPPER)
    listing["_meta"] = {carried.META_KEY: agent}
    return Tool(
        info,
        Raw(json.encode(listing)),
        takes_payload=takes is not None,
        wraps_input=agent.wraps_input,
        has_output_schema=gives is not None,
        wraps_output=agent.wraps_output,
        wraps_text=not contract.output and _is_object(gives) and properties_of(gives).keys() == {OUTPUT_WRAPPER},
        header_parameters=header_parameters(listing["inputSchema"]),
    )


def _describe(info: ir.AgentInfo) -> _Agent:
    skills = [
        _Skill(
            id=skill.id,
            name=skill.name,
            description=skill.description,
            tags=list(skill.tags),
            examples=list(skill.examples),
            input_modes=list(skill.input_modes),
            output_modes=list(skill.output_modes),
        )
        for skill in info.skills
    ]
    return _Agent(
        takes_messages=True,
        version=info.version,
        input_modes=list(info.input_modes),
        output_modes=list(info.output_modes),
        skills=skills,
        takes_history=info.takes_history,
        input_stype=info.contract.input,
        output_stype=info.contract.output,
        profile=info.contract.profile,
        enforced=info.contract.enforced,
    )


def _description(info: ir.AgentInfo) -> str:
    description = info.description or f"Calls the agent {info.name}."
    if info.contract.input and not description.endswith(_THREAD_HINT):
        return f"{description}\n\n{_THREAD_HINT}"
    return description


def _message_schema(info: ir.AgentInfo) -> dict[str, Any]:
    properties = dict(_MESSAGE_PROPERTIES)
    if len(info.skills) > 1:
        choices = "\n".join(f"{skill.id}: {skill.description or skill.name}" for skill in info.skills)
        properties["skill"] = {**_STRING, "enum": [skill.id for skill in info.skills], "description": choices}
    return {"type": "object", "properties": properties, "required": ["message"]}


def _is_object(schema: Any) -> bool:
    return isinstance(schema, dict) and schema.get("type") == "object"


def properties_of(schema: Any) -> dict[str, Any]:
    properties = schema.get("properties") if isinstance(schema, dict) else None
    return properties if isinstance(properties, dict) else {}


def _as_object(schema: Any, key: str) -> Any:
    """MCP's arguments and structured results are objects, so any other schema goes under one key."""
    if _is_object(schema):
        return schema
    outer: dict[str, Any] = {}
    if isinstance(schema, dict):
        outer = {"$schema": schema["$schema"]} if "$schema" in schema else {}
        if b'"$ref"' in json.encode(schema):  # with an id of its own, "#/…" still starts at the inner schema
            schema = {"$id": f"urn:dragoman:{key}", **schema}
    return {**outer, "type": "object", "properties": {key: schema}, "required": [key]}


@dataclass(frozen=True, slots=True)
class RemoteTool:
    """What the back knows of a server's tool."""

    info: ir.AgentInfo
    input_schema: Any
    is_gateway: bool
    text_parameter: str | None  # its sole required parameter, if that is a string
    header_parameters: HeaderParameters


def decode_tool(listing: Listing, protocol: str, version: str) -> RemoteTool:
    takes = json.object_bytes(listing.inputSchema, "inputSchema") or b'{"type":"object"}'
    gives = json.object_bytes(listing.outputSchema, "outputSchema")
    schema = parse(takes)
    text_parameter = sole_parameter(schema)
    if text_parameter is not None and type_of(schema, text_parameter) != "string":
        text_parameter = None
    info = ir.AgentInfo(
        name=listing.name,
        description=listing.description or listing.title or "",
        version=version,
        protocol=protocol,
        input_modes=["application/json", "text/plain"] if text_parameter else ["application/json"],
        output_modes=["application/json", "text/plain"] if gives else ["*/*"],
        contract=ir.Contract(input_schema=takes, output_schema=gives),
    )
    if listing.title or listing.annotations:
        info.metadata = carried.keep(_Kept(title=listing.title, annotations=listing.annotations))
    agent = _gateway_agent(listing)
    if agent:
        _restore(info, agent)
    return RemoteTool(info, schema, agent is not None, text_parameter, header_parameters(schema))


def sole_parameter(schema: dict[str, Any]) -> str | None:
    match schema.get("required"):
        case [str(name)]:
            return name
    return None


def type_of(schema: dict[str, Any], parameter: str) -> object:
    inner = properties_of(schema).get(parameter)
    return inner.get("type") if isinstance(inner, dict) else None


def _gateway_agent(listing: Listing) -> _Agent | None:
    try:
        agent = json.decode((listing.meta or {})[carried.META_KEY], _agent_decoder)
    except (KeyError, json.WireError):
        return None
    return agent if agent.takes_messages else None


def _restore(info: ir.AgentInfo, agent: _Agent) -> None:
    info.description = info.description.removesuffix(f"\n\n{_THREAD_HINT}")
    info.version, info.takes_history = agent.version, agent.takes_history
    info.input_modes[:], info.output_modes[:] = agent.input_modes, agent.output_modes
    info.skills.extend(ir.Skill(**msgspec.structs.asdict(skill)) for skill in agent.skills)
    contract = info.contract
    contract.input, contract.output = agent.input_stype, agent.output_stype
    contract.profile, contract.enforced = agent.profile, agent.enforced
    if not agent.has_input_schema:
        contract.input_schema = b""
    elif agent.wraps_input:
        contract.input_schema = _unwrapped(contract.input_schema, INPUT_WRAPPER)
    if agent.wraps_output:
        contract.output_schema = _unwrapped(contract.output_schema, OUTPUT_WRAPPER)
    if not contract.ByteSize():
        info.ClearField("contract")


def _unwrapped(schema: bytes, key: str) -> bytes:
    return json.encode(properties_of(parse(schema)).get(key, {}))
