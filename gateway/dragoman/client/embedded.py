"""The gateway inside one's own program or test."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dragoman.config.load import read_config, settings_from
from dragoman.errors import ConfigError
from dragoman.service import Service, serving


@asynccontextmanager
async def serve(*urls: str, config: str | PathLike[str] | None = None, **settings: Any) -> AsyncIterator[Service]:
    """Runs a gateway within the block, and gives its `url`.

    `urls` are as on the command line, `[NAME=]URL`. Each keyword is a setting of the configuration file, and
    overrides `config`'s. Unless one of them says otherwise, the port is a free one and the store is temporary.
    """
    with TemporaryDirectory(prefix="dragoman-") as folder:
        defaults = {"listen": "127.0.0.1:0", "store": str(Path(folder, "store.db"))}
        chosen = settings_from(defaults | (read_config(Path(config)) if config else {}) | plain(settings), urls)
        if chosen.workers > 1:
            raise ConfigError("workers: a gateway inside a program is one process. Use `dragoman serve` for more.")
        async with serving(chosen) as service:
            yield service


def plain(value: Any) -> Any:
    """Keyword arguments as the configuration file would hold them: paths are strings, and None is absence."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items() if item is not None}
    return str(Path(value)) if isinstance(value, PathLike) else value
