"""One agent, reached through a gateway of one's own that has no listeners and a temporary store.

So a client polls, rejoins, reconciles and checks contracts with the engine's code.
"""

from collections import OrderedDict
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager
from copy import copy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dragoman.agents.agent import Agent, slug
from dragoman.agents.server import Server
from dragoman.call import Call
from dragoman.client.embedded import plain
from dragoman.client.task import Task
from dragoman.config.load import settings_from
from dragoman.engine import adoption
from dragoman.engine.watch import Watch
from dragoman.errors import ConfigError, GatewayError, refusal
from dragoman.gateway import Gateway
from dragoman.v1 import ir_pb2 as ir
from dragoman.v1.record_pb2 import Route

_NAME = "agent"
_REMEMBERED_TASKS = 100_000  # an older one is looked up at the agent


class Connection:
    """It speaks the IR, takes the agent's own ids, and raises `GatewayError`."""

    def __init__(self, gateway: Gateway, wanted: str) -> None:
        self.gateway = gateway
        self._wanted = wanted
        self._our_ids = OrderedDict[str, str]()  # by the agent's

    @property
    def server(self) -> Server:
        return self.gateway.agents.servers[0]

    def open_call(self, operation: str, idempotency_key: str = "") -> Call:
        return Call("python", operation, {"idempotency-key": idempotency_key} if idempotency_key else {})

    async def offers(self) -> list[ir.AgentInfo]:
        """Every agent at the URL."""
        if self.server.back is None:
            await self.gateway.agents.discover([self.server], self.open_call("discover"))
            if self.server.problem is not None:
                raise self.server.problem
        return self.server.agents

    async def agent(self) -> Agent:
        """The agent that is meant. Several are never guessed among, and a wrong name never finds the only one."""
        names = [info.name for info in await self.offers()]
        if slug(self._wanted) in map(slug, names) if self._wanted else len(names) == 1:
            return self.gateway.agents.agents[_NAME]
        problem = f"There is no agent named {self._wanted!r}." if self._wanted else "Name an agent."
        raise refusal("agent_not_found", f"{problem} This URL has: {', '.join(names) or 'none'}.", agents=names)

    async def send(self, call: Call, request: ir.SendRequest) -> Watch:
        request = copy(request)
        request.agent = (await self.agent()).name
        if request.task_id:
            request.task_id = await self.our_id(call, request.task_id)
        return await self.gateway.engine.send(call, request)

    async def our_id(self, call: Call, task_id: str) -> str:
        """The engine's id for a task. One that was begun elsewhere is read from the agent and adopted."""
        engine, ours = self.gateway.engine, self._our_ids.get(task_id, task_id)
        if await engine.load(ours) is not None:
            return ours
        agent = await self.agent()
        route = Route(instance=self.server.url, task_id=task_id)
        try:
            task = await engine.ask(agent.name, route, call, lambda back, remote: back.get(remote))
        except GatewayError as error:
            error.maybe_delivered = False  # it was only a read
            raise
        await adoption.adopt(self.gateway, call, agent, agent.instances[0], task_id, task)
        return task_id

    async def view(self, task: ir.Task) -> Task:
        """The task under the agent's ids. Until the agent has named it, the engine's id stands in."""
        task = copy(task)
        live = await self.gateway.engine.load(task.id)
        route = live.route if live else Route()
        if route.task_id:
            self._our_ids[route.task_id] = task.id
            if len(self._our_ids) > _REMEMBERED_TASKS:
                self._our_ids.popitem(last=False)
        return Task(route.task_id or task.id, route.context_id or task.context_id, task)

    async def aclose(self) -> None:
        try:
            await self.gateway.drain()  # so that a call which still waits is told
        finally:
            await self.gateway.close()


@asynccontextmanager
async def connect(
    url: str, agent: str = "", registry: str | None = None, settings: Mapping[str, Any] | None = None
) -> AsyncIterator[Connection]:
    """`settings` are those of an `[agents.NAME]` table. Nothing is sent before the first call."""
    table = {"adopt": False, **plain(dict(settings or {})), "url": [{"url": url, "name": agent or _NAME}]}
    with TemporaryDirectory(prefix="dragoman-") as folder:
        values = {
            "store": Path(folder, "store.db"),
            "registry": registry,
            "limits": {"drain_seconds": 0.001},
            "forward_headers": ["Idempotency-Key"],
            "agents": {_NAME: table},
        }
        try:
            gateway = await Gateway.open(settings_from(plain(values)))
        except ConfigError as error:  # the user wrote no such table
            raise ConfigError(str(error).removeprefix(f"agents.{_NAME}").lstrip(".: ")) from None
        gateway.direct = True
        async with aclosing(Connection(gateway, agent)) as connection:
            gateway.start()
            yield connection
