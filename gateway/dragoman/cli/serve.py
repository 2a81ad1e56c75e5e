"""`dragoman serve`"""

import asyncio
import gc
import multiprocessing
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click

from dragoman.cli.banner import banner
from dragoman.cli.running import CannotRun, run, stop_signal
from dragoman.cli.tuning import reuse_large_blocks, tune_process
from dragoman.cli.workers import supervise
from dragoman.config.load import load_settings
from dragoman.config.settings import Settings
from dragoman.errors import ConfigError
from dragoman.reload import keep_configured
from dragoman.service import serving
from dragoman.telemetry.logs import configure_logging


@click.command("serve")
@click.argument("urls", nargs=-1, metavar="[[NAME=]URL]...")
@click.option("--config", type=Path, envvar="DRAGOMAN_CONFIG", metavar="FILE", help="A TOML configuration file.")
@click.option("--listen", metavar="HOST:PORT", help="Where to serve HTTP.  [default: 127.0.0.1:8700]")
@click.option("--grpc-listen", metavar="HOST:PORT", help="Where to serve gRPC.  [default: nowhere]")
@click.option("--public-url", metavar="URL", help="The URL by which callers reach the gateway, for cards.")
@click.option("--auth", metavar="passthrough", help="Leave authentication to the agents, even beyond loopback.")
@click.option("--store", metavar="FILE|URL", help="An SQLite file or postgresql://…  [default: in your state folder]")
@click.option("--registry", metavar="DIR", help="An MPL registry, for contracts.")
@click.option("--workers", type=click.IntRange(1), metavar="N", help="Processes to run; needs PostgreSQL.")
@click.option("--log-level", metavar="LEVEL", help="debug, info, warning or error.  [default: info]")
def command(urls: tuple[str, ...], config: Path | None, **flags: object) -> None:
    """Run the gateway in front of agents.

    A plain URL is probed for what it speaks. A prefix says so outright: a2a+, acp+, novaos+, mpl+ or mcp+ before
    http(s)://, or bridge://HOST:PORT. Each flag is also a setting in the file, and a DRAGOMAN_* variable.

    \b
    dragoman serve localhost:8000
    dragoman serve invoices=novaos+http://127.0.0.1:8001
    """
    load = partial(_load, config, flags, urls)
    try:
        if (settings := load()).workers > 1:
            sys.exit(supervise(settings, partial(_work, config, load)))
    except ConfigError as error:
        raise CannotRun(str(error)) from error
    run(_serve(config, load, announces=True))


def _load(config: Path | None, flags: dict[str, object], urls: tuple[str, ...]) -> Settings:
    settings = load_settings(config, flags, urls)
    if not settings.urls and not settings.agents:
        raise ConfigError("There is no agent. Give a URL, as in `dragoman serve localhost:8000`, or [agents.NAME].")
    return settings


def _work(config: Path | None, load: Callable[[], Settings], announces: bool) -> None:
    try:
        run(_serve(config, load, announces))
    except CannotRun as error:
        error.show()
        sys.exit(error.exit_code)


async def _serve(config: Path | None, load: Callable[[], Settings], announces: bool) -> None:
    settings = load()
    configure_logging(settings.log_level)
    tune_process()
    trimming = asyncio.create_task(reuse_large_blocks())
    stopped = stop_signal()
    if parent := multiprocessing.parent_process():  # a worker does not outlive its parent
        asyncio.get_running_loop().add_reader(parent.sentinel, partial(_orphaned, parent.sentinel, stopped))
    async with serving(settings) as service:
        service.gateway.spawn(keep_configured(service.gateway, config, load))
        if announces:
            click.echo(banner(service))
        gc.freeze()  # what start-up made is here to stay, so collections can skip it
        await stopped.wait()
    trimming.cancel()


def _orphaned(sentinel: int, stopped: asyncio.Event) -> None:
    asyncio.get_running_loop().remove_reader(sentinel)
    stopped.set()
