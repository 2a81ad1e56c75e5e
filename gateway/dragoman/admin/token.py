"""The admin token, which opens /api/v1 and the console."""

import os
from pathlib import Path
from urllib.parse import quote

from dragoman.config.load import store_location
from dragoman.config.settings import SecretSource, Settings
from dragoman.door.secrets import read_secret
from dragoman.errors import ConfigError
from dragoman.secret import Secret

_VARIABLE = "DRAGOMAN_ADMIN_TOKEN"


def admin_token(settings: Settings, secret: Secret) -> str:
    """The configured token, else one that all workers, replicas and restarts derive alike."""
    return _configured(settings) or "dgm_admin_" + secret.digest("admin token")


def local_admin_token(settings: Settings) -> str:
    """The token of a gateway that runs on this machine with these settings. It creates no secret."""
    if token := _configured(settings):
        return token
    store = store_location(settings)
    if not os.environ.get("DRAGOMAN_SECRET", "").strip() and not os.access(_secret_file(store), os.R_OK):
        raise ConfigError(
            f"The admin token is not known here. Set {_VARIABLE}, or give the gateway's own --config or --store "
            "(and, on PostgreSQL, its DRAGOMAN_SECRET)."
        )
    return admin_token(settings, Secret.for_store(store))


def console_link(url: str, token: str) -> str:
    """A browser sends no fragment, so the token stays out of logs and proxies."""
    return f"{url}/console/#token={quote(token, safe='')}"


def _configured(settings: Settings) -> str | None:
    if settings.admin_token is None and not os.environ.get(_VARIABLE, "").strip():
        return None
    try:
        token = read_secret(settings.admin_token or SecretSource(env=_VARIABLE))
    except ConfigError as error:
        raise ConfigError(f"admin_token: {error}") from None
    if not (token.isascii() and token.isprintable()):
        raise ConfigError("admin_token: it travels in a header, so it must be one line of ASCII.")
    return token


def _secret_file(store: str) -> str:
    return f"{Path(store).expanduser().resolve()}.secret"
