"""Idempotency-Key: a second request gets the first one's answer, read again from the task's log."""

from __future__ import annotations

from copy import copy
from typing import TYPE_CHECKING

from dragoman.call import Call
from dragoman.config.settings import DAY
from dragoman.engine.fold import replay
from dragoman.engine.live import LiveTask
from dragoman.engine.watch import Watch
from dragoman.errors import GatewayError, refusal
from dragoman.ids import now
from dragoman.lifecycle import SETTLED
from dragoman.store.changes import Claim
from dragoman.v1 import ir_pb2 as ir

if TYPE_CHECKING:
    from dragoman.gateway import Gateway


def claim_for(gateway: Gateway, call: Call, key: str, request: ir.SendRequest) -> Claim:
    """The claim that the request would make, less its task."""
    # In passthrough a refreshed token must find the key too, or its retry would be a second delivery.
    scope = call.caller.owner if call.caller.authenticated else ""
    name = gateway.secret.digest("key", scope, key.encode(errors="surrogateescape"))
    if request.HasField("prelude"):  # a front may derive it from the thread, which the first request has changed
        request = copy(request)
        request.ClearField("prelude")
    fingerprint = gateway.secret.digest("request", call.front, request.SerializeToString(deterministic=True))
    return Claim(name, "", 0, fingerprint, now() + DAY * 1_000_000)


async def answer_again(gateway: Gateway, call: Call, request: ir.SendRequest, mine: Claim, first: Claim) -> Watch:
    live = await gateway.engine.owned(call, first.task_id, what="idempotency key")
    if first.fingerprint != mine.fingerprint:
        raise refusal("idempotency_key_conflict", "This Idempotency-Key was used for a different request.")
    states = (ir.Event.FromString(event).status.status.state for event in live.log[first.position :])
    end = next((position for position, state in enumerate(states, first.position + 1) if state in SETTLED), None)
    if end is None and (request.mode != ir.MODE_ASYNC or len(live.log) < first.position):
        raise pending()

    log = live.log[:end]
    then = LiveTask(replay(log), log, live.route, live.owner, live.front, live.caller)
    call.task = then.task
    watch = Watch(then, call, first.position, gateway.settings.limits.keep_alive_seconds)
    if live.route.unacknowledged and end == len(live.log):
        watch.raise_fault()
    return watch


def pending() -> GatewayError:
    message = "The first request with this Idempotency-Key has not finished. Try again with the same key."
    return refusal("service_unavailable", message, retry_after=1)
