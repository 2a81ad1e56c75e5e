"""JSON Web Tokens, checked against the keys that their issuers publish."""

import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Self

import msgspec
from joserfc import jwk, jws
from joserfc.errors import JoseError, SecurityWarning

from dragoman.config.settings import DAY, JwtIssuer
from dragoman.door.checks import setting, unauthenticated, web_url
from dragoman.door.remote import Fetched, FetchError, Kept, fetch_json
from dragoman.errors import ConfigError, refusal

_KEYS_FRESH_SECONDS = 300
_RECHECK_SECONDS = 60  # so that a withdrawn key stops the tokens it signed
_CLOCK_SKEW_SECONDS = 60  # for a token that was made a moment ago
_MAX_VERIFIED = 10_000
_UNUSABLE = (JoseError, ValueError, TypeError, LookupError, RecursionError)

# Only public-key signatures: a published key must never serve as a shared secret.
_REGISTRY = jws.JWSRegistry(
    algorithms=[f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)] + ["EdDSA", "Ed25519"],
    strict_check_header=False,
)
_REGISTRY.max_header_length = 8192  # some issuers put their certificates there
warnings.filterwarnings("ignore", "EdDSA is deprecated", SecurityWarning)  # the issuer chooses, and many still use it


class _Issued(msgspec.Struct):
    iss: str


class _Claims(_Issued):
    sub: Annotated[str, msgspec.Meta(min_length=1)]
    aud: str | list[str]
    exp: float
    nbf: float | None = None


class _KeySet(msgspec.Struct):
    keys: list[dict[str, Any]]


class Tokens:
    def __init__(self, issuers: Sequence[JwtIssuer], previous: Self | None) -> None:
        self._audiences: dict[str, set[str]] = {}
        self._urls: dict[str, str] = {}
        self._keys: dict[str, Kept[list[jwk.Key]]] = {}
        self._verified: dict[str, tuple[float, tuple[str, str]]] = {}
        for entry in issuers:
            url = entry.jwks_url
            with setting("jwt.jwks_url"):
                web_url(url)
                if self._urls.setdefault(entry.issuer, url) != url:
                    raise ConfigError(f"{entry.issuer} is listed with two URLs. Give it one.")
            self._audiences.setdefault(entry.issuer, set()).add(entry.audience)
            kept = previous._keys.get(url) if previous else None
            self._keys[url] = kept or Kept(f"the keys of {entry.issuer} (jwks_url)", partial(_fetch_keys, url))

    async def verify(self, token: str) -> tuple[str, str] | None:
        """The issuer and the subject, or None if no configured issuer is named: that token may be for an agent."""
        if (known := self._verified.get(token)) and time.time() < known[0]:
            return known[1]
        try:
            signed = jws.extract_compact(token.encode(), registry=_REGISTRY)
            issuer = msgspec.json.decode(signed.payload, type=_Issued).iss
        except _UNUSABLE:
            return None
        if issuer not in self._urls or not isinstance(signed.protected, dict):
            return None
        claims = _checked_claims(signed.payload, self._audiences[issuer])
        await self._check_signature(signed, self._keys[self._urls[issuer]])
        if len(self._verified) >= _MAX_VERIFIED:
            self._verified.clear()
        self._verified[token] = min(claims.exp, time.time() + _RECHECK_SECONDS), (issuer, claims.sub)
        return issuer, claims.sub

    async def _check_signature(self, signed: jws.CompactSignature, kept: Kept[list[jwk.Key]]) -> None:
        key_id = signed.protected.get("kid")
        try:
            keys = await kept.get()
            if _is_signed(signed, keys):
                return
            may_be_new = key_id is None or all(key.kid != key_id for key in keys)
            if may_be_new and _is_signed(signed, await kept.renewed()):
                return
        except FetchError as error:
            message = f"The keys of the token's issuer cannot be fetched: {error} (jwt.jwks_url)."
            raise refusal("service_unavailable", message, retry_after=1) from None
        raise unauthenticated("The token is not signed by a key of its issuer.")


def _checked_claims(payload: bytes, audiences: set[str]) -> _Claims:
    try:
        claims = msgspec.json.decode(payload, type=_Claims)
    except ValueError as error:
        raise unauthenticated(f"The token needs the claims sub, aud and exp: {error}.") from None
    now = time.time()
    if claims.exp <= now:
        raise unauthenticated("The token has expired.")
    if claims.nbf and claims.nbf > now + _CLOCK_SKEW_SECONDS:
        raise unauthenticated("The token is not valid yet.")
    if audiences.isdisjoint([claims.aud] if isinstance(claims.aud, str) else claims.aud):
        raise unauthenticated("The token is for another audience (jwt.audience).")
    return claims


def _is_signed(signed: jws.CompactSignature, keys: list[jwk.Key]) -> bool:
    key_id = signed.protected.get("kid")
    for key in keys:
        with suppress(*_UNUSABLE):
            if key_id in (None, key.kid) and jws.validate_compact(signed, key, registry=_REGISTRY):
                return True
    return False


async def _fetch_keys(url: str) -> Fetched[list[jwk.Key]]:
    keys: list[jwk.Key] = []
    for key in (await fetch_json("GET", url, _KeySet)).keys:
        with suppress(*_UNUSABLE):  # a set may hold kinds of key that sign nothing we accept
            keys.append(jwk.import_key(key))
    return Fetched(keys, _KEYS_FRESH_SECONDS, DAY)
