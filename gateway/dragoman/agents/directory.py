"""Which agents there are, kept up to date with the configuration and with what their servers say."""

from __future__ import annotations

import asyncio
import logging
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from msgspec import structs

from dragoman.agents.agent import NAME, Agent, Instance, slug
from dragoman.agents.server import Server, parse_endpoint
from dragoman.call import Call
from dragoman.config.settings import AgentSettings, InstanceSettings, Settings
from dragoman.contracts import Contracts
from dragoman.errors import ConfigError, GatewayError, refusal
from dragoman.v1 import ir_pb2 as ir

if TYPE_CHECKING:
    from dragoman.door.door import Door
    from dragoman.gateway import Gateway

_CHECK_SECONDS = 2  # for a server that is down, or one of several
_REFRESH_SECONDS = 30

logger = logging.getLogger(__name__)


class Directory:
    def __init__(
        self, gateway: Gateway, settings: Settings, contracts: Contracts, previous: Directory | None = None
    ) -> None:
        """Servers and agents whose settings have not changed are taken over from `previous`."""
        self._gateway = gateway
        self._default = settings.default_agent
        self._limits = settings.limits
        self._contracts = contracts
        same_registry = previous is not None and previous._contracts.stypes == contracts.stypes  # backs hold on to it
        self._reusable = list(previous.servers) if previous and same_registry else []
        self.servers: list[Server] = []
        self.conflicts: list[str] = []  # names that more than one server offers

        self._named = {name: self._configure(name, agent) for name, agent in settings.agents.items()}
        self._unnamed = [
            self._server("urls", InstanceSettings(url=url), AgentSettings(url=url)) for url in settings.urls
        ]
        self.agents: dict[str, Agent] = dict(previous.agents) if previous else {}
        for name, agent in self._named.items():
            if name in self.agents and self.agents[name].settings.max_in_flight == agent.settings.max_in_flight:
                agent.slots = self.agents[name].slots
        self._index()
        self._reusable = []

    def _configure(self, name: str, settings: AgentSettings) -> Agent:
        key = f"agents.{name}"
        if not NAME.fullmatch(name):
            raise ConfigError(f"{key}: a name has letters, digits, '_', '.' and '-'. Try {slug(name)!r}.")
        urls = (settings.url,) if isinstance(settings.url, str) else settings.url
        places = [InstanceSettings(url=url) if isinstance(url, str) else url for url in urls]
        if not any(place.weight for place in places):
            raise ConfigError(f"{key}.url: give at least one URL with a weight above 0.")
        instances = [Instance(self._server(f"{key}.url", p, settings), p.name or name, p.weight) for p in places]
        return Agent(name, settings, instances, self._contracts.describe(settings))

    def _server(self, key: str, place: InstanceSettings, settings: AgentSettings) -> Server:
        try:
            alone = structs.replace(settings, url=place.url)  # a change of weights keeps the connections
            endpoint = parse_endpoint(place.url, place.card or settings.card, alone, self._limits)
        except ConfigError as error:
            raise ConfigError(f"{key}: {error}") from None
        known = (server for server in self._reusable if server.endpoint == endpoint and server not in self.servers)
        self.servers.append(next(known, None) or Server(replace(endpoint, contracts=self._contracts)))
        return self.servers[-1]

    def _index(self) -> None:
        agents, self.conflicts = dict(self._named), []
        offers = [(server, info) for server in self._unnamed for info in server.agents]
        # A name stays with the server that had it.
        for server, info in sorted(offers, key=lambda offer: self._serving(*offer) is None):
            name = _public_name(info)
            if name not in agents:
                new = Agent(name, server.endpoint.settings, [Instance(server, info.name)], None)
                agents[name] = self._serving(server, info) or new
            elif all(instance.server.url != server.url for instance in agents[name].instances):
                self.conflicts.append(name)
        for agent in agents.values():
            agent.refresh()
        self.agents = agents

    def _serving(self, server: Server, info: ir.AgentInfo) -> Agent | None:
        agent = self.agents.get(_public_name(info))
        return agent if agent is not None and agent.instances[0].server is server else None

    @property
    def complete(self) -> bool:
        """Whether every configured name is known."""
        return all(server.back is not None for server in self._unnamed)

    async def discover(self, servers: Iterable[Server], call: Call | None = None, door: Door | None = None) -> None:
        door = door or self._gateway.door

        async def look(server: Server) -> None:
            had_problem = server.problem is not None
            settings = server.endpoint.settings
            owner = call.caller.owner if call and door.forwards_credentials(settings, call) else ""
            try:
                await server.discover(await door.agent_headers(settings, call), owner)
            except GatewayError as error:  # the gateway's own credentials could not be had
                server.problem, server.checked_at = error, time.monotonic()
            self._index()
            if call is None and had_problem != (server.problem is not None):
                fields = {"url": server.url, "code": server.problem.code if server.problem else None}
                logger.warning("agent up" if had_problem else "agent down", extra={"fields": fields})

        await asyncio.gather(*map(look, servers))

    def due_for_check(self) -> list[Server]:
        balanced = {i.server for agent in self._named.values() if len(agent.instances) > 1 for i in agent.instances}
        return [
            server
            for server in self.servers
            if not server.looking.locked()
            and time.monotonic() - server.checked_at
            > (_REFRESH_SECONDS if server.up and server not in balanced else _CHECK_SECONDS)
        ]

    async def find(self, call: Call, name: str) -> Agent:
        """The agent of that name, or with none the default one. One that was down is looked for again."""
        agent = self.agents.get(name) or self._lookup(name)
        if agent is None and not self.complete:
            await self.discover([server for server in self._unnamed if server.back is None], call)
            agent = self._lookup(name)
        if agent is None:
            raise self._not_found(call, name)
        call.agent = agent.name
        if not call.caller.may_use(agent.name):
            raise refusal("permission_denied", f"This caller may not use the agent {agent.name!r} (callers.agents).")
        if not agent.found:
            await self.discover([instance.server for instance in agent.instances], call)
            if not agent.found:
                raise agent.instances[0].problem()
        if not agent.source.public:
            await self._admit(call, agent)
        return agent

    async def _admit(self, call: Call, agent: Agent) -> None:
        """What a server told one caller's credentials is not for every caller."""
        if not agent.source.shows(call.caller.owner):
            await agent.source.admit(await self._gateway.door.agent_headers(agent.settings, call), call.caller.owner)

    async def find_by_name_or_skill(self, call: Call, name: str) -> tuple[Agent, str]:
        """As `find`, but `name` may also be a skill of the sole agent, and is then returned."""
        try:
            return await self.find(call, name), ""
        except GatewayError as error:
            if error.code != "agent_not_found" or len(self.agents) != 1:
                raise
            sole = await self.find(call, next(iter(self.agents)))
            if all(skill.id != name for skill in sole.info.skills):
                call.agent = ""  # the miss is not that agent's
                raise
            return sole, name

    async def visible(self, call: Call) -> list[Agent]:
        """The agents that have been found and that this caller may use."""
        missing = [
            s for s in self.servers if s.back is None and not (s.problem and s.problem.code == "upstream_timeout")
        ]
        if missing:
            await self.discover(missing, call)
        agents = []
        for agent in list(self.agents.values()):
            if agent.found and call.caller.may_use(agent.name):
                with suppress(GatewayError):
                    await self._admit(call, agent)
                    agents.append(agent)
        return agents

    async def locate(self, name: str, url: str, call: Call | None) -> tuple[Agent, Instance]:
        """The instance that has a stored task."""
        if name not in self.agents:
            await self.discover([server for server in self._unnamed if server.back is None], call)
        agent = self.agents.get(name)
        instance = agent.instance_at(url) if agent else None
        if agent is None or instance is None:
            raise self._not_found(call, name)
        if instance.info is None:
            await self.discover([instance.server], call)
            if instance.info is None:
                raise instance.problem()
        return agent, instance

    async def extended_info(self, call: Call, agent: Agent) -> ir.AgentInfo:
        instance = agent.choose() or next(instance for instance in agent.instances if instance.info is not None)
        headers = await self._gateway.door.agent_headers(agent.settings, call)
        return agent.present(await instance.back.extended_info(instance.name, headers))

    def _lookup(self, name: str) -> Agent | None:
        if name := name or self._default or "":
            return self.agents.get(name) or self.agents.get(slug(name) if re.search(r"[A-Za-z0-9]", name) else "")
        sole = len(self.agents) == 1 and self.complete
        return next(iter(self.agents.values())) if sole else None

    def _not_found(self, call: Call | None, name: str) -> GatewayError:
        for server in self._unnamed:
            if server.back is None and server.problem is not None:  # it may be the one that is meant
                return replace(server.problem, message=f"{server.problem} Its name is not known until it answers.")
        names = [known for known in self.agents if call is not None and self._may_know(call, known)]
        problem = f"There is no agent named {name[:200]!r}." if name else "Name an agent, or set default_agent."
        listed = f" The agents are: {', '.join(names)}." if names else ""
        return refusal("agent_not_found", problem + listed, agents=names)

    def _may_know(self, call: Call, name: str) -> bool:
        caller = call.caller
        let_in = caller.authenticated or not self._gateway.door.authenticates
        return let_in and caller.may_use(name) and (name in self._named or self.agents[name].source.shows(caller.owner))


def _public_name(info: ir.AgentInfo) -> str:
    return info.name if NAME.fullmatch(info.name) else slug(info.name)
