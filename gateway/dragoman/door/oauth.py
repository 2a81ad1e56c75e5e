"""Tokens for agents, by the OAuth client credentials grant."""

import ssl
from base64 import b64encode
from urllib.parse import quote

import msgspec

from dragoman.config.settings import OAuthClient
from dragoman.door.checks import is_header_text
from dragoman.door.remote import Fetched, FetchError, fetch_json
from dragoman.door.secrets import read_secret
from dragoman.errors import ConfigError

_UNSTATED_LIFETIME_SECONDS = 300


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float | None = None


async def fetch_token(client: OAuthClient, private_ca: str | None) -> Fetched[str]:
    try:
        secret = read_secret(client.client_secret)
        trust = ssl.create_default_context()
        if private_ca:
            trust.load_verify_locations(private_ca)
    except (ConfigError, OSError):
        raise FetchError("oauth.client_secret or tls.ca cannot be read") from None
    login = b64encode(f"{quote(client.client_id, safe='')}:{quote(secret, safe='')}".encode()).decode()
    form = {"grant_type": "client_credentials", "scope": client.scope, "audience": client.audience}
    grant = await fetch_json(
        "POST",
        client.token_url,
        _Grant,
        data={name: value for name, value in form.items() if value},
        headers={"Authorization": f"Basic {login}", "Accept": "application/json"},
        ssl=trust,
    )
    if not grant.access_token or not is_header_text(grant.access_token):
        raise FetchError("its token cannot stand in a header")
    lifetime = grant.expires_in or _UNSTATED_LIFETIME_SECONDS
    return Fetched(grant.access_token, fresh_seconds=lifetime * 0.75, usable_seconds=lifetime * 0.95)
