"""`dragoman serve`"""

from pathlib import Path

import click

from dragoman.cli.banner import banner
from dragoman.cli.running import run, stop_signal
from dragoman.config.load import load_settings
from dragoman.errors import ConfigError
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
    run(_serve(config, flags, urls))


async def _serve(config: Path | None, flags: dict[str, object], urls: tuple[str, ...]) -> None:
    settings = load_settings(config, flags, urls)
    if not settings.urls and not settings.agents:
        raise ConfigError("Name an agent's URL, as in `dragoman serve localhost:8000`, or give --config.")
    configure_logging(settings.log_level)
    stopped = stop_signal()
    async with serving(settings) as service:
        click.echo(banner(service))
        await stopped.wait()
