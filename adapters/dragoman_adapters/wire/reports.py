"""A QoM report as JSON, for a protocol's extension slot."""

from collections.abc import Callable
from typing import Any

from dragoman.errors import GatewayError
from dragoman.v1 import ir_pb2 as ir


def encode_report(
    report: ir.QomReport, encode_error: Callable[[GatewayError], object] = GatewayError.fields
) -> dict[str, Any]:
    checks = [
        {
            "subject": check.subject,
            "stype": check.stype,
            "metrics": dict(sorted(check.metrics.items())),
            "failures": [encode_error(GatewayError.from_ir(failure)) for failure in check.failures],
        }
        for check in report.checks
    ]
    return {"meets_profile": report.meets_profile, "profile": report.profile, "checks": checks}
