"""Who a caller is."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from dragoman.call import ANONYMOUS, Caller
from dragoman.config.settings import CallerSettings, Settings
from dragoman.door.checks import check_header_name, is_header_text, setting, unauthenticated
from dragoman.door.keys import KEY_PREFIX, hash_key
from dragoman.errors import ConfigError, refusal

if TYPE_CHECKING:
    from dragoman.door.jwt import Tokens
    from dragoman.gateway import Gateway

# The method, then what it proved: ("key", hash), ("jwt", issuer, subject), ("certificate", name), ("proxy", name).
Proof = tuple[str, ...]


class Identity:
    def __init__(self, gateway: Gateway, settings: Settings, previous: Identity | None) -> None:
        self._gateway = gateway
        self._settings = settings
        self._credential_headers = _credential_headers(settings)
        self._anonymous = replace(ANONYMOUS, settings=settings.other_callers) if settings.other_callers else ANONYMOUS
        self._named = _named_callers(settings)
        self._named_methods = {proof[0] for proof in self._named}
        self._proxy_header = _proxy_header(settings)
        self._tokens: Tokens | None = None
        if settings.jwt:
            from dragoman.door import jwt

            self._tokens = jwt.Tokens(settings.jwt, previous._tokens if previous else None)
        self._accepted = _accepted_proofs(settings)
        self.authenticates = bool(self._accepted)

    def passthrough(self, headers: Mapping[str, str]) -> Caller:
        """A caller that only the agent can vouch for."""
        if not (credentials := self._credentials(headers)):
            return self._anonymous
        lines = sorted(f"{name.lower()}: {value}" for name, value in credentials.items())
        owner = self._gateway.secret.digest("owner", *lines)
        return Caller(owner, f"passthrough:{owner[:8]}", False, credentials, self._settings.other_callers)

    async def authenticate(self, headers: Mapping[str, str], from_proxy: bool, certificate: Sequence[str]) -> Caller:
        credentials = self._credentials(headers)
        proof = self._proxy_proof(headers, from_proxy) or await self._token_proof(headers)
        if proof is None and (names := [name for name in certificate if name]):  # gRPC gives "" for no common name
            proof = self._certificate_proof(names)
        if proof is None:
            raise unauthenticated(f"The request has no valid credential. This gateway takes {self._accepted}.")
        if (name := self._named.get(proof)) is not None:
            return Caller(f"caller:{name}", name, True, credentials, self._settings.callers[name])
        return self._unnamed(proof, credentials)

    def _credentials(self, headers: Mapping[str, str]) -> dict[str, str]:
        credentials = {}
        for name, lower_name in self._credential_headers:
            if value := headers.get(lower_name):
                if not is_header_text(value):
                    raise unauthenticated(f"The {name} header holds characters other than printable ASCII.")
                credentials[name] = value
        return credentials

    def _proxy_proof(self, headers: Mapping[str, str], from_proxy: bool) -> Proof | None:
        if not self._proxy_header or not (name := headers.get(self._proxy_header)):
            return None
        header = self._settings.identity_header
        if not from_proxy:
            raise unauthenticated(f"{header} is accepted only from the addresses in trusted_proxies.")
        # A proxy that adds its header to the caller's own must not let the caller choose.
        if not name.isprintable() or sum(key.lower() == self._proxy_header for key, _ in headers.items()) > 1:
            raise unauthenticated(f"The proxy must send {header} once, as printable text.")
        return "proxy", name

    async def _token_proof(self, headers: Mapping[str, str]) -> Proof | None:
        """A bad credential that is meant for the gateway is refused, so that no other proof takes its place."""
        scheme, _, token = headers.get("authorization", "").partition(" ")
        token = token.strip() if scheme.lower() == "bearer" else ""
        if "key" in self._named_methods:
            for key in (headers.get("x-api-key"), token):
                if key and key.isascii():
                    if (proof := ("key", hash_key(key))) in self._named:
                        return proof
                    if key.startswith(KEY_PREFIX):
                        raise unauthenticated("The API key is not known (callers.NAME.api_key_hashes).")
        if token and self._tokens and (subject := await self._tokens.verify(token)):
            return "jwt", *subject
        return None

    def _certificate_proof(self, names: Sequence[str]) -> Proof:
        for name in names:
            if ("certificate", name) in self._named:
                return "certificate", name
        return "certificate", *sorted(set(names))  # all of them: two certificates may share a name like localhost

    def _unnamed(self, proof: Proof, credentials: Mapping[str, str]) -> Caller:
        method, others = proof[0], self._settings.other_callers
        if others is None and method in self._named_methods:
            message = (
                "The credential is valid, but no caller is named for it. Add one to callers, or set other_callers."
            )
            raise refusal("permission_denied", message, setting="other_callers")
        owner = f"{method}:{self._gateway.secret.digest('proven owner', *proof)}"
        name = f"{method}:{proof[-1] if method == 'jwt' else ','.join(proof[1:])}"[:128]
        return Caller(owner, name if name.isprintable() else ascii(name), True, credentials, others)


def _credential_headers(settings: Settings) -> list[tuple[str, str]]:
    with setting("credential_headers"):
        for name in settings.credential_headers:
            check_header_name(name)
    return [(name, lower) for lower, name in {name.lower(): name for name in settings.credential_headers}.items()]


def _proxy_header(settings: Settings) -> str:
    if not settings.identity_header:
        return ""
    with setting("identity_header"):
        check_header_name(settings.identity_header)
        if not settings.trusted_proxies:
            raise ConfigError("Anyone could send this header. List the proxy's address in trusted_proxies.")
    return settings.identity_header.lower()


def _accepted_proofs(settings: Settings) -> str:
    methods = {
        "an API key": any(caller.api_key_hashes for caller in settings.callers.values()),
        "a JWT of a configured issuer": settings.jwt,
        "a client certificate": settings.tls and settings.tls.client_ca,
        "its proxy's identity header": settings.identity_header,
    }
    return " or ".join(method for method, configured in methods.items() if configured)


def _named_callers(settings: Settings) -> dict[Proof, str]:
    named: dict[Proof, str] = {}
    for name, caller in settings.callers.items():
        with setting(f"callers.{name}"):
            if not (proofs := list(_proofs(caller, settings))):
                raise ConfigError(
                    "Nothing proves this caller. Set api_key_hashes (run `dragoman key`), jwt_subject, "
                    "certificate_name or proxy_identity."
                )
            for proof in proofs:
                if (first := named.setdefault(proof, name)) != name:
                    raise ConfigError(f"It has the same {proof[0]} identity as callers.{first}. Give each its own.")
    with setting("other_callers"):
        if settings.other_callers and any(_proofs(settings.other_callers, settings)):
            raise ConfigError("It takes only agents and limits. Put a key, subject or name under callers.NAME.")
    return named


def _proofs(caller: CallerSettings, settings: Settings) -> Iterator[Proof]:
    for text in caller.api_key_hashes:
        if not (digits := re.fullmatch(r"(?:sha256:)?([0-9a-f]{64})", text.strip().lower())):
            raise ConfigError("api_key_hashes takes hashes, never keys. Run `dragoman key` to make both.")
        yield "key", f"sha256:{digits[1]}"
    if caller.jwt_subject:
        issuers = {entry.issuer for entry in settings.jwt if caller.jwt_issuer in (None, entry.issuer)}
        if not issuers:
            raise ConfigError("jwt_subject needs its issuer. Add it under [[jwt]], spelled as in jwt_issuer.")
        if len(issuers) > 1:
            raise ConfigError("Several issuers could vouch for this jwt_subject. Name one in jwt_issuer.")
        yield "jwt", issuers.pop(), caller.jwt_subject
    if caller.certificate_name:
        if not (settings.tls and settings.tls.client_ca):
            raise ConfigError("certificate_name needs an authority to check certificates. Set tls.client_ca.")
        yield "certificate", caller.certificate_name
    if caller.proxy_identity:
        if not settings.identity_header:
            raise ConfigError("proxy_identity needs the header that carries it. Set identity_header.")
        yield "proxy", caller.proxy_identity
