"""Errors of calls. Those of failed runs are in `runs`."""

import re
from collections.abc import Mapping

from dragoman.errors import GatewayError, agent_fault
from dragoman_adapters.acp.codec.carried import Json, exact_decoder
from dragoman_adapters.acp.codec.messages import Error
from dragoman_adapters.wire import failures, json

# Where the SDK's server differs from the catalogue.
_STATUS = {"malformed_json": 422, "run_not_active": 403}
_CODE = {400: "invalid_input", 404: "not_found", 413: "invalid_input", 422: "invalid_input"}

# The SDK's 422 is a Python repr of each problem with its input, followed by a line of a traceback.
_PROBLEM = re.compile(r"""'loc': \(([^()]{0,200})\), 'msg': (?:'([^']{0,300})'|"([^"]{0,300})")""")
_SOURCE_PATH = re.compile(r'\s?File "[^"\n]{0,1000}", line \d+.*', re.DOTALL)

_error_decoder = exact_decoder(Error)


def http_status(error: GatewayError) -> int:
    return _STATUS.get(error.code, error.status)


def encode_error(error: GatewayError) -> Json:
    return {"code": _CODE.get(http_status(error), "server_error"), "message": error.message, "data": error.fields()}


def decode_refusal(status: int, headers: Mapping[str, str], body: bytes, meanings: Mapping[int, str]) -> GatewayError:
    """The error for an answer that is not 2xx. `meanings` has the codes that statuses stand for in this call."""
    plain = failures.from_http(status, headers, body)
    try:
        wire = json.decode(body, _error_decoder)
    except json.WireError:
        return plain
    if restored := failures.from_fields(wire.data, status):
        return failures.with_headers(restored, headers)
    code = meanings.get(status, plain.code)
    error = GatewayError(code, _cleaned(wire.message), plain.origin, plain.maybe_delivered, plain.details)
    error.details.update(agent_code=wire.code, **({"agent_data": wire.data} if wire.data else {}))
    return failures.with_headers(error, headers)


def decode_abort(wire: Error) -> GatewayError:
    """The error for a stream's `error` event."""
    return failures.from_fields(wire.data) or agent_fault(
        "upstream_error", _cleaned(wire.message), agent_code=wire.code, agent_data=wire.data
    )


def _cleaned(message: str) -> str:
    problems = [
        "{}: {}".format(place.replace("'", "").replace(", ", ".").rstrip(","), single or double)
        for place, single, double in _PROBLEM.findall(message)
    ]
    return "; ".join(problems) or _SOURCE_PATH.sub("", message).rstrip()
