"""Requests: what a caller says."""

from itertools import islice
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Raw

from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.a2a.codec import carry
from dragoman_adapters.a2a.codec.carry import NOTHING, Carried
from dragoman_adapters.a2a.codec.content import ContentCodec
from dragoman_adapters.a2a.codec.reader import Reader
from dragoman_adapters.a2a.codec.shapes import Authentication, Configuration, Message, Query, Send, Shape, Webhook
from dragoman_adapters.wire import json
from dragoman_adapters.wire.json import WireError


class ReceivedSend(NamedTuple):
    request: ir.SendRequest
    tenant: str
    history_length: int | None


class _Boundary(Shape):
    """One of several messages that travel as one."""

    parts: Annotated[int, msgspec.Meta(ge=0)]
    message: Message  # without its parts


_NO_CONFIGURATION = Configuration()
_send_reader, _query_reader = Reader(Send), Reader(Query)
_boundaries_reader, _messages_reader = Reader(list[_Boundary]), Reader(list[Message])
_text_decoder = msgspec.json.Decoder(str)


class RequestCodec(ContentCodec):
    # ---- Where the dialects differ ----

    def waits(self, configuration: Configuration) -> bool:
        return not configuration.return_immediately

    def write_configuration(self, output_modes: list[str], waits: bool) -> Configuration | None:
        if waits and not output_modes:
            return None
        return Configuration(accepted_output_modes=output_modes, return_immediately=not waits)

    def unshape_query(self, query: Query) -> None:
        """Turns the dialect's form into 1.0's: a webhook is `task_id` and `id`, and a task is either."""

    def write_task_query(self, task_id: str, tenant: str = "") -> Query:
        return Query(tenant=tenant, id=task_id)

    def write_webhook(self, webhook: ir.Webhook) -> object:
        wire = Webhook(id=webhook.id, task_id=webhook.task_id, url=webhook.url, token=webhook.token)
        if webhook.auth_schemes:
            wire.authentication = Authentication(scheme=webhook.auth_schemes[0], credentials=webhook.auth_credentials)
        return wire

    def write_webhooks(self, webhooks: list[ir.Webhook], next_page_token: str) -> object:
        return {"configs": [self.write_webhook(webhook) for webhook in webhooks], "nextPageToken": next_page_token}

    # ---- Writing ----

    def write_send(
        self,
        request: ir.SendRequest,
        tenant: str = "",
        *,
        skill_on_message: bool = True,
        with_context: bool = True,
        mode: ir.Mode.ValueType | None = None,
    ) -> Send:
        """The skill goes in the request's metadata, and in the message's too if `skill_on_message`."""
        message, joined = self._join(request)
        metadata, skill = request.metadata, request.skill
        if skill and skill != _skill_in(metadata):
            metadata = _with_skill(metadata, skill)
        message_metadata = message.metadata
        if skill and skill_on_message and skill != _skill_in(message_metadata):
            message_metadata = _with_skill(message_metadata, skill)
        context_id = request.context_id if with_context else ""
        waits = (request.mode if mode is None else mode) != ir.MODE_ASYNC
        return Send(
            tenant=tenant,
            message=self.write_message(message, request.task_id, context_id, joined, message_metadata),
            configuration=self.write_configuration(request.accepted_output_modes[:], waits),
            metadata=carry.pack(metadata, self._carry_request(request), self.through_struct),
        )

    def _join(self, request: ir.SendRequest) -> tuple[ir.Message, Carried | None]:
        """A2A sends one message, so several become the newest, with the parts of all."""
        messages = request.messages
        if len(messages) < 2:
            return messages[0] if messages else ir.Message(), None
        joined = _without_parts(messages[-1])
        boundaries = []
        for message in messages:
            joined.parts.extend(message.parts)
            outline = self.write_message(_without_parts(message))
            outline.parts = outline.content = None
            boundaries.append(_Boundary(len(message.parts), outline))
        return joined, Carried(messages=json.encode(boundaries).decode())

    def _carry_request(self, request: ir.SendRequest) -> Carried:
        carried = Carried(config=request.config.decode() or None)
        if request.HasField("prelude"):
            carried.prelude = json.encode([self.write_message(turn) for turn in request.prelude.messages]).decode()
        if request.HasField("declaration"):
            carried.provenance = request.declaration.provenance.decode() or None
            carried.envelope_id = request.declaration.envelope_id or None
        return carried

    # ---- Reading ----

    def read_send(self, text: bytes | Raw) -> ReceivedSend:
        wire = _send_reader(text)
        if not (wire.message.parts or wire.message.content):
            raise WireError("`message.parts` must hold one part at least")
        request = ir.SendRequest(task_id=wire.message.task_id, context_id=wire.message.context_id)
        message = request.messages.add()
        joined = self.read_message(wire.message, message, ir.ROLE_USER).messages
        if wire.metadata:
            self._read_request_metadata(wire.metadata, request)
        request.skill = _skill_in(message.metadata) or _skill_in(request.metadata)
        if request.skill and request.metadata == _with_skill(b"", request.skill):
            request.metadata = b""  # it says nothing that `skill` does not, and is written again from that
        if joined is not None:
            try:
                self._split(request, joined)
            except WireError:
                message.metadata = bytes(wire.message.metadata)

        options = wire.configuration or _NO_CONFIGURATION
        if not self.waits(options):
            request.mode = ir.MODE_ASYNC
        if options.accepted_output_modes:
            request.accepted_output_modes.extend(options.accepted_output_modes)
        webhook = options.task_push_notification_config or options.push_notification_config or options.push_notification
        if webhook is not None and webhook != Webhook():  # 0.3's protobuf clients send an empty one
            request.webhook.CopyFrom(self.read_webhook(webhook, task_id=""))
        return ReceivedSend(request, wire.tenant, _checked_history_length(options.history_length))

    def _split(self, request: ir.SendRequest, joined: str) -> None:
        boundaries = _boundaries_reader(joined.encode())
        if not boundaries or sum(boundary.parts for boundary in boundaries) != len(request.messages[0].parts):
            raise WireError("the boundaries do not fit the parts")
        parts = iter(request.messages[0].parts)
        messages = [ir.Message(parts=islice(parts, boundary.parts)) for boundary in boundaries]
        for boundary, message in zip(boundaries, messages, strict=True):
            boundary.message.parts = boundary.message.content = None
            self.read_message(boundary.message, message, ir.ROLE_USER)
        del request.messages[:]
        request.messages.extend(messages)

    def _read_request_metadata(self, wire: Raw, request: ir.SendRequest) -> None:
        request.metadata, carried = carry.unpack(wire, "metadata")
        if carried is NOTHING:
            return
        try:
            restored = ir.SendRequest(config=carry.json_object(carried.config))
            if carried.prelude is not None:
                restored.prelude.SetInParent()
                for turn in _messages_reader(carried.prelude.encode()):
                    self.read_message(turn, restored.prelude.messages.add(), ir.ROLE_USER)
            if carried.provenance or carried.envelope_id:
                restored.declaration.provenance = carry.json_object(carried.provenance)
                restored.declaration.envelope_id = carried.envelope_id or ""
            request.MergeFrom(restored)
        except WireError:
            request.metadata = bytes(wire)

    def read_query(self, text: bytes | Raw) -> Query:
        query = _query_reader(text)
        self.unshape_query(query)
        query.history_length = _checked_history_length(query.history_length)
        return query

    def read_webhook(self, wire: Webhook, task_id: str) -> ir.Webhook:
        if not wire.url:
            raise WireError("a push notification configuration needs a `url`")
        webhook = ir.Webhook(id=wire.id, task_id=task_id, url=wire.url, token=wire.token, format=f"a2a-{self.version}")
        if (authentication := wire.authentication) is not None:
            webhook.auth_schemes.extend(filter(None, authentication.schemes or [authentication.scheme]))
            webhook.auth_credentials = authentication.credentials
        return webhook


def _checked_history_length(length: int | None) -> int | None:
    if length is not None and length < 0:
        raise WireError("`historyLength` must not be negative")
    return length


def _skill_in(metadata: bytes) -> str:
    if b"skillId" not in metadata:
        return ""
    try:
        return json.decode(json.members(metadata).get("skillId", json.ABSENT), _text_decoder)
    except WireError:
        return ""


def _with_skill(metadata: bytes, skill: str) -> bytes:
    return json.encode({**json.members(metadata), "skillId": skill})


def _without_parts(message: ir.Message) -> ir.Message:
    copy = ir.Message()
    copy.CopyFrom(message)
    del copy.parts[:]
    return copy
