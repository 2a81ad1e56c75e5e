"""MPL's errors: the one form that the front writes, and the many that MPL's servers do."""

import re
from collections.abc import Mapping
from typing import Any

from dragoman.errors import CATALOGUE, GatewayError, agent_fault
from dragoman_adapters.wire import failures, jsonrpc

_MPL_CODES = {
    "upstream_unavailable": "E-CONNECTION-FAILED",
    "service_unavailable": "E-CONNECTION-FAILED",
    "upstream_timeout": "E-TIMEOUT",
    "request_timeout": "E-TIMEOUT",
}
_GATEWAY_FIELDS = ("type", "code", "request_id", "retryable", "maybe_delivered", "reference")

# The Rust core, the proxy and the TypeScript SDK each spell some codes in their own way.
_OTHER_SPELLINGS = {
    "E-NEGOTIATION-INCOMPATIBLE": "E-HANDSHAKE-FAILED",
    "E-NEGOTIATION-FAILED": "E-HANDSHAKE-FAILED",
    "E-SEMANTIC-HASH-MISMATCH": "E-HASH-MISMATCH",
    "E-CONNECTION": "E-CONNECTION-FAILED",
    "E-PROXY-ERROR": "E-CONNECTION-FAILED",
    "E-POLICY-DENIED": "permission_denied",
    "E-UNKNOWN-TOOL": "invalid_request",
    "E-TOOL-ARG-COERCION": "invalid_request",
    "E-TOOL-OUTCOME-INCORRECT": "E-QOM-BREACH",
}
# The proxy calls every failed check E-SCHEMA-FIDELITY, and tells them apart only by how their details begin.
_PROXY_FINDINGS = {
    "Unknown SType:": "E-UNKNOWN-STYPE",
    "Schema error at": "E-SCHEMA-FIDELITY",
    "Semantic hash mismatch": "E-HASH-MISMATCH",
    "IC error [": "E-QOM-BREACH",
    "QoM breach:": "E-QOM-BREACH",
}
_SCHEMA_FINDING = re.compile(r"Schema error at (\S*): (.*)", re.DOTALL)
_RPC_REFUSALS = (jsonrpc.PARSE_ERROR, jsonrpc.INVALID_REQUEST, jsonrpc.METHOD_NOT_FOUND, jsonrpc.INVALID_PARAMS)
_RPC_CODES = {"malformed_json": jsonrpc.PARSE_ERROR, "method_not_found": jsonrpc.METHOD_NOT_FOUND}

_INTERNAL_DETAILS = ("endpoint", "cause", "registry_path")
_ADDRESS = re.compile(r"\b(?:https?|wss?)://[^\s)\"']+")


def render(error: GatewayError, endpoint: str, operation: str) -> dict[str, Any]:
    """The form of the Python SDK. Its Client shows only the message, so that repeats the code."""
    code = _MPL_CODES.get(error.code) or (error.code if _is_mpl_code(error.code) else "E-MPL-UNKNOWN")
    details: dict[str, Any] = {}
    if code == "E-CONNECTION-FAILED":
        details = {"endpoint": endpoint, "cause": error.message}
    elif code == "E-TIMEOUT":
        details = {"timeout_ms": None, "operation": operation}
    details.update(error.details)
    details.update((name, value) for name, value in error.fields().items() if name in _GATEWAY_FIELDS)
    return {"code": code, "message": f"[{code}] {error.message}", "details": details}


def rpc_code(error: GatewayError) -> int:
    mistaken = error.type == "invalid_request_error" and not error.maybe_delivered
    return _RPC_CODES.get(error.code, jsonrpc.INVALID_PARAMS if mistaken else jsonrpc.INTERNAL_ERROR)


def _is_mpl_code(code: str) -> bool:
    return code.startswith("E-") and code in CATALOGUE


def read(document: dict[str, Any], status: int, headers: Mapping[str, str]) -> GatewayError:
    """The error that a server's JSON reports, in any of MPL's shapes."""
    found = _innermost(document)
    if error := _from_a_gateway(found, status):
        return failures.with_headers(error, headers)
    text = _text_of(found)
    if status < 300 or _code_of(found) or found.get("code") in _RPC_REFUSALS or (status == 500 and text):
        return failures.with_headers(_from_mpl(found, status), headers)
    error = failures.from_http(status, headers, b"")
    if status < 500 and text:
        error.message += f" {text}"
    return error


def _text_of(found: dict[str, Any]) -> str:
    texts = (found.get("message"), found.get("error"))
    return _ADDRESS.sub("(an address)", next((text for text in texts if isinstance(text, str) and text), ""))


def _innermost(document: dict[str, Any]) -> dict[str, Any]:
    found = document["error"] if isinstance(document.get("error"), dict) else document
    if isinstance(data := found.get("data"), dict):  # JSON-RPC
        if _code_of(data):
            return {"message": found.get("message"), **data}
        if "stype" in data and "errors" in data:
            details = {"stype": data["stype"], "validation_errors": data["errors"]}
            return {"code": "E-SCHEMA-FIDELITY", "message": found.get("message"), "details": details}
    return dict(found)


def _code_of(found: dict[str, Any]) -> str:
    codes = (found.get("code"), found.get("error"))
    return next((code for code in codes if isinstance(code, str) and code.startswith("E-")), "")


def _from_a_gateway(found: dict[str, Any], status: int) -> GatewayError | None:
    if not (isinstance(details := found.get("details"), dict) and "request_id" in details and "type" in details):
        return failures.from_fields(found, status)
    own = {name: value for name, value in details.items() if name not in (*_GATEWAY_FIELDS, "endpoint", "cause")}
    message = str(found.get("message")).removeprefix(f"[{found.get('code')}] ")
    return failures.from_fields({**details, "message": message, "details": own}, status)


def _from_mpl(found: dict[str, Any], status: int) -> GatewayError:
    own_code = _code_of(found)
    code = _OTHER_SPELLINGS.get(own_code, own_code)
    details = _details(found)
    if findings := details.get("findings"):
        code = next((known for start, known in _PROXY_FINDINGS.items() if _any_begins(findings, start)), code)
    if found.get("code") in _RPC_REFUSALS:
        code = "invalid_request"
    if code not in CATALOGUE or code == "E-MPL-UNKNOWN":
        code = "run_failed"
    if own_code and own_code != code:
        details["mpl_code"] = own_code
    message = _text_of(found) or own_code or "The agent failed."
    if code == "E-CONNECTION-FAILED":  # its text names hosts and ports
        message = "The agent's MPL server could not reach what stands behind it."
    elif isinstance(findings, list) and findings:
        message += f": {findings[0]}"
    error = agent_fault(code, message, maybe_delivered=not 400 <= status < 500)
    error.details = details
    return error


def _any_begins(findings: object, start: str) -> bool:
    return isinstance(findings, list) and any(str(finding).startswith(start) for finding in findings)


def _details(found: dict[str, Any]) -> dict[str, Any]:
    given = found.get("details")
    details: dict[str, Any] = {}
    if isinstance(given, dict):
        details = {name: value for name, value in given.items() if name not in _INTERNAL_DETAILS}
    elif isinstance(given, list):
        details["findings"] = given
        matches = [match for finding in given if (match := _SCHEMA_FINDING.match(str(finding)))]
        if matches:
            details["validation_errors"] = [{"path": match[1], "message": match[2]} for match in matches]
    if found.get("hints"):
        details["hints"] = found["hints"]
    return details
