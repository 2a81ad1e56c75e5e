"""The back: finds the agent's card, chooses an interface, and hands calls to a link over it."""

import asyncio
from contextlib import aclosing
from dataclasses import dataclass

from dragoman import ids
from dragoman.adapter import Back, Delivery, Endpoint, Events, Headers, Interface, RemoteTask
from dragoman.errors import GatewayError, agent_fault
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.a2a.back import discovery, novaos
from dragoman_adapters.a2a.back.card import Advertised, Card, host_of, read_card
from dragoman_adapters.a2a.back.http import JsonRpcTransport, RestTransport
from dragoman_adapters.a2a.back.link import Link
from dragoman_adapters.a2a.back.novaos_input import platform_context
from dragoman_adapters.a2a.back.transport import Transport
from dragoman_adapters.a2a.codec import dialect_for
from dragoman_adapters.a2a.operations import Operation
from dragoman_adapters.wire import json
from dragoman_adapters.wire.client import HttpClient


@dataclass(slots=True)
class _Found:
    card: Card
    card_is_for_path: bool
    link: Link
    recognised: bool = False  # it is known whether the agent is NovaOS
    may_be_novaos: bool = True  # so calls probe first, with their caller's credentials


class A2aBack(Back):
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._base = discovery.base_url(endpoint)
        self._client = HttpClient(endpoint)
        self._transports: dict[tuple[Advertised, str], Transport] = {}  # an old one may still carry a stream
        self._found: _Found | None = None

    @property
    def streams(self) -> bool:
        return self._found is not None and self._found.link.streams

    async def discover(self, headers: Headers) -> list[ir.AgentInfo]:
        card, for_path = await discovery.fetch_card(self._client, self._endpoint, headers)
        self.guessed = not for_path and not discovery.advertises(card, self._base)
        transport = await self._locate(discovery.choose(card, self._endpoint), for_path, headers)
        found = self._found
        if found is None or not found.recognised or found.card != card or found.link.transport is not transport:
            was_novaos = found is not None and isinstance(found.link, novaos.NovaOsLink)
            found = _Found(card, for_path, Link(transport, card))
            if self._endpoint.scheme:
                self._settle(found, is_novaos=self._endpoint.scheme == "novaos")
            elif not await self._recognise(found, headers) and was_novaos:
                self._settle(found, is_novaos=True)
            self._found = found
        return [self._described(card.info)]

    def send(self, delivery: Delivery) -> Events:
        found = self._found
        return found.link.send(delivery) if found and not found.may_be_novaos else self._probe_and_send(delivery)

    async def get(self, task: RemoteTask) -> ir.Task:
        return await (await self._ready(task.headers)).link.get(task)

    async def follow(self, task: RemoteTask) -> Events:
        async with aclosing((await self._ready(task.headers)).link.follow(task)) as batches:
            async for batch in batches:
                yield batch

    async def cancel(self, task: RemoteTask) -> ir.Task:
        return await (await self._ready(task.headers)).link.cancel(task)

    async def extended_info(self, agent: str, headers: Headers) -> ir.AgentInfo:
        found = await self._ready(headers)
        if not found.card.info.has_extended_info:
            return await super().extended_info(agent, headers)
        card = json.from_agent(read_card, await found.link.extended_card(headers), self._endpoint.url)
        return self._described(card.info)

    async def survey(self, headers: Headers) -> list[Interface]:
        found = await self._ready(headers)
        return list(await asyncio.gather(*(self._try(each, found, headers) for each in found.card.interfaces)))

    async def close(self) -> None:
        for transport in self._transports.values():
            await transport.close()
        await self._client.close()

    def _described(self, info: ir.AgentInfo) -> ir.AgentInfo:
        assert self._found
        link, described = self._found.link, ir.AgentInfo()
        described.CopyFrom(info)
        described.takes_history = isinstance(link, novaos.NovaOsLink)
        protocol = f"A2A {link.transport.dialect.version} over {link.transport.dialect.binding}"
        described.protocol = f"NovaOS ({protocol})" if described.takes_history else protocol
        return described

    async def _ready(self, headers: Headers) -> _Found:
        if self._found is None:
            await self.discover(headers)
        elif self._found.may_be_novaos:
            await self._recognise(self._found, headers)
        assert self._found
        return self._found

    async def _probe_and_send(self, delivery: Delivery) -> Events:
        try:
            found = await self._ready(delivery.headers)
        except GatewayError as error:
            error.maybe_delivered = False
            raise
        if found.may_be_novaos:
            platform_context(delivery.request, delivery.direct)  # refuses what NovaOS would take on trust
        async with aclosing(found.link.send(delivery)) as batches:
            async for batch in batches:
                if batch[0].HasField("task") or batch[0].HasField("message"):
                    found.may_be_novaos = False  # no NovaOS stream opens so; the next discovery probes again
                yield batch

    async def _recognise(self, found: _Found, headers: Headers) -> bool:
        """Probes for NovaOS, and returns whether that told."""
        verdict = await novaos.probe(found.link.transport, headers)
        if verdict is not None and not found.recognised:
            self._settle(found, verdict)
        return verdict is not None

    def _settle(self, found: _Found, is_novaos: bool) -> None:
        found.recognised, found.may_be_novaos = True, False
        if is_novaos:
            found.link = novaos.NovaOsLink(found.link.transport, found.card, self._endpoint.settings.files)

    async def _locate(self, interface: Advertised, card_is_for_path: bool, headers: Headers) -> Transport:
        if interface.binding == "GRPC":
            return self._transport(interface, discovery.grpc_address(interface, self._base))
        urls = discovery.http_urls(interface, self._base, card_is_for_path)
        candidates = [self._transport(interface, url) for url in urls]
        if len(candidates) > 1:
            for candidate in candidates:
                error = await self._ask_for_no_task(candidate, headers)
                if error is None or error.code not in ("invalid_agent_response", "method_not_found"):
                    if error and error.kind.transient:
                        raise error  # the next path may be another agent's, and a guess would stick
                    return candidate
        return candidates[0]

    def _transport(self, interface: Advertised, address: str) -> Transport:
        if known := self._transports.get((interface, address)):
            return known
        dialect = dialect_for(interface.version, interface.binding, self._endpoint.settings.true_bytes)
        transport: Transport
        if interface.binding == "GRPC":
            from dragoman_adapters.a2a.back.grpc import GrpcTransport

            says_tls = interface.url.startswith("https://") and host_of(interface.url) == self._base.host
            secure = says_tls or self._base.scheme == "https"
            transport = GrpcTransport(dialect, address, interface.tenant, self._endpoint, secure)
        else:
            kind = JsonRpcTransport if interface.binding == "JSONRPC" else RestTransport
            transport = kind(dialect, address, interface.tenant, self._client)
        return self._transports.setdefault((interface, address), transport)

    async def _ask_for_no_task(self, transport: Transport, headers: Headers) -> GatewayError | None:
        """What is wrong with an interface, judged by its answer about a task that does not exist."""
        try:
            async with asyncio.timeout(self._endpoint.settings.connect_seconds):
                await transport.task(Operation.GET, ids.new_id(), headers)
        except TimeoutError:
            return agent_fault(
                "upstream_timeout", "The agent does not answer (connect_seconds).", maybe_delivered=False
            )
        except GatewayError as error:
            return None if error.code in ("run_not_found", "extension_required") else error
        return None

    async def _try(self, interface: Advertised, found: _Found, headers: Headers) -> Interface:
        url, problem = interface.url, "Dragoman does not speak this version or binding."
        if discovery.is_spoken(interface):
            try:
                transport = await self._locate(interface, found.card_is_for_path, headers)
                url, problem = transport.address, str(await self._ask_for_no_task(transport, headers) or "")
            except GatewayError as error:
                problem = error.message
        return Interface("A2A", interface.version, interface.binding, url, problem)
