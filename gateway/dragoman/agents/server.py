"""One configured URL: what it speaks, which agents it has, and whether it is up."""

import asyncio
import re
import time
from dataclasses import replace
from urllib.parse import urlsplit

from dragoman.adapter import Back, Endpoint, Headers, installed_adapters
from dragoman.config.settings import AgentSettings, Limits
from dragoman.errors import ConfigError, GatewayError, agent_fault
from dragoman.v1 import ir_pb2 as ir

_DISCOVERY_SECONDS = 10
_FAILURES_TO_OPEN = 5
_OPEN_SECONDS = 1
_MOST_ADMITTED = 10_000


def parse_endpoint(text: str, card: str | None, settings: AgentSettings, limits: Limits) -> Endpoint:
    """Reads `[PREFIX+][http(s)://]HOST[:PORT][/PATH]`, or a protocol's own scheme."""
    schemes = sorted(scheme for adapter in installed_adapters() for scheme in adapter.schemes)
    prefixed = re.fullmatch(r"([A-Za-z0-9]+)\+(.*)", url := text.strip())
    scheme, url = (prefixed[1].lower(), prefixed[2]) if prefixed else ("", url)
    url = url if "://" in url else f"http://{url}"
    try:
        parts = urlsplit(url)
        if not parts.hostname or parts.port == 0 or re.search(r"\s", url):
            raise ValueError("it needs a host, such as localhost:8000")
    except ValueError as error:
        raise ConfigError(f"{text!r} is not a URL: {error}.") from None
    if parts.username is not None:
        raise ConfigError("A URL may not hold credentials. Give them as the agent's `bearer` or `headers`.")
    if parts.scheme not in ("http", "https"):
        scheme = parts.scheme
    if scheme and scheme not in schemes:
        raise ConfigError(f"{text!r}: the protocol {scheme!r} is unknown. Use one of {', '.join(schemes)}, or none.")
    return Endpoint(parts.geturl(), scheme, card, settings, limits)


class Server:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.url = endpoint.url.rstrip("/")
        self.back: Back | None = None
        self.agents: list[ir.AgentInfo] = []
        self.problem: GatewayError | None = None  # why the last look failed
        self.checked_at = float("-inf")
        self.in_flight = 0
        self.public = False  # it describes its agents without a caller's credentials
        self._admitted: set[str] = set()  # else, the owners to whom it lately has
        self._failures = 0
        self._failed_at = 0.0
        self._backs: list[Back] = []
        self.looking = asyncio.Lock()

    @property
    def up(self) -> bool:
        return self.back is not None and not self._failures

    def note(self, reached: bool) -> None:
        self._failures = 0 if reached else self._failures + 1
        if not reached:
            self._failed_at = time.monotonic()

    def check_breaker(self) -> None:
        """Spares callers the wait for an agent that is down. One call a second still tries it."""
        if self._failures >= _FAILURES_TO_OPEN:
            if time.monotonic() - self._failed_at < _OPEN_SECONDS:
                message = "The agent cannot be reached: its last calls failed, so this one was not tried."
                error = agent_fault("upstream_unavailable", message, maybe_delivered=False, circuit="open")
                error.retry_after = _OPEN_SECONDS
                raise error
            self._failed_at = time.monotonic()

    async def discover(self, headers: Headers, owner: str = "") -> None:
        """Reads the agents again, with the credentials of `owner` if any.

        A failure leaves what was known, and is kept in `problem`.
        """
        asked_at = time.monotonic()
        async with self.looking:
            if self.checked_at > asked_at and not (self.problem and self.problem.status in (401, 403)):
                return  # somebody else has just looked
            try:
                self.agents, self.problem = await self._look_in_time(headers), None
                self.public = self.public or not owner
                self._admitted = {owner}
            except GatewayError as error:
                self.problem = replace(error)
                if error.status in (401, 403) and not owner:
                    self.public, self._admitted = False, set()
            self.checked_at = time.monotonic()
            self.note(reached=self.problem is None or self.problem.status < 500)

    def shows(self, owner: str) -> bool:
        return self.public or owner in self._admitted

    async def admit(self, headers: Headers, owner: str) -> None:
        """Raises unless the server describes its agents to this caller too."""
        await self._look_in_time(headers)
        if len(self._admitted) < _MOST_ADMITTED:
            self._admitted.add(owner)

    async def _look_in_time(self, headers: Headers) -> list[ir.AgentInfo]:
        try:
            async with asyncio.timeout(_DISCOVERY_SECONDS):
                return await self._look(headers)
        except TimeoutError:
            message = f"The agent did not describe itself within {_DISCOVERY_SECONDS} s."
            raise agent_fault("upstream_timeout", message, maybe_delivered=False) from None
        except GatewayError as error:
            error.maybe_delivered = False
            raise

    async def _look(self, headers: Headers) -> list[ir.AgentInfo]:
        scheme = self.endpoint.scheme
        if self.back is not None:
            try:
                return await self.back.discover(headers)
            except GatewayError as error:
                if scheme or error.code != "invalid_agent_response":  # else it may have changed its protocol
                    raise
        self.back, agents = await self._probe(headers)
        return agents

    async def _probe(self, headers: Headers) -> tuple[Back, list[ir.AgentInfo]]:
        """The first protocol that answers at the URL itself, else one that answers at its server's root."""
        scheme = self.endpoint.scheme
        adapters = [a for a in installed_adapters() if (scheme in a.schemes if scheme else a.probe_rank is not None)]
        errors, guess = [], None
        for adapter in sorted(adapters, key=lambda adapter: adapter.probe_rank or 0):
            assert adapter.connect is not None
            self._backs.append(back := adapter.connect(self.endpoint))
            try:
                agents = await back.discover(headers)
            except BaseException as error:
                await self._backs.pop().close()
                if scheme or not isinstance(error, GatewayError) or error.kind.transient:
                    raise
                errors.append(error)
            else:
                if not back.guessed:
                    return back, agents
                guess = guess or (back, agents)
        if turned_away := [error for error in errors if error.status in (401, 403)]:
            raise turned_away[0]
        if guess:
            return guess
        tried = ", ".join(adapter.schemes[0].upper() for adapter in adapters)
        raise agent_fault("invalid_agent_response", f"The agent's URL answers, but not as any of {tried}.")

    async def close(self) -> None:
        for back in self._backs:
            await back.close()
