"""Calls an MPL server: one envelope, one reply."""

from collections.abc import Mapping

from yarl import URL

from dragoman.adapter import Back, Delivery, Endpoint, Events, Headers, Interface
from dragoman.contracts import plain_stype
from dragoman.errors import GatewayError, agent_fault
from dragoman.ids import new_id, now
from dragoman.offload import sized
from dragoman.transcript import output_parts
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.mpl import handshake, upstream
from dragoman_adapters.mpl.envelope import with_kept
from dragoman_adapters.wire import failures, json
from dragoman_adapters.wire.client import HttpClient

_JSON = {"Content-Type": "application/json", "Accept": "application/json"}
_MODES = ("application/json", "text/plain")
_TURNED_AWAY = (401, 403, 408, 429, 502, 503, 504)  # these say nothing about what the server speaks
_ENDS = {"failed": ir.STATE_FAILED, "rejected": ir.STATE_REJECTED, "canceled": ir.STATE_CANCELED}


class MplBack(Back):
    def __init__(self, endpoint: Endpoint) -> None:
        self._settings = endpoint.settings
        self._contracts = endpoint.contracts
        self._client = HttpClient(endpoint)
        url = URL(endpoint.url)
        path = url.raw_path.rstrip("/")
        base = path.removesuffix("/mcp")
        # MPL's proxy serves nothing at its root but the handshake, and forwards any other path.
        self._url = str(url.with_path(path or "/mcp", encoded=True, keep_query=True))
        self._handshake_urls = [
            str(url.with_path(prefix + handshake.PATH, encoded=True, keep_query=True))
            for prefix in dict.fromkeys((base, ""))
        ]
        self._name = URL(base).name or "mpl"
        self._is_gateway = False
        self._agreed: set[str] = set()

    @property
    def streams(self) -> bool:
        return False

    async def discover(self, headers: Headers) -> list[ir.AgentInfo]:
        answer = await self._shake_hands([], headers)
        self._agreed.clear()
        introduction = answer.extensions.dragoman if answer.extensions else None
        self._is_gateway = introduction is not None
        about = introduction or handshake.Introduction()
        modes = ["*/*"] if self._is_gateway else _MODES
        info = ir.AgentInfo(
            name=about.name or self._name,
            description=about.description or "An agent that speaks MPL.",
            input_modes=modes,
            output_modes=modes,
            skills=[ir.Skill(id=skill, name=skill) for skill in about.skills],
            protocol=f"MPL {handshake.VERSION} over HTTP",
        )
        return [info]

    async def survey(self, headers: Headers) -> list[Interface]:
        return [Interface("MPL", handshake.VERSION, "HTTP", self._url)]

    async def send(self, delivery: Delivery) -> Events:
        request = delivery.request
        stype = upstream.stype_of(request, self._settings.input)
        body = await sized(
            request.ByteSize(), upstream.encode, request, stype, self._settings.profile, self._is_gateway
        )
        if stype and stype not in self._agreed and self._settings.mode == "production":
            await self._agree_on(stype, delivery.headers)
        if not request.task_id:  # MPL names no task, and a cancel would wait for a name before it is refused
            yield [ir.Event(task_id=delivery.task.id)]
        with await self._client.open("POST", self._url, {**delivery.headers, **_JSON}, body) as reply:
            body = await reply.read()
        try:
            task = await sized(len(body), self._read, reply.status, reply.headers, body)
        except GatewayError as error:
            if error.code != "run_failed" and "task_state" not in error.details:
                raise
            task = _ended_by(error)
        task.status.time = now()
        if task.status.HasField("message"):
            task.status.message.message_id = new_id()
        yield [ir.Event(task_id=task.id, context_id=task.context_id, task=task)]

    async def close(self) -> None:
        await self._client.close()

    def _read(self, status: int, headers: Mapping[str, str], body: bytes) -> ir.Task:
        received = json.from_agent(upstream.decode, status, headers, body, self._is_gateway)
        task = received.task
        if error := self._flaw_in(received):
            if self._settings.mode == "production":
                return _ended_by(error)
            received.kept.qom_result = "fail"
            received.kept.warnings = [f"[{error.code}] {error.message}"]
        if task.artifacts:
            task.artifacts[0].metadata = with_kept(task.artifacts[0].metadata, received.kept)
        return task

    def _flaw_in(self, received: upstream.Received) -> GatewayError | None:
        if mismatch := received.hash_error:
            message = f"The agent's reply does not match its own hash. {mismatch.message}"
            return agent_fault(mismatch.code, message, subject="output", **mismatch.details)
        if self._contracts and received.stype and received.stype != self._settings.output:  # the engine checks that
            return self._contracts.check_reply(self._settings, received.stype, output_parts(received.task))
        return None

    async def _agree_on(self, stype: str, headers: Headers) -> None:
        offered = list(dict.fromkeys(plain_stype(name) for name in (stype, self._settings.output) if name))
        try:
            answer = await self._shake_hands(offered, headers)
        except GatewayError as error:
            error.maybe_delivered = False  # only a hello has left
            raise
        if answer.type == handshake.REFUSAL:
            reason = answer.reason or answer.message or "the agent gave no reason"
        elif stype not in (answer.common_stypes or ()):
            reason = f"the agent does not know {stype}"
        else:
            self._agreed.add(stype)
            return
        refused = handshake.failed(reason, offered, answer.server_stypes or answer.common_stypes or [])
        refused.origin = ir.ORIGIN_AGENT
        raise refused

    async def _shake_hands(self, stypes: list[str], headers: Headers) -> handshake.Answer:
        hello = handshake.hello(stypes, self._settings.profile if stypes else None)
        for url in self._handshake_urls:
            with await self._client.open("POST", url, {**headers, **_JSON}, hello) as reply:
                body = await reply.read()
            if reply.status in _TURNED_AWAY:
                raise failures.from_http(reply.status, reply.headers, body)
            if reply.status != 404 and (answer := _answer_in(body)):
                return answer
        message = f"The server does not answer MPL's handshake at {handshake.PATH} (HTTP status {reply.status})."
        raise agent_fault("invalid_agent_response", message, maybe_delivered=False)


def _answer_in(body: bytes) -> handshake.Answer | None:
    try:
        answer = json.decode(body, handshake.answer_decoder)
    except json.WireError:
        return None
    return answer if answer.type in (handshake.SELECT, handshake.REFUSAL) else None


def _ended_by(error: GatewayError) -> ir.Task:
    """The task of an agent that took the message and then failed."""
    details = error.details
    for name in ("task_id", "run_id"):  # another gateway's, which mean nothing to our caller
        details.pop(name, None)
    task = ir.Task(status=ir.Status(state=_ENDS.get(str(details.pop("task_state", "")), ir.STATE_FAILED)))
    task.outcome.terminal_reason = str(details.pop("terminal_reason", ""))
    if task.status.state != ir.STATE_CANCELED:
        task.outcome.error.CopyFrom(error.to_ir())
        task.status.message.role = ir.ROLE_AGENT
        task.status.message.parts.add(text=error.message)
    return task
