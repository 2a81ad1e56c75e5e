"""Scores one payload against one SType."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec

from dragoman.contracts.assertions import Compliance
from dragoman.contracts.profiles import INSTRUCTION_COMPLIANCE, Profile
from dragoman.contracts.reading import UnreadableError, read_payload, refuse_decoy, syntax_error
from dragoman.contracts.registry import SType
from dragoman.errors import GatewayError, agent_fault, refusal
from dragoman.v1 import ir_pb2 as ir

_MOST_VIOLATIONS = 20
_LONGEST_TEXT = 300
# The validator finds all violations or the first. A large payload could hold millions.
_ALL_VIOLATIONS_UP_TO_BYTES = 8 << 10


class Measurement(NamedTuple):
    fidelity: float | None
    compliance: float | None  # assertions are not run on a payload that breaks its schema
    failure: GatewayError | None = None


_FLAWLESS = Measurement(1.0, 1.0)


def measure(subject: str, stype: SType, profile: Profile, parts: Sequence[ir.Part]) -> Measurement:
    try:
        if subject == "input":
            refuse_decoy(parts)
        payload, size = read_payload(parts)
        violations = _violations(stype, payload, size)
    except UnreadableError as error:
        violations = [_violation(error.path, str(error))]
    if violations:
        return Measurement(0.0, None, _schema_failure(subject, stype, violations))
    if stype.assertions is None:
        return _FLAWLESS
    compliance = stype.assertions.evaluate(payload)
    if not compliance.broken:
        return _FLAWLESS
    return Measurement(1.0, compliance.score, _breach(subject, stype, profile, compliance))


def _violations(stype: SType, payload: Any, size: int) -> list[dict[str, str]]:
    from_validator: Iterable[Any]
    try:
        if size > _ALL_VIOLATIONS_UP_TO_BYTES:
            stype.validator.validate(payload)
            return []
        if stype.validator.is_valid(payload):
            return []
        from_validator = stype.validator.iter_errors(payload)
    except ValueError as error:
        if not hasattr(error, "instance_path"):
            raise UnreadableError("the JSON is nested too deeply to be checked") from error
        from_validator = [error]
    if type(payload) is str and (mistake := syntax_error(payload)):
        return [_violation((), f"the text looks like JSON but is not: {mistake}")]
    return [
        _violation(found.instance_path, found.message)
        for found, _ in zip(from_validator, range(_MOST_VIOLATIONS), strict=False)
    ]


def _violation(path: Iterable[str | int], message: str) -> dict[str, str]:
    pointer = "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)
    return {"path": pointer[:_LONGEST_TEXT], "message": message[:_LONGEST_TEXT]}


def _schema_failure(subject: str, stype: SType, violations: list[dict[str, str]]) -> GatewayError:
    first = violations[0]
    where = f" at {first['path']}" if first["path"] else ""
    message = f"The {subject} does not fit {stype.id}{where}: {first['message']}{_and_more(violations)}."
    return _failure(subject, "E-SCHEMA-FIDELITY", message, stype=stype.id, validation_errors=violations)


def _breach(subject: str, stype: SType, profile: Profile, compliance: Compliance) -> GatewayError | None:
    """A rule of severity "error" must hold under any profile; the others only lower the score."""
    below_profile = compliance.score < profile.least_compliance
    at_fault = [rule for rule in compliance.broken if below_profile or rule.severity == "error"]
    if not at_fault:
        return None
    first = min(at_fault, key=lambda rule: rule.severity != "error")
    reason = (first.message or first.expression).removesuffix(".")
    return _failure(
        subject,
        "E-QOM-BREACH",
        f'The {subject} breaks the assertion "{first.id}" of {stype.id}: {reason}{_and_more(at_fault)}.',
        stype=stype.id,
        metric=INSTRUCTION_COMPLIANCE,
        expected=profile.least_compliance if below_profile else 1.0,
        actual=compliance.score,
        profile=profile.name,
        assertions=msgspec.to_builtins(compliance.broken),
    )


def _failure(subject: str, code: str, message: str, **details: Any) -> GatewayError:
    if subject == "output":
        return agent_fault(code, message, subject=subject, **details)
    return refusal(code, message, subject=subject, **details)


def _and_more(problems: Sequence[object]) -> str:
    return f" (and {len(problems) - 1} more)" if len(problems) > 1 else ""
