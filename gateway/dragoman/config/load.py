"""Settings from a file, DRAGOMAN_* variables and flags. Each of those overrides the one before."""

import os
import re
import tomllib
from collections.abc import Mapping, Sequence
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
    values = _read(Path(path)) if path else {}
    for flag in FLAGS:
        if value := flags.get(flag) or os.environ.get(f"DRAGOMAN_{flag.upper()}"):
            values[flag] = int(value) if flag == "workers" and isinstance(value, str) and value.isdecimal() else value
    settings = _convert(values, f"{path}: " if path else "")
    if urls := urls or os.environ.get("DRAGOMAN_URLS", "").split():
        settings = _convert(_with_urls(values, urls), "")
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


def _read(path: Path) -> dict[str, Any]:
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
        elif has_paths and key in _PATH_KEYS and isinstance(value, str) and "://" not in value:
            table[key] = str(folder / Path(value).expanduser())


def _convert(values: dict[str, Any], source: str) -> Settings:
    try:
        return msgspec.convert(values, Settings)
    except msgspec.ValidationError as error:
        raise ConfigError(source + (explain(values) or str(error))) from error


def _with_urls(values: dict[str, Any], arguments: Sequence[str]) -> dict[str, Any]:
    agents, unnamed = dict(values.get("agents", {})), list(values.get("urls", ()))
    named: dict[str, list[str]] = {}
    for argument in arguments:
        if match := re.fullmatch(r"([^=:/?]+)=(.*)", argument):
            named.setdefault(match[1], []).append(match[2])
        else:
            unnamed.append(argument)
    for name, urls in named.items():
        if len(urls) > 1:
            raise ConfigError(f"The name {name!r} is given twice. To balance, list its URLs under [agents.{name}].")
        agents[name] = {**agents.get(name, {}), "url": urls[0]}
    return {**values, "agents": agents, "urls": unnamed}


def _check(settings: Settings) -> None:
    if settings.public_url and not re.fullmatch(r"https?://[^/?#\s]+[^?#\s]*", settings.public_url):
        raise ConfigError(
            f"public_url: {settings.public_url!r} is not a URL such as https://agents.example.com/prefix."
        )
    if settings.default_agent and not settings.urls and settings.default_agent not in settings.agents:
        known = ", ".join(settings.agents) or "none"
        raise ConfigError(f"default_agent: there is no agent {settings.default_agent!r}. The agents are: {known}.")
