"""The checks that a request passes before its method is served."""

from collections.abc import Mapping

from msgspec import Raw
from multidict import MultiMapping

from dragoman.errors import refusal
from dragoman_adapters.mcp import protocol
from dragoman_adapters.mcp.calls import Params, params_decoder
from dragoman_adapters.mcp.failures import bad_params, header_mismatch
from dragoman_adapters.mcp.tools import Tool
from dragoman_adapters.wire import json, jsonrpc

_VERSION_HEADER = "MCP-Protocol-Version"


def read_params(message: jsonrpc.Request) -> Params:
    if problem := message.problem:
        raise refusal("invalid_request", problem)
    if message.id == jsonrpc.NO_ID:
        raise refusal("invalid_request", "`id` must be a string or a number.")
    if not message.params or message.params == jsonrpc.NO_ID:
        return Params()
    try:
        return json.decode(message.params, params_decoder)
    except json.WireError as error:
        raise bad_params(f"`params` is not valid: {error}") from error


def is_stateless(headers: Mapping[str, str], method: str, params: Params) -> bool:
    """Whether the request says that it follows a version without a handshake."""
    if method == "initialize":
        return False
    version = headers.get(_VERSION_HEADER, protocol.HANDSHAKE)
    return version not in protocol.HANDSHAKE_VERSIONS or protocol.VERSION_KEY in (params.meta or ())


def check_stateless(headers: MultiMapping[str], method: str, params: Params) -> None:
    """Proxies route by the headers, so they must say what the body says."""
    meta = params.meta or {}
    version = _sole(headers, _VERSION_HEADER)
    if version is None or (protocol.VERSION_KEY in meta and meta[protocol.VERSION_KEY] != Raw(json.encode(version))):
        raise header_mismatch(_VERSION_HEADER, "the version in `_meta`")
    if version != protocol.STATELESS:
        message = f"Protocol version {version} is not served this way. Use {protocol.STATELESS}, or `initialize`."
        raise refusal("version_not_supported", message, supported=protocol.VERSIONS, requested=version)
    for key in (protocol.VERSION_KEY, protocol.CAPABILITIES_KEY):
        if key not in meta:
            raise bad_params(f"`params._meta` lacks `{key}`.")
    if _sole(headers, "Mcp-Method") != method:
        raise header_mismatch("Mcp-Method", "`method`")
    if method == "tools/call" and params.name and protocol.decode_header(_sole(headers, "Mcp-Name")) != params.name:
        raise header_mismatch("Mcp-Name", "`params.name`")


def check_mirrored(headers: MultiMapping[str], tool: Tool, params: Params) -> None:
    expected = json.from_caller(protocol.mirrored_values, tool.header_parameters, bytes(params.arguments) or b"{}")
    for header, path in tool.header_parameters.items():
        if (header in headers or header in expected) and (
            header not in expected or protocol.decode_header(_sole(headers, header)) != expected[header]
        ):
            raise header_mismatch(header, f"the argument `{'.'.join(path)}`")


def _sole(headers: MultiMapping[str], name: str) -> str | None:
    values = headers.getall(name, ())
    return values[0] if len(values) == 1 and values[0].isascii() else None
