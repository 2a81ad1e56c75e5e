"""A task's outcome, which A2A has no field for."""

from typing import Any

from dragoman.errors import GatewayError
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.a2a.codec.carry import Carried
from dragoman_adapters.wire.error_texts import from_texts, to_texts
from dragoman_adapters.wire.reports import encode_report


def write_outcome(outcome: ir.Outcome) -> Carried:
    return Carried(
        input_hash=outcome.input_hash,
        output_hash=outcome.output_hash,
        terminal_reason=outcome.terminal_reason,
        error=to_texts(GatewayError.from_ir(outcome.error)) if outcome.HasField("error") else None,
        qom_report=_write_report(outcome.report) if outcome.HasField("report") else None,
    )


def read_outcome(carried: Carried, outcome: ir.Outcome) -> None:
    """Restores why a task failed. Hashes and reports are not taken on trust: the engine makes its own."""
    if carried.terminal_reason:
        outcome.terminal_reason = carried.terminal_reason
    if carried.error and (error := from_texts(carried.error)):
        outcome.error.CopyFrom(error.to_ir())


def _write_report(report: ir.QomReport) -> dict[str, Any]:
    wire = encode_report(report, to_texts)
    return {"meetsProfile": wire.pop("meets_profile"), **wire}
