"""The headers that go with a call to an agent. Nothing of the caller's goes unless it is named here."""

import logging
import time
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Self

from multidict import MultiMapping

from dragoman.call import Call
from dragoman.config.settings import AgentSettings, OAuthClient, SecretSource, Settings
from dragoman.door.checks import check_header_name, is_header_text, setting, web_url
from dragoman.door.oauth import fetch_token
from dragoman.door.remote import FetchError, Kept
from dragoman.door.secrets import read_secret
from dragoman.door.tls import check_agent_tls
from dragoman.errors import ConfigError, agent_fault, refusal

_TRACE_HEADERS = ("traceparent", "tracestate", "baggage")
_REREAD_SECONDS = 1

log = logging.getLogger(__name__)


class Outbound:
    def __init__(self, settings: Settings, previous: Self | None) -> None:
        self._forward_headers = settings.forward_headers
        self._credential_names = {name.lower() for name in settings.credential_headers}
        # Each with the time to read it again. Tasks that began before a reload still use the earlier sources.
        self._secrets: dict[SecretSource, tuple[str, float]] = dict(previous._secrets) if previous else {}
        self._tokens: dict[OAuthClient, Kept[str]] = {}
        self._check_forwarded("forward_headers", settings.forward_headers)
        for name, agent in settings.agents.items():
            self._check_agent(f"agents.{name}", agent)
            if previous and agent.oauth in previous._tokens and agent.oauth:
                self._tokens[agent.oauth] = previous._tokens[agent.oauth]

    async def headers(self, agent: AgentSettings, call: Call | None) -> dict[str, str]:
        headers = {} if call is None else self._callers_headers(agent, call)
        if agent.headers or agent.bearer or agent.oauth:
            own = _own_names(agent)
            headers = {name: value for name, value in headers.items() if name.lower() not in own}
            for name, value in agent.headers.items():
                headers[name] = value if isinstance(value, str) else self._secret(value)
            if agent.bearer:
                headers["Authorization"] = "Bearer " + self._secret(agent.bearer).removeprefix("Bearer ")
            elif agent.oauth:
                headers["Authorization"] = "Bearer " + await self._token(agent, agent.oauth)
        return headers

    def forwards_credentials(self, agent: AgentSettings, call: Call | None) -> bool:
        if call is None or not (credentials := call.caller.credentials):
            return False
        if agent.forward_credentials is None:
            return not call.caller.authenticated and not self._has_credentials(agent)
        return agent.forward_credentials and not _own_names(agent).issuperset(map(str.lower, credentials))

    def forget_token(self, agent: AgentSettings) -> None:
        if agent.oauth and (token := self._tokens.get(agent.oauth)):
            token.forget()
        for source in (agent.bearer, *agent.headers.values()):
            if isinstance(source, SecretSource) and source in self._secrets:
                self._secrets[source] = self._secrets[source][0], 0

    def _callers_headers(self, agent: AgentSettings, call: Call) -> dict[str, str]:
        sent, headers = call.headers, {}
        for name in _TRACE_HEADERS:
            if name in sent and is_header_text(value := _joined(sent, name)):
                headers[name] = value
        if call.trace_headers is not None:
            headers.pop("tracestate", None)  # it belongs to the caller's traceparent
            headers.update(call.trace_headers)
        for name in self._forward_headers + agent.forward_headers:
            if (name := name.lower()) in sent and name not in _TRACE_HEADERS:
                if not is_header_text(value := _joined(sent, name)):
                    message = f"The {name} header goes on to the agent, so it must be printable ASCII. Encode it."
                    raise refusal("invalid_request", message)
                headers[name] = value
        if self.forwards_credentials(agent, call):
            headers.update(call.caller.credentials)
        return headers

    def _has_credentials(self, agent: AgentSettings) -> bool:
        if agent.bearer or agent.oauth:
            return True
        return any(
            isinstance(value, SecretSource) or name.lower() in self._credential_names
            for name, value in agent.headers.items()
        )

    def _secret(self, source: SecretSource) -> str:
        """Follows a file that is rotated, and keeps the last value while the file is away."""
        value, read_at = self._secrets[source]
        if source.file and (now := time.monotonic()) >= read_at:
            try:
                value = _header_secret(source)
            except ConfigError as error:
                log.warning("%s The last secret stays in use.", error)
            self._secrets[source] = value, now + _REREAD_SECONDS
        return value

    async def _token(self, agent: AgentSettings, client: OAuthClient) -> str:
        if (token := self._tokens.get(client)) is None:
            fetch = partial(fetch_token, client, agent.tls.ca if agent.tls else None)
            token = self._tokens[client] = Kept(f"a token for the client {client.client_id} (oauth.token_url)", fetch)
        try:
            return await token.get()
        except FetchError as error:
            message = f"The gateway got no token for the agent from oauth.token_url: {error}."
            raise agent_fault("upstream_unavailable", message, maybe_delivered=False) from None

    def _check_agent(self, key: str, agent: AgentSettings) -> None:
        if sum(map(bool, (agent.bearer, agent.oauth, "authorization" in map(str.lower, agent.headers)))) > 1:
            raise ConfigError(f"{key}: bearer, oauth and headers.Authorization all set one header. Keep one of them.")
        self._check_forwarded(f"{key}.forward_headers", agent.forward_headers)
        for name, value in agent.headers.items():
            with setting(f"{key}.headers.{name}"):
                check_header_name(name)
                if isinstance(value, SecretSource):
                    self._secrets[value] = _header_secret(value), 0
                elif not is_header_text(value):
                    raise ConfigError("The value cannot stand in a header. Use one line of printable ASCII.")
        if agent.bearer:
            with setting(f"{key}.bearer"):
                self._secrets[agent.bearer] = _header_secret(agent.bearer), 0
        if agent.oauth:
            with setting(f"{key}.oauth.token_url"):
                web_url(agent.oauth.token_url)
            with setting(f"{key}.oauth.client_secret"):
                read_secret(agent.oauth.client_secret)
        if agent.tls:
            check_agent_tls(f"{key}.tls", agent.tls)

    def _check_forwarded(self, key: str, names: Iterable[str]) -> None:
        with setting(key):
            for name in names:
                check_header_name(name)
                if name.lower() in self._credential_names | {"authorization", "cookie"}:
                    raise ConfigError(
                        f"{name} is a credential, and decides whose a task is. "
                        "List it in credential_headers instead, and see the agent's forward_credentials."
                    )


def _own_names(agent: AgentSettings) -> set[str]:
    names = set(map(str.lower, agent.headers))
    return names | {"authorization"} if agent.bearer or agent.oauth else names


def _joined(headers: Mapping[str, str], name: str) -> str:
    return ",".join(headers.getall(name)) if isinstance(headers, MultiMapping) else headers[name]


def _header_secret(source: SecretSource) -> str:
    if not is_header_text(secret := read_secret(source)):
        raise ConfigError(f"The secret in {source.env or source.file} must be one line of printable ASCII.")
    return secret
