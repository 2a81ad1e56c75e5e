"""A message as the arguments of a server's tool."""

from collections.abc import Sequence

from dragoman.errors import GatewayError, refusal
from dragoman.payload import json_texts, payload_in, pieces_of
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.mcp import carried
from dragoman_adapters.mcp.parts import text_of
from dragoman_adapters.mcp.protocol import parse
from dragoman_adapters.mcp.tools import RemoteTool
from dragoman_adapters.wire import json


def content_of(messages: Sequence[ir.Message]) -> list[ir.Part]:
    """The parts that make the payload. Refuses those that a tool has no place for."""
    parts = [part for message in messages for part in message.parts]
    for part in parts:
        if part.WhichOneof("content") in ("raw", "url"):
            name = part.filename or part.media_type or "without a name"
            raise refusal("content_type_not_supported", f"An MCP tool takes JSON arguments, not the file {name}.")
    pieces = [(kind, content) for kind, content in pieces_of(parts) if content.strip()]
    if len(pieces) > 1 and json_texts(pieces):
        message = "An MCP tool takes one JSON value or some text. This message has other parts beside a JSON part."
        raise refusal("content_type_not_supported", message)
    return parts


def encode_arguments(tool: RemoteTool, parts: Sequence[ir.Part]) -> bytes:
    pieces = pieces_of(parts)
    payload = payload_in(pieces).strip()
    is_json = bool(json_texts(pieces))
    parameter = tool.text_parameter
    # Text that reads as an object is still only text to a tool whose parameter it does not name.
    if payload.startswith(b"{") and (is_json or parameter is None or parameter in json.members(payload)):
        return payload
    if parameter is None:
        if is_json or text_of(parts).strip() or tool.input_schema.get("required"):
            raise _misfit(tool)
        return b"{}"
    if is_json and not payload.startswith(b'"'):
        raise _misfit(tool)
    return json.encode({parameter: parse(payload) if is_json else text_of(parts)})


def _misfit(tool: RemoteTool) -> GatewayError:
    schema = json.encode(tool.input_schema).decode()
    message = f"The tool {tool.info.name} takes a JSON object that fits {schema}"
    return refusal("invalid_request", message, input_schema=tool.input_schema)


def encode_meta(request: ir.SendRequest) -> dict[str, object]:
    """The `_meta` that an MCP caller sent, and the metadata of any other caller."""
    meta, metadata = carried.take_meta(request.metadata)
    extra = {
        "metadata": metadata.decode(),
        "config": request.config.decode(),
        "message_metadata": [message.metadata.decode() for message in request.messages if message.metadata],
        "part_metadata": [
            part.metadata.decode() for message in request.messages for part in message.parts if part.metadata
        ],
    }
    if present := {key: value for key, value in extra.items() if value}:
        meta[carried.META_KEY] = present
    return meta
