"""A task's outcome, which A2A has no field for."""

from typing import Any

from dragoman.errors import GatewayError
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.a2a.codec.carry import Carried
from dragoman_adapters.wire.error_texts import from_texts, to_texts


def write_outcome(outcome: ir.Outcome) -> Carried:
    return Carried(
        input_hash=outcome.input_hash,
        output_hash=outcome.output_hash,
        terminal_reason=outcome.terminal_reason,
        error=_write_error(outcome.error) if outcome.HasField("error") else None,
        qom_report=_write_report(outcome.report) if outcome.HasField("report") else None,
    )


def read_outcome(carried: Carried, outcome: ir.Outcome) -> None:
    """Restores why a task failed. Hashes and reports are not taken on trust: the engine makes its own."""
    if carried.terminal_reason:
        outcome.terminal_reason = carried.terminal_reason
    if carried.error and (error := from_texts(carried.error)):
        outcome.error.CopyFrom(error.to_ir())


def _write_error(error: ir.Error) -> dict[str, str]:
    return to_texts(GatewayError.from_ir(error))


def _write_report(report: ir.QomReport) -> dict[str, Any]:
    checks = [
        {
            "subject": check.subject,
            "stype": check.stype,
            "metrics": dict(sorted(check.metrics.items())),
            "failures": [_write_error(failure) for failure in check.failures],
        }
        for check in report.checks
    ]
    return {"meetsProfile": report.meets_profile, "profile": report.profile, "checks": checks}
