"""The door: what every call passes on its way in, and what it takes along to the agent."""

from __future__ import annotations

import ssl
from collections.abc import Sequence
from typing import TYPE_CHECKING

from aiohttp import web

from dragoman.call import Call
from dragoman.config.settings import AgentSettings, Settings
from dragoman.door import tls
from dragoman.door.allowances import Account, Allowances
from dragoman.door.hosts import Hosts, is_loopback
from dragoman.door.identity import Identity
from dragoman.door.outbound import Outbound
from dragoman.errors import ConfigError

if TYPE_CHECKING:
    from dragoman.gateway import Gateway


class Door:
    """One for each configuration. Making one raises ConfigError for what is unusable, and harms no `previous`."""

    def __init__(self, gateway: Gateway, settings: Settings, previous: Door | None = None) -> None:
        self._gateway = gateway
        self._callers = settings.callers
        self._identity: Identity = Identity(gateway, settings, previous._identity if previous else None)
        self._outbound: Outbound = Outbound(settings, previous._outbound if previous else None)
        self._allowances: Allowances = previous._allowances if previous else Allowances(gateway)
        self._tls = tls.server_context(settings.tls) if settings.tls else None
        self.authenticates = self._identity.authenticates
        _check_exposure(settings, self.authenticates)
        if previous:
            self._check_change(settings, previous)
        # A page under a foreign name gains nothing where every call needs a secret that the page has not.
        needs_secret = self.authenticates and not settings.identity_header
        any_host = needs_secret and not settings.allowed_hosts and not is_loopback(settings.listen)
        self.hosts = Hosts(settings, any_host=any_host)

    def _check_change(self, settings: Settings, previous: Door) -> None:
        if previous.authenticates and not self.authenticates and settings.auth is None:
            raise ConfigError(
                'auth: with its last way to authenticate removed, anyone would get in. Keep one, or set "passthrough".'
            )
        if self._tls and previous._tls and self._tls.verify_mode != previous._tls.verify_mode:
            raise ConfigError("tls.client_ca: turning it on or off takes a restart.")

    async def admit_http(self, call: Call, request: web.Request, public: bool) -> None:
        self.hosts.check(request, public)
        if not self.authenticates:
            call.caller = self._identity.passthrough(call.headers)
        elif not public:
            names = tls.certificate_names(request.get_extra_info("peercert")) if self._tls else ()
            await self.admit(call, request.remote or "", names)

    async def admit(self, call: Call, peer_ip: str, certificate_names: Sequence[str]) -> None:
        if self.authenticates:
            from_proxy = self.hosts.is_proxy(peer_ip)
            call.caller = await self._identity.authenticate(call.headers, from_proxy, certificate_names)
        else:
            call.caller = self._identity.passthrough(call.headers)

    def base_url(self, request: web.Request) -> str:
        return self.hosts.base_url(request)

    async def agent_headers(self, agent: AgentSettings, call: Call | None) -> dict[str, str]:
        """A new dict of credentials, trace context and forwarded headers. Without a call, the gateway's own only."""
        return await self._outbound.headers(agent, call)

    def forwards_credentials(self, agent: AgentSettings, call: Call | None) -> bool:
        """Whether a credential of this caller's reaches the agent."""
        return self._outbound.forwards_credentials(agent, call)

    def forget_token(self, agent: AgentSettings) -> None:
        """After a 401: the next call gets the gateway's credentials for this agent afresh."""
        self._outbound.forget_token(agent)

    async def charge(self, call: Call, agent_name: str, agent: AgentSettings) -> None:
        """Counts one message against the limits of the caller and of the agent, or refuses it."""
        caller, accounts = call.caller, []
        if (own := caller.settings) and (own.rate_per_second or own.quota_per_day):
            section = f"callers.{caller.name}" if caller.name in self._callers else "other_callers"
            accounts.append(Account(f"owner:{caller.owner}", section, own))
        if agent.rate_per_second or agent.quota_per_day:
            accounts.append(Account(f"agent:{agent_name}", f"agents.{agent_name}", agent))
        if accounts:
            await self._allowances.charge(accounts)

    def ssl_context(self) -> ssl.SSLContext | None:
        """For the HTTP listener. It keeps this context, so each handshake moves to that of the latest reload."""
        if self._tls:
            self._tls.sni_callback = self._use_latest_certificate
        return self._tls

    def _use_latest_certificate(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        connection.context = self._gateway.door._tls or connection.context


def _check_exposure(settings: Settings, authenticates: bool) -> None:
    if authenticates and settings.auth == "passthrough":
        raise ConfigError(
            'auth: "passthrough" leaves it to agents to check callers, but callers, jwt, tls.client_ca or '
            "identity_header is set too. Remove one or the other."
        )
    for key, address in (("listen", settings.listen), ("grpc_listen", settings.grpc_listen)):
        if address and not is_loopback(address) and not authenticates and settings.auth is None:
            raise ConfigError(
                f"{key}: {address} is open to other machines, and nothing checks who calls. Set up authentication "
                "(`dragoman key NAME` makes an API key), or pass --auth passthrough to leave that to the agents."
            )
