"""From a caller's message to a running driver: check, route, claim, commit."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dragoman import incidents, offload
from dragoman.agents.agent import Agent, Instance
from dragoman.call import Call
from dragoman.contracts import hash_mismatch
from dragoman.engine import access, adoption, idempotency
from dragoman.engine.driver import Driver
from dragoman.engine.fold import Fold
from dragoman.engine.live import LiveTask
from dragoman.engine.outcome import ended_by
from dragoman.engine.uplink import Sending
from dragoman.engine.watch import Watch
from dragoman.errors import GatewayError, refusal
from dragoman.hashing import hash_parts
from dragoman.ids import format_uuid, new_id, now
from dragoman.lifecycle import PAUSED, state_name
from dragoman.payload import check_nesting
from dragoman.store.changes import Claim, LostRaceError
from dragoman.store.store import WAIT_SECONDS
from dragoman.transcript import current_turn, parts_of
from dragoman.v1 import ir_pb2 as ir
from dragoman.v1.record_pb2 import Route

if TYPE_CHECKING:
    from dragoman.gateway import Gateway

_FIRST_WORD_SECONDS = 0.25  # an agent's refusal within this time is the call's error, not a failed task
_FOR_EVER = 1 << 62
_MOST_REFERENCES = 100


class Intake:
    """One message's way in."""

    __slots__ = ("_call", "_gateway", "_key", "_request")

    def __init__(self, gateway: Gateway, call: Call, request: ir.SendRequest) -> None:
        self._gateway = gateway
        self._call = call
        self._request = request
        self._key: Claim | None = None

    async def run(self) -> Watch:
        gateway, call, request = self._gateway, self._call, self._request
        if key := call.headers.get("idempotency-key"):
            gateway.check_store()
            self._key = idempotency.claim_for(gateway, call, key, request)
            if first := await gateway.store.claim(self._key.name):
                return await idempotency.answer_again(gateway, call, request, self._key, first)
        gateway.check_accepting()
        if not gateway.direct:  # a program's own calls are never closed
            gateway.senders.add(call)
        size = request.ByteSize()
        await offload.sized(size, _tidy, request, gateway.settings.limits.nesting)
        if request.task_id:
            live = await gateway.engine.owned(call, request.task_id, request.agent)
            asked = len(live.log)  # before any wait, in which the pause could end
            return await self._start(live, await self._answer(live), asked)
        return await self._start(*await self._open(size))

    async def _open(self, size: int) -> tuple[LiveTask, Sending]:
        gateway, call, request = self._gateway, self._call, self._request
        agent, named_skill = await gateway.agents.find_by_name_or_skill(call, request.agent)
        request.skill = request.skill or agent.settings.skill or named_skill or agent.only_skill

        opening = ir.Event()
        task = opening.task
        task.id, task.agent, task.skill = new_id(), agent.name, request.skill
        task.context_id = request.context_id or new_id()
        task.created_at = task.status.time = now()
        task.status.state = ir.STATE_SUBMITTED
        for message in request.messages:
            task.history.add().CopyFrom(message)  # `extend` would serialise and parse it
        task.input_count = len(request.messages)
        if request.HasField("prelude"):
            task.prelude.CopyFrom(request.prelude)
        await offload.sized(size, self._check_input, agent, task)

        route, owner, instance = Route(config=request.config), call.caller.owner, None
        opens_thread = not request.context_id
        if not opens_thread:
            owner, instance = await self._find_thread(agent, task, route)
        if may_fail_over := instance is None:
            keyed = format_uuid(gateway.secret.digest("thread", owner, agent.name, task.context_id), 4)
            route.context_id = task.context_id if gateway.direct else keyed
            instance = agent.choose("" if opens_thread else route.context_id)
        if instance is None:
            raise next(instance for instance in agent.instances if instance.weight).problem()
        route.instance = instance.server.url
        request.context_id = route.context_id

        live = LiveTask(Fold(task), [opening.SerializeToString()], route, owner, call.front, call.caller.name)
        return live, Sending(agent, instance, request, opens_thread, may_fail_over)

    def _check_input(self, agent: Agent, task: ir.Task) -> None:
        request, headers = self._request, self._call.headers
        parts = parts_of(request.messages)
        task.outcome.input_hash = hash_parts(parts)
        declared = request.declaration
        if stype := headers.get("x-mpl-stype"):
            declared.stype = declared.stype or _header_text(stype)
        if profile := headers.get("x-mpl-profile"):
            declared.profile = declared.profile or _header_text(profile)
        if sem_hash := headers.get("x-mpl-sem-hash"):
            declared.sem_hash = declared.sem_hash or _header_text(sem_hash)
        if declared.sem_hash == task.outcome.input_hash:
            declared.ClearField("sem_hash")  # verified, history and all
        if task.input_count > 1:
            parts = parts_of(current_turn(request.messages, all(i.takes_history for i in agent.instances)))
        if (verdict := self._gateway.contracts.check_input(agent.settings, declared, parts)) is not None:
            if verdict.error is not None:
                raise verdict.error
            if verdict.report is not None:
                task.outcome.report.CopyFrom(verdict.report)

    async def _find_thread(self, agent: Agent, task: ir.Task, route: Route) -> tuple[str, Instance | None]:
        """The thread's owner, and the instance that it stays with."""
        gateway, call = self._gateway, self._call
        owner, instance = call.caller.owner, None
        if latest := await access.latest_in_thread(gateway, call, task.context_id, agent.name):
            before = Route.FromString(latest.route)
            owner, instance, route.context_id = latest.owner, agent.instance_at(before.instance), before.context_id
        elif found := await adoption.find_thread(gateway, call, task.context_id, agent):
            instance, messages = found
            route.context_id = task.context_id
            if not task.HasField("prelude"):
                task.prelude.CopyFrom(ir.Transcript(messages=messages))
        if instance is None or not instance.weight:
            return owner, None
        return owner, (await gateway.agents.locate(agent.name, instance.server.url, call))[1]

    async def _answer(self, live: LiveTask) -> Sending:
        request, route = self._request, live.route
        await self._check_paused(live)
        if request.context_id not in ("", live.task.context_id):
            raise refusal("invalid_request", "The context id is not that of the task.")
        declared = request.declaration.sem_hash or _header_text(self._call.headers.get("x-mpl-sem-hash", ""))
        # A gateway in front of this one stamps an answer with the opening's hash.
        checked = declared not in ("", live.task.outcome.input_hash)
        if checked and (mismatch := hash_mismatch(declared, parts_of(request.messages))):
            raise mismatch
        agent, instance = await self._gateway.agents.locate(live.task.agent, route.instance, self._call)
        request.task_id, request.context_id = route.task_id, route.context_id
        request.skill, request.config = request.skill or live.task.skill, request.config or route.config
        return Sending(agent, instance, request, opens_thread=False, may_fail_over=False)

    async def _check_paused(self, live: LiveTask) -> None:
        if live.state not in PAUSED or live.driver is not None:
            raise await self._not_paused(live)

    async def _not_paused(self, live: LiveTask) -> GatewayError:
        rival = live.driver and live.driver.key
        if self._key and ((rival and rival.name == self._key.name) or await self._gateway.store.claim(self._key.name)):
            return idempotency.pending()
        state = state_name(ir.STATE_WORKING if live.state in PAUSED else live.state)
        return refusal("run_not_active", f"The task is {state}, so it takes no answer.", state=state)

    async def _translate_references(self, sending: Sending) -> None:
        for message in sending.request.messages:
            for position, task_id in enumerate(message.reference_task_ids):
                other = await self._gateway.engine.owned(self._call, task_id)
                # Another agent's task means nothing to this one under either id, so it keeps the caller's.
                if other.task.agent == sending.agent.name and other.route.task_id:
                    message.reference_task_ids[position] = other.route.task_id
                    sending.our_ids[other.route.task_id] = task_id

    async def _start(self, live: LiveTask, sending: Sending, length: int = 1) -> Watch:
        """`length` is that of the log which the message follows."""
        gateway, call, request = self._gateway, self._call, self._request
        agent, task, answers = sending.agent, live.task, bool(live.saved_count)
        if answers:
            sending.answer = [ir.Event(message=message) for message in request.messages]
        await self._translate_references(sending)
        start = length + (1 + len(request.messages) if answers else 0)
        statements = []
        if request.HasField("webhook"):
            statements.append(await gateway.webhooks.prepare(request.webhook, task.id, start if answers else 0))
            request.ClearField("webhook")
        await gateway.door.charge(call, agent.name, agent.settings)
        await agent.take_slot()
        if live.driver is not None or len(live.log) != length:  # another answer, or a cancel, came first
            agent.slots.release()
            raise await self._not_paused(live)

        driver = Driver(gateway, live, agent.settings, call)
        live.route.needs_credentials = gateway.door.forwards_credentials(agent.settings, call)
        claims = []
        if self._key is not None:
            driver.key = self._key._replace(task_id=task.id, position=start)
            claims.append(driver.key)
        if agent.settings.one_task_per_thread and not answers:
            live.route.thread_claim = gateway.secret.digest("busy", live.owner, agent.name, task.context_id)
            claims.append(Claim(live.route.thread_claim, task.id, 0, "", _FOR_EVER))
        gateway.engine.tasks[task.id] = live
        driver.send(sending, claims, statements)
        call.task = task
        watch = Watch(live, call, start, gateway.settings.limits.keep_alive_seconds)
        if claims or statements or answers or request.mode != ir.MODE_WAIT:
            await self._until_acknowledged(driver, watch)
        return watch

    async def _until_acknowledged(self, driver: Driver, watch: Watch) -> None:
        live = driver.live
        await live.until(lambda: driver.begun or driver.refusal, WAIT_SECONDS)
        if isinstance(lost := driver.refusal, LostRaceError):
            self._call.task = None
            if lost.claim is None:
                raise await self._not_paused(live)
            if lost.claim.name != live.route.thread_claim:
                raise idempotency.pending()
            message = "The agent takes one task at a time in a thread (one_task_per_thread). Send again when it ends."
            raise refusal("thread_busy", message, active_run_id=lost.claim.task_id)
        if driver.refusal is not None:
            raise driver.refusal
        if not driver.begun:
            error = incidents.store_failure(maybe_delivered=False)
            driver.interrupt(ended_by(error, "" if self._request.task_id else "snapshot_unavailable"))
            raise error
        if self._request.mode != ir.MODE_WAIT:
            await live.until(lambda: driver.uplink.spoke or live.driver is not driver, _FIRST_WORD_SECONDS)
            watch.raise_fault()
            driver.acknowledged = True


def _tidy(request: ir.SendRequest, nesting: int) -> None:
    """Refuses what no agent should be sent, and gives each message an id and a role."""
    if not request.messages:
        raise refusal("invalid_request", "The request has no message.")
    if request.context_id and not access.is_id(request.context_id):
        raise refusal("invalid_request", "A context id has at most 512 characters, and no NUL.")
    documents = [request.metadata, request.config]
    references = 0
    for message in request.messages:
        message.message_id = message.message_id or new_id()
        message.role = message.role or ir.ROLE_USER
        references += len(message.reference_task_ids)
        documents.append(message.metadata)
        for part in message.parts:
            documents += part.data, part.metadata
    if references > _MOST_REFERENCES:
        raise refusal("invalid_request", f"A request may refer to at most {_MOST_REFERENCES} tasks.")
    for document in documents:
        if document and not check_nesting(document, nesting):
            raise refusal("invalid_request", f"The JSON is nested more than {nesting} levels deep (limits.nesting).")


def _header_text(value: str) -> str:
    return value.strip().encode(errors="replace").decode()
