"""Explains a rejection that came for want of a skill."""

from collections.abc import Sequence

from dragoman.errors import GatewayError, agent_fault
from dragoman.v1 import ir_pb2 as ir


def explain_error(error: GatewayError, named: str, skills: Sequence[str]) -> GatewayError:
    if error.code != "invalid_request" or error.maybe_delivered:
        return error
    explained = _skill_required(error.message, named, skills, maybe_delivered=False)
    explained.details = {**error.details, **explained.details}
    return explained


def explain_rejection(holder: ir.Task | ir.StatusUpdate, named: str, skills: Sequence[str]) -> None:
    if holder.status.state == ir.STATE_REJECTED:
        reason = "".join(part.text for part in holder.status.message.parts)
        holder.outcome.error.CopyFrom(_skill_required(reason, named, skills, maybe_delivered=True).to_ir())


def _skill_required(reason: str, named: str, skills: Sequence[str], maybe_delivered: bool) -> GatewayError:
    cause = f'It has no skill "{named}"' if named else "The request named no skill"
    message = (
        f"The agent rejected the request{f' ({reason})' if reason else ''}. "
        f"{cause}; its skills are {', '.join(skills)}. "
        "Choose one with `config.skill` (ACP) or `metadata.skillId` (A2A), or set `skill` for the agent."
    )
    return agent_fault("skill_required", message, maybe_delivered=maybe_delivered, skills=list(skills))
