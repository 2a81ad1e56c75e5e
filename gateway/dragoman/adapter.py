"""What a protocol gives the gateway: a front that serves callers, and a back that calls agents."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from typing import TYPE_CHECKING

from dragoman.config.settings import AgentSettings, Limits
from dragoman.errors import refusal
from dragoman.v1 import ir_pb2 as ir

if TYPE_CHECKING:
    import grpc

    from dragoman.contracts import Contracts
    from dragoman.door.site import Site
    from dragoman.gateway import Gateway

Headers = Mapping[str, str]
Events = AsyncGenerator[list[ir.Event], None]  # each list is what arrived together


@dataclass(frozen=True, slots=True)
class Endpoint:
    """One configured URL."""

    url: str  # http(s)://…, without the protocol's prefix; bridge://HOST:PORT stays as it is
    scheme: str  # the prefix, such as "novaos"; empty when the URL is being probed
    card: str | None
    settings: AgentSettings
    limits: Limits
    contracts: Contracts | None = field(default=None, compare=False)


@dataclass(slots=True)
class Delivery:
    """A message on its way to an agent."""

    agent: str  # the name that `Back.discover` gave
    # In the agent's terms: its own task id (set only to answer a pause), its context id, and the chosen skill.
    request: ir.SendRequest
    task: ir.Task  # the gateway's task, to read only
    opens_thread: bool  # the caller named no thread, so the agent may be left to choose the context id
    headers: Headers  # credentials, trace context and stamps
    front: str
    earlier_turns: Callable[[], Awaitable[list[ir.Message]]]  # reads the thread from the store
    owner: str = ""  # whose task it is; state at the agent must not be shared between owners
    direct: bool = False  # the caller is the program that the gateway runs in, and is trusted


@dataclass(slots=True)
class RemoteTask:
    """A task as its agent knows it."""

    agent: str
    task_id: str
    context_id: str
    headers: Headers
    skill: str = ""


@dataclass(frozen=True, slots=True)
class Interface:
    """A way in that an endpoint advertises, and whether it answers there."""

    protocol: str
    version: str
    binding: str
    url: str
    problem: str = ""


class Back(ABC):
    """Calls the agents at one endpoint.

    It raises only `GatewayError`, with `maybe_delivered=False` only when the agent certainly did not act,
    and never sends a message twice. The engine does the rest: polling, rejoining, time limits and storage.
    """

    has_a_past = False  # callers may have used the endpoint directly: see `find_task` and `find_thread`
    guessed = False  # `discover` found the server's agent, but no sign that the URL's path is that agent's

    @property
    def streams(self) -> bool:
        """Whether output arrives as it is made."""
        return True

    @abstractmethod
    async def discover(self, headers: Headers) -> list[ir.AgentInfo]:
        """Describes the agents, and starts no task. Called first, then again from time to time.

        `invalid_agent_response` means that the endpoint answers but does not speak this protocol.
        """

    @abstractmethod
    def send(self, delivery: Delivery) -> Events:
        """Sends the message and yields what the agent says. May stop before the task has paused or ended."""

    async def get(self, task: RemoteTask) -> ir.Task:
        """The task as the agent has it now; `run_not_found` if it does not."""
        raise refusal("unsupported_operation", "This agent's protocol cannot look a task up.")

    async def follow(self, task: RemoteTask) -> Events:
        """Yields a snapshot, then any updates that come after it."""
        yield [ir.Event(task=await self.get(task))]

    async def cancel(self, task: RemoteTask) -> ir.Task | None:
        """Asks the agent to stop, and returns the task if the agent's answer shows it."""
        raise refusal("run_not_active", "This agent's protocol cannot cancel a task.")

    async def extended_info(self, agent: str, headers: Headers) -> ir.AgentInfo:
        """What the agent tells an authenticated caller about itself."""
        raise refusal("extended_card_not_configured", "This agent has no extended card.")

    async def find_task(self, task_id: str, headers: Headers) -> ir.Task | None:
        """A task that a caller began at the agent directly, for the gateway to adopt."""
        return None

    async def find_thread(self, context_id: str, headers: Headers) -> list[ir.Message] | None:
        """The messages of a thread that a caller began at the agent directly."""
        return None

    async def survey(self, headers: Headers) -> list[Interface]:
        """Tries each interface that the endpoint advertises, starting no task. Called after `discover`."""
        return []

    @abstractmethod
    async def close(self) -> None: ...


# Turns an event into a webhook's content type and body, or None to skip it. The task stands as of that event.
PushFormat = Callable[[ir.Task, ir.Event], tuple[str, bytes] | None]


@dataclass(frozen=True, slots=True, kw_only=True)
class Adapter:
    """The object that an entry point in the group `dragoman.adapters` names."""

    schemes: tuple[str, ...] = ()  # its URL prefixes
    connect: Callable[[Endpoint], Back] | None = None
    probe_rank: int | None = None  # plain URLs are tried in this order; None leaves it out
    serve_http: Callable[[Gateway, Site], None] | None = None
    serve_grpc: Callable[[Gateway, grpc.aio.Server], list[str]] | None = None  # returns its services' names
    caller_paths: Mapping[str, str] = field(default_factory=dict)  # for people: {"A2A": "/a2a/{agent}"}
    push_formats: Mapping[str, PushFormat] = field(default_factory=dict)


@cache
def installed_adapters() -> tuple[Adapter, ...]:
    return tuple(entry.load() for entry in sorted(entry_points(group="dragoman.adapters")))
