"""Settings from a file, DRAGOMAN_* variables and flags. Each of those overrides the one before."""

import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import msgspec
from msgspec import structs
from platformdirs import user_state_path

from dragoman.config.mistakes import explain
from dragoman.config.settings import Settings
from dragoman.errors import ConfigError

FLAGS = ("listen", "grpc_listen", "public_url", "auth", "store", "registry", "workers", "log_level")
_PATH_KEYS = {"store", "registry", "file", "ca", "cert", "key", "client_ca"}


def load_settings(path: Path | str | None, flags: Mapping[str, object], urls: Sequence[str] = ()) -> Settings:
    """`urls` are the command line's `[NAME=]URL` arguments."""
    values = read_config(Path(path)) if path else {}
    for flag in FLAGS:
        values |= _override(flag, flags.get(flag))
    return settings_from(values, urls or os.environ.get("DRAGOMAN_URLS", "").split(), str(path or ""))


def settings_from(values: Mapping[str, Any], urls: Sequence[str] = (), source: str = "") -> Settings:
    """Reads no file and no variable. `source` is named in what is said of a mistake."""
    values = _with_urls(values, urls)
    _refuse_mistake(values, source)
    settings = msgspec.convert(values, Settings)
    _check(settings)
    return structs.replace(
        settings,
        listen=join_address(*split_address(settings.listen, "listen")),
        grpc_listen=settings.grpc_listen and join_address(*split_address(settings.grpc_listen, "grpc_listen")),
    )


def store_location(settings: Settings) -> str:
    return settings.store or str(user_state_path("dragoman") / "store.db")


def split_address(address: str, key: str) -> tuple[str, int]:
    """Reads HOST:PORT, [V6]:PORT, or a port alone, which is on loopback."""
    match = re.fullmatch(r"(?:(?:\[(.+)\]|([^:/\s]*)):)?([0-9]{1,5})", address.strip())
    if match is None or int(match[3]) > 65535:
        raise ConfigError(f"{key}: {address!r} is not an address. Use HOST:PORT, such as 127.0.0.1:8700.")
    return match[1] or match[2] or "127.0.0.1", int(match[3])


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def read_config(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path}: not UTF-8 text (byte {error.start}). Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path}: not valid TOML: {error}.") from error
    _anchor_paths(values, path.absolute().parent)
    return values


def _anchor_paths(table: dict[str, Any], folder: Path, has_paths: bool = True) -> None:
    """Paths in the file are relative to the file, wherever the gateway is started."""
    for key, value in table.items():
        if isinstance(value, dict):
            _anchor_paths(value, folder, has_paths=key != "headers")
        elif has_paths and key in _PATH_KEYS and isinstance(value, str) and value and "://" not in value:
            table[key] = str(folder / os.path.expanduser(value))


def _refuse_mistake(values: dict[str, Any], source: str) -> None:
    if mistake := explain(values):
        raise ConfigError(f"{source}: {mistake}" if source else mistake)


def _override(key: str, flag: object) -> dict[str, Any]:
    """The setting as its flag or its variable gives it, if either does."""
    variable = f"DRAGOMAN_{key.upper()}"
    if not (text := str(flag or os.environ.get(variable, "")).strip()):
        return {}
    text = text.lower() if key in ("auth", "log_level") else text
    values = {key: int(text) if key == "workers" and text.isdecimal() else text}
    _refuse_mistake(values, f"--{key.replace('_', '-')}" if flag else variable)
    return values


def _with_urls(given: Mapping[str, Any], arguments: Sequence[str]) -> dict[str, Any]:
    """Adds the URLs to the file's values. Where those have the wrong shape, they are left to be refused."""
    values, named = deepcopy(dict(given)), set()
    for argument in arguments:
        if match := re.fullmatch(r"([^=:/?]*)=(.*)", argument):
            name, url = match[1].strip(), match[2].strip()
            if not name or not url:
                raise ConfigError("NAME=URL takes both, with no space between, as in invoices=localhost:8000.")
            if name in named:
                raise ConfigError(f"The name {name!r} is given twice. To balance, list its URLs under [agents.{name}].")
            named.add(name)
            agents = values.setdefault("agents", {})
            if isinstance(agents, dict) and isinstance(agents.setdefault(name, {}), dict):
                agents[name]["url"] = url
        elif isinstance(unnamed := values.get("urls", ()), list | tuple):
            values["urls"] = [*unnamed, argument]
    return values


def _check(settings: Settings) -> None:
    if "://" in (store := settings.store or "") and not store.startswith(("postgresql://", "postgres://")):
        raise ConfigError(f"store: {store.partition('://')[0]}:// is not a store. Use a file's path or postgresql://….")
    if settings.public_grpc and not re.fullmatch(r"(\[.+\]|[^:/\s]+):[0-9]{1,5}", settings.public_grpc):
        raise ConfigError(f"public_grpc: {settings.public_grpc!r} is not HOST:PORT, such as agents.example.com:443.")
    if settings.public_url and not re.fullmatch(r"https?://[^/?#\s]+[^?#\s]*", settings.public_url):
        raise ConfigError(
            f"public_url: {settings.public_url!r} is not a URL such as https://agents.example.com/prefix."
        )
    if settings.default_agent and not settings.urls and settings.default_agent not in settings.agents:
        known = ", ".join(settings.agents) or "none"
        raise ConfigError(f"default_agent: there is no agent {settings.default_agent!r}. The agents are: {known}.")
