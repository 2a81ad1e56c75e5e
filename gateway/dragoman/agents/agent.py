"""An agent as callers know it: one name, and one or more instances."""

import asyncio
import math
import random
import re
from collections.abc import Collection
from copy import copy
from dataclasses import dataclass, replace

from dragoman.adapter import Back
from dragoman.agents.server import Server
from dragoman.config.settings import AgentSettings
from dragoman.errors import GatewayError, agent_fault, refusal
from dragoman.v1 import ir_pb2 as ir

NAME = re.compile(r"\w[\w.-]{0,127}", re.ASCII)


def slug(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:63] or "agent"


@dataclass(eq=False, slots=True)
class Instance:
    server: Server
    wanted: str  # the name to look for among the server's agents
    weight: float = 1
    info: ir.AgentInfo | None = None  # as the server gives it, once found

    @property
    def back(self) -> Back:
        assert self.server.back is not None
        return self.server.back

    @property
    def name(self) -> str:
        return self.info.name if self.info is not None else self.wanted

    @property
    def takes_history(self) -> bool:
        return self.info is not None and self.info.takes_history

    def refresh(self) -> None:
        agents = self.server.agents
        matches = [a for a in agents if a.name == self.wanted] or [
            a for a in agents if slug(a.name) == slug(self.wanted)
        ]
        self.info = next(iter(matches), agents[0] if len(agents) == 1 else None)

    def problem(self) -> GatewayError:
        """Why it is not found."""
        if self.server.problem is not None:
            return replace(self.server.problem)
        names = ", ".join(agent.name for agent in self.server.agents) or "none"
        message = f"The agent's server has no agent named {self.wanted!r}. It has: {names}."
        return agent_fault("upstream_unavailable", message, maybe_delivered=False)


class Agent:
    def __init__(
        self, name: str, settings: AgentSettings, instances: list[Instance], contract: ir.Contract | None
    ) -> None:
        self.name = name
        self.settings = settings
        self.instances = instances
        self.info = ir.AgentInfo(name=name)
        self.found = False
        self.source = instances[0].server  # of `info`
        self.only_skill = ""
        self.slots = asyncio.Semaphore(settings.max_in_flight)
        self._contract = contract
        self._queued = 0

    def refresh(self) -> None:
        """Takes in what its servers said when they were last asked."""
        for instance in self.instances:
            instance.refresh()
        by_weight = sorted(self.instances, key=lambda instance: -instance.weight)
        first = next((instance for instance in by_weight if instance.info is not None), by_weight[0])
        self.source, theirs = first.server, first.info
        self.found = theirs is not None
        if theirs is not None and (ours := self.present(theirs)) != self.info:
            self.info = ours
            self.only_skill = ours.skills[0].id if len(ours.skills) == 1 else ""

    def present(self, theirs: ir.AgentInfo) -> ir.AgentInfo:
        """The description under the gateway's name for the agent, and with its contract."""
        info = copy(theirs)
        info.name = self.name
        if self._contract is not None:
            info.contract.MergeFrom(self._contract)
        return info

    def instance_at(self, url: str) -> Instance | None:
        """The instance that has a task or thread. A sole instance has them all, however its URL was spelled."""
        if len(self.instances) == 1:
            return self.instances[0]
        return next((instance for instance in self.instances if instance.server.url == url), None)

    def choose(self, thread: str = "", tried: Collection[Instance] = ()) -> Instance | None:
        """An instance for new work, by weight and load. The first calls of one `thread` all choose alike."""
        usable = [i for i in self.instances if i.weight and i.info is not None and i not in tried]
        if len(usable) < 2:
            return usable[0] if usable else None
        usable = [instance for instance in usable if instance.server.up] or usable
        if thread:
            return min(usable, key=lambda i: -math.log(1 - random.Random(thread + i.server.url).random()) / i.weight)
        # Two draws by weight; the second wins only if it is clearly less busy, so that light traffic splits by weight.
        first, second = random.choices(usable, [instance.weight for instance in usable], k=2)
        busier = first.server.in_flight / first.weight > (second.server.in_flight + 2) / second.weight
        return second if busier else first

    async def take_slot(self) -> None:
        """Waits for a place among the calls in flight. Release `slots` afterwards."""
        if not self.slots.locked():
            await self.slots.acquire()
            return
        if self._queued >= self.settings.max_queued:
            raise self._too_busy("max_queued")
        self._queued += 1
        try:
            async with asyncio.timeout(self.settings.queue_seconds):
                await self.slots.acquire()
        except TimeoutError:
            raise self._too_busy("queue_seconds") from None
        finally:
            self._queued -= 1

    def _too_busy(self, setting: str) -> GatewayError:
        message = f"The agent has {self.settings.max_in_flight} calls in flight (max_in_flight, {setting})."
        return refusal("service_unavailable", message, retry_after=1)
